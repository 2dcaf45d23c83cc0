"""The paper's map: the KL divergence between two softmaxes of z-scored log distances."""

import numpy as np
import torch
from torch import Tensor

from ..compute.runtime import spans
from ..compute.train import annealed, train

SAME = 1e-5  # added to squared distances, whose mean is 2, so that duplicates have a logarithm
_STEPS, _RATE, _BATCH = 400, 0.5, 64


def _scores(squares: Tensor, own: Tensor) -> Tensor:
    """Minus the z-scored logs, without column `own` of each row. The last takes its place."""
    others = squares.scatter(1, own[:, None], squares[:, -1:])[:, :-1]
    return -torch.nn.functional.layer_norm(others.log(), others.shape[1:])


def targets(points: Tensor) -> Tensor:
    """P, as each cell by the other cells."""
    cells = torch.arange(len(points), device=points.device)
    found = points.new_empty(len(points), len(points) - 1)
    for rows in spans(len(points), _BATCH):
        squares = torch.cdist(points[rows], points).square_() + SAME
        found[rows] = _scores(squares, cells[rows]).softmax(dim=1)
    return found


def fit_divergence(
    points: np.ndarray, start: np.ndarray, rng: np.random.Generator, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """The map, and KL(P||Q) at each step: a minibatch of rows against all columns."""
    target = targets(torch.from_numpy(points).to(device))
    entropy = torch.special.entr(target).sum(dim=1)
    spots = torch.tensor(start, dtype=torch.float32, device=device)

    def loss(rows: Tensor, step: int) -> Tensor:
        x, y = spots.T.contiguous()
        scores = _scores((x[rows, None] - x).square() + (y[rows, None] - y).square() + 1, rows)
        cross_entropy = scores.logsumexp(dim=1) - (target[rows] * scores).sum(dim=1)
        return (cross_entropy - entropy[rows]).mean()[None]

    losses = train(
        [spots],
        loss,
        torch.arange(len(points), device=device),
        steps=_STEPS,
        batch_size=_BATCH,
        rate=annealed(_RATE, _STEPS, 0.7),
        rng=rng,
        label="Laying out",
    )
    return spots.cpu().numpy(), losses[:, 0]
