"""The paper's map: the KL divergence between two softmaxes of z-scored log distances."""

import numpy as np
import torch
from torch import Tensor

from ..compute.device import Array, fetched
from ..compute.runtime import one_thread, spans
from ..compute.train import annealed, train
from .forces import SAME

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


@one_thread()  # again, for a torch that has only just been loaded
def fit_divergence(
    points: np.ndarray, start: np.ndarray, rng: np.random.Generator, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """The map, and KL(P||Q) at each step: a minibatch of rows against all columns."""
    target = targets(torch.from_numpy(points).to(device))
    entropy = torch.special.entr(target).sum(dim=1)

    @torch.enable_grad()
    def gradient(weights: list[Array], batch: np.ndarray, step: int) -> tuple[Array, list[Array]]:
        spots = torch.tensor(weights[0], device=device, requires_grad=True)
        rows, (x, y) = torch.tensor(batch, device=device), spots.T.contiguous()
        scores = _scores((x[rows, None] - x).square() + (y[rows, None] - y).square() + 1, rows)
        cross_entropy = scores.logsumexp(dim=1) - (target[rows] * scores).sum(dim=1)
        loss = (cross_entropy - entropy[rows]).mean()
        return fetched(loss.detach()[None]), [fetched(*torch.autograd.grad(loss, spots))]

    (spots,), losses = train(
        [start],
        gradient,
        len(points),
        steps=_STEPS,
        batch_size=_BATCH,
        rate=annealed(_RATE, _STEPS, 0.7),
        rng=rng,
        label="Laying out",
    )
    return spots, losses[:, 0]
