"""What each member of the default ensemble reads, and is trained to reconstruct.

No one scaling of the components suits every question: equal weights show subtypes and donors,
natural ones the lineages. So each member has its own, and the cluster tree asks them all.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..neighbors.graph import unit_rows
from ..neighbors.search import nearest, neighborhood_size
from .components import balancing_weights

_NEIGHBORS = 10  # whose mean a cell is trained to reconstruct
_TRAINING_CELLS = 3_000
_RIDGE = 0.5  # added to the covariance among neighbours, in its mean eigenvalues


@dataclass(frozen=True)
class View:
    power: float = 0.0  # multiplies each component by its SD to this power
    local: bool = False  # divides out the covariance among neighbours, as a discriminant does
    anchor: float = 0.0  # a constant coordinate, in radii of the data, keeps a cell's length


VIEWS = (View(local=True), View(local=True), View(power=1.0), View(power=1.0, anchor=1.5))


@dataclass(frozen=True)
class Views:
    """Affine maps of the components, one for each member, and the cells to train on."""

    weight: np.ndarray
    bias: np.ndarray
    cells: np.ndarray
    neighborhoods: np.ndarray  # the mean of each one's neighbours


def fit_views(data: np.ndarray, rng: np.random.Generator, device: str) -> Views:
    """Cells are drawn so that rare ones repeat.

    Neighbours share a cell's state but not its noise, so only the state can be learned from them.
    """
    marks = (np.arange(_TRAINING_CELLS) + rng.random()) / _TRAINING_CELLS
    rows = np.searchsorted(np.cumsum(balancing_weights(data), dtype=float), marks)
    drawn, repeats = np.unique(rows.clip(max=len(data) - 1), return_inverse=True)
    directions, k = unit_rows(data), neighborhood_size(len(data), _NEIGHBORS)
    index, _ = nearest(directions, k + 1, directions[drawn], device=device)
    cells, around = data[drawn][repeats], data[index].mean(axis=1)[repeats]
    width = data.shape[1]
    weight = np.zeros((len(VIEWS), width, width + 1), np.float32)
    bias = np.zeros((len(VIEWS), 1, width + 1), np.float32)
    for member, view in enumerate(VIEWS):
        axes = _discriminants(cells, around) if view.local else np.eye(width)
        axes = axes * (data.std(axis=0) + 1e-9) ** view.power
        weight[member, :, 1:] = axes / (np.sqrt(np.square(cells @ axes).sum(axis=1).mean()) + 1e-9)
        bias[member, 0, 0] = view.anchor
    return Views(weight, bias, cells, around)


def _discriminants(cells: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Axes on which neighbours differ equally, those on which all cells differ most first."""
    steps = (cells - around).astype(np.float64)
    noise = steps.T @ steps
    noise += (_RIDGE * np.trace(noise) / len(noise) + 1e-9) * np.eye(len(noise))
    return linalg.eigh(cells.T @ cells, noise)[1][:, ::-1]
