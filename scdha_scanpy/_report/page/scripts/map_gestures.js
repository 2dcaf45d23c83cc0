// Zooming, panning and pointing at the map. The wheel and one finger always scroll the page.
const MAX_ZOOM = 200;
const REACH = 12; // CSS pixels within which the pointer is on a cell
const tip = byId("tip");

function frameAt(x, y) {
  const boxes = frames(canvas.clientWidth, canvas.clientHeight);
  return boxes.find((box) => x < box.x + box.width && y < box.y + box.height) ?? boxes.at(-1);
}

function moveTo(x, y) {
  scene.x = Math.max(0, Math.min(extent[0], x));
  scene.y = Math.max(0, Math.min(extent[1], y));
  if (scene.zoom === 1) [scene.x, scene.y] = [extent[0] / 2, extent[1] / 2];
  tip.hidden = true;
  redrawMap();
}

function pan(right, down) {
  const { scale } = frameAt(0, 0);
  moveTo(scene.x - right / scale, scene.y - down / scale);
}

/** Zooms about a point of the canvas, which stays where it is, or else about the middle. */
function zoomBy(factor, x, y) {
  const before = frameAt(x ?? 0, y ?? 0);
  scene.zoom = Math.max(1, Math.min(MAX_ZOOM, scene.zoom * factor));
  const shift = x === undefined ? 0 : 1 / before.scale - 1 / frameAt(x, y).scale;
  moveTo(scene.x + ((x ?? 0) - before.x - before.width / 2) * shift, scene.y + ((y ?? 0) - before.y - before.height / 2) * shift);
}

/** Says what the cell under the pointer is. */
function describe(x, y) {
  const { cells, scale, left, top } = frameAt(x, y);
  let [cell, least] = [-1, REACH ** 2];
  for (const i of cells) {
    const squared = (left + xs[i] * scale - x) ** 2 + (top + ys[i] * scale - y) ** 2;
    if (squared < least) [cell, least] = [i, squared];
  }
  tip.hidden = cell < 0;
  if (tip.hidden) return;
  const described = new Set([...menuLayers().filter((layer) => layer.named || layer.splits), scene.layer]);
  tip.replaceChildren(...[...described].flatMap((layer) => {
    const value = layer.values[cell];
    const text = layer.names?.[value] ?? (value <= data.shades ? `≈ ${rough(valueAt(layer, value))}` : "NA");
    return [element("span", layer.title), element("b", text)];
  }));
  tip.style.left = `${Math.max(0, Math.min(canvas.clientWidth - tip.offsetWidth, x + 14))}px`;
  tip.style.top = `${y > tip.offsetHeight + 14 ? y - tip.offsetHeight - 10 : y + 18}px`;
}

if (canvas) {
  byId("zoom-in").onclick = () => zoomBy(1.6);
  byId("zoom-out").onclick = () => zoomBy(1 / 1.6);
  byId("zoom-reset").onclick = () => zoomBy(0);
  canvas.ondblclick = (event) => zoomBy(2, event.offsetX, event.offsetY);
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a trackpad's pinch sets ctrlKey too
    event.preventDefault();
    zoomBy(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 150), event.offsetX, event.offsetY);
  }, { passive: false });
  canvas.addEventListener("touchmove", (event) => event.touches.length > 1 && event.preventDefault(), { passive: false });
  canvas.onkeydown = (event) => {
    const step = scene.zoom > 1 && { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] }[event.key];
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
  canvas.onpointerup = (event) => pointers.delete(event.pointerId);
  canvas.onpointercancel = (event) => (tip.hidden = pointers.delete(event.pointerId) || true);
  canvas.onpointerleave = (event) => (tip.hidden ||= event.pointerType === "mouse");
  canvas.onpointermove = ({ pointerId, pointerType, offsetX: x, offsetY: y }) => {
    const last = pointers.get(pointerId);
    if (!last) return describe(x, y);
    const other = [...pointers.values()].find((place) => place !== last);
    pointers.set(pointerId, [x, y]);
    if (!other) return pointerType === "mouse" && pan(x - last[0], y - last[1]);
    const apart = (a, b) => Math.max(1, Math.hypot(a - other[0], b - other[1]));
    zoomBy(apart(x, y) / apart(...last), (x + other[0]) / 2, (y + other[1]) / 2);
    pan((x - last[0]) / 2, (y - last[1]) / 2);
  };
}
