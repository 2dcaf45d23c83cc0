"""Finding the genes that a batch was not measured on, which an outer join fills with 0 or NaN."""

import numpy as np
from scipy import sparse

from ..neighbors.graph import indicator
from .normalize import reduce_rows

_JUDGED_CELLS = 20  # in a smaller batch, even a common gene can be missed by chance
_COMMON = 0.8  # of the cells, in every batch that has the gene at all
_FEWEST_COMMON = 50  # genes; in shallow data the most detected stand in
# A batch on another list of genes lacks outright this many, and this share, of the common ones. A
# batch of other cell types lacks some too, but has as many at under this part of their usual rate.
_OTHER_LIST = 3, 0.05, 0.2
# More is asked of groups that nobody has called batches: they may be types as bare as platelets.
_SURELY_OTHER_LIST = 20, 0.12, 0.5
_SURPRISING = 5  # expected detections: none then happens by chance once in 150 genes


def detections(block: sparse.csr_array, batches: np.ndarray, n_batches: int) -> sparse.csr_array:
    """Batches by genes: in how many cells the gene is detected."""
    found = (block.data != 0).astype(np.float32)
    return indicator(batches, n_batches) @ sparse.csr_array(
        (found, block.indices, block.indptr), block.shape
    )


def lacking_genes(
    detected: sparse.csr_array, sizes: np.ndarray, declared: bool
) -> dict[int, np.ndarray]:
    """For each batch that came with another list of genes, the columns that it lacks.

    `sizes` counts the cells of each batch, and `declared` says that the user named the batches.
    No one gene shows a gap: insulin is in every cell of a pancreas, and in none of the blood.
    """
    judged = np.flatnonzero(sizes >= _JUDGED_CELLS)
    if not len(judged) or len(sizes) < 2:
        return {}
    fewest, share, faint = _OTHER_LIST if declared else _SURELY_OTHER_LIST
    totals, cells, lacking = detected.sum(axis=0), sizes @ detected.sign(), {}
    for batch in judged:
        own, size = detected[[batch]].toarray()[0], sizes[batch]
        rate = (totals - own) / (cells - size * (own > 0)).clip(_JUDGED_CELLS)  # elsewhere
        rank = min(_FEWEST_COMMON, len(rate))
        common = rate >= min(_COMMON, np.partition(rate, -rank)[-rank])
        expected = rate * size >= _SURPRISING
        absent = (own == 0) & expected
        # A list omits genes of every level. Another type may lack only the others' top markers.
        if (absent & ~common).sum() < share / 2 * (expected & ~common).sum():
            continue
        scarce = common & (own > 0) & (own < faint * rate * size)
        if (absent & common).sum() >= max(fewest, share * common.sum(), 2 * scarce.sum()):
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
