"""Noticing, before a model is fitted, that much of its matrix is empty droplets."""

from functools import partial

import numpy as np
from scipy import sparse

from ..compute.stacking import csr
from ..expression.cells import Cells
from ..expression.normalize import Scaling, reduce_rows
from .ambient import FEW_COUNTS, Read, find_ambient
from .barcodes import WHOLE_SHARE

_HARMFUL_SHARE = 0.1  # of the barcodes; from about here, droplets make types merge
_JUDGED_ROWS = 200  # batches with fewer are judged together
_PROBED_VALUES = 10_000


def empty_share(cells: Cells) -> float:
    """The share of the barcodes that are empty droplets, if it is a harmful one; otherwise 0."""
    scaling, sample, genes = cells.read.scaling, cells.sample, np.diff(cells.sample.indptr)
    # A sample of a few thousand barcodes of an unfiltered matrix may hold hardly any cell.
    too_thin = len(genes) < cells.matrix.shape[0] and np.median(genes) < FEW_COUNTS / 2
    # Droplets have far fewer genes than cells, in any unit. Much data stops here, at no cost.
    few = genes * 3 < np.sort(genes)[-min(len(genes), 10)]
    if not scaling.log or not (too_thin or few.mean() >= _HARMFUL_SHARE):
        return 0.0
    some = scaling.linear(sample.data[:: sample.nnz // _PROBED_VALUES + 1])
    whole = bool((some == np.rint(some)).mean() >= WHOLE_SHARE)
    molecules = partial(_molecules, scaling, whole)
    if too_thin:
        counts = cells.matrix.stack(partial(_counts, scaling, whole), "Counting molecules")
        share = _share(counts, cells.batches, lambda rows: molecules(cells.matrix.rows(rows)))
    else:
        counts, batches = _counts(scaling, whole, sample), cells.batches[cells.index]
        share = _share(counts, batches, lambda rows: molecules(sample[rows]))
    return share if share >= _HARMFUL_SHARE else 0.0


def _share(counts: np.ndarray, batches: np.ndarray, read: Read) -> float:
    def empty(rows: np.ndarray) -> int:
        ambient = find_ambient(counts[rows], lambda some: read(rows[some]))
        return 0 if ambient is None else int((counts[rows] < ambient.sure_counts).sum())

    parts = np.where(np.bincount(batches)[batches] >= _JUDGED_ROWS, batches, -1)
    members = (np.flatnonzero((parts == part) & (counts > 0)) for part in np.unique(parts))
    return sum(empty(rows) for rows in members if len(rows)) / len(counts)


def _molecules(scaling: Scaling, whole: bool, block: sparse.csr_array) -> sparse.csr_array:
    """Counts, also from normalised values and logs: a row's least value is then one molecule."""
    values, ends = scaling.linear(block.data), block.indptr
    if not whole:
        least = reduce_rows(np.minimum, np.where(values > 0, values, np.inf), ends, empty=1)
        values = np.rint(values / np.repeat(least, np.diff(ends)))
    return csr(values, block.indices, ends, block.shape[1])


def _counts(scaling: Scaling, whole: bool, block: sparse.csr_array, *_: slice) -> np.ndarray:
    return reduce_rows(np.add, _molecules(scaling, whole, block).data, block.indptr)
