"""Finding the cells that an even sample of a large matrix fails to describe."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from .cells import Cells, Reader
from .gene_stats import MEAN_FLOOR, excess_variance, moments, top_genes

_GENES, _COMPONENTS, _FIT_CELLS, _DEPTH_BINS = 1_500, 24, 2_000, 20


def unusual_cells(cells: Cells, count: int) -> np.ndarray:
    """The `count` unsampled rows that lie farthest off, or out along, the sample's components.

    The sample holds too few cells of a rare type to learn it from. Cells compete only with
    others of their batch and depth, or the shallowest would always win.
    """
    from sklearn.utils.extmath import randomized_svd

    values, _ = cells.pool()
    mean, variance = moments(values)
    genes = top_genes(excess_variance(mean, variance) / (mean + MEAN_FLOOR), _GENES)
    mean, scale = mean[genes], (mean[genes] + MEAN_FLOOR) ** -0.25
    data = (values[:_FIT_CELLS][:, genes].toarray() - mean) * scale
    size = min(_COMPONENTS, len(genes) // 2)
    _, strength, axes = randomized_svd(data, size, n_iter=2, random_state=0)
    work = partial(_misfit, cells.read, genes, mean, scale, axes.T, strength + 1e-6)
    found = cells.matrix.stack(work, "Looking for rare cells")
    detected = found[:, -1]
    edges = np.quantile(detected, np.arange(1, _DEPTH_BINS) / _DEPTH_BINS)
    peers = cells.batches * _DEPTH_BINS + np.searchsorted(edges, detected)
    rank = pd.DataFrame(found[:, :2]).groupby(peers).rank(pct=True).to_numpy().max(axis=1)
    rank[cells.index] = -1
    best = np.lexsort((-found[:, 0], -rank))[:count]
    return best[rank[best] >= 0]


def _misfit(
    read: Reader,
    genes: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    axes: np.ndarray,
    strength: np.ndarray,
    block: sparse.csr_array,
    rows: slice,
) -> np.ndarray:
    values = read(block, genes)[0].toarray()
    values *= scale
    size = np.einsum("ij,ij->i", values, values) + 1e-9
    values -= mean * scale
    along = np.square(values @ axes)
    left = np.einsum("ij,ij->i", values, values) - along.sum(axis=1)
    return np.column_stack([left / size, along @ strength**-2 / size, np.diff(block.indptr)])
