// The kinds of column in a table: how a value is shown (`node`), and saved (`csv`, `headings`).
const TYPE_LINES = 3;
const SIDE_COLOURS = ["#6b7785", "#d1620a"]; // of the reference condition and the other

function percent(share, fine) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(100 * share).toFixed(fine || (share > 0 && share < 0.095) ? 1 : 0)}%`;
}

function geneNode(id) {
  const gene = geneById.get(id);
  if (!isDetected(gene)) return element("span.gene", symbolOf(id));
  return element("button.gene", geneSymbols[gene], { onclick: () => goToGenes([gene]) });
}

/** Where "Type (3)" is too long for its place, the type is cut short and the number stays. */
function labelNodes(group, text) {
  const number = ` (${ownName(group)})`;
  if (!text.endsWith(number) || number.length > 12) return [element("span", text)];
  return [element("span", [text.slice(0, -number.length)]), element("span.fixed", number)];
}

/** A group's name, which picks it out on the map. `text` replaces its label. */
function groupNode(given, text = label(given)) {
  const group = nowCalled(given);
  const parts = [swatch(group.layer.colors[group.code]), labelNodes(group, text)];
  if (!data.map) return element("span.group", parts, { title: text });
  return element("button.group", parts, { title: text, onclick: () => goToLayer(group.layer, [group.code]) });
}

function pencil(group) {
  if (!canRename(group)) return null;
  const button = element("button.pencil", "✎", { title: "Rename", onclick: () => askName(group) });
  button.setAttribute("aria-label", `Rename ${label(group)}`);
  return button;
}

/** A line for each cell type in a group, or for those of the analyst's type at this `row` of `only`. */
function typeNode(group, { only }, row) {
  const own = partsOf(group);
  const parts = only ? own.filter((part) => baseName(part) === only[row]) : own;
  const cellsOf = (code) => sum(parts.filter((part) => cellTypes.parts[part] === code).map((part) => data.parts.sizes[part]));
  const types = typesIn(group).map(([code]) => code).filter(cellsOf);
  if (!typeName(group) || !types.length) return pencil(group);
  const lines = types.slice(0, TYPE_LINES).map((code) => {
    const share = cellsOf(code) / group.layer.counts[group.code];
    // The evidence beside it is for the old name, so that stays in sight.
    const before = distinct(parts.filter((part) => cellTypes.parts[part] === code).map(baseName)).filter((name) => name !== cellTypes.names[code]);
    const changed = givenTypes && before.length > 0;
    const renamed = share < 1 ? { layer: cellTypes, code } : group;
    return element("div", [groupNode({ layer: cellTypes, code }), share < 1 && element("span.aside.soft", percent(share)), pencil(renamed), changed && element("span.flag.yours", `was ${listing(before, 1)}`)]);
  });
  return [...lines, types.length > TYPE_LINES && element("span.aside.soft", `and ${types.length - TYPE_LINES} more`)];
}

function typeText(group, { only } = {}, row) {
  const part = only && partsOf(group).find((part) => baseName(part) === only[row]);
  return part === undefined ? typeName(group) : cellTypes.names[cellTypes.parts[part]];
}

function bar(parts) {
  return element("span.bar", parts.map(([share, colour, title = ""]) => element("i", [], { title, style: `width:${100 * share}%;background:${colour}` })));
}

/** With few batches each has one colour and place in every bar. With many, words say more. */
function makeupNode({ count, largest }, column) {
  const { names, colors } = layers.get(column.layer);
  const parts = hasLegend(column) ? [...largest].sort((a, b) => a[0] - b[0]) : largest;
  const drawn = bar(parts.map(([code, share]) => [share, colors[code], `${names[code]}: ${percent(share)}`]));
  drawn.classList.add("makeup");
  if (hasLegend(column)) return drawn;
  const [code, share] = largest[0];
  const words = count === 1 ? `only ${names[code]}` : `in ${count}; ${percent(share)} from ${names[code]}`;
  return [drawn, element(share > 0.5 ? "span.aside.flag" : "span.aside.soft", words)];
}
const hasLegend = (column) => column.kind === "makeup" && layers.get(column.layer).names.length <= 12;

/** A row of dots for each condition, one for each sample. */
function stripNode(sides) {
  const [width, height, pad] = [Math.min(170, innerWidth / 4), 13, 4];
  const most = Math.max(...sides.flatMap(([, shares]) => shares)) || 1;
  const picture = svgElement("svg", { width, height: 2 * height, class: "strip" });
  sides.forEach(([, shares], side) => {
    const y = (side + 0.5) * height;
    picture.append(svgElement("line", { x1: pad, x2: width - pad, y1: y, y2: y }));
    for (const share of shares) picture.append(svgElement("circle", { cx: pad + (share / most) * (width - 2 * pad), cy: y, r: 3.5, fill: SIDE_COLOURS[side] }));
  });
  const names = sides.map(([name], side) => element("span", name, { style: `color:${SIDE_COLOURS[side]}`, title: name }));
  return element("span.strips", [element("span.sides", names), picture, element("span.soft", percent(most))]);
}

/** A sample's barcodes, as [x, y, good] from 0 to 100. */
function curveNode(dots) {
  const picture = svgElement("svg", { width: 130, height: 56, class: "curve" });
  for (const [x, y, good] of dots) picture.append(svgElement("circle", { cx: 3 + 1.24 * x, cy: 53 - y / 2, r: 1.3, fill: good ? "#1f5f99" : "#aab2bd" }));
  return picture;
}

const dotSize = (share) => (share ? Math.max(2, 22 * Math.sqrt(share)) : 0);

function dotNode({ share, mean, shade }, { numbers }) {
  const size = dotSize(share);
  const title = `${percent(share)} of cells; mean ${rough(mean)}`;
  const dot = element("i", [], { style: `width:${size}px;height:${size}px;background:${GENE_RAMP[shade]}` });
  return [element("span.dot", dot, { title }), numbers && element("span.aside.soft", percent(share))];
}

/** A group is its number, the group itself, or the name of one that has no cells here. */
const asGroup = (value) => (typeof value === "number" ? groups[value] : value);
const ifGroup = (use, otherwise = String) => (value, ...more) => (typeof value === "string" ? otherwise(value) : use(asGroup(value), ...more));
const plain = { node: String, text: String };
const numeric = { style: "number", csv: (value) => (Number.isInteger(value) ? value : Number(value.toPrecision(4))), sorts: true };
const isTyped = (column) => hasTypes() && column.values.some((value) => typeof value !== "string" && isNamable(asGroup(value)));

const KINDS = {
  text: plain,
  words: { ...plain, style: "words" },
  number: { ...numeric, node: (value, { decimals }) => (decimals ? value.toFixed(decimals) : whole(value)) },
  pvalue: {
    ...numeric,
    node: (value, { mark }) => element(value < mark ? "b" : "span", value < 0.001 && value > 0 ? value.toExponential(0) : value.toFixed(3)),
  },
  share: {
    ...numeric,
    node: (value, column) => [percent(value, column.fine), column.bar !== false && bar([[value, "#7f9bb8"]])],
  },
  gene: {
    node: geneNode,
    headings: ({ heading }) => (givenSymbols ? [heading, `${heading} ID`] : heading),
    csv: (id) => (givenSymbols ? [symbolOf(id), id] : id),
  },
  genes: { style: "genes", node: (ids) => ids.map((id) => [geneNode(id), " "]).flat(), csv: (ids) => ids.map(symbolOf).join(", ") },
  flags: { style: "flags", node: (flags) => flags.map((flag) => [element("span.flag", flag), " "]).flat(), csv: (flags) => flags.join(", ") },
  name: { node: ifGroup((group) => groupNode(group, ownName(group))), text: ifGroup(ownName), csv: ifGroup(ownName) },
  type: { style: "type", node: ifGroup(typeNode), text: ifGroup(typeText), csv: ifGroup(typeText) },
  group: {
    node: ifGroup((group, { soft }) => (soft ? element("span.group.soft", labelNodes(group, label(group)), { title: label(group) }) : groupNode(group))),
    text: ifGroup(label),
    headings: (column) => (isTyped(column) ? [column.heading, `${column.heading}: cell type`] : column.heading),
    csv(value, column, row, headings) {
      const group = asGroup(value);
      const fields = typeof value === "string" ? [value, ""] : isNamable(group) ? [ownName(group), typeName(group)] : [label(group), ""];
      return fields.slice(0, headings.length);
    },
  },
  side: { style: "words", node: (side) => sideName(...side), csv: (side) => sideName(...side, Infinity) }, // a split's number, and 0 or 1
  makeup: {
    node: makeupNode,
    headings: ({ heading }) => [heading, "Largest batches"],
    csv: ({ count, largest }, column) => [count, largest.map(([code, share]) => `${layers.get(column.layer).names[code]}: ${percent(share)}`).join(", ")],
  },
  strip: { node: stripNode, headings: () => [], csv: () => [] },
  curve: { node: curveNode, headings: () => [], csv: () => [] },
  dot: {
    style: "dots",
    node: dotNode,
    headings: ({ heading }) => [`${heading}: share`, `${heading}: mean`],
    csv: ({ share, mean }) => [share, mean].map((value) => Number(value.toPrecision(3))),
  },
};
