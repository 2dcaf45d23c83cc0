// The map's menus and legend: choosing what it shows.
const canvas = byId("map-canvas");
const MAX_LEGEND = 600;
const allCells = { title: "Cells", names: ["all"], colors: ["#1f77b4"], counts: [data.n_cells], values: new Uint16Array(xs.length) };
let lastChosen; // the layer that the map returns to when no gene is asked for

function valueAt(layer, shade) {
  const value = layer.low + ((layer.high - layer.low) * shade) / data.shades;
  return layer.log ? Math.expm1(value) : value;
}

function drawMap() {
  const ratio = Math.max(2, devicePixelRatio); // twice over smooths the dots
  if (!scene.layer || !canvas.clientWidth) return;
  canvas.parentNode.style.minHeight = `${Math.round(panelGrid(canvas.clientWidth).least)}px`;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [Math.round(width * ratio), Math.round(height * ratio)];
  paintMap(canvas, width, height, ratio, Math.min(220, width / 2.5));
  canvas.classList.toggle("zoomed", scene.zoom > 1);
  Object.assign(canvas.dataset, { shown: scene.layer.title, zoom: scene.zoom, panels: scene.panels.length });
}

let pendingDraw = 0;
function redrawMap() {
  cancelAnimationFrame(pendingDraw);
  pendingDraw = requestAnimationFrame(drawMap);
}

/** Zooms out if that is the only way to see a group that was just picked. */
function bringIntoView(code) {
  const [{ width, height, scale }] = frames(canvas.clientWidth, canvas.clientHeight);
  const cells = shuffled.filter((i) => scene.layer.values[i] === code);
  const seen = cells.filter((i) => Math.abs(xs[i] - scene.x) * scale < width / 2 && Math.abs(ys[i] - scene.y) * scale < height / 2);
  if (seen.length < 0.9 * cells.length) zoomBy(0);
}

function groupLegend({ layer, picked }) {
  const entries = groupsOf(layer).slice(0, MAX_LEGEND).map((group) => {
    const { code } = group;
    const entry = element("button.entry", [swatch(layer.colors[code]), element("span.name", label(group)), element("span.count", whole(layer.counts[code]))]);
    entry.setAttribute("aria-pressed", picked.has(code));
    entry.onclick = () => {
      if (!picked.delete(code)) picked.add(code);
      entry.setAttribute("aria-pressed", picked.has(code));
      arrange();
      if (picked.has(code)) bringIntoView(code);
      redrawMap();
    };
    return element("div.legend-row", [entry, pencil(group)]);
  });
  const rest = layer.names.length - MAX_LEGEND;
  return rest > 0 ? [...entries, element("p.soft", `and ${whole(rest)} more`)] : entries;
}

const scaleTicks = (layer) => [0, 0.5, 1].map((share) => rough(valueAt(layer, share * data.shades)));

function scaleLegend({ layer }) {
  const strip = element("div.ramp", [], { style: `background:linear-gradient(to right, ${(layer.ramp ?? VIRIDIS).join()})` });
  return [strip, element("div.ticks", scaleTicks(layer).map((text) => element("span", text)))];
}

function fillMapMenus() {
  const listed = menuLayers().length ? menuLayers() : [allCells];
  const choices = listed.includes(scene.layer) ? listed : [...listed, scene.layer];
  byId("colour-by").replaceChildren(...choices.map((layer) => new Option(layer.cells ? `Gene ${layer.title}` : layer.title, "", false, layer === scene.layer)));
  byId("colour-by").onchange = ({ target }) => chooseLayer(choices[target.selectedIndex]);
}

function show(layer, codes = []) {
  Object.assign(scene, { layer, picked: new Set(codes) });
  arrange();
  fillMapMenus();
  const hidden = scene.split ? scene.split.names.length - scene.panels.length : 0;
  const note = layer.names ? element("span.on-screen", "Click a name to pick it out.") : layer.note;
  byId("legend-title").textContent = layer.title;
  byId("legend-note").replaceChildren(note, hidden ? ` The ${hidden} smallest groups of ${scene.split.title} have no panel.` : "");
  byId("map-names").disabled = !scene.centres.length;
  byId("legend").replaceChildren(...(layer.names ? groupLegend(scene) : scaleLegend(scene)));
  const first = byId("legend").querySelector("[aria-pressed=true]");
  byId("legend").scrollTop = first ? first.offsetTop - 40 : 0;
  redrawMap();
}

/** A choice that is no gene empties the gene box, which would otherwise name what is not drawn. */
function chooseLayer(layer, codes) {
  if (layer.cells) return;
  lastChosen = layer;
  clearGenes();
  show(layer, codes);
}

/** From elsewhere on the page. */
function goToLayer(layer, codes) {
  zoomBy(0);
  chooseLayer(layer, codes);
  byId("map").scrollIntoView();
}

if (canvas) {
  const splits = data.layers.filter((layer) => layer.splits && layer.names.length > 1);
  byId("split-by").append(new Option("Nothing"), ...splits.map((layer) => new Option(layer.title)));
  byId("split-by").parentNode.hidden = !splits.length;
  byId("split-by").onchange = ({ target }) => {
    scene.split = splits[target.selectedIndex - 1];
    show(scene.layer, scene.picked);
  };
  byId("map-names").onchange = redrawMap;
  new ResizeObserver(redrawMap).observe(canvas);
  whenRenamed.push(() => {
    const dropped = scene.layer === cellTypes && !hasTypes();
    if (!hasTypes() && lastChosen === cellTypes) lastChosen = baseLayer;
    show(dropped ? baseLayer : scene.layer, scene.layer === cellTypes ? [] : scene.picked);
  });
  show((lastChosen = menuLayers()[0] ?? allCells));
  drawMap();
  byId("map-status").hidden = true;
}
for (const link of document.querySelectorAll(".to-map")) {
  link.hidden = !canvas;
  if (link.dataset.layer) link.onclick = () => goToLayer(layers.get(link.dataset.layer));
}
