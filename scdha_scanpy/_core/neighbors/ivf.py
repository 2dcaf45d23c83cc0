"""Approximate neighbours: each query is compared with the points of its nearest k-means regions.

docs/large_data.md says why this is not a ready-made index.
"""

import math
import warnings
from functools import partial

import numpy as np

from ..compute.pca import compactor
from ..compute.runtime import one_thread, parallel, progress, spans
from .exact import CPU_DISTANCES, LABEL, Found, exact_search

_REGION_POINTS, _REGIONS_SEARCHED = 512, 24
_CHECKED, _RECALL = 500, 0.97  # queries that are also answered exactly
_RANKS = 2**27  # held at once


def _region_count(n_points: int) -> int:
    return n_points // max(_REGION_POINTS, math.isqrt(n_points) // 2)


def enough_queries(n_points: int, n_queries: int) -> bool:
    """Sorting the points into regions costs as much as one exact query for each region."""
    return n_queries >= 2 * (_region_count(n_points) + _CHECKED)


def region_search(points: np.ndarray, k: int, queries: np.ndarray) -> Found:
    """Search the usual number of regions, or more if the checked queries need more."""
    count = _region_count(len(points))
    sample = points[np.random.default_rng(0).choice(len(points), 16 * count, replace=False)]
    # The regions are drawn in fewer dimensions; only the distances need them all.
    with one_thread():
        compact = compactor(sample)
        centres, turned = _centres(compact(sample), count), compact(points)
        homes = exact_search(centres, 1, turned)[0][:, 0]
        turned = turned if queries is points else compact(queries)
    checked = slice(None, None, len(queries) // _CHECKED)
    ranks = _ranked_regions(centres, turned[checked], count).argsort(axis=1)
    needed = np.take_along_axis(ranks, homes[exact_search(points, k, queries[checked])[0]], axis=1)
    depth = min(count, max(_REGIONS_SEARCHED, 1 + math.ceil(np.quantile(needed, _RECALL))))

    members = _grouped(homes, count)
    index = np.zeros((len(queries), k), np.int32)
    squares = np.full((len(queries), k), np.inf, np.float32)

    def scan(first: int, asking: list[np.ndarray], regions: slice) -> None:
        # In one round a query asks one region, so no two threads write the same row.
        for names, askers in zip(members[regions], asking[regions], strict=True):
            if len(names) and len(askers):
                inside = points[names]
                inside -= (origin := inside[0].copy())  # keeps small distances in float32
                for some in spans(len(askers), CPU_DISTANCES // len(names)):
                    rows = first + askers[some]
                    _improve(index, squares, rows, queries[rows] - origin, names, inside)

    for part in spans(len(queries), _RANKS // depth):
        for asked in progress(_ranked_regions(centres, turned[part], depth).T, LABEL):
            list(parallel(partial(scan, part.start, _grouped(asked, count)), spans(count, 16)))
    distance = np.sqrt(squares, out=squares)
    if (short := np.isinf(distance[:, -1])).any():
        index[short], distance[short] = exact_search(points, k, queries[short])
    return index, distance


def _centres(sample: np.ndarray, count: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(count, init=sample[:count], max_iter=4).fit(sample).cluster_centers_


def _ranked_regions(centres: np.ndarray, queries: np.ndarray, depth: int) -> np.ndarray:
    """Each query's `depth` nearest regions."""
    ranked = np.empty((len(queries), depth), np.uint16)
    for rows in progress(spans(len(queries), CPU_DISTANCES // depth), "Ranking regions"):
        ranked[rows] = exact_search(centres, depth, queries[rows])[0]
    return ranked


def _grouped(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each label."""
    ends = np.bincount(labels, minlength=count).cumsum()
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


def _improve(
    index: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    names: np.ndarray,
    points: np.ndarray,
) -> None:
    """Put `points` among the best so far of the queries in `rows`, where they are nearer."""
    import torch

    base, block = (torch.from_numpy(part).float() for part in (points, queries))
    scores = torch.addmm(torch.einsum("ij,ij->i", base, base), block, base.T, alpha=-2).numpy()
    own, k = np.einsum("ij,ij->i", queries, queries).astype(np.float32), index.shape[1]
    bar = squares[rows, -1] - own
    if np.isinf(bar).any() and len(names) >= k:
        bar = np.minimum(bar, np.nextafter(np.partition(scores, k - 1)[:, k - 1], np.inf))
    # Few points pass the bar, so they are packed beside the old ones, and only that is sorted.
    row, column = np.divmod(np.flatnonzero(scores < bar[:, None]), len(names))
    changed, first, slot = np.unique(row, return_index=True, return_inverse=True)
    place = k + np.arange(len(row)) - first[slot]
    gaps = np.full((len(changed), place.max(initial=k) + 1), np.inf, np.float32)
    found, rows = np.empty(gaps.shape, np.int32), rows[changed]
    gaps[:, :k], found[:, :k] = squares[rows], index[rows]
    gaps[slot, place], found[slot, place] = (scores[row, column] + own[row]).clip(0), names[column]
    best = np.arange(len(rows))[:, None], gaps.argsort(axis=1, kind="stable")[:, :k]
    squares[rows], index[rows] = gaps[best], found[best]
