// What each group is called, under the reader's corrections.
// A name belongs to a unit, which as a rule is a subtype: see `Naming` in analysis.py.
const [unitLayer, clusterLayer, belowLayer, givenTypes] = ["unit", "cluster", "below", "type"].map((role) => layers.get(data.naming?.[role]));
// To a new name, from a unit's code, or from an old name for all cells that have it. The second is
// needed where a unit's cells have several names, and the first overrides it.
const corrections = new Map();
const whenRenamed = []; // functions that redraw what shows names
const DOMINANT = 0.9; // of a group's cells; with fewer under one name, it is called by two

// Until it is renamed, a unit has the analyst's name, or else its cluster's number.
const baseLayer = givenTypes ?? clusterLayer ?? unitLayer;
const cellTypes = unitLayer && { key: "/types", title: "Cell type", named: true }; // the names as they are now
const baseName = (part) => baseLayer.names[baseLayer.parts[part]];
const hasTypes = () => Boolean(givenTypes) || corrections.size > 0;
if (givenTypes) givenTypes.title = "Cell type, before corrections";

/** Colours for new names. Hues a golden angle apart stay distinct however many are taken. */
function spareColour(place) {
  const angle = 0.4 + place * 2.39996;
  return hex([0, 2.094, 4.189].map((phase) => 125 + 95 * Math.cos(angle + phase)));
}

let makeups; // by layer: for each group, its [code in cellTypes, cells], largest first

function applyCorrections() {
  const nameOf = (unit, base) => corrections.get(unit) ?? corrections.get(baseLayer.names[base]) ?? baseLayer.names[base];
  const partNames = unitLayer.parts.map((unit, part) => nameOf(unit, baseLayer.parts[part]));
  const used = new Set(partNames);
  const inOrder = range(partNames.length).sort((a, b) => baseLayer.parts[a] - baseLayer.parts[b]);
  const names = distinct(inOrder.map((part) => partNames[part]));
  const codes = new Map(names.map((name, code) => [name, code]));
  const inherited = new Set(); // a group that is renamed whole keeps its colour
  const colors = names.map((name, code) => {
    if (baseLayer.names.includes(name)) return baseLayer.colors[baseLayer.names.indexOf(name)];
    const base = baseLayer.parts[partNames.indexOf(name)];
    if (used.has(baseLayer.names[base]) || inherited.has(base)) return spareColour(code);
    inherited.add(base);
    return baseLayer.colors[base];
  });
  const [parts, counts] = [partNames.map((name) => codes.get(name)), names.map(() => 0)];
  parts.forEach((code, part) => (counts[code] += data.parts.sizes[part]));
  const values = unitLayer.values.map((unit, cell) => codes.get(nameOf(unit, baseLayer.values[cell])));
  Object.assign(cellTypes, { names, colors, counts, parts, values });
  makeups = new Map();
}

/** The cell types within a group, largest first. */
function typesIn({ layer, code }) {
  if (!makeups.has(layer)) {
    const cells = layer.names.map(() => new Map());
    layer.parts.forEach((own, part) => {
      const type = cellTypes.parts[part];
      cells[own].set(type, (cells[own].get(type) ?? 0) + data.parts.sizes[part]);
    });
    makeups.set(layer, cells.map((found) => [...found].sort((a, b) => b[1] - a[1])));
  }
  return makeups.get(layer)[code];
}

const ownName = ({ layer, code }) => layer.names[code];
const isNamable = ({ layer }) => [unitLayer, clusterLayer, belowLayer].includes(layer);
const canRename = ({ layer }) => [cellTypes, unitLayer, clusterLayer].includes(layer);

/** The cell type of a cluster or a subtype, or "" if it has none. */
function typeName(group) {
  const types = typesIn(group);
  const names = types.map(([code]) => cellTypes.names[code]);
  if (!givenTypes && names.length === 1 && names[0] === baseName(group.layer.parts.indexOf(group.code))) return "";
  if (types[0][1] >= DOMINANT * group.layer.counts[group.code]) return names[0];
  return names.slice(0, 2).join(" / ") + (names.length > 2 ? " / …" : "");
}

/** One of the analyst's types is a group of `cellTypes` too, unless it was split or merged. */
function nowCalled(group) {
  if (group.layer !== givenTypes) return group;
  const [[code, cells], ...others] = typesIn(group);
  return others.length || cells !== cellTypes.counts[code] ? group : { layer: cellTypes, code };
}

/** Such as "B cell (3)". A result for a type that was since split or merged says what it was. */
function label(given) {
  const group = nowCalled(given);
  if (group.layer === givenTypes) {
    const names = typesIn(group).map(([code]) => cellTypes.names[code]);
    return `${listing(names, 2)} (${names.length > 1 ? "together " : ""}was ${ownName(group)})`;
  }
  const type = isNamable(group) && typeName(group);
  return type ? `${type} (${ownName(group)})` : ownName(group);
}

/** The layers that the reader can choose, in the order of the menus. */
function menuLayers() {
  const others = data.layers.filter((layer) => layer !== givenTypes);
  return hasTypes() ? [cellTypes, ...others] : others;
}

const flagsOf = (() => {
  const flags = new Map(data.flags);
  return (number) => flags.get(number) ?? [];
})();

// Corrections are remembered for these cells with these names, and for no other report.
const remembered = data.naming && memory("localStorage", `scdha ${data.naming.mark} ${JSON.stringify([unitLayer.names, baseLayer.names, baseLayer.parts])}`);

function recallCorrections() {
  corrections.clear();
  for (const [key, name] of remembered.read() ?? []) corrections.set(key, name);
  applyCorrections();
}
if (data.naming) recallCorrections();
