"""Distance from a root along spanning trees, averaged over members and over numbers of nodes."""

from itertools import chain

import numpy as np
from scipy.optimize import isotonic_regression

from ..compute.runtime import parallel
from ..neighbors.search import nearest
from .backbone import Backbone, place_nodes, scatter, span

ROOTS = 100  # cells of a root group that are tried as the start
_COMPANY = 15  # neighbours that show whether a root is typical of its group
_PROBES = 200  # cells, at least, whose mean distance from a root shows how early it is
_VIEWS = 4  # with fewer members than this, each is split several times
_NODES, _MOST_NODES, _CELLS_PER_NODE = 8, 128, 20
# A path gains length from every turn, also between cells that are no farther from the root than
# before. So this share of the scale follows the straight distance from the root.
_DIRECT_SHARE = 0.25
_FINER = np.linspace(1, 1.5, 5)  # the trees' sizes, relative to `count_nodes`


def order_cells(
    points: np.ndarray, members: list[np.ndarray], is_root: np.ndarray, seed: int
) -> tuple[np.ndarray, int]:
    """Pseudotime from 0 to 1, and the root at which it starts: the one farthest from all cells."""
    roots = _typical(points, is_root)
    nodes = count_nodes(points, np.random.default_rng(seed))
    views = members * -(-_VIEWS // len(members))
    views += [points] * _VIEWS  # together the members misplace fewer stages than any does alone

    def grow(view: int) -> list[Backbone]:
        sizes, rng = [round(nodes * finer) for finer in _FINER], np.random.default_rng([seed, view])
        return [span(views[view], centres) for centres in place_nodes(views[view], sizes, rng)]

    trees = list(chain.from_iterable(parallel(grow, range(len(views)), "Growing trees")))
    if len(roots) > 1:
        probes = slice(None, None, max(1, len(points) // _PROBES))
        roots = roots[[_mean_distances(trees, roots, probes).mean(axis=1).argmax()]]
    direct = np.linalg.norm(points - points[roots], axis=1)
    return _rescaled(_mean_distances(trees, roots, slice(None))[0], direct), int(roots[0])


def _mean_distances(trees: list[Backbone], cells: np.ndarray, to: slice) -> np.ndarray:
    """Each tree has the same weight, however long it is."""
    tables = (tree.distances(cells, to) for tree in trees)
    return np.mean([table / (table.mean() or 1) for table in tables], axis=0)


def _rescaled(along: np.ndarray, direct: np.ndarray) -> np.ndarray:
    """`along` from 0 to 1, moved towards its isotonic fit to `direct`. The order stays."""
    times, place, counts = np.unique(along, return_inverse=True, return_counts=True)
    fitted = isotonic_regression(np.bincount(place, direct) / counts, weights=counts).x
    times, fitted = ((values - values[0]) / (np.ptp(values) or 1) for values in (times, fitted))
    mixed = (1 - _DIRECT_SHARE) * times + _DIRECT_SHARE * fitted
    return mixed[place] / (mixed[-1] or 1)


def count_nodes(points: np.ndarray, rng: np.random.Generator) -> int:
    """Double the nodes for as long as that follows a curve, not noise.

    Doubling divides the variance around the nodes by 4 on a curve, by 2 on a sheet, and by
    less in a cloud, where a finer tree would only wander.
    """
    nodes, spread = _NODES, scatter(points, *place_nodes(points, [_NODES], rng))
    while 2 * nodes <= min(_MOST_NODES, len(points) // _CELLS_PER_NODE):
        finer = scatter(points, *place_nodes(points, [2 * nodes], rng))
        if 2 * finer >= spread:
            break
        nodes, spread = 2 * nodes, finer
    return nodes


def _typical(points: np.ndarray, is_root: np.ndarray) -> np.ndarray:
    """The half of the roots with most roots around them. The others may be mislabelled."""
    roots = np.flatnonzero(is_root)[:ROOTS]
    company = is_root[nearest(points, _COMPANY, points[roots])[0]].sum(axis=1)
    return roots[company >= np.median(company)]
