// Tables: drawn from the columns of blocks.py, searched, sorted and saved.
const FIRST_ROWS = 50; // shown until the reader asks for more
const PRINTED_ROWS = 300;
const SEARCHED_FROM = 20; // rows; a shorter table needs no search
let printing = false;

function tableRows({ columns }) {
  const headings = columns.map((column) => [KINDS[column.kind].headings?.(column) ?? column.heading].flat());
  const rows = columns[0].values.map((_, row) => columns.flatMap((column, i) => {
    const [value, csv] = [column.values[row], KINDS[column.kind].csv];
    return value === null ? headings[i].map(() => "") : csv ? csv(value, column, row, headings[i]) : value;
  }));
  return [headings.flat(), ...rows];
}

/** The rows that the search finds, and the names in it that find none. */
function searchRows({ columns }, rows, query) {
  const genes = columns.find((column) => column.kind === "gene");
  if (!genes) {
    const texts = columns.filter((column) => KINDS[column.kind].text && column.kind !== "words");
    const textOf = (row) => texts.map((column) => KINDS[column.kind].text(column.values[row], column, row)).join("\n").toLowerCase();
    return { found: rows.filter((row) => textOf(row).includes(query.trim().toLowerCase())), absent: [] };
  }
  // A gene's whole name finds that gene alone: CD4 does not find CD44. Anything else is a beginning.
  const symbols = (genes.symbols ??= genes.values.map((id) => symbolOf(id).toUpperCase()));
  const names = typedNames(query);
  const known = new Map(names.filter((name) => findGene(name) !== undefined).map((name) => [geneSymbols[findGene(name)].toUpperCase(), name]));
  const starts = names.filter((name) => findGene(name) === undefined);
  const begins = (row, name) => symbols[row].startsWith(name.toUpperCase());
  const found = rows.filter((row) => known.has(symbols[row]) || starts.some((name) => begins(row, name)));
  const listed = new Set(found.map((row) => symbols[row]));
  const absent = [...known].filter(([symbol]) => !listed.has(symbol)).map(([, name]) => name);
  return { found, absent: [...absent, ...starts.filter((name) => !found.some((row) => begins(row, name)))] };
}

/** Fills `host`, and returns the function that draws it again. `kept` remembers the reader's filter. */
function makeTable(host, table, kept) {
  const { columns, parents } = table;
  const count = columns[0].values.length;
  const shown = columns.filter((column) => !column.hidden && !column.below);
  const [menus, ranks] = [columns.filter((column) => column.menu), table.top && columns.find((column) => column.heading === "Rank")];
  const state = { query: "", choices: menus.map(() => ""), ...kept?.read() };
  const [opened, children] = [new Set(), new Map()];
  parents?.forEach((parent) => children.set(parent, (children.get(parent) ?? 0) + 1));
  let [limit, sorted, direction] = [table.first ?? FIRST_ROWS, null, 1];

  const hasGenes = columns.some((column) => column.kind === "gene");
  const search = element("input", [], { type: "search", value: state.query, placeholder: hasGenes ? "Search genes" : "Search", autocomplete: "off", spellcheck: false });
  search.setAttribute("aria-label", search.placeholder);
  const selects = menus.map(({ heading }) => element("select", [], { title: heading }));
  const [status, absent, body] = [element("span.soft"), element("p.absent"), element("div.scroll", [], { tabIndex: 0 })];
  const more = element("button.link.more", [], { onclick: () => draw((limit *= 10)) });
  const download = element("button.link.download", "Download CSV", { onclick: () => saveCsv(tableRows(table), table.name) });
  const searchable = count >= SEARCHED_FROM && !table.brief && !table.unsearched;
  const controls = (searchable || ranks || menus.length > 0) && element("div.controls", [search, selects]);
  const content = [controls, absent, body, legendOf(table), element("p.table-foot", [status, more, download])];
  host.replaceChildren(table.folded ? element("details", [element("summary", table.folded), content]) : element("div", content));

  function filter() {
    Object.assign(state, { query: search.value, choices: selects.map((select) => select.value) });
    kept?.write(state);
    draw();
  }
  search.oninput = filter;
  for (const select of selects) select.onchange = filter;

  function fillMenus() {
    menus.forEach((column, i) => {
      const options = distinct(column.values).map((value) => new Option(KINDS[column.kind].text(value), value));
      selects[i].replaceChildren(new Option(ranks && !i ? `Top ${table.top} of each` : `${column.heading}: all`, ""), ...options);
      selects[i].value = state.choices[i];
      if (selects[i].selectedIndex < 0) selects[i].value = state.choices[i] = "";
    });
  }

  function chosenRows() {
    let rows = range(count).filter((row) => menus.every(({ values }, i) => !state.choices[i] || String(values[row]) === state.choices[i]));
    absent.replaceChildren();
    if (state.query.trim()) {
      const result = searchRows(table, rows, state.query);
      const ids = result.absent.slice(0, 40).map((name) => geneIds[findGene(name)] ?? name);
      if (ids.length) absent.append(`${table.absent ?? "Not in this table"}: `, ...KINDS.genes.node(ids));
      rows = result.found;
    } else if (parents) rows = rows.filter((row) => parents[row] < 0 || opened.has(parents[row]));
    else if (ranks && !state.choices[0] && !sorted) rows = rows.filter((row) => ranks.values[row] <= table.top);
    const key = (row) => direction * (sorted.values[row] ?? direction * Infinity);
    return sorted ? rows.sort((a, b) => key(a) - key(b) || 0) : rows;
  }

  function heading(column) {
    const { style, sorts } = KINDS[column.kind];
    const sort = () => draw(([sorted, direction] = [column, sorted === column ? -direction : column.kind === "pvalue" ? 1 : -1]));
    const text = column.heading + (sorted === column ? (direction > 0 ? " ▲" : " ▼") : "");
    const sortable = sorts && !(children.size > 1) && count > 2 && !printing; // a button is not repeated on each page
    return element(style ? `th.${style}` : "th", sortable ? element("button", text, { title: "Sort", onclick: sort }) : element("span", text));
  }

  function opener(row) {
    if (!children.has(row)) return null;
    const button = element("button.opener", `${children.get(row)} subtypes`, { onclick: () => draw(opened.delete(row) || opened.add(row)) });
    button.setAttribute("aria-expanded", opened.has(row));
    return button;
  }

  function line(row) {
    const cells = shown.map((column, i) => {
      const [{ style, node }, value] = [KINDS[column.kind], column.values[row]];
      return element(style ? `td.${style}` : "td", [value !== null && node(value, column, row), !i && opener(row)]);
    });
    const main = element(parents?.[row] >= 0 ? "tr.subtype" : "tr", cells);
    // Long lists and remarks get a line of their own under the row.
    const below = columns.filter((column) => column.below && column.values[row].length).map(({ heading, kind, values }) =>
      element("span.item", [kind === "genes" && `${heading}: `, KINDS[kind].node(values[row])]));
    const under = below.length > 0 && element("tr.below", [element("td"), element("td", element("div", below), { colSpan: shown.length - 1 })]);
    return element("tbody", [main, under]);
  }

  function draw() {
    if (table.folded && !host.firstChild.open) return;
    const rows = chosenRows();
    const visible = rows.slice(0, printing && !hasGenes ? Math.max(limit, PRINTED_ROWS) : limit);
    const drawn = element("table", element("thead", element("tr", shown.map(heading))));
    for (const row of visible) drawn.append(line(row));
    body.replaceChildren(drawn);
    const partial = visible.length < rows.length || (rows.length < count && (!parents || state.query));
    status.textContent = partial && !table.brief ? `${whole(visible.length)} of ${counted(parents && !state.query ? rows.length : count, "row")}` : "";
    more.textContent = rows.length > 10 * limit ? "Show more" : `Show all ${whole(rows.length)}`;
    more.hidden = visible.length === rows.length;
  }

  if (table.folded) host.firstChild.ontoggle = draw;
  const redraw = () => draw(fillMenus());
  redraw();
  return redraw;
}

function legendOf({ columns }) {
  const layer = layers.get(columns.find(hasLegend)?.layer);
  const entry = (name, code) => element("span", [swatch(layer.colors[code]), name, " ", element("span.soft", percent(layer.counts[code] / data.n_cells))]);
  return layer && element("p.batches", [element("span.soft", "Batches, with their share of all cells:"), layer.names.map(entry)]);
}

const redrawTables = [...document.querySelectorAll(".table")].map((host, i) => {
  const table = data.tables[i];
  return makeTable(host, table, memory("sessionStorage", `scdha ${location.pathname} ${i} ${table.name}`));
});
whenRenamed.push(...redrawTables);
for (const [event, state] of [["beforeprint", true], ["afterprint", false]]) {
  addEventListener(event, () => {
    printing = state;
    for (const redraw of redrawTables) redraw();
  });
}
