"""The one nearest-neighbour search: graph, vote, tree, layout and classification all use it.

docs/large_data.md compares the approximate search with ready-made indices.
"""

import math
import warnings
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .runtime import one_thread, parallel, progress, spans

if TYPE_CHECKING:
    from torch import Tensor

Found = tuple[np.ndarray, np.ndarray]

_EXACT_POINTS = 30_000  # up to here, the regions to search would hold most of the points
_CPU_DISTANCES, _GPU_DISTANCES, _GROUP = 2**20, 2**28, 16
_REGION_POINTS, _REGIONS_SEARCHED = 512, 32
_CHECKED, _RECALL = 500, 0.97
_LABEL = "Finding neighbours"


def nearest(
    points: np.ndarray, k: int, queries: np.ndarray | None = None, *, device: str = "cpu"
) -> Found:
    """Indices into `points` and Euclidean distances, nearest first, for each query.

    Without `queries`, each point gets its nearest other points. `k` is cut to what exists.
    """
    k = min(k, len(points) - (queries is None))
    regions = len(points) // max(_REGION_POINTS, math.isqrt(len(points)) // 2)
    # Sorting the points into regions costs as much as one exact query for each region.
    few_queries = queries is not None and len(queries) < 2 * (regions + _CHECKED)
    if device != "cpu" or len(points) <= _EXACT_POINTS or few_queries:
        return _exact(points, k, queries, device)
    if queries is not None:
        return _approximate(points, k, queries, regions)
    index, distance = _approximate(points, k + 1, points, regions)
    others = index != np.arange(len(points))[:, None]
    others[others.all(axis=1), -1] = False  # a point with many twins may not have found itself
    return index[others].reshape(-1, k), distance[others].reshape(-1, k)


def _exact(points: np.ndarray, k: int, queries: np.ndarray | None, device: str = "cpu") -> Found:
    import torch

    centre = points.mean(axis=0)  # float32 loses small distances between far-out points
    padded = np.zeros((len(points) + -len(points) % _GROUP, points.shape[1]), np.float32)
    np.subtract(points, centre, out=padded[: len(points)])
    base = torch.from_numpy(padded).to(device)
    norms = torch.einsum("ij,ij->i", base, base)
    norms[len(points) :] = torch.inf
    asked = points if queries is None else queries
    found = np.empty((len(asked), k), np.int32), np.empty((len(asked), k), np.float32)

    def search(rows: slice) -> None:
        block = torch.from_numpy((asked[rows] - centre).astype(np.float32)).to(device)
        scores = torch.addmm(norms, block, base.T, alpha=-2)
        if queries is None:
            scores.diagonal(rows.start).fill_(torch.inf)
        best, index = _smallest(scores, k)
        best = (best + block.square().sum(dim=1, keepdim=True)).clamp_(min=0).sqrt_()
        found[0][rows], found[1][rows] = index.cpu().numpy(), best.cpu().numpy()

    if device == "cpu":
        list(parallel(search, spans(len(asked), max(64, _CPU_DISTANCES // len(points))), _LABEL))
    else:
        list(map(search, progress(spans(len(asked), _GPU_DISTANCES // len(points)), _LABEL)))
    return found


def _smallest(scores: "Tensor", k: int) -> tuple["Tensor", "Tensor"]:
    """`topk`, up to four times faster: the k least lie in the k groups with the least minima."""
    groups = scores.unflatten(1, (_GROUP, -1))
    if groups.shape[2] < 6 * k:
        return scores.topk(k, dim=1, largest=False)
    chosen = groups.amin(dim=1).topk(k, dim=1, largest=False, sorted=False).indices
    candidates = groups.gather(2, chosen[:, None].expand(-1, _GROUP, -1)).flatten(1)
    best, place = candidates.topk(k, dim=1, largest=False)
    return best, place // k * groups.shape[2] + chosen.gather(1, place % k)


def _approximate(points: np.ndarray, k: int, queries: np.ndarray, count: int) -> Found:
    """Search each query's nearest k-means regions, and more until a sample has its neighbours."""
    centres = _region_centres(points, count)
    members = _grouped(_exact(centres, 1, points)[0][:, 0], count)
    checked = slice(None, None, len(queries) // _CHECKED)
    reach = 1.001 * _exact(points, k, queries[checked])[1][:, -1:] ** 2
    index = np.zeros((len(queries), k), np.int32)
    squares = np.full((len(queries), k), np.inf, np.float32)

    def scan(asking: list[np.ndarray], regions: slice) -> None:
        # In one round a query asks one region, so no two threads write the same row.
        for region in range(regions.start, regions.stop):
            inside, centre = members[region], centres[region]
            for some in spans(
                len(asking[region]) * bool(len(inside)), _CPU_DISTANCES // (len(inside) + 1)
            ):
                rows = asking[region][some]
                _improve(
                    index, squares, rows, queries[rows] - centre, inside, points[inside] - centre
                )

    for depth in progress(range(count), _LABEL, _REGIONS_SEARCHED):
        if depth >= _REGIONS_SEARCHED and np.mean(squares[checked] <= reach) >= _RECALL:
            break
        if depth % _REGIONS_SEARCHED == 0:
            ranked = _ranked_regions(centres, queries, depth)
        asking = _grouped(ranked[:, depth % _REGIONS_SEARCHED], count)
        list(parallel(partial(scan, asking), spans(count, 16)))
    distance = np.sqrt(squares, out=squares)
    if (short := np.isinf(distance[:, -1])).any():
        index[short], distance[short] = _exact(points, k, queries[short])
    return index, distance


def _region_centres(points: np.ndarray, count: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    sample = points[np.random.default_rng(0).choice(len(points), 16 * count, replace=False)]
    with one_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return (
            KMeans(count, init="random", n_init=1, max_iter=4, random_state=0)
            .fit(sample)
            .cluster_centers_
        )


def _ranked_regions(centres: np.ndarray, queries: np.ndarray, depth: int) -> np.ndarray:
    """Each query's next nearest regions, after the first `depth`."""
    k = min(depth + _REGIONS_SEARCHED, len(centres))
    ranked = np.empty((len(queries), k - depth), np.uint16)
    for rows in progress(spans(len(queries), _CPU_DISTANCES // k), "Ranking regions"):
        ranked[rows] = _exact(centres, k, queries[rows])[0][:, depth:]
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
    scores = torch.addmm(base.square().sum(dim=1), block, base.T, alpha=-2)
    own = block.square().sum(dim=1, keepdim=True)
    better = (scores.amin(dim=1) + own[:, 0]).numpy() < squares[rows, -1]
    rows, k = rows[better], index.shape[1]
    # The old ones come first, so that most of the new ones are turned away at once.
    joined = torch.cat([torch.from_numpy(squares[rows]), (scores[better] + own[better])], dim=1)
    best, place = (part.numpy() for part in joined.topk(k, dim=1, largest=False))
    kept = np.take_along_axis(index[rows], place.clip(max=k - 1), axis=1)
    index[rows], squares[rows] = np.where(place < k, kept, names[(place - k).clip(0)]), best.clip(0)
