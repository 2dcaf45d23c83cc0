"""Scoring and weighting genes with a one-layer autoencoder whose encoder stays non-negative."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..compute.device import Array, library, on
from ..compute.runtime import parallel, spans
from ..compute.stacking import slice_rows
from ..compute.train import annealed, train, uniform
from ..embed.settings import Settings
from .gene_stats import MEAN_FLOOR, GeneStats, excess_variance

_UNITS = 32
_CELLS_PER_UNIT = 6  # with fewer, the units would explain each cell's noise too
_CANDIDATES = 2  # genes trained on, for each gene to keep
_NOISE_FLOOR = 0.1  # of the median gene's variance: a gene seen in few cells is not noise-free
_MISSED = 0.03  # of the unexplained variance of a gene seen in every cell: faint types' signal
_BLOCK = 256  # cells; dense, they stay in the processor's cache

Pool = Callable[[np.ndarray], tuple[sparse.csr_array, np.ndarray]]


@dataclass(frozen=True)
class GeneScores:
    score: np.ndarray  # from 0 to 1; 0 for genes that were not trained on
    weight: np.ndarray  # what the embedding multiplies the gene by
    losses: np.ndarray


def score_genes(
    pool: Pool,
    stats: GeneStats,
    count: int,
    settings: Settings,
    rng: np.random.Generator,
    device: str,
) -> GeneScores:
    """Judge the genes, of which `count` will be kept. `pool(genes)` gives values and batches."""
    if settings.weigh_by_noise:
        return _signal_and_noise(pool, stats, count, settings, rng, device)
    genes = _detected(stats, 1)
    values, _ = pool(genes)
    encoder, losses = _fit(
        lambda rows: values[rows].toarray(), values.shape, _UNITS, settings, rng, device
    )
    spread, score = encoder.std(axis=1, ddof=1), np.zeros(len(stats.mean), np.float32)
    score[genes] = (spread / spread.max(axis=1, keepdims=True).clip(1e-30)).mean(axis=0)
    return GeneScores(score, np.ones_like(score), losses)


def _detected(stats: GeneStats, least: int) -> np.ndarray:
    """The genes seen in `least` cells, or all if that leaves fewer than two."""
    genes = np.flatnonzero((stats.detected >= least) | (stats.mean < 0))
    return genes if len(genes) >= 2 else np.arange(len(stats.detected))


def _signal_and_noise(
    pool: Pool,
    stats: GeneStats,
    count: int,
    settings: Settings,
    rng: np.random.Generator,
    device: str,
) -> GeneScores:
    """As in factor analysis: a gene's signal is what the units explain, and its noise the rest.

    The score is the signal's share, and the weight one over the noise's SD. Genes are centred
    within batches, so a batch's shift is neither. Where the units explain little, well-detected
    genes go first, since only they can show types too faint for the units to find.
    """
    n = int(stats.sizes.sum())
    variance = (stats.variance - stats.sizes / n @ (stats.centres - stats.mean) ** 2).clip(0)
    # Poisson noise grows with the mean. Centred logs have no mean to go by.
    level = stats.variance if stats.mean.min() < 0 else stats.mean
    scale = ((level + MEAN_FLOOR) ** -0.5).astype(np.float32)
    genes = _detected(stats, 3 if n >= 30 else 1)
    excess = excess_variance(level[genes], variance[genes]) * scale[genes]
    best = np.lexsort((-(variance * scale**2)[genes], -excess))
    genes = np.sort(genes[best[: _CANDIDATES * max(count, settings.genes)]])
    floor = _NOISE_FLOOR * np.median(variance[genes]) + 1e-9
    scale = scale[genes] / np.float32(np.sqrt(np.mean(variance[genes] * scale[genes] ** 2) + 1e-12))
    values, batches = pool(genes)
    centres = stats.centres[:, genes]

    def standardized(rows: np.ndarray | slice) -> np.ndarray:
        block = (slice_rows(values, rows) if isinstance(rows, slice) else values[rows]).toarray()
        block -= centres[batches[rows]] if len(centres) > 1 else centres
        block *= scale
        return block

    units = int(np.clip(n // _CELLS_PER_UNIT, 1, _UNITS))
    encoder, losses = _fit(standardized, values.shape, units, settings, rng, device)
    signal = np.zeros(len(variance))
    signal[genes] = _explained_variance(standardized, n, encoder.reshape(-1, len(genes))) / scale**2
    noise = (variance - signal).clip(0) + floor
    missed = np.zeros_like(signal)
    missed[genes] = _MISSED * stats.detected[genes] / n * (variance - signal)[genes].clip(0)
    score, weight = (signal + missed) / (signal + noise), noise**-0.5
    return GeneScores(score.astype(np.float32), weight.astype(np.float32), losses)


def _fit(
    minibatch: Callable[[np.ndarray], np.ndarray],
    size: tuple[int, ...],
    units: int,
    settings: Settings,
    rng: np.random.Generator,
    device: str,
) -> tuple[np.ndarray, np.ndarray]:
    """The encoder, as models by units by genes, and the losses."""
    (n_cells, n_genes), centred = size, settings.weigh_by_noise
    shape = (settings.filters, units, n_genes)
    bound = (6 / (n_genes + units)) ** 0.5 * (0.1 if centred else 1)
    start = [uniform(rng, bound, *shape).clip(0), uniform(rng, bound, *shape)]
    if not centred:
        start.append(np.zeros((settings.filters, 1, n_genes), np.float32))

    def keep_non_negative(weights: list[Array], step: int) -> None:
        library(weights[0]).clip(weights[0], 0, None, out=weights[0])

    weights, losses = train(
        start,
        lambda weights, rows, step: filter_gradient(on(device, minibatch(rows)), *weights),
        n_cells,
        steps=settings.filter_steps,
        batch_size=settings.batch_size,
        rate=annealed(settings.filter_rate, settings.filter_steps, 0.5 * settings.anneal),
        rng=rng,
        after_step=keep_non_negative,
        device=device,
        label="Scoring genes",
    )
    return weights[0], losses


def filter_gradient(
    values: Array, encoder: Array, decoder: Array, bias: Array | None = None
) -> tuple[Array, list[Array]]:
    """Each model's mean squared error, and its slopes."""
    hidden = values @ encoder.mT
    error = hidden @ decoder
    error -= values if bias is None else values - bias
    flat = error.reshape(len(error), 1, -1)
    scale = 2 / flat.shape[2]
    slopes = [(error @ decoder.mT * scale).mT @ values, (hidden * scale).mT @ error]
    if bias is not None:
        slopes.append(error.sum(axis=1) * scale)
    return (flat @ flat.mT)[:, 0, 0] * (scale / 2), slopes


def _explained_variance(
    read: Callable[[slice], np.ndarray], n: int, encoder: np.ndarray
) -> np.ndarray:
    """Each gene's variance under the best decoder for these units, found by least squares."""

    def moments(rows: slice) -> np.ndarray:
        hidden = encoder @ (block := read(rows)).T
        return np.hstack([hidden @ hidden.T, hidden @ block])

    sums = sum(parallel(moments, spans(n, _BLOCK)), np.zeros(1))
    covariance, cross = np.split(sums / n, [len(encoder)], axis=1)
    decoder = np.linalg.pinv(covariance, rcond=1e-6, hermitian=True) @ cross
    return (decoder * cross).sum(axis=0).clip(0)
