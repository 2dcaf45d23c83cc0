// The page's data, and helpers that every script uses.
// Text from the data only ever reaches the page as a text node, an attribute or on a canvas.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("report-data").textContent);

/** A new element. Its class names may follow the tag, as in "span.count.soft". */
function element(tag, children = [], properties = {}) {
  const [name, ...classes] = tag.split(".");
  const made = Object.assign(document.createElement(name), properties);
  if (classes.length) made.classList.add(...classes);
  made.append(...[children].flat(2).filter((child) => child || child === 0));
  return made;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function swatch(colour) {
  return element("i.swatch", [], { style: `background:${colour}` });
}

/** The bytes of a deflated base64 string. */
async function inflate(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

const unpack = async (text, Numbers) => new Numbers(await inflate(text));
const range = (length) => Array.from({ length }, (_, i) => i);
const distinct = (values) => [...new Set(values)];
const sum = (values) => values.reduce((a, b) => a + b, 0);
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const twoDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 }).format;
const rough = (value) => (Math.abs(value) < 100 ? twoDigits(value) : whole(value));
const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

function listing(names, most) {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

/** Values kept in the browser's `localStorage` or `sessionStorage`, which it may forbid. */
function memory(storage, key) {
  return {
    read() {
      try { return JSON.parse(window[storage].getItem(key)); } catch { return null; }
    },
    write(value) {
      try { window[storage].setItem(key, JSON.stringify(value)); return true; } catch { return false; }
    },
  };
}

// A layer is a column of groups (it has `names`) or of numbers, with a value for each drawn cell.
// A grouping's `parts`, if it has them, give the group of each of `data.parts`.
const layers = new Map(data.layers.map((layer) => [layer.key, layer]));
for (const [key, codes] of data.parts.groups) layers.get(key).parts = codes;
await Promise.all(data.layers.map(async (layer) => {
  layer.values = await unpack(layer.data, layer.names ? Uint16Array : Uint8Array);
}));

// Tables name a group by its place in this list.
const groupsOf = (layer) => layer.names.map((_, code) => ({ layer, code }));
const groups = data.layers.filter((layer) => layer.names).flatMap(groupsOf);
const partsOf = ({ layer, code }) => range(layer.parts.length).filter((part) => layer.parts[part] === code);

const channels = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
const hex = (values) => `#${values.map((value) => Math.round(value).toString(16).padStart(2, "0")).join("")}`;

/** A colour for each shade, through evenly spaced `stops`. */
function ramp(stops) {
  return range(data.shades + 1).map((shade) => {
    const place = (shade / data.shades) * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    const [from, to] = [stops[below], stops[below + 1]].map(channels);
    return hex(from.map((value, i) => value + (to[i] - value) * (place - below)));
  });
}

const VIRIDIS = ramp(["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725"]);
const GENE_RAMP = ramp(["#d9dde3", "#8e9fd8", "#5b3fae", "#2a0a55"]); // grey where a gene is not detected
