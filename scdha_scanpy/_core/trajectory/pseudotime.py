"""Distance from a root along spanning trees, averaged over members and over numbers of nodes."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from ..compute.runtime import parallel
from ..neighbors.search import nearest
from .backbone import Backbone, place_nodes, scatter, span

ROOTS = 100  # cells of a root group that are tried as the start
_COMPANY = 15  # neighbours that show whether a root is typical of its group
_PROBES = 200  # cells, at least, whose mean distance from a root shows how early it is
_GAP = 0.5  # between two parts of a root group, in mean distances from a root to all cells
_LEAST_PART = 3  # typical roots; fewer may be mislabelled
_VIEWS = 4  # with fewer members than this, each is split several times
_NODES, _MOST_NODES, _CELLS_PER_NODE = 8, 128, 20
# A path gains length from every turn, also between cells that are no farther from the root than
# before. So this share of the scale follows the straight distance from the root.
_DIRECT_SHARE = 0.25
_FINER = np.linspace(1, 1.5, 5)  # the trees' sizes, relative to `count_nodes`


def order_cells(
    points: np.ndarray, members: list[np.ndarray], roots: np.ndarray, seed: int
) -> tuple[np.ndarray, int]:
    """Pseudotime from 0 to 1, and the cell at which it starts in the roots' largest part.

    `roots` numbers the cells of each root group from 0, and has -1 for the others.
    """
    typical = typical_roots(points, roots)
    nodes = count_nodes(points, np.random.default_rng(seed))
    views = members * -(-_VIEWS // len(members))
    views += [points] * _VIEWS  # together the members misplace fewer stages than any does alone

    def grow(view: int) -> list[Backbone]:
        sizes, rng = [round(nodes * finer) for finer in _FINER], np.random.default_rng([seed, view])
        return [span(views[view], centres) for centres in place_nodes(views[view], sizes, rng)]

    trees = list(chain.from_iterable(parallel(grow, range(len(views)), "Growing trees")))
    starts = _starts(trees, typical, roots[typical]) if len(typical) > 1 else typical
    along = _averaged(tree.distances(starts).min(axis=0) for tree in trees)
    return _rescaled(along, cdist(points[starts], points).min(axis=0)), int(starts[0])


def _starts(trees: list[Backbone], roots: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """In each part of the roots, largest first, the root that is farthest from all cells.

    Batches split a group into parts. From a single start, all the other parts would come late.
    """
    probes = np.arange(0, len(trees[0].edge), max(1, len(trees[0].edge) // _PROBES))
    table = _averaged(tree.distances(roots, np.r_[roots, probes]) for tree in trees)
    among, remoteness = table[:, : len(roots)], table[:, len(roots) :].mean(axis=1)
    part = csgraph.connected_components(among <= _GAP * remoteness.min(), directed=False)[1]
    sizes = np.bincount(part)
    counts = sizes >= _LEAST_PART
    counts[[np.bincount(part[groups == group]).argmax() for group in np.unique(groups)]] = True
    kept = np.flatnonzero(counts)[np.argsort(-sizes[counts], kind="stable")]
    return roots[np.where(part == kept[:, None], remoteness, -1).argmax(axis=1)]


def _averaged(distances: Iterable[np.ndarray]) -> np.ndarray:
    """Each tree's `distances` have the same weight, however long the tree is."""
    return np.mean([found / (found.mean() or 1) for found in distances], axis=0)


def _rescaled(along: np.ndarray, direct: np.ndarray) -> np.ndarray:
    """`along` from 0 to 1, moved towards its isotonic fit to `direct`. The order stays."""
    from scipy.optimize import isotonic_regression  # a slow import, which other tools do not need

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


def typical_roots(points: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Of each root group, the half with most of it around them. The others may be mislabelled."""
    found = []
    for group in np.unique(roots[roots >= 0]):
        cells = np.flatnonzero(roots == group)[:ROOTS]
        company = (roots[nearest(points, _COMPANY, points[cells])[0]] == group).sum(axis=1)
        found.append(cells[company >= np.median(company)])
    return np.concatenate(found)
