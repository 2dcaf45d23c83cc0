"""The small part of a reference's expression that is stored with its model."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..expression.gene_stats import add_up, block_sums
from .profiles import variability

CELLS = 2_000
_VALUES = 1_000_000  # three bytes each
_RARE = 0.02  # genes seen in a smaller share of cells cost little, and are on in new types
_MOST_GENES = 2**16
_LEVELS = 255


@dataclass(frozen=True)
class Kept:
    """A CSR matrix of logs, each rounded to one byte."""

    levels: np.ndarray
    columns: np.ndarray
    ends: np.ndarray
    span: np.ndarray  # the values of the lowest and the highest level

    def values(self, n_genes: int) -> sparse.csr_array:
        low, high = self.span.astype(np.float32)
        data = low + self.levels * ((high - low) / np.float32(_LEVELS))
        parts = data, self.columns.astype(np.int32), self.ends.astype(np.int32)
        return sparse.csr_array(parts, (len(self.ends) - 1, n_genes))


def worthwhile_genes(probe: sparse.csr_array, n_cells: int) -> np.ndarray:
    """The rare genes, and the variable ones that fit, for `n_cells` cells like the `probe`."""
    stats = add_up([block_sums(probe, np.zeros(probe.shape[0], np.intp), 1)])
    share = np.bincount(probe.indices, minlength=probe.shape[1]) / probe.shape[0]
    order = np.lexsort((-share, -np.where(share < _RARE, np.inf, variability(stats))))
    return np.sort(order[np.cumsum(share[order]) * n_cells <= _VALUES][:_MOST_GENES])


def rounded(logs: sparse.csr_array) -> Kept:
    low, high = logs.data.min(initial=0), logs.data.max(initial=1e-9)
    levels = np.rint((logs.data - low) * (_LEVELS / (high - low))).astype(np.uint8)
    return Kept(levels, logs.indices.astype(np.uint16), logs.indptr, np.array([low, high]))
