// The map as a figure to save: the same on every screen, with its legend or colour bar.
const FIGURE = { width: 900, height: 720, ratio: 2, line: 19, nameWidth: 300, pad: 20 };

/** Breaks at spaces where it can, and leaves nothing out. */
function wrapped(context, text, width) {
  const lines = [""];
  for (const word of text.split(/(?<= )/)) {
    for (const piece of context.measureText(word).width > width ? [...word] : [word]) {
      if (lines.at(-1) && context.measureText(lines.at(-1) + piece).width > width) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines;
}

/** The legend's lines, in columns: each has its `text`, its place, and perhaps a `colour`. */
function legendLines(height) {
  const { layer, picked } = scene;
  const context = Object.assign(document.createElement("canvas").getContext("2d"), { font: `14px ${FONT}` });
  const listed = layer.names ? groupsOf(layer).filter(({ code }) => !picked.size || picked.has(code)) : [];
  const entries = listed.slice(0, MAX_LEGEND).map((group) => [label(group), layer.colors[group.code]]);
  if (listed.length > MAX_LEGEND) entries.push([`and ${whole(listed.length - MAX_LEGEND)} more`]);
  if (listed.length < layer.names?.length) entries.push(["Other cells", FADED]);
  if (!layer.names && layer.note) entries.push([layer.note]);
  const lines = [];
  let [x, y, right] = [0, 0, layer.names ? 0 : 220];
  for (const [text, colour] of [[layer.title], ...entries]) {
    const parts = wrapped(context, text, layer.names ? FIGURE.nameWidth : 220);
    if (y + parts.length * FIGURE.line > height - 2 * FIGURE.pad) [x, y] = [right + FIGURE.pad, FIGURE.line];
    parts.forEach((part, i) => {
      const indent = colour ? 18 : 0;
      lines.push({ text: part, x: x + indent, y, colour: !i && colour });
      [y, right] = [y + FIGURE.line, Math.max(right, x + indent + context.measureText(part).width)];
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
    if (!colour) continue;
    context.fillStyle = colour;
    context.beginPath();
    context.arc(x - 12, y - 1, 6, 0, 2 * Math.PI);
    context.fill();
  }
  if (!layer.names) {
    (layer.ramp ?? VIRIDIS).forEach((colour, shade) => {
      context.fillStyle = colour;
      context.fillRect(2 * shade, legend.end, 2, 16);
    });
    context.fillStyle = INK;
    scaleTicks(layer).forEach((text, i) => {
      context.textAlign = ["left", "center", "right"][i];
      context.fillText(text, i * (data.shades + 1), legend.end + 30);
    });
  }
  const chosen = listing([...picked].map((code) => label({ layer, code })), 2);
  figure.toBlob((blob) => save(blob, ["map", layer.title, chosen, split && `by ${split.title}`].filter(Boolean).join(" "), "png"));
}

if (canvas) byId("map-save").onclick = saveFigure;
