// Renaming and merging groups, and saving that as a file for `dha_annotate(names=...)`.
const unitsIn = (group) => [...new Set(partsOf(group).map((part) => unitLayer.parts[part]))];
const nameBefore = (unit) => baseLayer.names[baseLayer.parts[unitLayer.parts.indexOf(unit)]];
let renamable; // the groups in the menu

function correctionsChanged() {
  applyCorrections();
  byId("corrections-warning").hidden = remembered.write([...corrections]);
  for (const redraw of whenRenamed) redraw();
}

/** An empty name, like the old one, undoes the correction. */
function rename(units, name) {
  for (const unit of units) {
    if (name && name !== nameBefore(unit)) corrections.set(unit, name);
    else corrections.delete(unit);
  }
  correctionsChanged();
}

function askName(group) {
  const [dialog, box, units] = [byId("rename"), byId("rename-to"), unitsIn(group)];
  const within = units.length > 1 ? `, in ${unitLayer.title.toLowerCase()}s ${listing(units.map((unit) => unitLayer.names[unit]), 6)}` : "";
  byId("rename-title").textContent = `Rename ${label(group)}`;
  byId("rename-about").textContent = `${counted(group.layer.counts[group.code], "cell")}${within}. Take another group's name to merge with it.`;
  byId("type-names").replaceChildren(...cellTypes.names.map((name) => new Option("", name)));
  box.value = "";
  box.placeholder = "New name";
  dialog.firstChild.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    if (box.value.trim()) rename(units, box.value.trim().replace(/\s+/g, " "));
  };
  dialog.showModal();
}

function drawCorrections() {
  renamable = fillGroupMenu(byId("rename-group"), [hasTypes() && cellTypes, clusterLayer, unitLayer].filter(Boolean));
  byId("rename-group").selectedIndex = Math.max(0, byId("rename-group").selectedIndex);
  const changes = new Map(); // the units that went from one name to one other
  for (const [unit, name] of corrections) {
    const key = JSON.stringify([nameBefore(unit), name]);
    changes.set(key, [...(changes.get(key) ?? []), unit]);
  }
  byId("corrections-list").replaceChildren(...[...changes].map(([key, units]) => {
    const [before, name] = JSON.parse(key);
    const where = `${unitLayer.title} ${listing(units.map((unit) => unitLayer.names[unit]), 8)}`;
    return element("li", [`${where}: ${givenTypes ? `${before} → ` : ""}`, element("b", name), " ", element("button.link.on-screen", "Undo", { onclick: () => rename(units, "") })]);
  }));
  byId("corrections-save").disabled = byId("corrections-clear").disabled = !corrections.size;
  byId("corrections").classList.toggle("unused", !corrections.size);
  const banner = byId("corrected");
  banner.hidden = !corrections.size;
  banner.firstChild.textContent = `${counted(corrections.size, "group")} renamed in this browser. Scores and tests are still those of the groups as they were analysed. `;
}

function saveCorrections() {
  const { level, mark, corrected } = data.naming;
  const units = range(unitLayer.names.length).filter((unit) => corrections.has(unit) || corrected.includes(unitLayer.names[unit]));
  const rows = units.map((unit) => [level, unitLayer.names[unit], corrections.get(unit) ?? nameBefore(unit), mark, givenTypes ? nameBefore(unit) : "", unitLayer.counts[unit]]);
  saveCsv([["level", "group", "name", "clustering", "before", "cells"], ...rows], "corrections");
}

if (data.naming) {
  byId("rename-open").onclick = () => askName(renamable[byId("rename-group").selectedIndex]);
  byId("rename-cancel").onclick = () => byId("rename").close();
  byId("corrections-save").onclick = saveCorrections;
  byId("corrections-clear").onclick = () => confirm("Undo all your corrections?") && rename([...corrections.keys()], "");
  // Another tab with this report has changed them.
  addEventListener("storage", () => {
    corrections.clear();
    for (const [unit, name] of remembered.read() ?? []) corrections.set(unit, name);
    applyCorrections();
    for (const redraw of whenRenamed) redraw();
  });
  whenRenamed.push(drawCorrections);
  drawCorrections();
}
