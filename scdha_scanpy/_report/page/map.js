// The map: a canvas of cells that zooms, pans and takes its colours from a column or a gene.
// Names from the data only ever reach the page through textContent or the canvas.
(async () => {
  "use strict";
  const byId = (id) => document.getElementById(id);
  const canvas = byId("map-canvas");
  if (!canvas) return;
  const data = JSON.parse(byId("map-data").textContent);
  const context = canvas.getContext("2d");
  const [chooser, geneBox, legend, tip] = ["colour-by", "gene", "legend", "tip"].map(byId);

  const MAX_ZOOM = 200;
  const MARGIN = 18; // CSS pixels around the cells
  const REACH = 12; // CSS pixels within which the pointer is on a cell
  const MAX_LABELS = 120; // more names than this cannot be read on one map
  const MAX_LEGEND = 500;
  const FADED = "#e9ebee";

  /** The numbers in a base64 string of deflated little-endian integers. */
  async function unpack(text, Numbers) {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Numbers(await new Response(stream).arrayBuffer());
  }

  async function load(layer) {
    layer.values ??= await unpack(layer.data, layer.names ? Uint16Array : Uint8Array);
    return layer;
  }

  function element(tag, className, text) {
    return Object.assign(document.createElement(tag), { className, textContent: text ?? "" });
  }

  /** "#rrggbb" as one opaque pixel of an ImageData. */
  function pixel(colour) {
    const channels = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
    return new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];
  }

  const number = (value) =>
    value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });

  function valueAt(layer, level) {
    const value = layer.low + ((layer.high - layer.low) * level) / (data.levels - 1);
    return layer.log ? Math.expm1(value) : value;
  }

  const [xs, ys] = await Promise.all([data.x, data.y].map((text) => unpack(text, Uint16Array)));
  const extent = [xs, ys].map((axis) => axis.reduce((a, b) => Math.max(a, b), 1));
  const described = await Promise.all(data.layers.filter((layer) => layer.in_tooltip).map(load));
  const view = { zoom: 1, x: extent[0] / 2, y: extent[1] / 2 };
  let shown, wanted, order, centres;
  let picked = new Set();

  // Drawing

  function frame() {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const fit = Math.min((width - 2 * MARGIN) / extent[0], (height - 2 * MARGIN) / extent[1]);
    const scale = fit * view.zoom;
    return { width, height, scale, left: width / 2 - view.x * scale, top: height / 2 - view.y * scale };
  }

  /** Chosen groups and high values are drawn last. Cells arrive shuffled, and the sort is stable. */
  function arrange() {
    const { values, names } = shown;
    const rank = names ? (i) => +picked.has(values[i]) : (i) => (values[i] < data.levels ? values[i] : -1);
    order = Array.from(xs.keys()).sort((a, b) => rank(a) - rank(b));
  }

  /** For each group, the cell nearest its median place: a point that is surely inside it. */
  function findCentres() {
    if (!shown.names || shown.names.length > MAX_LABELS) return [];
    const members = shown.names.map(() => []);
    shown.values.forEach((code, i) => members[code].push(i));
    const median = (axis, cells) => Uint16Array.from(cells, (i) => axis[i]).sort()[cells.length >> 1];
    return members
      .map((cells, code) => ({ cells, code }))
      .filter(({ cells }) => cells.length)
      .sort((a, b) => b.cells.length - a.cells.length)
      .map(({ cells, code }) => {
        const [x, y] = [median(xs, cells), median(ys, cells)];
        const away = (i) => Math.hypot(xs[i] - x, ys[i] - y);
        const cell = cells.reduce((a, b) => (away(b) < away(a) ? b : a));
        return { code, cell, spread: cells.map(away).sort((a, b) => a - b)[Math.floor(cells.length * 0.8)] };
      });
  }

  function drawCells({ width, height, scale, left, top }, ratio) {
    const image = context.createImageData(canvas.width, canvas.height);
    const pixels = new Uint32Array(image.data.buffer).fill(pixel("#ffffff"));
    const colours = shown.names
      ? shown.colors.map((colour, code) => (picked.size && !picked.has(code) ? FADED : colour))
      : [...data.ramps[shown.ramp], data.missing];
    const inks = colours.map(pixel);
    const natural = (0.19 * Math.min(width, height)) / Math.sqrt(xs.length);
    const radius = ratio * Math.min(5, Math.max(1, natural) * Math.sqrt(view.zoom));
    for (const i of order) {
      const [x, y] = [(left + xs[i] * scale) * ratio, (top + ys[i] * scale) * ratio];
      const lastRow = Math.min(canvas.height, y + radius);
      for (let row = Math.max(0, Math.round(y - radius)); row + 0.5 < lastRow; row++) {
        const half = Math.sqrt(Math.max(0, radius ** 2 - (row + 0.5 - y) ** 2));
        const [from, to] = [Math.max(0, Math.round(x - half)), Math.min(canvas.width, Math.round(x + half))];
        for (let column = from; column < to; column++) pixels[row * canvas.width + column] = inks[shown.values[i]];
      }
    }
    context.putImageData(image, 0, 0);
  }

  /** Names go beside groups that they would hide, and are left out where they would collide. */
  function drawNames({ width, height, scale, left, top }) {
    const size = width < 500 ? 11 : 13;
    Object.assign(context, { font: `600 ${size}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
    Object.assign(context, { lineWidth: 3.5, lineJoin: "round", strokeStyle: "#ffffffe0", fillStyle: "#1b2430" });
    const taken = [];
    for (const { code, cell, spread } of centres) {
      const [atX, atY] = [left + xs[cell] * scale, top + ys[cell] * scale];
      if ((picked.size && !picked.has(code)) || atX < 0 || atX > width || atY < 0 || atY > height) continue;
      const name = shown.names[code].length > 28 ? `${shown.names[code].slice(0, 27)}…` : shown.names[code];
      const half = context.measureText(name).width / 2 + 2;
      const x = Math.max(half, Math.min(width - half, atX));
      const clear = spread * scale + size;
      const free = (y) =>
        y > size / 2 && y < height - size / 2 &&
        taken.every((box) => Math.abs(box.x - x) > box.half + half || Math.abs(box.y - y) > size);
      const beside = clear < 2.5 * size;
      const y = (beside ? [atY - clear, atY + clear] : [atY, atY + size + 1]).find(free);
      if (y === undefined) continue;
      taken.push({ x, y, half });
      if (beside) context.fillRect(atX - 0.5, y + (Math.sign(atY - y) * size) / 2, 1, (atY - y) / 3); // a leader line
      context.strokeText(name, x, y);
      context.fillText(name, x, y);
    }
  }

  function draw() {
    const [place, ratio] = [frame(), Math.max(2, devicePixelRatio)]; // twice over smooths the dots
    if (!shown || !place.width) return;
    [canvas.width, canvas.height] = [Math.round(place.width * ratio), Math.round(place.height * ratio)];
    drawCells(place, ratio);
    context.scale(ratio, ratio);
    if (shown.named && byId("map-names").checked) drawNames(place);
    Object.assign(context, { font: "13px system-ui, sans-serif", textAlign: "left", textBaseline: "top", fillStyle: "#5b6675" });
    context.fillText(shown.title, 10, 10); // so that a saved picture says what it shows
    canvas.classList.toggle("zoomed", view.zoom > 1);
    canvas.dataset.shown = shown.title;
    canvas.dataset.zoom = view.zoom;
  }

  let pending = 0;
  function redraw() {
    cancelAnimationFrame(pending);
    pending = requestAnimationFrame(draw);
  }

  // Colours and the legend

  function groupLegend() {
    return shown.names.slice(0, MAX_LEGEND).map((name, code) => {
      const [entry, swatch] = [element("button", "entry"), element("i", "swatch")];
      swatch.style.background = shown.colors[code];
      const count = shown.counts[code].toLocaleString("en");
      entry.append(swatch, element("span", "name", name), element("span", "count", count));
      entry.setAttribute("aria-pressed", picked.has(code));
      entry.onclick = () => {
        if (!picked.delete(code)) picked.add(code);
        entry.setAttribute("aria-pressed", picked.has(code));
        arrange();
        redraw();
      };
      return entry;
    });
  }

  function scaleLegend() {
    const [bar, ticks] = [element("div", "ramp"), element("div", "ticks")];
    bar.style.background = `linear-gradient(to right, ${data.ramps[shown.ramp].join()})`;
    for (const share of [0, 0.5, 1]) ticks.append(element("span", "", number(valueAt(shown, share * (data.levels - 1)))));
    return [bar, ticks];
  }

  async function show(layer, codes = []) {
    wanted = layer;
    await load(layer);
    if (wanted !== layer) return; // a later choice has overtaken this one
    [shown, picked] = [layer, new Set(codes)];
    chooser.value = data.layers.includes(layer) ? data.layers.indexOf(layer) : "gene";
    if (geneBox) geneBox.value = data.genes.includes(layer) ? layer.title : "";
    centres = findCentres();
    byId("legend-title").textContent = layer.title;
    byId("legend-note").textContent = layer.note;
    byId("map-names").disabled = !layer.named;
    legend.replaceChildren(...(layer.names ? groupLegend() : scaleLegend()));
    arrange();
    redraw();
  }

  const findGene = (name) =>
    data.genes.find((gene) => gene.title === name) ??
    data.genes.find((gene) => gene.title.toLowerCase() === name.trim().toLowerCase());

  chooser.onchange = () => show(data.layers[chooser.value]);
  byId("map-names").onchange = redraw;
  geneBox?.addEventListener("input", () => {
    // Exact names only: show() would respell the box while a longer name is being typed.
    const [typed, gene] = [geneBox.value, findGene(geneBox.value)];
    if (gene?.title === typed) show(gene);
  });
  geneBox?.addEventListener("change", () => {
    const gene = findGene(geneBox.value);
    if (gene) show(gene);
    else if (geneBox.value) byId("legend-note").textContent = `${geneBox.value} is not among the ${data.genes.length} genes in this report.`;
  });

  // Elsewhere on the page, a gene's or a group's name shows it on the map.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("[data-gene], [data-layer]")?.dataset;
    if (!link) return;
    if (link.gene) show(data.genes[link.gene]);
    else show(data.layers[link.layer], link.code ? [+link.code] : []);
    byId("map").scrollIntoView();
  });

  // Zooming and panning

  function moveTo(x, y) {
    view.x = Math.max(0, Math.min(extent[0], x));
    view.y = Math.max(0, Math.min(extent[1], y));
    tip.hidden = true;
    redraw();
  }

  function pan(right, down) {
    const { scale } = frame();
    moveTo(view.x - right / scale, view.y - down / scale);
  }

  /** Zoom about a point of the canvas, which stays where it is. */
  function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
    const before = frame();
    view.zoom = Math.max(1, Math.min(MAX_ZOOM, view.zoom * factor));
    if (view.zoom === 1) return moveTo(extent[0] / 2, extent[1] / 2);
    const shift = 1 / before.scale - 1 / frame().scale;
    moveTo(view.x + (x - before.width / 2) * shift, view.y + (y - before.height / 2) * shift);
  }

  byId("zoom-in").onclick = () => zoomBy(1.6);
  byId("zoom-out").onclick = () => zoomBy(1 / 1.6);
  byId("zoom-reset").onclick = () => zoomBy(0);
  canvas.ondblclick = (event) => zoomBy(2, event.offsetX, event.offsetY);
  canvas.addEventListener("wheel", (event) => {
    // Until the map is clicked, the wheel scrolls the page. A trackpad's pinch sets ctrlKey.
    if (!event.ctrlKey && document.activeElement !== canvas) return;
    event.preventDefault();
    zoomBy(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 150), event.offsetX, event.offsetY);
  }, { passive: false });
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] }[event.key];
    const factor = { "+": 1.6, "=": 1.6, "-": 1 / 1.6, 0: 0 }[event.key];
    if (event.ctrlKey || event.metaKey || (!step && factor === undefined)) return;
    event.preventDefault();
    if (step) pan(...step);
    else zoomBy(factor);
  };

  const pointers = new Map(); // the last place of each pressed button or finger
  canvas.onpointerdown = (event) => {
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    canvas.setPointerCapture(event.pointerId);
    describe(event.offsetX, event.offsetY);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointerleave = (event) => (tip.hidden ||= event.pointerType === "mouse");
  canvas.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
    const last = pointers.get(pointerId);
    if (!last) return describe(x, y);
    const other = [...pointers.values()].find((place) => place !== last);
    pointers.set(pointerId, [x, y]);
    if (!other) return pan(x - last[0], y - last[1]);
    const apart = (a, b) => Math.max(1, Math.hypot(a - other[0], b - other[1]));
    zoomBy(apart(x, y) / apart(...last), ...other);
  };

  /** Say what the cell under the pointer is. */
  function describe(x, y) {
    const { width, scale, left, top } = frame();
    let [cell, least] = [-1, REACH ** 2];
    for (let i = 0; i < xs.length; i++) {
      const squared = (left + xs[i] * scale - x) ** 2 + (top + ys[i] * scale - y) ** 2;
      if (squared < least) [cell, least] = [i, squared];
    }
    tip.hidden = cell < 0 || !shown;
    if (tip.hidden) return;
    tip.replaceChildren(...[...new Set([...described, shown])].flatMap((layer) => {
      const level = layer.values[cell];
      const text = layer.names?.[level] ?? (level < data.levels ? `≈ ${number(valueAt(layer, level))}` : "NA");
      return [element("span", "", layer.title), element("b", "", text)];
    }));
    tip.style.left = `${Math.max(0, Math.min(width - tip.offsetWidth, x + 14))}px`;
    tip.style.top = `${y > tip.offsetHeight + 14 ? y - tip.offsetHeight - 10 : y + 18}px`;
  }

  byId("map-save").onclick = () => {
    Object.assign(element("a", ""), { href: canvas.toDataURL(), download: "map.png" }).click();
  };
  new ResizeObserver(redraw).observe(canvas);
  await show(data.layers[0]);
  byId("map-status").hidden = true;
})();
