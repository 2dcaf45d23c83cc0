// The gene box. The map and the dot plot always follow its text, and it says why a name shows nothing.
const geneBox = byId("gene");
const MAX_GENES = 60; // in one dot plot
const SUGGESTIONS = 12;
const PAUSE = 400; // milliseconds
let [dotGenes, dotLayer, lastRequest, typing] = [[], null, 0, 0];

/** Genes whose names begin with this text, or failing that with a little less of it. */
function similarGenes(name, count) {
  for (let start = name.toUpperCase(); start.length >= Math.max(1, name.length - 1); start = start.slice(0, -1)) {
    const found = range(geneData.n_detected).filter((gene) => geneSymbols[gene].toUpperCase().startsWith(start));
    if (found.length) return found.sort((a, b) => geneSymbols[a].length - geneSymbols[b].length).slice(0, count);
  }
  return [];
}

/** A line for each reason why some of these names cannot be shown. */
function explain(names) {
  const those = (test) => names.filter((name) => test(findGene(name)));
  const unknown = those((gene) => gene === undefined);
  const unread = geneData.limited ? "Left out of this report by the analyst" : geneData.problem ? "Not in this report" : "Left out of the analysis, as no gene or as missing from some batches";
  const reasons = [
    ["In the data, but not detected in any cell", those((gene) => !isDetected(gene) && gene < geneData.n_read)],
    [unread, those((gene) => gene >= geneData.n_read)],
    ["No gene in the data has this name", unknown],
  ];
  const lines = reasons.filter(([, some]) => some.length).map(([why, some]) => element("p.note", `${why}: ${listing(some, 20)}.`));
  const offer = (name, genes) => genes.map((gene) => [" ", element("button.gene", geneSymbols[gene], {
    onclick: () => setGenes(names.map((other) => (other === name ? typedAs(gene) : other))),
  })]).flat();
  for (const name of unknown.slice(0, 5)) {
    const coding = (Object.hasOwn(data.proteins, name.toUpperCase()) ? data.proteins[name.toUpperCase()] : []).map(findGene).filter((gene) => gene !== undefined);
    const similar = unknown.length === 1 ? similarGenes(name, 5) : [];
    if (coding.length) lines.at(-1).append(` ${name} is also a name for`, ...offer(name, coding));
    else if (similar.length) lines.at(-1).append(" Similar names:", ...offer(name, similar));
  }
  return lines;
}

/** `drawn` is the one of the box's genes that goes on the map: by default the first. */
async function followGeneBox(drawn) {
  clearTimeout(typing);
  const [names, request] = [typedNames(geneBox.value), ++lastRequest];
  const genes = distinct(names.map(findGene).filter(isDetected));
  const lines = explain(names);
  if (genes.length > MAX_GENES) lines.push(element("p.note", `Only the first ${MAX_GENES} genes are shown.`));
  dotGenes = genes.slice(0, MAX_GENES);
  drawn ??= genes[0];
  if (genes.length > 1 && geneData.cells) {
    const chips = dotGenes.map((gene) => [" ", element(gene === drawn ? "button.gene.chosen" : "button.gene", geneSymbols[gene], { onclick: () => followGeneBox(gene) })]);
    lines.push(element("p", [element("span.soft", "On the map:"), ...chips]));
  }
  byId("gene-status").replaceChildren(...lines);
  const layer = drawn !== undefined && geneData.cells ? await geneLayer(drawn) : lastChosen;
  if (request !== lastRequest) return; // more was typed meanwhile
  if (canvas && layer !== scene.layer) show(layer);
  await drawDots();
}

async function drawDots() {
  const [choices, genes] = [menuLayers().filter(hasLevels), dotGenes];
  byId("dots").hidden = !genes.length || !choices.length;
  if (byId("dots").hidden) return;
  const layer = choices.includes(dotLayer) ? dotLayer : choices[0];
  byId("dots-by").replaceChildren(...choices.map((choice) => new Option(choice.title, "", false, choice === layer)));
  byId("dots-by").onchange = ({ target }) => drawDots((dotLayer = choices[target.selectedIndex]));
  const levels = await Promise.all(groupsOf(layer).map((group) => levelsIn(partsOf(group), genes)));
  if (genes !== dotGenes) return;
  // Among very many groups, those that express the genes come first.
  const highest = genes.map((_, i) => Math.max(...levels.map(({ mean }) => mean[i])) || 1);
  const strength = (code) => Math.max(...highest.map((most, i) => levels[code].mean[i] / most));
  const codes = range(levels.length);
  if (codes.length > FIRST_ROWS) codes.sort((a, b) => strength(b) - strength(a));
  const column = (heading, kind, valueOf, more) => ({ heading, kind, values: codes.map(valueOf), ...more });
  const columns = [column(layer.title, "group", (code) => ({ layer, code })), column("Cells", "number", (code) => layer.counts[code])];
  genes.forEach((gene, i) => columns.push(column(geneSymbols[gene], "dot", (code) => {
    const [share, mean] = [levels[code].share[i], levels[code].mean[i]];
    return { share, mean, shade: Math.round((data.shades * mean) / highest[i]) };
  }, { numbers: genes.length <= 3 })));
  byId("dot-plot").classList.toggle("many", genes.length > 3);
  const name = `${listing(genes.map((gene) => geneSymbols[gene]), 3)} by ${layer.title}`;
  makeTable(byId("dot-plot"), { name, columns, unsearched: true });
  byId("dots-save").onclick = () => saveDotPlot(name, columns[0].values.map(label), columns.slice(2));
}

/** A gene's symbol, or its ID if a namesake would be found instead. */
const typedAs = (gene) => (findGene(geneSymbols[gene]) === gene ? geneSymbols[gene] : geneIds[gene]);

function setGenes(names) {
  geneBox.value = names.join(", ");
  followGeneBox();
}

function clearGenes() {
  clearTimeout(typing);
  [geneBox.value, dotGenes, lastRequest, byId("dots").hidden] = ["", [], lastRequest + 1, true];
  byId("gene-status").replaceChildren();
}

/** From elsewhere on the page. */
function goToGenes(genes) {
  if (canvas) zoomBy(0);
  setGenes(genes.map(typedAs));
  byId("map").scrollIntoView();
}

if (geneBox) {
  geneBox.parentNode.hidden = Boolean(geneData.problem);
  geneBox.oninput = () => {
    const [, before, last] = geneBox.value.match(/^(.*[\s,;])?(.*)$/s);
    const offered = last ? similarGenes(last, SUGGESTIONS) : [];
    byId("gene-names").replaceChildren(...offered.map((gene) => new Option("", (before ?? "") + geneSymbols[gene])));
    // Half a name is no mistake, so the complaint waits for a pause.
    clearTimeout(typing);
    if (typedNames(geneBox.value).every((name) => findGene(name) !== undefined)) followGeneBox();
    else typing = setTimeout(followGeneBox, PAUSE);
  };
  geneBox.onkeydown = ({ key }) => void (key === "Enter" && followGeneBox());
  whenRenamed.push(drawDots);
}
