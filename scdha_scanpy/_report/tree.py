"""The cluster tree as lines and nodes: across in percent, to fit any width, and down in rows."""

from dataclasses import dataclass, replace

import numpy as np
from anndata import AnnData

from .._core.layout.dendrogram import dendrogram
from .._results import keys as _keys
from .._results.markers import SubtypeTree, read_tree
from .columns import Columns
from .groups import MAX_ROWS, Row, group_rows
from .results import MARKERS, Result, Results

_ABOVE_TYPES = "#8792a0"
_NAMED_GROUPS = 4  # on one side of a split


@dataclass(frozen=True)
class Side:
    names: str
    cells: int
    genes: list[str]


@dataclass(frozen=True)
class Split:
    x: float
    y: float
    leaves: tuple[int, int, int]  # the first row of each side, and the one after the last
    support: float
    within_type: bool
    sides: list[Side]


@dataclass(frozen=True)
class Drawing:
    leaves: list[Row]
    lines: list[tuple[float, float, float, float, str]]
    splits: list[Split]
    cut: float | None


def draw_tree(adata: AnnData, result: Result, columns: Columns, found: Results) -> Drawing | None:
    """None if the clustering has no tree, or one with a single leaf or too many to read."""
    fine = _keys.fine(result.key)
    if fine not in columns or result.key not in columns:
        return None
    trees = [read_tree(adata, result.key, m) for m in [*(m.key for m in found.of(MARKERS)), None]]
    tree = next((tree for tree in trees if tree and tree.genes), trees[-1])
    if tree is None or not 1 < len(tree.subtypes) <= MAX_ROWS:
        return None
    leaves, labels = _leaves(tree, *(group_rows(k, columns, found) for k in (result.key, fine)))
    shape, n = dendrogram(tree.linkage), len(leaves)
    # By the rank of each height, so that splits at nearly one height can each be clicked.
    rank = np.arange(1 - n, n).clip(0)
    x, y = 100 * (1 - rank / (n - 1)), shape.place + 0.5
    one_type = [len(set(tree.types[under])) == 1 for under in shape.members]
    colors = [
        leaves[under.argmax()].color if alone else _ABOVE_TYPES
        for under, alone in zip(shape.members, one_type, strict=True)
    ]
    lines, splits = [], []
    for row, pair in enumerate(shape.children):
        node, sides = n + row, []
        lines.append((x[node], y[pair[0]], x[node], y[pair[1]], colors[node]))
        for child, genes in zip(pair, tree.genes.get(row, ([], [])), strict=True):
            lines.append((x[node], y[child], x[child], y[child], colors[child]))
            under = shape.order[shape.members[child][shape.order]]
            names = [leaves[i].label if one_type[node] else labels[i] for i in under]
            sides.append(Side(_listing(names), sum(leaves[i].cells for i in under), genes))
        upper, lower = (shape.place[:n][shape.members[child]].astype(int) for child in pair)
        span = int(upper.min()), int(lower.min()), int(lower.max()) + 1
        splits.append(Split(x[node], y[node], span, tree.support[row], one_type[node], sides))
    below = int((tree.linkage[:, 2] <= tree.type_level).sum())
    cut = 100 * (1 - (below + 0.5) / (n - 1)) if 0 < below < n - 1 else None
    return Drawing([leaves[i] for i in shape.order], lines, splits, cut)


def _leaves(
    tree: SubtypeTree, types: list[Row], subtypes: list[Row]
) -> tuple[list[Row], list[str]]:
    """Each leaf in its type's colour, and its type's label. A subset may have left it no cells."""
    by_type, by_subtype = ({row.name: row for row in rows} for rows in (types, subtypes))
    leaves, labels = [], []
    for subtype, name in zip(tree.subtypes, tree.types, strict=True):
        parent = by_type.get(name, Row(-1, -1, name, _ABOVE_TYPES, 0))
        leaf = by_subtype.get(subtype, Row(-1, -1, subtype, _ABOVE_TYPES, 0))
        leaves.append(replace(leaf, color=parent.color, type=leaf.type or parent.type))
        labels.append(parent.label)
    return leaves, labels


def _listing(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = len(names) - _NAMED_GROUPS
    return ", ".join(names[:_NAMED_GROUPS]) + (f" and {more} more" if more > 0 else "")
