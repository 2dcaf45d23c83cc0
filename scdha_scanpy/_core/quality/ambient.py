"""Empty droplets: finding a sample's ambient RNA, and the barcodes that hold nothing else."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from ..compute.pca import principal_axes
from ..compute.runtime import spans
from ..expression.gene_stats import column_sums
from ..expression.normalize import reduce_rows, take_columns

Read = Callable[[np.ndarray], sparse.csr_array]  # the counts of some rows, less mitochondrial genes

PANEL_GENES = 3_000  # up to this many are a targeted panel, or a selection of variable genes
_STRAY_COUNTS = 10  # a barcode with fewer is a sequencing error, or a droplet with no bead
FEW_COUNTS = 100  # no filter passes so few molecules of a whole transcriptome
_LEAST_CELL = 50  # molecules; fewer cannot show a cell's type
_DEEP_CELLS = 10  # barcodes within this factor of the deepest are surely cells
_FEWEST_DROPLETS = 50  # fewer show no profile
_GAP, _WIDE_GAP = 5, 20  # the median sure cell over the median empty droplet
_PLATEAU_WIDTH = 4  # hardly any empty droplet has this many times the median one's molecules
_POOL_DROPLETS, _POOL_CELLS = 5_000, 500  # the most that are read for a profile
_MANY_OVER_STRAYS, _MANY = 2, 5  # shallow barcodes for each sure cell: no type is so common
_ABUNDANT_GENES, _VARIABLE_GENES, _MARKERS, _AXES = 1_500, 200, 30, 5
_OWN_FOLD, _OWN_SHARE = 10, 0.15  # a type has more of its molecules in genes so much enriched
_MIXED = 0.03  # of the cells' variance; thinned cells keep all of it, and ambient RNA none
_COVERED = 0.25  # most of the cells' markers have this much of their share in ambient RNA
_SAME = 0.1  # a `divergence` under that between closely related types
_RARE_GENE = 1e-3  # a share of the molecules; rarer genes weigh no more than this one
_FALSE_CELLS = 0.01  # empty droplets that pass by their size alone, for each sure cell
_TRIMMED, _MARGIN = 0.95, 3  # red cells hide among the droplets, so the null's tail is extrapolated
_BLOCK = 20_000


@dataclass(frozen=True)
class Ambient:
    counts: float  # of the typical empty droplet
    min_counts: float  # every barcode with fewer is empty
    sure_counts: float  # no barcode with as many is
    profile: np.ndarray  # each gene's share of the molecules
    droplets: sparse.csr_array  # those that gave the profile


def find_ambient(counts: np.ndarray, read: Read) -> Ambient | None:
    """The plateau of empty droplets under a sample's cells, or `None` if it has been filtered.

    `counts` has each barcode's molecules, none of them 0. Shallow barcodes are empty droplets if
    they are one mixture of the deep ones.
    """
    least = _sure_cell_counts(counts)
    cells, depth = np.flatnonzero(counts >= least), float(np.median(counts[counts >= least]))
    if depth < FEW_COUNTS:  # such cells cannot be told from droplets
        return None
    has_strays = (counts < _STRAY_COUNTS).sum() > len(cells) and depth >= _WIDE_GAP * _STRAY_COUNTS
    for floor in (_STRAY_COUNTS, 0):  # strays, though many, are not the plateau if there is one
        shallow = np.flatnonzero((counts >= floor) & (counts < least))
        if len(shallow) < _FEWEST_DROPLETS or depth < _GAP * (level := np.median(counts[shallow])):
            continue
        droplets = read(_evenly(shallow[counts[shallow] <= 1.5 * level], _POOL_DROPLETS))
        deep = read(_evenly(cells, _POOL_CELLS))
        if has_strays:
            crowded = not floor or len(shallow) > _MANY_OVER_STRAYS * len(cells)
        else:
            crowded = level <= min(FEW_COUNTS, depth / _WIDE_GAP) and len(shallow) > _MANY * len(
                cells
            )
        # In a panel, one type can have a hundred times the molecules of all the others.
        crowded = crowded and deep.shape[1] > PANEL_GENES
        if not _is_mixture(droplets, deep, level, crowded):
            continue
        # The plateau is about log-normal. A sure cell is past its tail, and nearer to the cells.
        top = min(_PLATEAU_WIDTH * level, depth)
        level, quartile = np.quantile(counts[(counts >= floor) & (counts < top)], [0.5, 0.75])
        chance = min(_FALSE_CELLS * len(cells) / len(shallow), 0.01)
        tail = level * (quartile / level) ** (ndtri(1 - chance) / ndtri(0.75))
        sure = min(max(np.sqrt(level * depth), tail), max(least, top))
        profile = _shares(column_sums(droplets) + _shares(column_sums(deep)) / _RARE_GENE)
        return Ambient(level, min(max(level, _LEAST_CELL), sure), sure, profile, droplets)
    return None


def empty_barcodes(counts: np.ndarray, read: Read, ambient: Ambient) -> np.ndarray:
    """A mask. A barcode of doubtful size is a cell if its genes differ from the ambient RNA."""
    empty = counts < ambient.sure_counts
    doubtful = np.flatnonzero(empty & (counts >= ambient.min_counts))
    # The null comes from the droplets themselves. Sampling noise falls as 1 / molecules, and real
    # droplets also differ by an amount that does not.
    sizes = ambient.droplets.sum(axis=1)
    null = divergence(ambient.droplets, ambient.profile)
    sizes, null = (values[sizes >= np.median(sizes)] for values in (sizes, null))
    noise = _MARGIN * np.quantile(null * sizes, _TRIMMED)
    excess = _SAME + _MARGIN * max(0.0, null.clip(max=np.quantile(null, _TRIMMED)).mean())
    for some in spans(len(doubtful), _BLOCK):
        block = read(doubtful[some])
        limit = excess + noise / block.sum(axis=1).clip(1)
        empty[doubtful[some]] = divergence(block, ambient.profile) <= limit
    return empty


def divergence(block: sparse.csr_array, profile: np.ndarray) -> np.ndarray:
    """Each row's chi-squared distance from `profile`, unbiased at any depth; 0 under 2 molecules.

    A gene's squared share is estimated by how often two of the row's molecules are both of it.
    """
    weights = 1 / (profile + _RARE_GENE)
    values, ends = block.data.astype(np.float64), block.indptr
    weighted = values * weights[block.indices]
    sizes = reduce_rows(np.add, values, ends)
    own = reduce_rows(np.add, weighted * (values - 1), ends) / (sizes * (sizes - 1)).clip(1)
    shared = reduce_rows(np.add, weighted * profile[block.indices], ends) / sizes.clip(1)
    return np.where(sizes < 2, 0, (own - 2 * shared) / (profile**2 @ weights + 1e-12) + 1)


def _sure_cell_counts(counts: np.ndarray) -> float:
    """A tenth of the 99th percentile of the barcodes that reach it, much as Cell Ranger has it."""
    ascending = np.sort(counts)
    least = float(ascending[-min(len(counts), 10)]) / _DEEP_CELLS
    for _ in range(10):
        least = np.quantile(ascending[np.searchsorted(ascending, least) :], 0.99) / _DEEP_CELLS
    return least


def _is_mixture(
    droplets: sparse.csr_array, cells: sparse.csr_array, level: float, crowded: bool
) -> bool:
    """Whether shallow barcodes are all one mixture of the deep ones, rather than shallow cells.

    A mixture has few genes of its own, has the markers of most types, and does not vary in them.
    Real droplets also hold debris, and RNA of cells that burst. So where they are `crowded`, too
    many and too shallow to be cells, it is enough that they have the cells' abundant genes.
    """
    pooled, usual = _shares(column_sums(droplets)), _shares(column_sums(cells))
    genes = np.argsort(-usual, kind="stable")[:_ABUNDANT_GENES]
    genes = genes[usual[genes] > 0]
    if len(genes) < _AXES:
        return False
    if crowded:
        return bool(np.minimum(pooled, usual)[genes].sum() > _COVERED / 2 * usual[genes].sum())
    if level > FEW_COUNTS and divergence(droplets, pooled).mean() > _SAME / 5:
        return False  # as large as small cells, and not as uniform as one solution
    own = pooled[pooled > _OWN_FOLD * usual + _RARE_GENE].sum()
    sizes = cells.sum(axis=1).clip(1)
    scale = 1 / np.sqrt(usual[genes])
    # Square roots, or the markers of a few platelets would outweigh those of the common types.
    residuals = np.sqrt(take_columns(cells, genes).toarray() / sizes[:, None])
    residuals -= residuals.mean(axis=0)
    variable = np.argsort(-residuals.var(axis=0), kind="stable")[:_VARIABLE_GENES]
    markers = genes[variable[:_MARKERS]]
    if own > _OWN_SHARE or np.quantile(pooled[markers] / usual[markers], 0.25) < _COVERED:
        return False
    turn, _ = principal_axes(residuals[:, variable], _AXES)
    axes = np.zeros((len(usual), turn.shape[1]))
    axes[genes[variable]] = turn * scale[variable, None]
    (found, error), (expected, _) = _variance(droplets, axes), _variance(cells, axes)
    # Cells of one line vary too little for this test to tell. Then only a wide gap will do.
    convincing = 2 * _MARGIN * error < expected or np.median(sizes) >= _WIDE_GAP * level
    return bool(convincing and found < _MIXED * expected + _MARGIN * error)


def _variance(block: sparse.csr_array, axes: np.ndarray) -> tuple[float, float]:
    """Between rows along `axes`, less what sampling molecules adds; and its standard error."""
    sizes = block.sum(axis=1, dtype=np.float64)
    centred = axes - _shares(column_sums(block)) @ axes
    products = ((block @ centred) ** 2).sum(axis=1) - block @ (centred**2).sum(axis=1)
    values = products / (sizes * (sizes - 1)).clip(1)
    values = values.clip(max=np.quantile(values, 0.99))  # a few small cells hide among droplets
    weights = _shares((sizes - 1).clip(0))  # a row with two molecules says little
    mean = weights @ values
    return mean, float(np.linalg.norm(weights * (values - mean)))


def _shares(sums: np.ndarray) -> np.ndarray:
    return sums / max(sums.sum(dtype=np.float64), np.float64(1e-9))


def _evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]
