"""Cutting a backbone into a trunk, lineages and islands."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from .backbone import Backbone, scatter, span
from .graph import group_means
from .neighbors import nearest

TRUNK = "trunk"
_SPACING_RANK = 3  # the neighbour whose distance is the usual spacing between cells
_GAP = 2.0  # in units of that spacing
_LINEAGE_WIDTHS, _LINEAGE_SHARE = 2.0, 0.15  # a lineage's least reach; anything shorter is a twig


@dataclass(frozen=True)
class Branches:
    codes: np.ndarray  # each cell's branch; a parent comes before its children
    names: list[str]
    parents: np.ndarray  # -1 for the trunk
    gaps: np.ndarray  # whether only a long gap joins the branch to its parent
    starts: np.ndarray  # the pseudotime at which it leaves its parent


def find_branches(points: np.ndarray, groups: np.ndarray, root: int, times: np.ndarray) -> Branches:
    """Walk the tree over `groups` from the cell `root`. A fork or a gap starts a new branch."""
    tree = span(points, groups)
    count = len(tree.apart)
    graph = sparse.csr_matrix((tree.lengths, tuple(tree.edges.T)), (count, count))
    order, parent = csgraph.breadth_first_order(graph, groups[root], directed=False)
    gap = _gaps(points, groups, tree, parent)

    reach = np.zeros(count)  # from a node's parent to its farthest descendant on the same island
    height = np.zeros(count)
    for node in order[:0:-1]:
        if not gap[node]:
            reach[node] = height[node] + tree.apart[node, parent[node]]
            height[parent[node]] = max(height[parent[node]], reach[node])
    least = max(_LINEAGE_WIDTHS * scatter(points, groups), _LINEAGE_SHARE * reach.max(), 1e-4)
    long = reach > least
    forks = np.bincount(parent[long], minlength=count) > 1

    node_times = group_means(times[:, None], groups)[:, 0]
    branch, firsts = np.zeros(count, np.intp), [order[0]]
    for node in sorted(order[1:], key=lambda node: tree.apart[order[0], node]):
        branch[node] = branch[parent[node]]
        if gap[node] or (long[node] and forks[parent[node]]):
            branch[node] = len(firsts)
            firsts.append(node)

    first, second = tree.edges[tree.edge].T
    lower = np.where(parent[first] == second, first, second)
    # Cells beside a gap stay on their own side, and those that project onto a node stay with it.
    at_node = gap[lower] | (tree.along == 0) | (tree.along == 1)
    codes = branch[np.where(at_node, np.where(tree.along < 0.5, first, second), lower)]
    codes[root] = 0
    joints = parent[firsts[1:]]
    parents = np.array([-1, *branch[joints]])
    starts = np.array([0, *node_times[joints]])
    return Branches(codes, _names(parents, gap[firsts]), parents, gap[firsts], starts)


def _gaps(points: np.ndarray, groups: np.ndarray, tree: Backbone, parent: np.ndarray) -> np.ndarray:
    """For each node, whether the edge to its parent is mostly empty, far beyond cells' spacing."""
    spacing = nearest(points, _SPACING_RANK)[1][:, -1]
    gap = np.zeros(len(parent), bool)
    for node in np.flatnonzero(parent >= 0):
        here, there = groups == node, groups == parent[node]
        width = cdist(points[here], points[there]).min()
        usual = np.median(spacing[here | there])
        gap[node] = width > max(_GAP * usual, tree.apart[node, parent[node]] / 2)
    return gap


def _names(parents: np.ndarray, gaps: np.ndarray) -> list[str]:
    """Lineages are counted on each island apart, and carry its name."""
    names, prefixes = [TRUNK], [""]
    for branch in range(1, len(parents)):
        if gaps[branch]:
            names.append(f"island {gaps[: branch + 1].sum()}")
            prefixes.append(f"{names[-1]}, ")
        else:
            prefix = prefixes[parents[branch]]
            names.append(f"{prefix}lineage {prefixes.count(prefix)}")
            prefixes.append(prefix)
    return names
