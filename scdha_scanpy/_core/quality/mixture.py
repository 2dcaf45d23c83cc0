"""Comparing shallow barcodes with deep ones: are they ambient RNA, or cells of their own?"""

import numpy as np
from scipy import sparse

from ..compute.pca import principal_axes
from ..expression.gene_stats import column_sums
from ..expression.normalize import reduce_rows, take_columns

RARE_GENE = 1e-3  # a share of the molecules; rarer genes weigh no more than this one
_ABUNDANT_GENES, _VARIABLE_GENES, _MARKERS, _AXES = 1_500, 200, 30, 5  # each among the one before
_OVERLAP = 0.125  # of two profiles; ambient RNA that is four-fifths haemoglobin still has more
_OWN_FOLD, _OWN_SHARE = 10, 0.15  # a type has more of its molecules in genes so much enriched
_COVERED = 0.25  # most of the cells' markers have this much of their share in ambient RNA
_MIXED = 0.03  # of the cells' variance; thinned cells keep nearly all of it, and ambient RNA none
_ERRORS = 3  # standard errors


def gene_shares(block: sparse.csr_array) -> np.ndarray:
    """Each gene's share of all the rows' molecules."""
    sums = column_sums(block).astype(np.float64)
    return sums / max(sums.sum(), 1)


def divergence(block: sparse.csr_array, profile: np.ndarray) -> np.ndarray:
    """Each row's chi-squared distance from `profile`, unbiased at any depth; 0 under 2 molecules.

    A gene's squared share is estimated by how often two of the row's molecules are both of it.
    """
    weights = 1 / (profile + RARE_GENE)
    values, ends = block.data.astype(np.float64), block.indptr
    weighted = values * weights[block.indices]
    sizes = reduce_rows(np.add, values, ends)
    own = reduce_rows(np.add, weighted * (values - 1), ends) / (sizes * (sizes - 1)).clip(1)
    shared = reduce_rows(np.add, weighted * profile[block.indices], ends) / sizes.clip(1)
    return np.where(sizes < 2, 0, (own - 2 * shared) / (profile**2 @ weights + 1e-12) + 1)


def overlaps(droplets: sparse.csr_array, cells: sparse.csr_array) -> bool:
    """A lenient test: whether the droplets have the cells' abundant genes at all."""
    return bool(np.minimum(gene_shares(droplets), gene_shares(cells)).sum() > _OVERLAP)


def is_mixture(droplets: sparse.csr_array, cells: sparse.csr_array, if_unclear: bool) -> bool:
    """A strict test: few genes of their own, the markers of most types, and no variation in them.

    Cells of one line vary too little for the last to tell, and the answer is then `if_unclear`.
    """
    pooled, usual = gene_shares(droplets), gene_shares(cells)
    genes = np.argsort(-usual, kind="stable")[: min(_ABUNDANT_GENES, np.count_nonzero(usual))]
    if len(genes) < _AXES or pooled[pooled > _OWN_FOLD * usual + RARE_GENE].sum() > _OWN_SHARE:
        return False
    # Square roots, or the markers of a few platelets would outweigh those of the common types.
    residuals = np.sqrt(take_columns(cells, genes).toarray() / cells.sum(axis=1).clip(1)[:, None])
    residuals -= residuals.mean(axis=0)
    variable = np.argsort(-residuals.var(axis=0), kind="stable")[:_VARIABLE_GENES]
    genes = genes[variable]
    if np.quantile((pooled[genes] / usual[genes])[:_MARKERS], 0.25) < _COVERED:
        return False
    turn, _ = principal_axes(residuals[:, variable], _AXES)
    axes = np.zeros((len(usual), turn.shape[1]))
    axes[genes] = turn / np.sqrt(usual[genes])[:, None]
    (found, error), (expected, _) = _variance(droplets, axes), _variance(cells, axes)
    is_clear = 2 * _ERRORS * error < expected
    return bool((is_clear or if_unclear) and found < _MIXED * expected + _ERRORS * error)


def _variance(block: sparse.csr_array, axes: np.ndarray) -> tuple[float, float]:
    """Between rows along `axes`, less what sampling molecules adds; and its standard error."""
    sizes = block.sum(axis=1, dtype=np.float64)
    centred = axes - gene_shares(block) @ axes
    products = ((block @ centred) ** 2).sum(axis=1) - block @ (centred**2).sum(axis=1)
    values = products / (sizes * (sizes - 1)).clip(1)
    values = values.clip(max=np.quantile(values, 0.99))  # a few small cells hide among droplets
    weights = (sizes - 1).clip(1e-9)  # a row with two molecules says little
    weights /= weights.sum()
    mean = weights @ values
    return mean, float(np.linalg.norm(weights * (values - mean)))
