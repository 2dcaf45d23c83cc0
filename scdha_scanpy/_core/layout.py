"""The 2-D map: fitted on landmarks, and extended to other cells by their neighbours.

docs/layout.md gives the loss and the reason for each departure from the paper.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .landmarks import choose_landmarks
from .neighbors import nearest
from .runtime import parallel, spans
from .train import annealed, train

_PLACERS, _BLOCK = 10, 2**13


@dataclass(frozen=True)
class Recipe:
    sharpness: float = 4.0  # multiplies the z-scores before the softmax, in the embedding
    map_sharpness: float = 2.0  # the same on the map
    landmarks: int = 3_000
    steps: int = 300
    batch_size: int = 128
    rate: float = 1.0
    start: float = 10.0  # SD of the first principal component, where the map starts


RECIPES = {"default": Recipe(), "paper": Recipe(sharpness=1.0, map_sharpness=1.0)}


def lay_out(
    points: np.ndarray, order: np.ndarray, recipe: Recipe, seed: int, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place on the map, and the KL divergence at each step of the fit."""
    landmarks = choose_landmarks(points, order, recipe.landmarks)
    chosen = landmarks.points[landmarks.index]
    fitted, losses = fit_map(chosen, recipe, np.random.default_rng(seed), device)
    if len(chosen) == len(points):
        return fitted[np.argsort(landmarks.index)], losses
    coordinates = place(chosen, fitted, landmarks.points, device)
    coordinates[landmarks.index] = fitted
    return coordinates, losses


def log_probabilities(squares: Tensor, own: Tensor, sharpness: float) -> Tensor:
    """The paper's transform of rows of squared distances: log, z-score, softmax.

    Column `own` of each row is the cell itself. The last column takes its place.
    """
    logs = squares.scatter(1, own[:, None], squares[:, -1:])[:, :-1].log()
    scale = torch.full_like(logs[0], -sharpness)
    return torch.nn.functional.layer_norm(logs, scale.shape, scale).log_softmax(dim=1)


def fit_map(
    points: np.ndarray, recipe: Recipe, rng: np.random.Generator, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise KL(P||Q) over minibatches of rows. `points` lie on their principal axes."""
    cells = torch.arange(len(points), device=device)
    source = torch.from_numpy(points).to(device)
    targets = []
    for rows in spans(len(points), recipe.batch_size):
        squares = torch.cdist(source[rows], source).square_() + 1e-5
        targets.append(log_probabilities(squares, cells[rows], recipe.sharpness).exp_())
    target = torch.cat(targets)
    entropy = torch.special.entr(target).sum(dim=1)

    start = rng.normal(0, 0.01, (len(points), 2))
    start[:, : points.shape[1]] += points[:, :2] / (points[:, 0].std() or 1)
    spots = torch.tensor(start * recipe.start, dtype=torch.float32, device=device)

    def loss(rows: Tensor, step: int) -> Tensor:
        x, y = spots.T.contiguous()
        squares = (x[rows, None] - x).square() + (y[rows, None] - y).square() + 1
        found = log_probabilities(squares, rows, recipe.map_sharpness)
        return (-(target[rows] * found).sum(dim=1) - entropy[rows]).mean()[None]

    losses = train(
        [spots],
        loss,
        cells,
        steps=recipe.steps,
        batch_size=recipe.batch_size,
        rate=annealed(recipe.rate, recipe.steps, 0.7),
        rng=rng,
        label="Laying out",
    )
    return spots.cpu().numpy(), losses[:, 0]


def place(
    points: np.ndarray, coordinates: np.ndarray, new_points: np.ndarray, device: str = "cpu"
) -> np.ndarray:
    """Coordinates for `new_points` on the map where `points` have `coordinates`.

    A plain mean of the neighbours' places can fall in the void between two islands. So each
    cell is anchored at its neighbours' medoid, and averages only those that lie near that.
    """
    index, distance = nearest(points, _PLACERS, new_points, device=device)
    coordinates = np.asarray(coordinates, np.float32)

    def settle(rows: slice) -> np.ndarray:
        spots, far = coordinates[index[rows]], distance[rows]
        weights = np.square((far[:, :1] + 1e-9) / (far + 1e-9)) ** 2
        apart = np.sqrt(
            sum(np.square(c[:, :, None] - c[:, None]) for c in spots.transpose(2, 0, 1))
        )
        anchor = (apart * weights[:, None]).sum(axis=2).argmin(axis=1)
        reach = apart[np.arange(len(spots)), anchor]
        # The anchor has half of the weight on its side, so this radius stays on its island.
        order = reach.argsort(axis=1)
        held = np.take_along_axis(weights, order, 1).cumsum(axis=1)
        inner = np.take_along_axis(reach, order, 1) * (held <= held[:, -1:] / 2)
        weights *= reach <= 2 * inner.max(axis=1, keepdims=True)
        return (spots * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)

    return np.concatenate(list(parallel(settle, spans(len(new_points), _BLOCK))))
