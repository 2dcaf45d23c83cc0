"""The 2-D map: fitted on landmarks, and extended to other cells by their neighbours.

docs/layout.md gives the loss and the reason for each departure from the paper.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..neighbors.landmarks import choose_landmarks, extend, interpolate
from .forces import fit_forces
from .paper import fit_divergence
from .spread import spread

_PLACERS = 10
_START = 3.0  # SD of the first principal component, where the map starts
_CELLS_PER_LANDMARK = 8  # large data sets hold more types, and each needs landmarks of its own


@dataclass(frozen=True)
class Recipe:
    fit: Callable[..., tuple[np.ndarray, np.ndarray]] = fit_forces
    room: float = 0.05  # the share of the map that the cells cover at least, as equal discs
    landmarks: tuple[int, int] = (3_000, 15_000)  # at least and at most


RECIPES = {"default": Recipe(), "paper": Recipe(fit_divergence, 0.0, (3_000, 3_000))}


def lay_out(
    points: np.ndarray, order: np.ndarray, recipe: Recipe, seed: int, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place on the map, and the KL divergence at each step of the fit."""
    count = int(np.clip(len(points) // _CELLS_PER_LANDMARK, *recipe.landmarks))
    landmarks, rng = choose_landmarks(points, order, count), np.random.default_rng(seed)
    chosen = landmarks.points[landmarks.index]  # on their principal axes
    start = rng.normal(0, 0.01, (len(chosen), 2))
    start[:, : chosen.shape[1]] += chosen[:, :2] / (chosen[:, 0].std() or 1)
    fitted, losses = recipe.fit(chosen, _START * start, rng, device)
    if recipe.room:
        fitted = spread(fitted, recipe.room)
    return extend(landmarks, fitted, k=_PLACERS, blend=_on_one_island, device=device)[0], losses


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
