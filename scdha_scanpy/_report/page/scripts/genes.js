// Genes: finding them by name, their values in the drawn cells, and their levels in groups.
// gene_data.py has the format. A gene is a place in `geneIds`.
const geneData = JSON.parse(byId("gene-data").textContent);
const [geneIds, givenSymbols] = JSON.parse(new TextDecoder().decode(await inflate(geneData.names)));
const geneSymbols = givenSymbols ?? geneIds;
const isDetected = (gene) => gene < geneData.n_detected;

function once(make) {
  let made;
  return () => (made ??= make());
}

/** From a key to the first gene that has it, which is a detected one if there is any. */
function geneIndex(lists, keyOf) {
  const index = new Map();
  for (const names of lists) for (let gene = names.length - 1; gene >= 0; gene--) index.set(keyOf(names[gene]), gene);
  return index;
}

const plainName = (name) => name.toUpperCase().replace(/^(ENS[A-Z]*G\d+)\.\d+$/, "$1");
const geneById = geneIndex([geneIds], String);
const geneBySymbol = givenSymbols ? geneIndex([givenSymbols], String) : geneById;
const geneInAnyCase = once(() => geneIndex(givenSymbols ? [geneIds, givenSymbols] : [geneIds], plainName));
const findGene = (name) => geneBySymbol.get(name) ?? geneById.get(name) ?? geneInAnyCase().get(plainName(name));
const symbolOf = (id) => geneSymbols[geneById.get(id)] ?? id;

/** The names in a typed or pasted list. A gene whose own name has a space can be typed alone. */
function typedNames(text) {
  if (findGene(text.trim()) !== undefined) return [text.trim()];
  return distinct(text.split(/[\s,;"'\[\]]+/).filter(Boolean));
}

// Single cells

const cellIndex = once(async () => {
  const { positions, counts, highest } = geneData.cells;
  const arrays = await Promise.all([unpack(positions, Uint16Array), unpack(counts, Uint16Array), unpack(highest, Float32Array)]);
  const starts = new Uint32Array(arrays[1].length + 1);
  arrays[1].forEach((count, gene) => (starts[gene + 1] = starts[gene] + count));
  return { positions: arrays[0], starts, highest: arrays[2] };
});

/** A layer for the map. Its `cells` are those that the file has values for. */
async function geneLayer(gene) {
  const { positions, starts, highest } = await cellIndex();
  const { first_genes: firsts, chunks } = geneData.cells;
  const values = new Uint8Array(xs.length).fill(data.shades + 1);
  for (const cell of positions) values[cell] = 0;
  const count = starts[gene + 1] - starts[gene];
  if (count) {
    const chunk = firsts.findLastIndex((first) => first <= gene);
    const bytes = await unpack(chunks[chunk], Uint8Array);
    const [third, from] = [bytes.length / 3, starts[gene] - starts[firsts[chunk]]];
    for (let i = from, place = 0; i < from + count; i++) {
      place += bytes[i] + 256 * bytes[third + i];
      values[positions[place]] = bytes[2 * third + i];
    }
  }
  let note = geneData.as_given ? "Values as given; those below 0 count as 0." : "Log-normalised expression.";
  note += ` Detected in ${whole(count)} of the ${whole(positions.length)} cells shown.`;
  if (positions.length < xs.length) note += " Genes are drawn for fewer cells, to keep the file small.";
  return { title: geneSymbols[gene], gene, values, cells: positions, low: 0, high: highest[gene], note, ramp: GENE_RAMP };
}

// Groups

const levelTables = once(async () => {
  const { tables, highest, spread } = geneData.levels;
  return Promise.all([...tables.map((text) => unpack(text, Uint8Array)), unpack(highest, Float32Array), unpack(spread, Float32Array)]);
});

/** Whether the file has the genes' levels in the groups of this layer. */
function hasLevels(layer) {
  const codes = new Map();
  const isOnly = (code, part) => {
    if (!codes.has(geneData.pools[part])) codes.set(geneData.pools[part], code);
    return codes.get(geneData.pools[part]) === code;
  };
  return Boolean(geneData.levels && layer.parts?.every(isOnly));
}

/** The number of cells in these parts, and for each gene its share of them, mean and variance. */
async function levelsIn(parts, genes) {
  const [shares, means, highest, spread] = await levelTables();
  const [steps, width] = [geneData.levels.steps, shares.length / geneData.n_detected];
  const size = sum(parts.map((part) => data.parts.sizes[part]));
  const [pools, weights] = [parts.map((part) => geneData.pools[part]), parts.map((part) => data.parts.sizes[part] / size)];
  const [share, mean, variance] = range(3).map(() => new Float64Array(genes.length));
  genes.forEach((gene, i) => {
    let squares = 0;
    for (let k = 0, row = gene * width; k < pools.length; k++) {
      const cells = weights[k] * (shares[row + pools[k]] / steps) ** 2;
      const level = (means[row + pools[k]] / steps) * highest[gene];
      share[i] += cells;
      mean[i] += cells * level;
      squares += cells * (level ** 2 + spread[gene]);
    }
    variance[i] = Math.max(0, squares - mean[i] ** 2) + geneData.levels.variance_floor;
  });
  return { size, share, mean, variance };
}

/** For each of two sets of parts, its best genes, scored as `contrast` in markers.py scores them. */
async function partingGenes(sides, count) {
  const genes = range(geneData.n_detected);
  const both = await Promise.all(sides.map((parts) => levelsIn(parts, genes)));
  return [both, [both[1], both[0]]].map(([own, other]) => {
    const scores = genes.map((gene) => {
      const [gap, a, b] = [own.mean[gene] - other.mean[gene], own.variance[gene], other.variance[gene]];
      const effect = (gap - Math.sqrt(a / own.size + b / other.size)) / Math.sqrt((a + b) / 2);
      return gap > 0 ? effect * (gap / own.mean[gene]) ** 0.25 : 0;
    });
    const linear = (side, gene) => Math.expm1(Math.min(side.mean[gene], 80)) + 1e-9; // as in Scanpy
    return genes.filter((gene) => scores[gene] > 0).sort((a, b) => scores[b] - scores[a]).slice(0, count).map((gene) => ({
      gene: geneIds[gene],
      effect: scores[gene],
      fold: Math.log2(linear(own, gene) / linear(other, gene)),
      share: own.share[gene],
      otherShare: other.share[gene],
    }));
  });
}

/** A table of those genes. */
function partingTable(name, rows, options) {
  const column = (heading, kind, field, more) => ({ heading, kind, values: rows.map((row) => row[field]), ...more });
  const columns = [
    column("Gene", "gene", "gene"),
    column("Effect", "number", "effect", { decimals: 2 }),
    column("Log2 fold change", "number", "fold", { decimals: 1, hidden: options.brief }),
    column("Share here", "share", "share", { bar: false }),
    column("Share in the other", "share", "otherShare", { bar: false }),
  ];
  return { name, columns, ...options };
}

byId("disclosure").textContent = !geneData.cells
  ? "This file holds no cell's expression."
  : `This file holds the rounded expression of ${geneData.limited ? counted(geneData.n_detected, "chosen gene") : "every gene"} in ${whole(geneData.cells.count)} cells, with each cell's groups and batch.${geneData.limited ? "" : " Share it as you would share the data."}`;
