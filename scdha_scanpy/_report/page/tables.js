// Searching the tables of genes, opening a type's subtypes, and choosing a split of the tree.
(() => {
  "use strict";
  const TOP = 5; // genes of each group that are shown until the reader asks for more
  const all = (root, selector) => [...root.querySelectorAll(selector)];

  for (const box of all(document, ".searchable")) {
    const [search, group, count] = ["input", "select", "output"].map((tag) => box.querySelector(tag));
    const rows = all(box, "tbody tr");
    const texts = rows.map((row) => `${row.cells[0].textContent}\n${row.cells[1].textContent}`.toLowerCase());
    const filter = () => {
      // "CD79A, MS4A1" finds either gene.
      const words = search.value.toLowerCase().split(/[,;]/).map((word) => word.trim()).filter(Boolean);
      rows.forEach((row, i) => {
        const listed = group.value !== "" || row.cells[2].textContent <= TOP;
        const matches = words.length ? words.some((word) => texts[i].includes(word)) : listed;
        row.hidden = !matches || (group.value !== "" && row.dataset.group !== group.value);
      });
      count.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
      box.querySelector(".scroll").scrollTop = 0;
    };
    search.oninput = group.onchange = filter;
    filter();
  }

  for (const button of all(document, ".opener")) {
    button.onclick = () => {
      const open = button.closest("tbody").classList.toggle("open");
      button.setAttribute("aria-expanded", open);
    };
  }

  const [nodes, cards, leaves] = [".node", ".split", ".leaf"].map((selector) => all(document, selector));
  function choose(node) {
    const [first, middle, last] = node.dataset.leaves.split(" ").map(Number);
    nodes.forEach((other, i) => {
      other.setAttribute("aria-pressed", other === node);
      cards[i].hidden = other !== node;
    });
    leaves.forEach((leaf, i) => {
      leaf.classList.toggle("upper", first <= i && i < middle);
      leaf.classList.toggle("lower", middle <= i && i < last);
    });
  }
  for (const node of nodes) {
    node.onclick = () => {
      choose(node);
      node.closest(".tree").classList.add("in-use");
    };
  }
  if (nodes.length) choose(nodes.at(-1));
})();
