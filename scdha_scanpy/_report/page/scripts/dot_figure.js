// The dot plot as a figure to save, with whole names and a key to size and colour.
const DOT_STEP = 26; // pixels from one dot to the next
const MAX_DOT_ROWS = 250; // a taller picture is more than some browsers can make

function saveDotPlot(name, groupNames, columns) {
  const { pad, ratio } = FIGURE;
  const names = groupNames.slice(0, MAX_DOT_ROWS);
  const widest = (texts) => Math.ceil(Math.max(...texts.map((text) => measuring.measureText(text).width)));
  const [left, top] = [pad + widest(names) + 8, pad + widest(columns.map(({ heading }) => heading)) + 8];
  const right = left + DOT_STEP * columns.length + 2 * pad;
  const [width, height] = [right + 240, top + Math.max(DOT_STEP * names.length, 190) + pad];
  const figure = element("canvas", [], { width: width * ratio, height: height * ratio });
  const context = figure.getContext("2d");
  context.scale(ratio, ratio);
  Object.assign(context, { fillStyle: "#ffffff" }).fillRect(0, 0, width, height);
  const write = (text, x, y, textAlign) => Object.assign(context, { font: `14px ${FONT}`, fillStyle: INK, textAlign, textBaseline: "middle" }).fillText(text, x, y);
  const middle = (start, i) => start + (i + 0.5) * DOT_STEP;

  names.forEach((text, row) => write(text, left - 8, middle(top, row), "right"));
  columns.forEach(({ heading, values }, i) => {
    names.forEach((_, row) => drawDisc(context, middle(left, i), middle(top, row), dotSize(values[row].share), GENE_RAMP[values[row].shade]));
    context.rotate(-Math.PI / 2);
    write(heading, 6 - top, middle(left, i), "left");
    context.rotate(Math.PI / 2);
  });

  context.translate(right, top);
  write("Cells with the gene", 0, 10, "left");
  [0.1, 0.25, 0.5, 1].forEach((share, i) => {
    drawDisc(context, 18 + 52 * i, 40, dotSize(share), SOFT);
    write(percent(share), 18 + 52 * i, 66, "center");
  });
  write("Mean expression", 0, 106, "left");
  drawColourBar(context, 122, GENE_RAMP, ["0", "", "the gene's highest"]);
  if (groupNames.length > names.length) write(`${groupNames.length - names.length} weaker groups are left out`, 0, 184, "left");
  figure.toBlob((blob) => save(blob, `dot plot ${name}`, "png"));
}
