"""The one nearest-neighbour search: graph, vote, tree, layout and classification all use it."""

import numpy as np

from .exact import Found, exact_search
from .ivf import enough_queries, region_search

_EXACT_POINTS = 30_000  # up to here, the regions to search would hold most of the points
_FEWEST_NEIGHBORS = 5


def nearest(
    points: np.ndarray, k: int, queries: np.ndarray | None = None, *, device: str = "cpu"
) -> Found:
    """Indices into `points` and Euclidean distances, nearest first, for each query.

    Without `queries`, each point gets its nearest other points. `k` is cut to what exists.
    """
    n = len(points)
    k = min(k, n - (queries is None))
    if (
        device != "cpu"
        or n <= _EXACT_POINTS
        or not enough_queries(n, n if queries is None else len(queries))
    ):
        return exact_search(points, k, queries, device)
    if queries is not None:
        return region_search(points, k, queries)
    index, distance = region_search(points, k + 1, points)
    others = index != np.arange(n)[:, None]
    others[others.all(axis=1), -1] = False  # a point with many twins may not have found itself
    return index[others].reshape(-1, k), distance[others].reshape(-1, k)


def neighborhood_size(n_points: int, most: int) -> int:
    """Fewer cells get fewer neighbours, so that a type of a few cells can stand alone."""
    return int(min(np.clip(np.sqrt(n_points) / 2, _FEWEST_NEIGHBORS, most), max(1, n_points // 3)))
