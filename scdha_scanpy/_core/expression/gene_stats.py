"""Small facts about genes that several stages need."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter

from ..neighbors.graph import indicator

MEAN_FLOOR = 0.01  # keeps a gene seen in a handful of cells from looking highly variable
_TREND_GENES = 101


def column_sums(block: sparse.csr_array) -> np.ndarray:
    return np.ones(block.shape[0], np.float32) @ block


@dataclass(frozen=True)
class GeneStats:
    detected: np.ndarray  # in how many cells
    mean: np.ndarray
    variance: np.ndarray
    sizes: np.ndarray  # of the batches
    centres: np.ndarray  # each batch's mean


Sums = tuple[np.ndarray, ...]


def block_sums(block: sparse.csr_array, batches: np.ndarray, n_batches: int) -> Sums:
    def total(values: np.ndarray) -> np.ndarray:
        return column_sums(sparse.csr_array((values, block.indices, block.indptr), block.shape))

    by_batch = (
        total(block.data)[None]
        if n_batches == 1
        else (indicator(batches, n_batches) @ block).toarray()
    )
    return (
        total(np.sign(block.data)),
        total(block.data**2),
        np.bincount(batches, minlength=n_batches),
        by_batch,
    )


def gene_stats(blocks: Iterable[Sums]) -> GeneStats:
    """From the `block_sums` of 0-to-1 values."""
    detected, squares, sizes, sums = reduce(lambda a, b: tuple(map(np.add, a, b)), blocks)
    n = int(sizes.sum())
    mean, centres = sums.sum(axis=0) / n, sums / sizes.clip(1)[:, None].astype(np.float32)
    return GeneStats(detected, mean, (squares / n - mean**2).clip(0), sizes, centres)


def excess_variance(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The variance beyond that of the median gene with a similar mean, which is mostly noise."""
    order = np.argsort(mean, kind="stable")
    ratio, typical = variance / (mean + 1e-9), np.empty_like(variance)
    typical[order] = median_filter(ratio[order], size=min(len(mean), _TREND_GENES), mode="reflect")
    return (variance - typical * mean).clip(0)


def top_genes(score: np.ndarray, count: int) -> np.ndarray:
    """The ascending positions of the `count` best genes that have a score at all."""
    best = np.argsort(-score, kind="stable")[:count]
    return np.sort(best[score[best] > 0] if (score > 0).sum() >= 2 else best)
