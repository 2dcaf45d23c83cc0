"""Moving one batch onto another, region by region, along mutual nearest neighbours.

A region with no mutual neighbours, such as a type that the other batch lacks, gets only the
shift that the whole batch shares, so it stays apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ..neighbors.graph import unit_rows
from ..neighbors.search import nearest

_NEIGHBORS, _ROUNDS, _CELLS = 15, 4, 3_000
_CELLS_PER_REGION, _SOFTNESS = 30, 0.1
_RIDGE = 10.0  # about this many matched cells move a region halfway to its own shift
_LEAST_COSINE = 0.3


@dataclass(frozen=True)
class Shift:
    origin: np.ndarray
    regions: np.ndarray  # directions from the origin
    offsets: np.ndarray

    def memberships(self, points: np.ndarray) -> np.ndarray:
        return softmax(unit_rows(points - self.origin) @ self.regions.T / _SOFTNESS, axis=1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points + self.memberships(points) @ self.offsets


def fit_shift(points: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> Shift:
    """The shift that takes `points` to `target`. Both are centred near 0, in random order."""
    from sklearn.cluster import kmeans_plusplus

    points, target = points[:_CELLS], target[:_CELLS]
    origin = points.mean(axis=0) * np.float32(len(points) > 1)
    count = int(np.clip(len(points) // _CELLS_PER_REGION, 1, 100))
    seed = int(rng.integers(2**31))
    regions = kmeans_plusplus(unit_rows(points - origin), count, random_state=seed)[0]
    shift = Shift(origin, regions, np.zeros_like(regions))
    members = shift.memberships(points)
    directions = unit_rows(target)
    for _ in range(_ROUNDS):
        moved = unit_rows(points + members @ shift.offsets)
        ahead, distance = nearest(directions, _NEIGHBORS, moved)
        reach = nearest(moved, _NEIGHBORS, directions)[1][:, -1]
        mutual = (distance <= reach[ahead] + 1e-4) & (1 - distance**2 / 2 > _LEAST_COSINE)
        pairs = mutual.sum(axis=1).astype(np.float32)
        gaps = np.einsum("ik,ikd->id", mutual.astype(np.float32), target[ahead])
        gaps = gaps / pairs.clip(1)[:, None] - points
        weights = np.minimum(pairs / 3, 1)
        common = weights @ gaps / (weights.sum() + 3)
        weighted = members.T * weights
        ridge = _RIDGE * np.eye(count, dtype=np.float32)
        local = np.linalg.solve(weighted @ members + ridge, weighted @ (gaps - common))
        shift = Shift(origin, regions, (common + local).astype(np.float32))
    return shift


def fit_shifts(
    points: np.ndarray, batches: np.ndarray, rng: np.random.Generator, first: int | None = None
) -> dict[int, Shift]:
    """Join each batch, largest first, to those before it. The first one stays where it is."""
    sizes = np.bincount(batches)
    order = np.lexsort((-sizes, np.arange(len(sizes)) != first))
    first, *rest = order[sizes[order] > 0]
    shifts: dict[int, Shift] = {}
    joined = points[batches == first]
    for batch in rest:
        own = points[batches == batch]
        shifts[int(batch)] = fit_shift(own, rng.permutation(joined), rng)
        joined = np.vstack([joined, shifts[int(batch)](own)])
    return shifts


def apply_shifts(points: np.ndarray, batches: np.ndarray, shifts: dict[int, Shift]) -> np.ndarray:
    """Move `points` in place, each by its batch's shift."""
    for batch in shifts.keys() & set(np.unique(batches).tolist()):
        points[batches == batch] = shifts[batch](points[batches == batch])
    return points
