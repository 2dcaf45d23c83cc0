"""The 2-D map: fitted on landmarks, and extended to other cells by their neighbours.

docs/layout.md gives the loss and the reason for each departure from the paper.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compute.pca import compactor
from ..compute.subset import picked
from ..neighbors.landmarks import choose_landmarks, extend, interpolate
from .forces import fit_forces
from .spread import spread

_PLACERS = 10
_START = 3.0  # SD of the first principal component, where the map starts
_PART_LANDMARKS = 500  # more for each part that has a model of its own: a dozen types' worth


@dataclass(frozen=True)
class Recipe:
    fit: Callable[..., tuple[np.ndarray, np.ndarray]] = fit_forces
    room: float = 0.05  # the share of the map that the cells cover at least, as equal discs
    landmarks: tuple[int, int] = (3_000, 25_000)  # at least and at most


def _fit_as_published(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    from .paper import fit_divergence  # imports torch, for its autograd

    return fit_divergence(*arguments)


RECIPES = {"default": Recipe(), "paper": Recipe(_fit_as_published, 0.0, (3_000, 3_000))}


def lay_out(
    points: np.ndarray,
    order: np.ndarray,
    recipe: Recipe,
    seed: int,
    device: str = "cpu",
    homes: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place on the map, and the KL divergence at each step of the fit.

    `homes` are the parts that have a model of their own. Each also gets landmarks of its own, on
    its own principal axes, and its other cells are placed among those.
    """
    homes = np.zeros(len(points), np.intp) if homes is None else homes
    parts = [order[homes[order] == home] for home in np.unique(homes)]
    count = min(recipe.landmarks[0] + _PART_LANDMARKS * (len(parts) - 1), recipe.landmarks[1])
    if len(parts) == 1:
        marks, parts = [choose_landmarks(points, order, count)], [np.arange(len(points))]
        chosen = leading = marks[0].points[marks[0].index]
    else:
        shares = np.sqrt(list(map(len, parts)))  # a small part may hold as many types
        sizes = np.ceil(count * shares / shares.sum()).astype(int).clip(_PLACERS).tolist()
        marks = [
            choose_landmarks(picked(points, rows), np.arange(len(rows)), size)
            for rows, size in zip(parts, sizes, strict=True)
        ]
        chosen = points[
            np.concatenate([rows[own.index] for rows, own in zip(parts, marks, strict=True)])
        ]
        leading = compactor(chosen)(chosen)
    rng = np.random.default_rng(seed)
    start = rng.normal(0, 0.01, (len(chosen), 2))
    start[:, : leading.shape[1]] += leading[:, :2] / (leading[:, 0].std() or 1)
    fitted, losses = recipe.fit(chosen, _START * start, rng, device)
    if recipe.room:
        fitted = spread(fitted, recipe.room)
    spots = np.empty((len(points), 2), np.float32)
    pieces = np.split(fitted, np.cumsum([len(own.index) for own in marks[:-1]], dtype=int))
    for rows, own, known in zip(parts, marks, pieces, strict=True):
        spots[rows] = extend(own, known, k=_PLACERS, blend=_on_one_island, device=device)[0]
    return spots, losses


def place(
    points: np.ndarray, coordinates: np.ndarray, new_points: np.ndarray, device: str = "cpu"
) -> np.ndarray:
    """Coordinates for `new_points` on the map where `points` have `coordinates`."""
    spots = np.asarray(coordinates, np.float32)
    return interpolate(points, new_points, spots, k=_PLACERS, blend=_on_one_island, device=device)[
        0
    ]


def _on_one_island(spots: np.ndarray, far: np.ndarray) -> np.ndarray:
    """A weighted mean of the places of each cell's neighbours, which are `far` from it.

    A plain mean can fall in the void between two islands. So each cell is anchored at its
    neighbours' medoid, and averages only those that lie near that.
    """
    weights = np.square((far[:, :1] + 1e-9) / (far + 1e-9)) ** 2
    apart = np.sqrt(sum(np.square(c[:, :, None] - c[:, None]) for c in spots.transpose(2, 0, 1)))
    anchor = (apart * weights[:, None]).sum(axis=2).argmin(axis=1)
    reach = apart[np.arange(len(spots)), anchor]
    # The anchor has half of the weight on its side, so this radius stays on its island.
    order = reach.argsort(axis=1)
    held = np.take_along_axis(weights, order, 1).cumsum(axis=1)
    inner = np.take_along_axis(reach, order, 1) * (held <= held[:, -1:] / 2)
    weights *= reach <= 2 * inner.max(axis=1, keepdims=True)
    return (spots * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
