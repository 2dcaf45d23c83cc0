"""Nearest neighbours by comparing blocks of queries with every point."""

import numpy as np

from ..compute.device import fetched, on
from ..compute.runtime import parallel, progress, spans

Found = tuple[np.ndarray, np.ndarray]

LABEL = "Finding neighbours"
_CPU_DISTANCES, _GPU_DISTANCES = 2**19, 2**28  # in one product; the first stays in a core's cache
_GROUP = 16
_FAR = 1e30  # of the padding; near the largest float, some BLAS report an overflow


def exact_search(
    points: np.ndarray, k: int, queries: np.ndarray | None, device: str = "cpu"
) -> Found:
    (n, width), centre = points.shape, points.mean(axis=0)  # float32 blurs far-out points
    # With a 1 after each query, one product gives the squared distance less the query's length.
    targets = np.zeros((n + -n % _GROUP, width + 1), np.float32)
    np.subtract(points, centre, out=targets[:n, :width])
    targets[:, width] = np.einsum("ij,ij->i", targets, targets)
    targets[:, :width] *= -2
    targets[n:, width] = _FAR
    asked = points if queries is None else queries
    found = np.empty((len(asked), k), np.int32), np.empty((len(asked), k), np.float32)
    held = on(device, targets)

    def search(rows: slice) -> None:
        block = np.ones((rows.stop - rows.start, width + 1), np.float32)
        lengths = np.square(np.subtract(asked[rows], centre, out=block[:, :width])).sum(axis=1)
        scores = on(device, block) @ held.T
        if queries is None:
            scores[np.arange(len(block)), np.arange(rows.start, rows.stop)] = np.inf
        if isinstance(scores, np.ndarray):
            best, index = _smallest(scores, k)
        else:
            best, index = map(fetched, scores.topk(k, largest=False))
        found[0][rows], found[1][rows] = index, np.sqrt((best + lengths[:, None]).clip(0))

    if device == "cpu":
        list(parallel(search, spans(len(asked), max(64, _CPU_DISTANCES // n)), LABEL))
    else:
        list(map(search, progress(spans(len(asked), _GPU_DISTANCES // n), LABEL)))
    return found


def _smallest(scores: np.ndarray, k: int) -> Found:
    """Each row's `k` least values, ascending, and their columns.

    None is above the k-th least of the minima of groups of columns, and few others are under it.
    That is several times faster than `argpartition`.
    """
    height, width = scores.shape
    size = next((size for size in (_GROUP, 8, 4, 2) if width >= 4 * k * size), 1)
    minima = scores.reshape(height, size, -1).min(axis=1)
    places = np.flatnonzero(scores <= np.partition(minima, k - 1)[:, k - 1, None])
    if len(places) > 4 * k * height:  # ties, as among duplicate cells
        least = scores.argpartition(k - 1)[:, :k]
        places = (least + np.arange(height)[:, None] * width).ravel()
    rows, values = places // width, scores.take(places)
    bits = values.view(np.int32).astype(np.int64)  # one sort ranks every row, by sign and size
    order = ((rows << 32) + np.where(bits < 0, -(bits & 2**31 - 1), bits)).argsort(kind="stable")
    best = order[rows.searchsorted(np.arange(height))[:, None] + np.arange(k)]
    return values[best], places[best] % width
