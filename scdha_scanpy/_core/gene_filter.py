"""Scoring genes with a one-layer autoencoder whose encoder weights stay non-negative."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .gene_stats import MEAN_FLOOR, excess_variance, moments, top_genes
from .graph import group_means
from .settings import Settings
from .train import annealed, train, uniform

_HIDDEN = 32
_EXCESS = 0.3
_CANDIDATES = 4  # for each gene to keep


def score_genes(
    cells: sparse.csr_array,
    batches: np.ndarray,
    count: int,
    settings: Settings,
    rng: np.random.Generator,
    device: str,
) -> tuple[np.ndarray, np.ndarray]:
    """Train on `cells` (0-to-1 values). Returns each gene's score, and the losses.

    A score, from 0 to 1, is the spread of the gene's weights; hardly detected genes get 0.
    """
    n, width = cells.shape
    detected = np.bincount(cells.indices[cells.data != 0], minlength=width)
    live = np.flatnonzero(detected >= (3 if settings.centred and n >= 30 else 1))
    if len(live) < 2:
        live = np.arange(width)
    if settings.centred:
        # No gene can score above its own scaled variance, so most need no training.
        mean, variance = moments(cells)
        sizes, centres = np.bincount(batches) / n, group_means(cells, batches)
        variance = (variance - sizes @ (centres - mean) ** 2).clip(0)
        excess = np.zeros(width)
        excess[live] = excess_variance(mean[live], variance[live])
        live = live[top_genes((variance / (mean + MEAN_FLOOR))[live], _CANDIDATES * count)]
        mean, variance, excess = mean[live], variance[live], excess[live]
    cells = cells[:, live]
    centres = group_means(cells, batches)
    scale = np.ones(len(live))
    if settings.centred:
        # Centring within batches leaves nothing to learn about gene means or batch shifts.
        # Dividing by the mean favours genes that are on in some cells and off in the rest.
        scale = (mean + MEAN_FLOOR) ** -0.5
        scale /= np.sqrt(np.mean(variance * scale**2) + 1e-12)
        cells.data *= scale.astype(np.float32)[cells.indices]
    offsets = (centres * scale * settings.centred).astype(np.float32)

    def dense(rows: np.ndarray) -> Tensor:
        values = cells[rows].toarray()
        values -= offsets[batches[rows]] if len(offsets) > 1 else offsets
        return torch.from_numpy(values).to(device)

    shape = (settings.filters, _HIDDEN, len(live))
    bound = (6 / (len(live) + _HIDDEN)) ** 0.5 * (0.1 if settings.centred else 1)
    encoder = uniform(rng, bound, *shape).clamp_(min=0).to(device)
    decoder = uniform(rng, bound, *shape).to(device)
    bias = torch.zeros(settings.filters, 1, len(live), device=device)

    def encode(values: Tensor) -> Tensor:
        return (encoder.flatten(0, 1) @ values.T).unflatten(0, shape[:2]).mT

    def loss(rows: Tensor, step: int) -> Tensor:
        values = dense(rows.numpy())
        error = torch.baddbmm(bias - values, encode(values), decoder).flatten(1)
        return torch.linalg.vecdot(error, error) / error.shape[1]

    losses = train(
        [encoder, decoder] if settings.centred else [encoder, decoder, bias],
        loss,
        torch.arange(n),
        steps=settings.filter_steps,
        batch_size=settings.batch_size,
        rate=annealed(settings.filter_rate, settings.filter_steps, 0.5 * settings.anneal),
        decay=1e-6,
        rng=rng,
        after_step=lambda step: encoder.clamp_(min=0),
        label="Scoring genes",
    )
    if settings.centred:
        # Weights count by how much their hidden units vary: idle units add only noise.
        hidden = torch.from_numpy(cells @ encoder.flatten(0, 1).T.cpu().numpy()).to(device)
        hidden -= (torch.from_numpy(offsets).to(device) @ encoder.flatten(0, 1).T)[batches]
        hidden = hidden.unflatten(1, shape[:2]).transpose(0, 1)
        spread = (((hidden.mT @ hidden / n) @ decoder) * decoder).sum(dim=1).clamp_(min=0)
    else:
        spread = encoder.std(dim=1)
    found = spread.cpu().numpy()
    if settings.centred:
        # 32 units cannot describe 50 types, nor a type that the minibatches hardly held.
        found = found + _EXCESS * excess * scale**2
    score = np.zeros(width, np.float32)
    score[live] = (found / found.max(axis=1, keepdims=True).clip(1e-30)).mean(axis=0)
    return score, losses
