"""The 2-D map: fitted on landmarks, and extended to other cells by their neighbours.

docs/layout.md gives the loss and the reason for each departure from the paper.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..compute.runtime import spans
from ..compute.train import annealed, train
from ..neighbors.landmarks import choose_landmarks, extend, interpolate
from .spread import spread

_PLACERS, _BATCH = 10, 64
_EQUALS_SHARE = 12  # in a small set, a cell's equals are at most a twelfth of the cells
_SAME = 1e-5  # added to squared distances, whose mean is 2, so that duplicates have a logarithm


@dataclass(frozen=True)
class Recipe:
    sharpness: float = 3.5  # multiplies the z-scores in the embedding before the softmax
    equals: int = 15  # a cell's nearest neighbours, up to this many, count as equally near
    tail: float = 0.75  # Q falls as this power of 1 + d²; 0 takes z-scores on the map too
    attraction: float = 2.0  # 1 is the plain KL divergence; more draws each type together
    room: float = 0.05  # the share of the map that the cells cover at least, as equal discs
    landmarks: int = 3_000
    steps: int = 400
    rate: float = 0.5
    start: float = 3.0  # SD of the first principal component, where the map starts


RECIPES = {
    "default": Recipe(),
    "paper": Recipe(sharpness=1.0, equals=1, tail=0.0, attraction=1.0, room=0.0),
}


def lay_out(
    points: np.ndarray, order: np.ndarray, recipe: Recipe, seed: int, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place on the map, and the KL divergence at each step of the fit."""
    landmarks = choose_landmarks(points, order, recipe.landmarks)
    chosen = landmarks.points[landmarks.index]
    fitted, losses = fit_map(chosen, recipe, np.random.default_rng(seed), device)
    if recipe.room:
        fitted = spread(fitted, recipe.room)
    return extend(landmarks, fitted, k=_PLACERS, blend=_on_one_island, device=device)[0], losses


def targets(points: Tensor, recipe: Recipe) -> Tensor:
    """P, as each cell by the other cells: the softmax of minus the z-scored log distances."""
    cells = torch.arange(len(points), device=points.device)
    equals = max(1, min(recipe.equals, len(points) // _EQUALS_SHARE))
    found = points.new_empty(len(points), len(points) - 1)
    for rows in spans(len(points), _BATCH):
        squares = _others(torch.cdist(points[rows], points).square_() + _SAME, cells[rows])
        floor = squares.topk(equals, dim=1, largest=False).values[:, -1:]
        found[rows] = (-recipe.sharpness * _zscores(squares.maximum(floor).log_())).softmax(dim=1)
    return found


def _others(table: Tensor, own: Tensor) -> Tensor:
    """`table` without column `own` of each row. The last column takes its place."""
    return table.scatter(1, own[:, None], table[:, -1:])[:, :-1]


def _zscores(table: Tensor) -> Tensor:
    return torch.nn.functional.layer_norm(table, table.shape[1:])


def fit_map(
    points: np.ndarray, recipe: Recipe, rng: np.random.Generator, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Fit minibatches of rows against all columns. `points` lie on their principal axes."""
    target = targets(torch.from_numpy(points).to(device), recipe)
    entropy = torch.special.entr(target).sum(dim=1)
    start = rng.normal(0, 0.01, (len(points), 2))
    start[:, : points.shape[1]] += points[:, :2] / (points[:, 0].std() or 1)
    spots = torch.tensor(start * recipe.start, dtype=torch.float32, device=device)

    def loss(rows: Tensor, step: int) -> Tensor:
        x, y = spots.T.contiguous()
        squares = (x[rows, None] - x).square() + (y[rows, None] - y).square()
        logs = _others(squares + 1, rows).log()
        scores = -recipe.tail * logs if recipe.tail else -_zscores(logs)
        pull = (target[rows] * scores).sum(dim=1)
        divergence = scores.logsumexp(dim=1) - pull - entropy[rows]
        extra = (1 - recipe.attraction) * pull
        # The extra pull acts on the gradient alone, so the value recorded is KL(P||Q).
        return (divergence + extra - extra.detach()).mean()[None]

    losses = train(
        [spots],
        loss,
        torch.arange(len(points), device=device),
        steps=recipe.steps,
        batch_size=_BATCH,
        rate=annealed(recipe.rate, recipe.steps, 0.7),
        rng=rng,
        label="Laying out",
    )
    return spots.cpu().numpy(), losses[:, 0]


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
