"""Finding the cells that an even sample of a large matrix fails to describe."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.vq import kmeans2

from ..compute.pca import principal_axes
from ..neighbors.graph import unit_rows
from .cells import Cells, Reader
from .gene_stats import MEAN_FLOOR, excess_variance, top_genes

_GENES, _COMPONENTS, _FIT_CELLS = 1_500, 24, 2_000
_DEPTH_BINS, _REGIONS = 10, 12


def unusual_cells(cells: Cells, size: int) -> np.ndarray:
    """Rows that fill the sample up to `size`: the outliers of its principal components.

    The sample holds too few cells of a rare type to learn it from. Cells compete only with
    others of their batch and depth, or the shallowest would always win. They also compete within
    their region, where a rare subtype stands out from its parent though not from the whole.
    """
    count = min(size, cells.matrix.shape[0]) - len(cells.index)
    if count <= 0:
        return np.empty(0, np.intp)
    stats = cells.stats()
    merit = excess_variance(stats.mean, stats.variance) / (stats.mean + MEAN_FLOOR)
    genes = top_genes(merit, _GENES)
    mean, scale = stats.mean[genes], (stats.mean[genes] + MEAN_FLOOR) ** -0.25
    data = (cells.first(_FIT_CELLS).pool(genes)[0].toarray() - mean) * scale
    axes, variances = principal_axes(data, min(_COMPONENTS, len(genes) // 2), rounds=2)
    with warnings.catch_warnings(action="ignore"):  # a region may be left empty
        centres, _ = kmeans2(unit_rows(data @ axes), _REGIONS, iter=1, minit="++", seed=0)
    regions = unit_rows(centres).T
    directions = np.column_stack([axes, mean * scale])
    work = partial(_misfit, cells.read, genes, scale, directions, variances + 1e-12, regions)
    found = cells.matrix.stack(work, "Looking for rare cells")
    region, detected = found[:, 2:].T
    edges = np.quantile(detected, np.arange(1, _DEPTH_BINS) / _DEPTH_BINS)
    peers = cells.batches * _DEPTH_BINS + np.searchsorted(edges, detected)
    misfit = pd.DataFrame(found[:, :2])
    overall = misfit.groupby(peers).rank(pct=True).max(axis=1)
    local = misfit[0].groupby([peers, region]).rank(pct=True)
    rank = np.maximum(overall.to_numpy(), local.to_numpy())
    rank[cells.index] = -1
    best = np.lexsort((-found[:, 0], -rank))[:count]
    return best[rank[best] >= 0]


def _misfit(
    read: Reader,
    genes: np.ndarray,
    scale: np.ndarray,
    directions: np.ndarray,
    variances: np.ndarray,
    regions: np.ndarray,
    block: sparse.csr_array,
    rows: slice,
) -> np.ndarray:
    """`directions` has the axes and then the centre, so that the values can stay sparse."""
    values, centre = read(block, genes)[0], directions[:, -1]
    values.data *= scale.take(values.indices)
    columns = values.tocsc()  # so that the sums do not follow the stored order of the genes
    size, products = columns.power(2) @ np.ones_like(scale) + 1e-9, columns @ directions
    scores = products[:, :-1] - centre @ directions[:, :-1]
    along, region = np.square(scores), (scores @ regions).argmax(axis=1)
    left = size - 2 * products[:, -1] + centre @ centre - along.sum(axis=1)
    return np.column_stack(
        [left / size, along @ (1 / variances) / size, region, np.diff(block.indptr)]
    )
