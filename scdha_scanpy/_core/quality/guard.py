"""Noticing, before a model is fitted, that much of its sample is empty droplets."""

import numpy as np
from scipy import sparse

from ..compute.stacking import csr
from ..expression.normalize import Scaling, reduce_rows
from .ambient import find_ambient
from .barcodes import WHOLE_SHARE

_HARMFUL_SHARE = 0.2  # of the barcodes; from here on, droplets take genes and components from cells
_JUDGED_ROWS = 200  # batches with fewer in the sample are judged together


def empty_share(sample: sparse.csr_array, batches: np.ndarray, scaling: Scaling) -> float:
    """The share of the rows that are empty droplets, if it is a harmful one; otherwise 0."""
    genes = np.diff(sample.indptr)
    # Droplets have far fewer genes than cells, in any unit. Much data stops here, at no cost.
    few = genes * 3 < np.sort(genes)[-min(len(genes), 10)]
    if not scaling.log or few.mean() < _HARMFUL_SHARE:
        return 0.0
    molecules = _molecules(sample, scaling)
    counts = reduce_rows(np.add, molecules.data, molecules.indptr)
    parts = np.where(np.bincount(batches)[batches] >= _JUDGED_ROWS, batches, -1)
    members = (np.flatnonzero((parts == part) & (counts > 0)) for part in np.unique(parts))
    share = sum(_empty_rows(molecules, counts, rows) for rows in members) / len(counts)
    return share if share >= _HARMFUL_SHARE else 0.0


def _empty_rows(molecules: sparse.csr_array, counts: np.ndarray, rows: np.ndarray) -> int:
    ambient = find_ambient(counts[rows], lambda some: molecules[rows[some]]) if len(rows) else None
    return 0 if ambient is None else int((counts[rows] < ambient.sure_counts).sum())


def _molecules(sample: sparse.csr_array, scaling: Scaling) -> sparse.csr_array:
    """Counts, also from normalised values and logs: a row's least value is then one molecule."""
    values, ends = scaling.linear(sample.data), sample.indptr
    some = values[:: len(values) // 10_000 + 1]
    if (some == np.rint(some)).mean() < WHOLE_SHARE:
        least = reduce_rows(np.minimum, np.where(values > 0, values, np.inf), ends, empty=1)
        values = np.rint(values / np.repeat(least, np.diff(ends)))
    return csr(values, sample.indices, ends, sample.shape[1])
