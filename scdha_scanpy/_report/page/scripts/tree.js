// The tree of subtypes, and the genes at the split that the reader picks.
const tree = JSON.parse(byId("tree-data")?.textContent ?? "null");
const FIRM_SUPPORT = 0.6;
const SPLIT_GENES = 10; // for each side, as `dha_markers` stores them

const leafRows = (split, side) => range(tree.splits[split].rows[side + 1]).slice(tree.splits[split].rows[side]);
const leafGroups = (rows) => rows.map((row) => groups[tree.leaves[row]]).filter(Boolean); // a subset may lack some

function sideName(split, side, most = 4) {
  const named = tree.splits[split].within_type ? tree.leaves : tree.clusters;
  return listing(distinct(leafRows(split, side).map((row) => named[row])).map(KINDS.group.text), most);
}

/** Those that the analysis stored, or else the same worked out here. */
async function splitGenes(split, sides) {
  const stored = data.tables.find((table) => table.name === "splits")?.columns.map((column) => column.values);
  if (stored) {
    const [where, , gene, effect, fold, share, otherShare] = stored;
    const rows = (side) => range(where.length).filter((row) => where[row][0] === split && where[row][1] === side);
    return [0, 1].map((side) => rows(side).map((row) => ({ gene: gene[row], effect: effect[row], fold: fold[row], share: share[row], otherShare: otherShare[row] })));
  }
  if (!sides.every((some) => some.length && hasLevels(some[0].layer))) return null;
  return partingGenes(sides.map((some) => some.flatMap(partsOf)), SPLIT_GENES);
}

if (tree) {
  const branches = document.querySelector(".branches");
  for (const [x1, y1, x2, y2, stroke] of tree.lines) {
    branches.firstChild.append(svgElement("line", { x1: `${x1}%`, y1: `${y1}%`, x2: `${x2}%`, y2: `${y2}%`, stroke }));
  }
  let chosen = tree.splits.length - 1;
  const nodes = tree.splits.map(({ x, y, support }, split) => {
    const node = element(support >= FIRM_SUPPORT ? "button.node.firm" : "button.node", [], { style: `left:${x}%;top:${y}%` });
    node.onclick = () => {
      chosen = split;
      branches.closest(".tree").classList.add("in-use");
      showSplit();
    };
    return branches.appendChild(node);
  });

  async function showSplit() {
    const [split, { rows, support, within_type: within }] = [chosen, tree.splits[chosen]];
    nodes.forEach((node, i) => node.setAttribute("aria-pressed", i === split));
    [...byId("leaves").children].forEach((leaf, row) => {
      leaf.classList.toggle("upper", rows[0] <= row && row < rows[1]);
      leaf.classList.toggle("lower", rows[1] <= row && row < rows[2]);
    });
    const sides = [0, 1].map((side) => leafGroups(leafRows(split, side)));
    const genes = await splitGenes(split, sides);
    if (split !== chosen) return;
    const cards = sides.map((some, side) => {
      const [cells, table] = [sum(some.map(({ layer, code }) => layer.counts[code])), element("div")];
      const name = `higher in ${sideName(split, side)} than in ${sideName(split, 1 - side)}`;
      if (genes?.[side].length) makeTable(table, partingTable(name, genes[side], { first: 5, brief: true }));
      else if (genes) table.append("No gene is clearly higher here.");
      return element(side ? "div.side.lower" : "div.side.upper", [element("b", sideName(split, side)), " ", element("span.soft", `(${counted(cells, "cell")})`), table]);
    });
    byId("split").replaceChildren(element("h3", [`Split between ${within ? "subtypes" : "clusters"} `, element("span.soft", `(support ${percent(support)})`)]), ...cards);
  }

  function drawLeaves() {
    byId("leaves").replaceChildren(...tree.leaves.map((leaf, row) => {
      const flags = new Map([...flagsOf(tree.clusters[row]), ...flagsOf(leaf)]);
      const cells = groups[leaf]?.layer.counts[groups[leaf].code] ?? 0;
      return element("div.leaf", [KINDS.group.node(leaf, {}), [...flags].map(([flag, title]) => element("span.flag", flag, { title })), element("span.count", whole(cells))]);
    }));
    nodes.forEach((node, split) => node.setAttribute("aria-label", `Split of ${sideName(split, 0)} from ${sideName(split, 1)}`));
    showSplit();
  }
  branches.closest(".tree").classList.toggle("tall", tree.leaves.length > 36);
  whenRenamed.push(drawLeaves);
  setTimeout(drawLeaves);
}
