"""A batch's correction: an offset for each region, blended by each cell's direction."""

from dataclasses import dataclass, replace

import numpy as np

from ..neighbors.graph import unit_rows

_SOFTNESS = 0.1  # of the borders between regions, in cosine distance


@dataclass(frozen=True)
class Shift:
    origin: np.ndarray
    regions: np.ndarray  # directions from the origin
    offsets: np.ndarray
    axes: np.ndarray | None = None  # on which the regions are given, if not on all coordinates
    then: "Shift | None" = None  # that of the batch's whole group, which comes next

    def memberships(self, points: np.ndarray) -> np.ndarray:
        seen = points - self.origin if self.axes is None else (points - self.origin) @ self.axes
        weights = np.exp(unit_rows(seen) @ self.regions.T / _SOFTNESS)
        return weights / weights.sum(axis=1, keepdims=True)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        moved = points + self.memberships(points) @ self.offsets
        return self.then(moved) if self.then else moved

    def lifted(self, centre: np.ndarray, axes: np.ndarray) -> "Shift":
        """The shift of `points`, if this one is that of `(points - centre) @ axes`."""
        origin, then = centre + axes @ self.origin, self.then and self.then.lifted(centre, axes)
        return Shift(origin, self.regions, self.offsets @ axes.T, axes, then)

    def centred(self, centre: np.ndarray) -> "Shift":
        """The shift of `points - centre`, if this one is that of `points`."""
        then = self.then and self.then.centred(centre)
        return replace(self, origin=self.origin - centre, then=then)


def rows_by_batch(batches: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(batches, kind="stable")
    present, starts = np.unique(batches[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts[1:]), strict=False))


def apply_shifts(points: np.ndarray, batches: np.ndarray, shifts: dict[int, Shift]) -> np.ndarray:
    """Move `points` in place, each by its batch's shift.

    In float64, since BLAS rounds a row by its place in the block, and blocks differ with storage.
    """
    for batch, rows in rows_by_batch(batches).items() if shifts else ():
        if batch in shifts:
            points[rows] = shifts[batch](points[rows].astype(float))
    return points
