"""A bounded set of cells that stands for all of them, and a compact space to search it in."""

from dataclasses import dataclass

import numpy as np

from ..compute.pca import compactor
from .search import nearest

_FAR_POWER, _FAR_ENOUGH = 3, 4
_PROBES, _RANK, _CANDIDATES = 1_024, 12, 300_000


@dataclass(frozen=True)
class Landmarks:
    index: np.ndarray  # rows of the cells chosen
    n_even: int  # how many of them, at the start, are an even sample
    points: np.ndarray  # all cells, centred, with a total variance near 1


def choose_landmarks(
    points: np.ndarray, order: np.ndarray, size: int, far_share: float = 0.25
) -> Landmarks:
    """The first cells of the random `order`, and more from far from them, where rare ones are."""
    even = order[: size if len(points) <= size else round(size * (1 - far_share))]
    points = compactor(points[even])(points)
    room = min(size, len(points)) - len(even)
    if not room:
        return Landmarks(even, len(even), points)
    rest = order[len(even) : _CANDIDATES]
    # Distance to the twelfth probe: a few rare cells among the probes must not hide the rest.
    remoteness = nearest(points[even[:_PROBES]], _RANK, points[rest])[1][:, -1] + 1e-6
    # Capped, or the most distant types would take every place from the other rare ones.
    remoteness = np.minimum(remoteness, _FAR_ENOUGH * np.median(remoteness))
    # Drawn with a chance that grows with remoteness. Taking just the farthest would cut the
    # tails off their own types, and the gaps left would pass for borders.
    luck = np.arange(1, len(rest) + 1) / remoteness**_FAR_POWER
    far = rest[np.sort(np.argpartition(luck, room - 1)[:room])]
    return Landmarks(np.concatenate([even, far]), len(even), points)
