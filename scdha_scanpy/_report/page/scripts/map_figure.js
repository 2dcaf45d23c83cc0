// The map as a figure to save: the same on every screen, with its legend or colour bar.

/** The legend's lines, in columns: each has its `text`, its place, and perhaps a `colour`. */
function legendLines(height) {
  const { layer, picked } = scene;
  const listed = layer.names ? groupsOf(layer).filter(({ code }) => !picked.size || picked.has(code)) : [];
  const entries = listed.slice(0, MAX_LEGEND).map((group) => [label(group), layer.colors[group.code]]);
  if (listed.length > MAX_LEGEND) entries.push([`and ${whole(listed.length - MAX_LEGEND)} more`]);
  if (listed.length < layer.names?.length) entries.push(["Other cells", FADED]);
  if (!layer.names && layer.note) entries.push([layer.note]);
  const lines = [];
  let [x, y, right] = [0, 0, layer.names ? 0 : 220];
  for (const [text, colour] of [[layer.title], ...entries]) {
    const parts = wrapped(text, layer.names ? FIGURE.nameWidth : 220);
    if (y + parts.length * FIGURE.line > height - 2 * FIGURE.pad) [x, y] = [right + FIGURE.pad, FIGURE.line];
    parts.forEach((part, i) => {
      const indent = colour ? 18 : 0;
      lines.push({ text: part, x: x + indent, y, colour: !i && colour });
      [y, right] = [y + FIGURE.line, Math.max(right, x + indent + measuring.measureText(part).width)];
    });
  }
  return { lines, width: right + 2 * FIGURE.pad, end: y };
}

function saveFigure() {
  const { layer, picked, split } = scene;
  const height = Math.max(FIGURE.height, Math.round(panelGrid(FIGURE.width).least));
  const legend = legendLines(height);
  const figure = element("canvas", [], { width: Math.ceil(FIGURE.width + legend.width) * FIGURE.ratio, height: height * FIGURE.ratio });
  const context = paintMap(figure, FIGURE.width, height, FIGURE.ratio, FIGURE.width);
  context.translate(FIGURE.width + FIGURE.pad, FIGURE.pad);
  Object.assign(context, { font: `14px ${FONT}`, textAlign: "left", textBaseline: "middle" });
  for (const { text, x, y, colour } of legend.lines) {
    context.fillStyle = INK;
    context.fillText(text, x, y);
    if (colour) drawDisc(context, x - 12, y - 1, 12, colour);
  }
  if (!layer.names) drawColourBar(context, legend.end, layer.ramp ?? VIRIDIS, scaleTicks(layer));
  const chosen = listing([...picked].map((code) => label({ layer, code })), 2);
  figure.toBlob((blob) => save(blob, ["map", layer.title, chosen, split && `by ${split.title}`].filter(Boolean).join(" "), "png"));
}

if (canvas) byId("map-save").onclick = saveFigure;
