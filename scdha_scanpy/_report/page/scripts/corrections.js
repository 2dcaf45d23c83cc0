// Renaming and merging groups, and saving that as a file for `dha_annotate(names=...)`.
const unitParts = (code) => partsOf({ layer: unitLayer, code });
const namesBefore = (key) => (typeof key === "string" ? [key] : distinct(unitParts(key).map(baseName)));
let renamable; // the groups in the menu

function correctionsChanged() {
  applyCorrections();
  byId("corrections-warning").hidden = remembered.write([...corrections]);
  for (const redraw of whenRenamed) redraw();
}

/** The keys in `corrections` that rename this group's cells and no others. */
function keysOf(group) {
  const parts = new Set(partsOf(group));
  return distinct([...parts].map((part) => (unitParts(unitLayer.parts[part]).every((other) => parts.has(other)) ? unitLayer.parts[part] : baseName(part))));
}

/** An empty name undoes the correction, and so does the name that the cells would have without it. */
function rename(keys, name) {
  for (const key of keys) {
    const otherwise = typeof key === "string" ? [key] : namesBefore(key).map((before) => corrections.get(before) ?? before);
    if (name && otherwise.some((other) => other !== name)) corrections.set(key, name);
    else corrections.delete(key);
  }
  correctionsChanged();
}

function askName(group) {
  const [dialog, box, units] = [byId("rename"), byId("rename-to"), distinct(partsOf(group).map((part) => unitLayer.parts[part]))];
  const within = units.length > 1 ? `, in ${unitLayer.title.toLowerCase()}s ${listing(units.map((unit) => unitLayer.names[unit]), 6)}` : "";
  byId("rename-title").textContent = `Rename ${label(group)}`;
  byId("rename-about").textContent = `${counted(group.layer.counts[group.code], "cell")}${within}. Take another group's name to merge with it.`;
  byId("type-names").replaceChildren(...cellTypes.names.map((name) => new Option("", name)));
  box.value = "";
  box.placeholder = "New name";
  dialog.firstChild.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    if (box.value.trim()) rename(keysOf(group), box.value.trim().replace(/\s+/g, " "));
  };
  dialog.showModal();
}

function drawCorrections() {
  renamable = fillGroupMenu(byId("rename-group"), [hasTypes() && cellTypes, clusterLayer, unitLayer].filter(Boolean));
  byId("rename-group").selectedIndex = Math.max(0, byId("rename-group").selectedIndex);
  const changes = new Map(); // the keys that led from one name to one other
  for (const [key, name] of corrections) {
    const change = JSON.stringify([namesBefore(key).join(" / "), name]);
    changes.set(change, [...(changes.get(change) ?? []), key]);
  }
  byId("corrections-list").replaceChildren(...[...changes].map(([change, keys]) => {
    const [before, name] = JSON.parse(change);
    const where = keys.some((key) => typeof key === "string") ? "Everywhere" : `${unitLayer.title} ${listing(keys.map((unit) => unitLayer.names[unit]), 8)}`;
    return element("li", [`${where}: ${givenTypes ? `${before} → ` : ""}`, element("b", name), " ", element("button.link.on-screen", "Undo", { onclick: () => rename(keys, "") })]);
  }));
  byId("corrections-save").disabled = byId("corrections-clear").disabled = !corrections.size;
  byId("corrections").classList.toggle("unused", !corrections.size);
  const banner = byId("corrected");
  banner.hidden = !corrections.size;
  banner.firstChild.textContent = `${counted(changes.size, "name")} corrected in this browser. Scores and tests are still those of the groups as they were analysed. `;
}

/** Every difference from the rule's own names, so also the corrections of an earlier round. */
function saveCorrections() {
  const { level, mark, suggested } = data.naming;
  const [rows, byName] = [[], new Map()];
  unitLayer.names.forEach((unitName, unit) => {
    const own = suggested.filter(([group]) => group === unitName);
    const now = distinct(unitParts(unit).map((part) => cellTypes.names[cellTypes.parts[part]]));
    if (now.length > 1) {
      for (const [, rules, before] of own) byName.set(rules, corrections.get(before) ?? before);
    } else if (corrections.has(unit) || own.some(([, rules]) => rules !== now[0])) {
      rows.push([level, unitName, now[0], mark, distinct(own.map(([, rules]) => rules)).join(" / ")]);
    }
  });
  for (const [rules, name] of byName) {
    if (rules === name) continue;
    rows.push(["name", rules, name, mark, rules]);
    // That row would also rename a unit that is to keep the rule's name.
    const kept = (unit) => unitParts(unit).every((part) => cellTypes.names[cellTypes.parts[part]] === rules);
    for (const unit of range(unitLayer.names.length).filter(kept)) {
      if (!rows.some((row) => row[0] === level && row[1] === unitLayer.names[unit])) rows.push([level, unitLayer.names[unit], rules, mark, rules]);
    }
  }
  saveCsv([["level", "group", "name", "clustering", "suggested"], ...rows], "corrections");
}

if (data.naming) {
  byId("rename-open").onclick = () => askName(renamable[byId("rename-group").selectedIndex]);
  byId("rename-cancel").onclick = () => byId("rename").close();
  byId("corrections-save").onclick = saveCorrections;
  byId("corrections-clear").onclick = () => confirm("Undo all your corrections?") && rename([...corrections.keys()], "");
  // Another tab with this report has changed them.
  addEventListener("storage", () => {
    recallCorrections();
    for (const redraw of whenRenamed) redraw();
  });
  whenRenamed.push(drawCorrections);
  drawCorrections();
}
