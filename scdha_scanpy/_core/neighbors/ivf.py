"""Approximate neighbours by an inverted-file index: only nearby k-means regions are searched.

The search runs on the leading principal axes, and its candidates are ranked again on all of them.
A few queries are first answered exactly, and they set how many axes and regions are needed.
docs/large_data.md says why this is not a ready-made index.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..compute.pca import principal_axes
from ..compute.runtime import one_thread, parallel, spans
from .exact import LABEL, Found, exact_search
from .graph import group_means

_REGION_POINTS = 256  # fewer make the matrix products too small to be fast
_SAMPLED, _KMEANS_ROUNDS = 64, 4  # points a region and rounds; more hardly shorten the search
_CHECKED = 500  # queries that are also answered exactly, which gives their recall to about 0.3%
_RECALL, _AXES_RECALL = 0.96, 0.995  # the shares of their neighbours that regions and axes keep
_WIDTHS = range(8, 65, 8)  # numbers of axes that are tried
_FLOAT32_SHARE = 1e-4  # of a squared length: a squared distance under it has under 3 digits
_SHELLS = (0.3, 0.6, 1.0)  # shares of the reach: near regions come first and rule out far ones
_ROW_BITS = 14  # a worker takes 2**14 queries at a time
_SCORES = 2**18  # in one product, so that they stay in a core's cache
_SLAB = 2**15  # points that the checked queries meet at a time
_PENDING = 2**21  # candidates that a worker may hold before it keeps only the best


def _region_count(n_points: int, k: int = 1) -> int:
    return max(1, n_points // max(_REGION_POINTS, math.isqrt(n_points) // 2, 4 * k))


def enough_queries(n_points: int, n_queries: int) -> bool:
    """Sorting the points into regions costs as much as one exact query for each region."""
    return n_queries >= 2 * (_region_count(n_points) + _CHECKED)


@one_thread()
def region_search(points: np.ndarray, k: int, queries: np.ndarray) -> Found:
    """The `k` nearest `points` to each query, with exact distances."""
    rng = np.random.default_rng(0)
    kept = min(len(points), k + 2 + k // 8)  # the spare ones make up for the axes left out
    count = _region_count(len(points), kept)
    drawn = rng.choice(len(points), min(len(points), _SAMPLED * count), replace=False)
    checked = rng.choice(len(queries), min(len(queries), _CHECKED), replace=False)
    true = _true_neighbors(points, 2 * kept + 16, queries[checked])

    frame = _fewest_axes(points[drawn], queries[checked], points[true], k, kept)
    placed = frame.place(points)
    centres, homes = _regions(placed, drawn, count, kept)
    asked = placed if queries is points else frame.place(queries)
    starts = homes if queries is points else _closest(centres, asked)

    gaps = _gaps(asked[checked], centres, starts[checked], own=0)
    radii = np.sort(_squares(asked[checked], placed[true[:, :kept]], -2))[:, -1:]
    needed = np.take_along_axis(gaps, homes[true[:, :k]], 1) / np.where(radii > 0, radii, np.inf)
    names = np.argsort(homes, kind="stable").astype(np.int32)
    ends = np.r_[0, np.bincount(homes).cumsum()]
    index = _Index(centres, _as_targets(placed[names]), ends, float(np.quantile(needed, _RECALL)))

    order = names if queries is points else np.argsort(starts, kind="stable")
    found = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)

    def search(part: slice) -> None:
        rows = order[part]
        candidates = names[index.search(asked[rows], starts[rows], kept)]
        for some in spans(len(rows), _SCORES // (kept * points.shape[1])):
            squares = _squares(queries[rows[some]], points.take(candidates[some], axis=0))
            best = np.arange(len(squares))[:, None], squares.argsort(axis=1)[:, :k]
            found[0][rows[some]] = candidates[some][best]
            found[1][rows[some]] = np.sqrt(squares[best])

    list(parallel(search, spans(len(queries), 2**_ROW_BITS), LABEL))
    return found


def _true_neighbors(points: np.ndarray, k: int, queries: np.ndarray) -> np.ndarray:
    """Exact neighbours of a few queries, from a slab of the points at a time to spare a copy."""

    def search(slab: slice) -> Found:
        index, distance = exact_search(points[slab], min(k, slab.stop - slab.start), queries)
        return index + slab.start, distance

    index, distance = map(np.hstack, zip(*parallel(search, spans(len(points), _SLAB)), strict=True))
    index = np.take_along_axis(index, distance.argsort()[:, :k], 1)
    return np.take_along_axis(index, _squares(queries, points[index]).argsort(), 1)


@dataclass(frozen=True)
class _Frame:
    """Coordinates on some axes (`None` for all), and the distance from the space that they span.

    That distance keeps apart a rare type that differs only along an axis left out.
    """

    centre: np.ndarray
    axes: np.ndarray | None
    dtype: type

    def place(self, points: np.ndarray) -> np.ndarray:
        """Each row ends in 1 and its squared length, to be multiplied with `_as_targets`."""
        width = points.shape[1] if self.axes is None else self.axes.shape[1]
        out = np.ones((len(points), width + 3), self.dtype)

        def turn(rows: slice) -> None:
            centred = (points[rows] - self.centre).astype(self.dtype)
            turned = centred if self.axes is None else centred @ self.axes
            out[rows, :width], out[rows, -1] = turned, _lengths(centred)
            out[rows, width] = np.sqrt((out[rows, -1] - _lengths(turned)).clip(0))

        list(parallel(turn, spans(len(points), 8 * _SCORES // points.shape[1])))
        return out


def _fewest_axes(
    sample: np.ndarray, queries: np.ndarray, true: np.ndarray, k: int, kept: int
) -> _Frame:
    """The first frame in which each query's `k` first `true` points stay among its `kept` first."""
    centre = sample.mean(axis=0, dtype=np.float64)
    fine = _lengths(true[:, kept - 1] - queries) < _FLOAT32_SHARE * _lengths(queries - centre)
    dtype = np.float64 if fine.mean() > 1 - _RECALL else np.float32
    axes = principal_axes(sample - centre, _WIDTHS[-1])[0]
    for width in (width for width in _WIDTHS if width < sample.shape[1]):
        frame = _Frame(centre, axes[:, :width].copy(), dtype)
        near = frame.place(true.reshape(-1, true.shape[2])).reshape(*true.shape[:2], -1)
        squares = _squares(frame.place(queries), near, -2)
        if (squares[:, :k] <= np.sort(squares)[:, kept - 1, None]).mean() >= _AXES_RECALL:
            return frame
    return _Frame(centre, None, dtype)


def _lengths(points: np.ndarray) -> np.ndarray:
    return np.einsum("...j,...j->...", points, points)


def _squares(queries: np.ndarray, candidates: np.ndarray, width: int | None = None) -> np.ndarray:
    """Squared distances from each query to its own candidates, in the first `width` columns."""
    return _lengths(candidates[..., :width] - queries[:, None, :width])


def _as_targets(placed: np.ndarray) -> np.ndarray:
    """Rows such that `queries @ targets.T` is the squared distances, with no further pass."""
    targets = -2 * placed
    targets[:, -2], targets[:, -1] = _lengths(placed[:, :-2]), 1
    return targets


def _closest(centres: np.ndarray, placed: np.ndarray) -> np.ndarray:
    def closest(part: slice) -> np.ndarray:
        block = placed[part]
        steps = spans(len(block), _SCORES // len(centres))
        return np.concatenate([(block[rows] @ centres.T).argmin(axis=1) for rows in steps])

    return np.concatenate(list(parallel(closest, spans(len(placed), 2**_ROW_BITS))))


def _regions(
    placed: np.ndarray, drawn: np.ndarray, count: int, least: int
) -> tuple[np.ndarray, np.ndarray]:
    """Centres (as targets) of regions of at least `least` points, and each point's region."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    sample = placed[drawn]
    means = sample[:count]
    for _ in range(_KMEANS_ROUNDS):
        labels = _closest(_as_targets(means), sample)
        means = group_means(sample, np.unique(labels, return_inverse=True)[1])
    if len(means) > 1:  # near regions get near numbers, so a worker's queries ask the same few
        means = means[leaves_list(linkage(means[:, :-2], "ward"))]
    centres = _as_targets(means)
    homes = _closest(centres, placed)
    large = np.bincount(homes, minlength=len(centres)) >= least
    moved, homes = ~large[homes], (large.cumsum() - 1)[homes]
    if moved.any():
        homes[moved] = _closest(centres[large], placed[moved])
    return centres[large], homes


def _gaps(queries: np.ndarray, centres: np.ndarray, homes: np.ndarray, own: float) -> np.ndarray:
    """How much farther each centre is than the query's own, which gets `own`, in squares."""
    shifted = queries.copy()
    shifted[:, -1] -= np.einsum("ij,ij->i", queries, centres[homes])
    gaps = shifted @ centres.T
    gaps[np.arange(len(gaps)), homes] = own
    return gaps


def _runs(labels: np.ndarray) -> list[tuple[int, int, int]]:
    """The label, start and stop of each run of sorted `labels`."""
    edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).tolist()
    return list(zip(labels[edges[:-1]].tolist(), edges[:-1], edges[1:], strict=True))


@dataclass(frozen=True)
class _Index:
    """A query searches a region whose gap is under `reach` times its own squared radius.

    Its radius is the distance to the farthest of its best points so far.
    """

    centres: np.ndarray
    targets: np.ndarray  # the points, region by region
    ends: np.ndarray
    reach: float

    def search(self, queries: np.ndarray, homes: np.ndarray, k: int) -> np.ndarray:
        """Positions in `targets` of the `k` best for each query. `homes` ascends."""
        best = _Best(*self._search_homes(queries, homes, k), len(self.targets))
        rows, regions, gaps = self._within_reach(queries, homes, best.radii)
        for shell in _SHELLS:
            now = gaps <= shell * self.reach * best.radii[rows]
            # With the radius taken off, a point that is nearer has a negative score.
            askers, radii, shifted = rows[now], best.radii, queries.copy()
            shifted[:, -1] -= radii
            for region, start, stop in _runs(regions[now]):
                first, last = self.ends[region : region + 2]
                for some in spans(stop - start, _SCORES // (last - first)):
                    asking = askers[start:stop][some]
                    scores = (shifted.take(asking, axis=0) @ self.targets[first:last].T).ravel()
                    nearer = (scores < 0).nonzero()[0]
                    row = nearer // (last - first)
                    asker, place = asking[row], nearer - row * (last - first) + first
                    best.offer(asker, scores[nearer] + radii[asker], place)
            best.merge()
            rows, regions, gaps = rows[~now], regions[~now], gaps[~now]
        return best.places()

    def _search_homes(self, queries: np.ndarray, homes: np.ndarray, k: int) -> Found:
        places, squares = np.empty((len(homes), k), np.int64), np.empty((len(homes), k), np.float32)
        for region, start, stop in _runs(homes):
            first, last = self.ends[region : region + 2]
            for some in spans(stop - start, _SCORES // (last - first)):
                rows = slice(start + some.start, start + some.stop)
                scores = queries[rows] @ self.targets[first:last].T
                least = scores.argpartition(k - 1, axis=1)[:, :k]
                places[rows], squares[rows] = first + least, np.take_along_axis(scores, least, 1)
        return places, squares

    def _within_reach(
        self, queries: np.ndarray, homes: np.ndarray, radii: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pair of a query and another region, and its gap, in the order of the regions."""
        parts = []
        for some in spans(len(queries), _SCORES // len(self.centres)):
            gaps = _gaps(queries[some], self.centres, homes[some], own=np.inf)
            near = np.flatnonzero(gaps <= self.reach * radii[some, None])
            parts.append((near + some.start * len(self.centres), gaps.ravel()[near]))
        pairs, gaps = map(np.concatenate, zip(*parts, strict=True))
        rows, regions = np.divmod(pairs, len(self.centres))
        order = np.argsort(regions.astype(np.min_scalar_type(len(self.centres))), kind="stable")
        return rows[order], regions[order], gaps[order]


class _Best:
    """The best points so far of each query.

    The query, the squared distance and the point are packed into one integer, in that order, so
    that a plain sort ranks the candidates of all queries. Positive floats sort as their bits do.
    """

    def __init__(self, places: np.ndarray, squares: np.ndarray, n_points: int) -> None:
        self._shape, self._place_bits = places.shape, n_points.bit_length()
        self._rounded = max(0, 31 + self._place_bits + _ROW_BITS - 63)  # low bits of a distance
        self._offers: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._keys, self._pending = np.empty(0, np.int64), 0
        self.offer(np.arange(len(places)).repeat(places.shape[1]), squares.ravel(), places.ravel())
        self.merge()

    def offer(self, rows: np.ndarray, squares: np.ndarray, places: np.ndarray) -> None:
        self._offers.append((rows, squares, places))
        self._pending += len(rows)
        if self._pending > _PENDING:
            self.merge()

    def merge(self) -> None:
        if not self._offers:
            return
        rows, squares, places = map(np.concatenate, zip(*self._offers, strict=True))
        self._offers, self._pending = [], 0
        bits = squares.astype(np.float32).view(np.int32).clip(0).astype(np.int64) >> self._rounded
        keys = np.concatenate(
            [self._keys.ravel(), rows << (63 - _ROW_BITS) | bits << self._place_bits | places]
        )
        keys.sort()
        firsts = keys.searchsorted(np.arange(self._shape[0]) << (63 - _ROW_BITS))
        self._keys = keys[firsts[:, None] + np.arange(self._shape[1])]
        last = (self._keys[:, -1] & (2 ** (63 - _ROW_BITS) - 1)) >> self._place_bits
        self.radii = (last << self._rounded).astype(np.int32).view(np.float32)

    def places(self) -> np.ndarray:
        return self._keys & (2**self._place_bits - 1)
