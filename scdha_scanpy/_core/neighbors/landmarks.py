"""A bounded set of cells that stands for all of them, and extending their results to the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compute.pca import compactor
from ..compute.runtime import parallel, spans
from .search import nearest
from .vote import vote

_PROBES = 1_024  # landmarks against which a cell's remoteness is measured
_PROBE_RANK = 12  # the distance to this nearest probe, so that a few rare probes hide nothing
CANDIDATES = 300_000  # cells considered for the remote places, which bounds the search
_REMOTENESS_CAP = 4  # in medians; else the farthest type would take every place
_REMOTENESS_POWER = 3  # a cell twice as remote is eight times as likely to be drawn
_NEIGHBORS = 5  # landmarks that give a cell its values
_BLOCK = 2**13  # cells blended at a time

Blend = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Landmarks:
    index: np.ndarray  # rows of the cells chosen
    n_even: int  # how many of them, at the start, are an even sample
    points: np.ndarray  # all cells, centred, with a total variance near 1


def choose_landmarks(
    points: np.ndarray, order: np.ndarray, size: int, far_share: float = 0.25
) -> Landmarks:
    """An even sample from the random `order`, and a weighted one of remote cells, often rare."""
    even = order[: size if len(points) <= size else round(size * (1 - far_share))]
    points = compactor(points[even])(points)
    room = min(size, len(points)) - len(even)
    if not room:
        return Landmarks(even, len(even), points)
    rest = order[len(even) : CANDIDATES]
    remoteness = nearest(points[even[:_PROBES]], _PROBE_RANK, points[rest])[1][:, -1] + 1e-6
    remoteness = np.minimum(remoteness, _REMOTENESS_CAP * np.median(remoteness))
    # Priority sampling. Taking just the farthest cells would cut the tails off their own types,
    # and the gaps left would pass for borders.
    draw_priority = np.arange(1, len(rest) + 1) / remoteness**_REMOTENESS_POWER
    far = rest[np.sort(np.argpartition(draw_priority, room - 1)[:room])]
    return Landmarks(np.concatenate([even, far]), len(even), points)


def inverse_distance(values: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Shepard's interpolation over each row's neighbours: a vote on codes, a mean of numbers."""
    weights = np.square((distance[:, :1] + 1e-6) / (distance + 1e-6))
    if values.dtype.kind != "f":
        return vote(values, weights)
    return np.einsum("ij,ij...->i...", weights / weights.sum(axis=1, keepdims=True), values)


def interpolate(
    points: np.ndarray,
    queries: np.ndarray,
    *values: np.ndarray,
    k: int = _NEIGHBORS,
    blend: Blend = inverse_distance,
    device: str = "cpu",
) -> list[np.ndarray]:
    """Each of `values`, known at `points`, for the `queries`, from their `k` nearest points."""
    index, distance = nearest(points, k, queries, device=device)

    def work(rows: slice) -> list[np.ndarray]:
        return [blend(known[index[rows]], distance[rows]) for known in values]

    blocks = parallel(work, spans(len(queries), _BLOCK), "Extending to all cells")
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


def extend(marks: Landmarks, *values: np.ndarray, **how: Any) -> list[np.ndarray]:
    """Each of the landmarks' `values` for all cells. `how` is passed to `interpolate`."""
    if len(marks.index) == len(marks.points):
        return [known[np.argsort(marks.index)] for known in values]
    found = interpolate(marks.points[marks.index], marks.points, *values, **how)
    for everywhere, known in zip(found, values, strict=True):
        everywhere[marks.index] = known
    return found
