"""Scoring genes with a one-layer autoencoder whose encoder weights stay non-negative."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..compute.runtime import spans
from ..compute.stacking import map_rows
from ..compute.train import annealed, train, uniform
from ..embed.settings import Settings
from .gene_stats import MEAN_FLOOR, GeneStats, excess_variance, top_genes

_HIDDEN = 32
_EXCESS = 0.3
_CANDIDATES = 4  # for each gene to keep

Pool = Callable[[np.ndarray], tuple[sparse.csr_array, np.ndarray]]


@dataclass(frozen=True)
class _Input:
    """What the autoencoder trains on: `values`, less the `offsets` of each row's batch."""

    genes: np.ndarray
    values: sparse.csr_array
    batches: np.ndarray
    offsets: np.ndarray
    excess: np.ndarray  # each gene's variance beyond noise, on the scale of `values`


def score_genes(
    pool: Pool,
    stats: GeneStats,
    count: int,
    settings: Settings,
    rng: np.random.Generator,
    device: str,
) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's score, and the losses. `pool(genes)` gives 0-to-1 values and their batches.

    A score, from 0 to 1, is the spread of the gene's weights; hardly detected genes get 0.
    """
    score = np.zeros(len(stats.mean), np.float32)
    data = _centred(pool, stats, count) if settings.centred else _plain(pool, stats)
    encoder, decoder, losses = _fit(data, settings, rng, device)
    if settings.centred:
        # 32 units cannot describe 50 types, nor a type that the minibatches hardly held.
        found = _decoded_variance(data, encoder, decoder) + _EXCESS * data.excess
    else:
        found = encoder.std(dim=1).cpu().numpy()
    score[data.genes] = (found / found.max(axis=1, keepdims=True).clip(1e-30)).mean(axis=0)
    return score, losses


def _detected(stats: GeneStats, least: int) -> np.ndarray:
    """The genes seen in `least` cells, or all if that leaves fewer than two."""
    genes = np.flatnonzero(stats.detected >= least)
    return genes if len(genes) >= 2 else np.arange(len(stats.detected))


def _plain(pool: Pool, stats: GeneStats) -> _Input:
    genes = _detected(stats, 1)
    return _Input(genes, *pool(genes), np.zeros((1, len(genes)), np.float32), np.zeros(len(genes)))


def _centred(pool: Pool, stats: GeneStats, count: int) -> _Input:
    """Centring within batches leaves nothing to learn about gene means or batch shifts."""
    n, mean, centres = stats.sizes.sum(), stats.mean, stats.centres
    genes = _detected(stats, 3 if n >= 30 else 1)
    variance = (stats.variance - stats.sizes / n @ (centres - mean) ** 2).clip(0)
    excess = np.zeros(len(mean))
    excess[genes] = excess_variance(mean[genes], variance[genes])
    # No gene can score above its own scaled variance, so most need no training.
    genes = genes[top_genes((variance / (mean + MEAN_FLOOR))[genes], _CANDIDATES * count)]
    # Dividing by the mean favours genes that are on in some cells and off in the rest.
    scale = (mean[genes] + MEAN_FLOOR) ** -0.5
    scale /= np.sqrt(np.mean(variance[genes] * scale**2) + 1e-12)
    values, batches = pool(genes)
    factors = scale.astype(np.float32)
    for some in spans(values.nnz, 2**16):  # all at once would take 12 bytes more for each value
        values.data[some] *= factors.take(values.indices[some])
    offsets = (centres[:, genes] * scale).astype(np.float32)
    return _Input(genes, values, batches, offsets, excess[genes] * scale**2)


def _fit(
    data: _Input, settings: Settings, rng: np.random.Generator, device: str
) -> tuple[Tensor, Tensor, np.ndarray]:
    """The encoder and decoder, each as models by units by genes, and the losses."""
    shape = (settings.filters, _HIDDEN, len(data.genes))
    bound = (6 / (shape[2] + _HIDDEN)) ** 0.5 * (0.1 if settings.centred else 1)
    encoder = uniform(rng, bound, *shape).clamp_(min=0).to(device)
    decoder = uniform(rng, bound, *shape).to(device)
    bias = torch.zeros(settings.filters, 1, shape[2], device=device)

    def loss(rows: Tensor, step: int) -> Tensor:
        dense = data.values[rows.numpy()].toarray()
        dense -= data.offsets[data.batches[rows.numpy()]] if len(data.offsets) > 1 else data.offsets
        values = torch.from_numpy(dense).to(device)
        hidden = (encoder.flatten(0, 1) @ values.T).unflatten(0, shape[:2]).mT
        error = torch.baddbmm(bias - values, hidden, decoder).flatten(1)
        return torch.linalg.vecdot(error, error) / error.shape[1]

    losses = train(
        [encoder, decoder] if settings.centred else [encoder, decoder, bias],
        loss,
        torch.arange(len(data.batches)),
        steps=settings.filter_steps,
        batch_size=settings.batch_size,
        rate=annealed(settings.filter_rate, settings.filter_steps, 0.5 * settings.anneal),
        decay=1e-6,
        rng=rng,
        after_step=lambda step: encoder.clamp_(min=0),
        label="Scoring genes",
    )
    return encoder, decoder, losses


def _decoded_variance(data: _Input, encoder: Tensor, decoder: Tensor) -> np.ndarray:
    """Weights count by how much their hidden units vary: idle units add only noise."""
    weights = encoder.flatten(0, 1).T.cpu().numpy()
    sums = map_rows(lambda block: block @ weights, data.values)
    hidden = torch.from_numpy(sums - (data.offsets @ weights)[data.batches])
    hidden = hidden.to(encoder.device).unflatten(1, encoder.shape[:2]).transpose(0, 1)
    covariance = hidden.mT @ hidden / len(data.batches)
    return ((covariance @ decoder) * decoder).sum(dim=1).clamp_(min=0).cpu().numpy()
