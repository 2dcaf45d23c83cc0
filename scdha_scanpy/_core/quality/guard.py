"""Noticing, before a model is fitted, that much of its sample is empty droplets."""

import numpy as np
from scipy import sparse

from ..compute.stacking import csr
from ..expression.normalize import Scaling, reduce_rows
from .ambient import find_ambient

_HARMFUL_SHARE = 0.2  # of the barcodes; from here on, droplets take genes and components from cells
_JUDGED_ROWS = 200  # a batch with fewer in the sample is judged only with the others


def empty_share(sample: sparse.csr_array, batches: np.ndarray, scaling: Scaling) -> float:
    """The share of the rows that are empty droplets, if it is a harmful one; otherwise 0."""
    if not scaling.log:
        return 0.0
    sizes = np.bincount(batches)
    parts = [np.arange(len(batches))]
    if np.count_nonzero(sizes) > 1:
        parts += [np.flatnonzero(batches == b) for b in np.flatnonzero(sizes >= _JUDGED_ROWS)]
    genes = np.diff(sample.indptr)
    # Droplets have far fewer genes than cells, in any unit. Most data stops here, at no cost.
    if (genes * 3 < np.sort(genes)[-min(len(genes), 10)]).mean() < _HARMFUL_SHARE:
        return 0.0
    molecules = _molecules(sample, scaling)
    counts = reduce_rows(np.add, molecules.data, molecules.indptr)
    found = [_empty_rows(molecules, counts, rows[counts[rows] > 0]) for rows in parts]
    share = max(found[0], sum(found[1:])) / len(counts)
    return share if share >= _HARMFUL_SHARE else 0.0


def _empty_rows(molecules: sparse.csr_array, counts: np.ndarray, rows: np.ndarray) -> int:
    ambient = find_ambient(counts[rows], lambda some: molecules[rows[some]]) if len(rows) else None
    return 0 if ambient is None else int((counts[rows] < ambient.sure_counts).sum())


def _molecules(sample: sparse.csr_array, scaling: Scaling) -> sparse.csr_array:
    """Counts, also from normalised values and logs: a row's least value is then one molecule."""
    values, ends = scaling.linear(sample.data), sample.indptr
    if (values == np.rint(values)).mean() < 0.5:
        least = reduce_rows(np.minimum, np.where(values > 0, values, np.inf), ends, empty=1)
        values = np.rint(values / np.repeat(least, np.diff(ends)))
    return csr(values, sample.indices, ends, sample.shape[1])
