"""Distance from a root along spanning trees, averaged over members and over numbers of nodes."""

from dataclasses import replace

import numpy as np

from ..compute.pca import compactor
from ..compute.runtime import parallel, progress, spans
from ..neighbors.graph import group_means, vote
from ..neighbors.landmarks import choose_landmarks
from ..neighbors.search import nearest
from .backbone import Backbone, scatter, span, split
from .branches import Branches, find_branches

_LANDMARKS, _ROOTS, _VOTERS, _BLOCK = 4_000, 100, 5, 2**15
_VIEWS = 6  # with fewer members than this, each is split several times
_NODES, _MOST_NODES, _CELLS_PER_NODE = 8, 128, 20
_FINER = np.linspace(1, 1.5, 5)  # the trees' sizes, relative to `count_nodes`
_STARTS = 3  # of k-means, whose poor optima cut across stages
_BRANCH_FINER = 1.5


def trace(
    points: np.ndarray,
    n_members: int,
    is_root: np.ndarray,
    order: np.ndarray,
    seed: int,
    device: str = "cpu",
) -> tuple[np.ndarray, Branches, int]:
    """Pseudotime from 0 to 1, the branches, and which of the root cells is the earliest."""
    roots = order[is_root[order]][:_ROOTS]
    landmarks = choose_landmarks(points, order, _LANDMARKS)
    index = np.concatenate([roots, landmarks.index[~np.isin(landmarks.index, roots)]])
    sample, rng = landmarks.points[index], np.random.default_rng(seed)
    nodes = count_nodes(sample, rng)

    members = [compactor(one)(one) for one in np.split(points[index], n_members, axis=1)]
    views = members * -(-_VIEWS // n_members)

    def grow(job: tuple[int, int]) -> Backbone:
        view, k = job
        groups = split(views[view], k, np.random.default_rng([seed, *job]), _STARTS)
        return span(views[view], group_means(views[view], groups))

    jobs = [(view, round(nodes * finer)) for view in range(len(views)) for finer in _FINER]
    table = np.zeros((len(roots), len(index)))
    for tree in parallel(grow, jobs, "Growing trees"):
        found = tree.distances(np.arange(len(roots)))
        table += found / (found.mean() or 1)
    root = earliest(table)
    times = table[root] / (table[root].max() or 1)

    branches = find_branches(sample, times, root, round(_BRANCH_FINER * nodes), rng)

    all_times, codes = np.empty(len(points), np.float32), np.empty(len(points), np.intp)
    if len(index) < len(points):
        near, distance = nearest(sample, _VOTERS, landmarks.points, device=device)
        for rows in progress(spans(len(points), _BLOCK), "Ordering cells"):
            weights = 1 / np.square(distance[rows] + 1e-6)
            all_times[rows] = np.average(times[near[rows]], axis=1, weights=weights)
            codes[rows] = vote(branches.codes[near[rows]], weights)
    all_times[index], codes[index] = times, branches.codes
    return all_times, replace(branches, codes=codes), int(roots[root])


def count_nodes(points: np.ndarray, rng: np.random.Generator) -> int:
    """Double the nodes for as long as that follows a curve, not noise.

    Doubling divides the variance around the nodes by 4 on a curve, by 2 on a sheet, and by
    less in a cloud, where a finer tree would only wander.
    """
    nodes, spread = _NODES, scatter(points, split(points, _NODES, rng))
    while 2 * nodes <= min(_MOST_NODES, len(points) // _CELLS_PER_NODE):
        finer = scatter(points, split(points, 2 * nodes, rng))
        if 2 * finer**2 >= spread**2:
            break
        nodes, spread = 2 * nodes, finer
    return nodes


def earliest(table: np.ndarray) -> int:
    """The root cell farthest from all cells, given distances from roots, which come first.

    A root far from the other roots is passed over: it may be mislabelled.
    """
    among = table[:, : len(table)]
    off_centre = among[among.sum(axis=1).argmin()]
    typical = off_centre <= 3 * np.quantile(off_centre, 0.75, method="lower")
    return int(np.where(typical, table.mean(axis=1), -1).argmax())
