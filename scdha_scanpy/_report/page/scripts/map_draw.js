// Drawing the map on a canvas: the cells, a panel for each group of a split, and the names.
const [xs, ys] = await Promise.all(["x", "y"].map((axis) => (data.map ? unpack(data.map[axis], Uint16Array) : [])));
const extent = [xs, ys].map((axis) => axis.reduce((a, b) => Math.max(a, b), 1));
const MARGIN = 18; // CSS pixels around the cells
const HEADING = 22; // CSS pixels above each panel
const MAX_PANELS = 60;
const MAX_LABELS = 45; // more would hide the cells; zooming in shows others
const BACKDROP_CELLS = 4_000; // behind each panel of a split, for its outline
const [FADED, INK, SOFT] = ["#e9ebee", "#1b2430", "#5b6675"];
const FONT = 'system-ui, "Liberation Sans", sans-serif';

// What the map shows: a `layer` with some groups `picked` out, perhaps `split` by another layer.
const scene = { layer: null, picked: new Set(), split: null, zoom: 1, x: extent[0] / 2, y: extent[1] / 2 };

// The cells in a fixed random order, so that no group hides another by coming last.
const shuffled = range(xs.length);
for (let i = shuffled.length - 1, seed = 1; i > 0; i--) {
  seed = (seed * 48271) % 2147483647;
  const j = seed % (i + 1);
  [shuffled[i], shuffled[j]] = [shuffled[j], shuffled[i]];
}

/** Sets the `panels` of the scene, with picked groups and high values last, and its `centres`. */
function arrange() {
  const { layer, picked, split } = scene;
  const ranks = range(data.shades + 2).map(() => []);
  for (const cell of shuffled) {
    const value = layer.values[cell];
    if (layer.names) ranks[+picked.has(value)].push(cell);
    else if (value <= data.shades) ranks[value + 1].push(cell);
    else if (!layer.cells) ranks[0].push(cell);
  }
  const cells = [].concat(...ranks);
  scene.panels = [{ title: "", cells }];
  if (split) {
    const panels = split.names.map((title, code) => ({ title, code, cells: [] }));
    for (const cell of cells) panels[split.values[cell]].cells.push(cell);
    const largest = panels.sort((a, b) => split.counts[b.code] - split.counts[a.code]).slice(0, MAX_PANELS);
    scene.panels = largest.sort((a, b) => a.code - b.code);
  }
  // Over a gene or another number, the names are those of the first grouping.
  scene.labelled = !split && (layer.names ? [layer] : menuLayers()).find((choice) => choice.named);
  scene.centres = scene.labelled ? findCentres(scene.labelled) : [];
}

const knownCentres = new WeakMap();

/** For each group, the cell nearest its median place: a point that is surely inside it. */
function findCentres(layer) {
  if (knownCentres.has(layer.values)) return knownCentres.get(layer.values);
  const members = layer.names.map(() => []);
  layer.values.forEach((code, i) => members[code].push(i));
  const median = (axis, cells) => Uint16Array.from(cells, (i) => axis[i]).sort()[cells.length >> 1];
  const centres = members
    .map((cells, code) => ({ cells, code }))
    .filter(({ cells }) => cells.length)
    .sort((a, b) => b.cells.length - a.cells.length)
    .map(({ cells, code }) => {
      const [x, y] = [median(xs, cells), median(ys, cells)];
      const away = Float32Array.from(cells, (i) => Math.hypot(xs[i] - x, ys[i] - y));
      const cell = cells[away.reduce((best, distance, i) => (distance < away[best] ? i : best), 0)];
      return { code, cell, spread: away.sort()[Math.floor(cells.length * 0.8)] };
    });
  knownCentres.set(layer.values, centres);
  return centres;
}

/** How many panels stand side by side, and the least height that keeps them readable. */
function panelGrid(width) {
  const count = scene.panels.length;
  const across = Math.min(count, Math.max(2, Math.floor(width / 130)), Math.ceil(Math.sqrt(1.4 * count)));
  const down = Math.ceil(count / across);
  return { across, down, least: down * Math.min(width / across + HEADING, 170) };
}

/** Each panel's box in CSS pixels, and the transform from the cells' places into it. */
function frames(fullWidth, fullHeight) {
  const { across, down } = panelGrid(fullWidth);
  const [width, height, margin] = [fullWidth / across, fullHeight / down - HEADING, scene.split ? 6 : MARGIN];
  const scale = scene.zoom * Math.min((width - 2 * margin) / extent[0], (height - 2 * margin) / extent[1]);
  return scene.panels.map((panel, i) => {
    const [x, y] = [(i % across) * width, Math.floor(i / across) * (height + HEADING) + HEADING];
    return { ...panel, x, y, width, height, scale, left: x + width / 2 - scene.x * scale, top: y + height / 2 - scene.y * scale };
  });
}

/** "#rrggbb" as one opaque pixel of an ImageData. */
const pixel = (colour) => new Uint32Array(Uint8Array.of(...channels(colour), 255).buffer)[0];

/** Writes pixels itself, which is many times faster than a path for each dot. */
function paintDots(image, frame, ratio, cells, radius, inkOf) {
  const pixels = new Uint32Array(image.data.buffer);
  const [west, east] = [frame.x + 1, frame.x + frame.width - 1].map((edge) => Math.round(edge * ratio));
  const [north, south] = [frame.y, frame.y + frame.height].map((edge) => Math.min(image.height, Math.round(edge * ratio)));
  for (const i of cells) {
    const [x, y, ink] = [(frame.left + xs[i] * frame.scale) * ratio, (frame.top + ys[i] * frame.scale) * ratio, inkOf(i)];
    const lastRow = Math.min(south, y + radius);
    for (let row = Math.max(north, Math.round(y - radius)); row + 0.5 < lastRow; row++) {
      const half = Math.sqrt(Math.max(0, radius ** 2 - (row + 0.5 - y) ** 2));
      const [from, to] = [Math.max(west, Math.round(x - half)), Math.min(east, Math.round(x + half))];
      for (let column = from; column < to; column++) pixels[row * image.width + column] = ink;
    }
  }
}

function paintPanel(image, frame, ratio) {
  const { layer, picked, split } = scene;
  const inks = (layer.names ? layer.colors : [...(layer.ramp ?? VIRIDIS), data.missing]).map(pixel);
  const drawn = sum(scene.panels.map((panel) => panel.cells.length)) / scene.panels.length;
  const natural = (0.19 * Math.min(frame.width, frame.height)) / Math.sqrt(drawn);
  const radius = ratio * Math.min(split ? 3 : 5, Math.max(1, natural) * Math.sqrt(scene.zoom));
  const paint = (cells, size, inkOf) => paintDots(image, frame, ratio, cells, size, inkOf);
  const [faded, outline, backdrop] = [FADED, INK, "#f1f3f5"].map(pixel);
  if (split) paint(shuffled.slice(0, BACKDROP_CELLS), radius, () => backdrop);
  const chosen = picked.size ? frame.cells.filter((i) => picked.has(layer.values[i])) : frame.cells;
  if (picked.size) {
    paint(frame.cells, radius, () => faded);
    paint(chosen, radius + 0.8 * ratio, () => outline); // so that a pale group shows too
  }
  paint(chosen, radius, (i) => inks[layer.values[i]]);
}

function shortened(context, text, width) {
  if (context.measureText(text).width <= width) return text;
  let length = Math.min(text.length, Math.ceil(width / 3));
  while (length > 1 && context.measureText(`${text.slice(0, length)}…`).width > width) length--;
  return `${text.slice(0, length)}…`;
}

/** Names go beside groups that they would hide, and are left out where they would collide. */
function drawNames(context, { width, height, scale, left, top }, longest) {
  const { labelled: layer, picked } = scene;
  const size = width < 500 ? 11 : 13;
  Object.assign(context, { font: `600 ${size}px ${FONT}`, textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { lineWidth: 3.5, lineJoin: "round", strokeStyle: "#ffffffe0", fillStyle: INK });
  const taken = [];
  for (const { code, cell, spread } of scene.centres) {
    const [atX, atY] = [left + xs[cell] * scale, top + ys[cell] * scale];
    if ((picked.size && !picked.has(code)) || atX < 0 || atX > width || atY < HEADING || atY > height + HEADING) continue;
    const name = shortened(context, label({ layer, code }), longest);
    const half = context.measureText(name).width / 2 + 2;
    const x = Math.max(half, Math.min(width - half, atX));
    const clear = spread * scale + size;
    const free = (y) =>
      y > HEADING + size / 2 && y < HEADING + height - size / 2 &&
      taken.every((box) => Math.abs(box.x - x) > box.half + half || Math.abs(box.y - y) > size);
    const beside = clear < (layer === scene.layer ? 2.5 : 4.5) * size;
    const y = (beside ? [atY - clear, atY + clear] : [atY, atY + size + 1]).find(free);
    if (y === undefined) continue;
    if (beside) context.fillRect(atX - 0.5, y + (Math.sign(atY - y) * size) / 2, 1, (atY - y) / 3); // a leader line
    context.strokeText(name, x, y);
    context.fillText(name, x, y);
    if (taken.push({ x, y, half }) >= MAX_LABELS * Math.min(1, width / 800)) break;
  }
}

/** Paints the scene at the top left of a canvas that is `ratio` times as fine as `width`. */
function paintMap(canvas, width, height, ratio, longestName) {
  const [context, boxes] = [canvas.getContext("2d"), frames(width, height)];
  const image = context.createImageData(canvas.width, canvas.height);
  image.data.fill(255);
  for (const frame of boxes) paintPanel(image, frame, ratio);
  context.putImageData(image, 0, 0);
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  if (byId("map-names").checked) drawNames(context, boxes[0], longestName);
  Object.assign(context, { font: `13px ${FONT}`, textAlign: "left", textBaseline: "bottom", fillStyle: SOFT, strokeStyle: "#e1e5ea", lineWidth: 1 });
  for (const frame of boxes) {
    context.fillText(shortened(context, scene.split ? frame.title : scene.layer.title, frame.width - 12), frame.x + 8, frame.y - 1);
    if (scene.split) context.strokeRect(frame.x, frame.y - HEADING, frame.width, frame.height + HEADING);
  }
  return context;
}
