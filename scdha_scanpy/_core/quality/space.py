"""A sample's own embedding: principal components of its variable genes, which sums can enter."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter

from ..compute.pca import principal_axes
from ..compute.stacking import csr
from ..expression.gene_stats import column_sums
from ..expression.normalize import take_columns

_GENES, _COMPONENTS = 600, 20  # more genes add noise, in which a second cell's markers drown
_TREND_GENES = 101


@dataclass(frozen=True)
class Space:
    genes: np.ndarray  # columns of the matrix
    depth: float  # every barcode is scaled to this many molecules
    mean: np.ndarray  # of each gene's scaled counts
    centre: np.ndarray  # of their logs
    axes: np.ndarray  # genes by components

    def counts(self, block: sparse.csr_array) -> np.ndarray:
        return take_columns(block, self.genes).toarray()

    def embed(self, counts: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The components, and the sum of squares that they leave unexplained."""
        values = _logs(counts, totals, self.depth)
        values -= self.centre
        points = values @ self.axes
        left = np.einsum("ij,ij->i", values, values) - np.einsum("ij,ij->i", points, points)
        return points, left.clip(0)


def fit_space(cells: sparse.csr_array, totals: np.ndarray) -> tuple[Space, np.ndarray]:
    """The space, and the counts of its genes. `totals` has each cell's molecules."""
    depth = float(np.median(totals))
    logs = np.log(cells.data * np.repeat(depth / totals.clip(1), np.diff(cells.indptr)) + 1)
    mean, squares = (
        column_sums(csr(values, cells.indices, cells.indptr, cells.shape[1])) / len(totals)
        for values in (logs, logs * logs)
    )
    variance, seen = squares - mean**2, np.flatnonzero(mean)
    ranked = seen[np.lexsort((variance[seen], mean[seen]))]
    excess = variance[ranked] - median_filter(variance[ranked], min(_TREND_GENES, len(ranked)))
    genes = ranked[np.argsort(-excess, kind="stable")[:_GENES]]
    counts = take_columns(cells, genes).toarray()
    # Scaled up to the median depth, a shallow cell is so noisy that it would get an axis to itself.
    weights = np.sqrt(np.minimum(1, totals / depth))[:, None]
    values = (_logs(counts, totals, depth) - mean[genes]) * weights
    axes, _ = principal_axes(values, _COMPONENTS, rounds=2)
    scaled = (depth / len(totals) / totals.clip(1)) @ counts
    return Space(genes, depth, scaled, mean[genes], axes), counts


def _logs(counts: np.ndarray, totals: np.ndarray, depth: float) -> np.ndarray:
    values = counts * (depth / totals.clip(1)).astype(np.float32)[:, None]
    values += 1
    return np.log(values, out=values)
