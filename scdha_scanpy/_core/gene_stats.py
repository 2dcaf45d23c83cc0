"""Small facts about genes that several stages need."""

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter

MEAN_FLOOR = 0.01  # keeps a gene seen in a handful of cells from looking highly variable
_TREND_GENES = 101


def column_sums(block: sparse.csr_array) -> np.ndarray:
    return np.ones(block.shape[0], np.float32) @ block


def moments(block: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance."""
    squares = sparse.csr_array((block.data**2, block.indices, block.indptr), shape=block.shape)
    mean = column_sums(block) / block.shape[0]
    return mean, (column_sums(squares) / block.shape[0] - mean**2).clip(0)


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
