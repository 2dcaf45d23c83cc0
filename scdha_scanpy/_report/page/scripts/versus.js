// Two groups side by side: the genes that part any two that the reader picks.
const VERSUS_GENES = 100; // for each side
const versusMenus = ["versus-first", "versus-second"].map(byId);

/** Fills a menu with the groups of these layers, and returns them in its order. */
function fillGroupMenu(select, choices) {
  const listed = choices.map(groupsOf);
  const value = (group) => `${group.layer.key}\n${ownName(group)}`;
  const before = select.value;
  select.replaceChildren(...listed.map((some, i) => element("optgroup", some.map((group) => new Option(label(group), value(group))), { label: choices[i].title })));
  select.value = before;
  return listed.flat();
}

let versusGroups;

function fillVersus() {
  const choices = menuLayers().filter((layer) => hasLevels(layer) && layer.names.length > 1);
  byId("versus").hidden = !choices.length;
  if (!choices.length) return;
  versusMenus.forEach((select, side) => {
    versusGroups = fillGroupMenu(select, choices);
    if (select.selectedIndex < 0) select.selectedIndex = side;
  });
  return drawVersus();
}

async function drawVersus() {
  const pair = versusMenus.map((select) => versusGroups[select.selectedIndex]);
  // Where one group lies within the other, it is compared with the rest of that one.
  const full = pair.map(partsOf);
  const own = [0, 1].map((side) => full[side].filter((part) => !full[1 - side].includes(part)));
  const sides = own.map((parts, side) => (parts.length ? parts : full[side]));
  const same = !own[0].length && !own[1].length;
  const names = pair.map((group, side) => (sides[side].length < full[side].length ? `the rest of ${label(group)}` : label(group)));
  const found = same ? [] : await partingGenes(sides, VERSUS_GENES);
  Object.assign(byId("versus-status"), { hidden: !same, textContent: "These are the same cells. Pick another group." });
  ["versus-upper", "versus-lower"].map(byId).forEach((host, side) => {
    if (same) return host.replaceChildren();
    const [table, cells] = [element("div"), sum(sides[side].map((part) => data.parts.sizes[part]))];
    host.replaceChildren(element(side ? "h3.side.lower" : "h3.side.upper", [`Higher in ${names[side]} `, element("span.soft", `(${counted(cells, "cell")})`)]), table);
    makeTable(table, partingTable(`higher in ${names[side]} than in ${names[1 - side]}`, found[side], { first: 10, unsearched: true }));
  });
  const shared = pair[0].layer === pair[1].layer;
  byId("versus-show").hidden = !canvas || !shared;
  byId("versus-show").onclick = () => goToLayer(pair[0].layer, pair.map(({ code }) => code));
}

if (byId("versus")) {
  for (const select of versusMenus) select.onchange = drawVersus;
  whenRenamed.push(fillVersus);
  setTimeout(fillVersus); // after the map is on the screen
}
