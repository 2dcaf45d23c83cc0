"""Finding the genes that a batch was not measured on, which an outer join fills with 0 or NaN."""

import numpy as np
from scipy import sparse

from ..neighbors.graph import indicator
from .normalize import reduce_rows

_JUDGED_CELLS = 20  # in a smaller batch, even a common gene can be missed by chance
_COMMON = 0.8  # of the cells, in every batch that has the gene at all
_FEWEST_COMMON = 50  # genes; in shallow data the most detected stand in
# Shares of the common genes. A batch that is all one cell type seldom lacks over 3% of them, but
# one cell line beside another can, so more is asked of groups that nobody has called batches.
_OTHER_LIST, _SURELY_OTHER_LIST = 0.05, 0.12
_SURPRISING = 5  # expected detections: none then happens by chance once in 150 genes


def detections(block: sparse.csr_array, batches: np.ndarray, n_batches: int) -> sparse.csr_array:
    """Batches by genes: in how many cells the gene is detected."""
    found = (block.data != 0).astype(np.float32)
    return indicator(batches, n_batches) @ sparse.csr_array(
        (found, block.indices, block.indptr), block.shape
    )


def lacking_genes(
    detected: sparse.csr_array, sizes: np.ndarray, only_lists: bool = False
) -> dict[int, np.ndarray]:
    """For each batch that lacks genes, their columns. `sizes` counts the cells of each batch.

    A gene that is common elsewhere and never seen in a batch is missing there. Any other gene may
    be the marker of a type that the batch does not hold, so it counts as missing only in a batch
    whose gaps among the common genes show that it came with another list of genes.
    With `only_lists`, nothing else counts, and the gaps must be wider.
    """
    judged = np.flatnonzero(sizes >= _JUDGED_CELLS)
    if not len(judged) or len(sizes) < 2:
        return {}
    table, width = detected[judged].tocoo(), detected.shape[1]
    lowest = np.full(width, np.inf)
    np.minimum.at(lowest, table.col, table.data / sizes[judged][table.row])
    lowest[np.isinf(lowest)] = 0
    rate = detected.sum(axis=0) / (sizes @ detected.sign()).clip(1)
    level = min(_COMMON, np.sort(lowest)[-min(_FEWEST_COMMON, width)])
    telling, lacking = lowest >= level, {}
    share = _SURELY_OTHER_LIST if only_lists else _OTHER_LIST
    for batch in judged:
        unexpected = rate * sizes[batch] >= _SURPRISING
        absent = unexpected & (detected[[batch]].toarray()[0] == 0)
        if (absent & telling).sum() < max(3, share * telling.sum()):
            absent &= (lowest >= _COMMON) & (not only_lists)
        if absent.any():
            lacking[int(batch)] = np.flatnonzero(absent)
    return lacking


def unmeasured_genes(sample: sparse.csr_array) -> np.ndarray:
    """The columns with NaN, if whole groups of cells have it in the same columns; else none."""
    gaps = np.isnan(sample.data)
    if not gaps.any():
        return np.empty(0, np.intp)
    keys = np.random.default_rng(0).integers(1, 2**40, sample.shape[1])
    patterns = reduce_rows(np.add, keys[sample.indices] * gaps, sample.indptr)
    patterns = patterns[patterns > 0]
    shared = len(patterns) >= 5 * len(np.unique(patterns))
    return np.unique(sample.indices[gaps & shared])
