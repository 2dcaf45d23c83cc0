"""Cutting the cells into islands, and each island into a stem and its lineages."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..neighbors.graph import group_means, unit_rows
from ..neighbors.search import nearest
from .backbone import scatter, span, split, tighten

TRUNK = "trunk"
_SPACING_RANK = 3  # the neighbour whose distance is the usual spacing between cells
_GAP = 2.0  # in units of that spacing
_STRAYS = 0.15  # this share of a group, such as its doublets, may lie in the gap
_CELLS_PER_NODE, _LEAST_NODES, _STIFFNESS, _STARTS = 15, 8, 1.0, 6
_OVERLAP = 0.5
# A lineage reaches at least this many widths of the cloud, and this share of the longest path.
_LINEAGE_WIDTHS, _LINEAGE_SHARE = 0.5, 0.15


@dataclass(frozen=True)
class Branches:
    codes: np.ndarray  # each cell's branch; a parent comes before its children
    names: list[str]
    parents: np.ndarray  # -1 for the trunk
    gaps: np.ndarray  # whether only a long gap joins the branch to its parent
    starts: np.ndarray  # the pseudotime at which it leaves its parent


@dataclass(frozen=True)
class _Island:
    cells: np.ndarray
    entry: int  # the cell where the tree arrives
    source: int  # the cell across the gap that it comes from; -1 on the root's island


def find_branches(
    points: np.ndarray, times: np.ndarray, root: int, nodes: int, rng: np.random.Generator
) -> Branches:
    """Walk a tree of about `nodes` nodes from the cell `root`. A fork or gap starts a branch."""
    codes = np.zeros(len(points), np.intp)
    rows: list[tuple[str, int, bool, float]] = []
    for number, island in enumerate(_islands(points, root, nodes, rng)):
        entry = int(np.searchsorted(island.cells, island.entry))
        local, parents = _lineages(points[island.cells], entry, nodes, rng)
        first = len(rows)
        codes[island.cells] = first + local
        if number:
            rows.append((f"island {number}", codes[island.source], True, times[island.source]))
        else:
            rows.append((TRUNK, -1, False, 0.0))
        prefix = f"island {number}, " if number else ""
        for lineage, parent in enumerate(parents, start=1):
            start = np.quantile(times[island.cells[local == lineage]], 0.05)
            rows.append((f"{prefix}lineage {lineage}", first + parent, False, start))
    names, *columns = zip(*rows, strict=True)
    return Branches(codes, list(names), *map(np.array, columns))


def _islands(points: np.ndarray, root: int, nodes: int, rng: np.random.Generator) -> list[_Island]:
    """The pieces left by cutting each edge that is mostly empty, and far beyond cells' spacing."""
    groups = split(points, max(2, min(nodes, len(points) // _SPACING_RANK)), rng)
    tree = span(points, group_means(points, groups))
    order, parent = tree.rooted(groups[root])
    spacing = nearest(points, _SPACING_RANK)[1][:, -1]
    piece, bridges = np.zeros(len(parent), np.intp), [(root, -1)]
    for node in order:
        here, there = np.flatnonzero(groups == node), np.flatnonzero(groups == parent[node])
        across = cdist(points[here], points[there])
        usual = np.median(spacing[np.concatenate([here, there])])
        piece[node] = piece[parent[node]]
        empty = max(np.quantile(across.min(axis=side), _STRAYS, method="lower") for side in (0, 1))
        if empty > max(_GAP * usual, tree.apart[node, parent[node]] / 2):
            entry, source = divmod(int(across.argmin()), len(there))
            piece[node] = len(bridges)
            bridges.append((here[entry], there[source]))
    return [_Island(np.flatnonzero(piece[groups] == i), *ends) for i, ends in enumerate(bridges)]


def _lineages(
    points: np.ndarray, entry: int, nodes: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[int]]:
    """Each cell's branch, where 0 is the stem that holds `entry`, and the parents of 1, 2..."""
    nodes = min(nodes, len(points) // _CELLS_PER_NODE)
    if nodes < _LEAST_NODES:
        return np.zeros(len(points), np.intp), []
    starts = [split(points, nodes, rng) for _ in range(_STARTS)]
    fits = [tighten(points, group_means(points, groups), _STIFFNESS) for groups in starts]
    centres, width = min(fits, key=lambda fit: fit[0])[1], scatter(points, starts[0])
    tree = span(points, centres)
    order, parent = tree.rooted(cdist(points[[entry]], centres).argmin())
    first, second = tree.edges[tree.edge].T
    lower = np.where(parent[first] == second, first, second)
    # A cell that projects onto a node stays with that node, whichever of its edges won the tie.
    lower = np.select([tree.along == 0, tree.along == 1], [first, second], lower)
    lower[entry] = parent.argmin()

    reach, height = np.zeros((2, len(parent)))  # to the farthest tip, from the parent and itself
    held = np.bincount(lower, minlength=len(parent))
    for node in order[::-1]:
        reach[node] = height[node] + tree.apart[node, parent[node]]
        height[parent[node]] = max(height[parent[node]], reach[node])
        held[parent[node]] += held[node]
    least = max(_LINEAGE_WIDTHS * width, _LINEAGE_SHARE * reach.max(), 1e-4)
    long = (reach > least) & (held >= _CELLS_PER_NODE)
    forks = np.bincount(parent[long], minlength=len(parent)) > 1

    branch, parents = np.zeros(len(parent), np.intp), []
    occupied = np.bincount(lower, minlength=len(parent)) > 0
    for node in order:
        branch[node] = branch[parent[node]]
        if long[node] and forks[parent[node]] and occupied[node]:
            parents.append(int(branch[node]))
            branch[node] = len(parents)
    codes = branch[lower]
    means = group_means(points, codes)
    # Lineages overlap until they are farther apart than the noise, so the tree forks late.
    # The cells just before a fork therefore go to the lineage that they lean towards.
    for fork in np.flatnonzero(forks):
        arms = np.flatnonzero((parent == fork) & (branch != branch[fork]))
        near = tree.to_node(int(fork)) < _OVERLAP * width
        before = np.flatnonzero(near & (codes == branch[fork]))
        if parent[fork] < 0:
            codes[near] = 0  # the fork is at the entry, and these are the cells yet to choose
        elif len(arms) > 1 and len(before):
            headings = unit_rows(means[branch[arms]] - centres[fork])
            codes[before] = branch[arms][((points[before] - centres[fork]) @ headings.T).argmax(1)]
    codes[entry] = 0
    for lineage in range(len(parents), 0, -1):
        if lineage not in codes:  # it lay wholly between two forks: its parent takes its children
            above = parents.pop(lineage - 1)
            parents = [above if one == lineage else one - (one > lineage) for one in parents]
            codes -= codes > lineage
    return codes, parents
