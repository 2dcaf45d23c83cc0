"""Empty droplets: finding a sample's ambient RNA, and the barcodes that hold nothing else."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from ..compute.runtime import spans
from .mixture import RARE_GENE, divergence, gene_shares, is_mixture, overlaps

Read = Callable[[np.ndarray], sparse.csr_array]  # the counts of some rows, less mitochondrial genes

PANEL_GENES = 3_000  # up to this many are a targeted panel, or a selection of variable genes
FEW_COUNTS = 100  # no filter passes so few molecules of a whole transcriptome
_STRAY_COUNTS = 10  # a barcode with fewer is a sequencing error, or a droplet with no bead
_LEAST_CELL = 50  # molecules; fewer cannot show a cell's type
_USUAL_CELL = 1_000  # molecules; a lymphocyte has that, however large the sample's other cells are
_DEEP_CELLS = 10  # barcodes within this factor of the deepest are surely cells
_FEWEST_DROPLETS = 50  # fewer show no profile
_POOL_DROPLETS, _POOL_CELLS = 5_000, 500  # the most that are read for a profile
_GAP, _WIDE_GAP = 5, 20  # the median sure cell over the median empty droplet
_MANY_OVER_STRAYS, _MANY = 2, 5  # shallow barcodes for each sure cell: no type is so common
_PLATEAU_WIDTH = 4  # hardly any empty droplet has this many times the median one's molecules
_FALSE_CELLS = 0.01  # empty droplets that pass by their size alone, for each sure cell
_UNIFORM, _SAME = 0.02, 0.1  # a `divergence` under that within one type, and between related types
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

    `counts` has each barcode's molecules, none of them 0. Barcodes with sequencing errors may
    outnumber the droplets, so the plateau is looked for above each of three floors, highest first.
    """
    least = _sure_cell_counts(counts)
    cells = np.flatnonzero(counts >= least)
    depth = float(np.median(counts[cells]))
    if depth < FEW_COUNTS:  # such cells cannot be told from droplets
        return None
    has_strays = (counts < _STRAY_COUNTS).sum() > len(cells) and depth >= _WIDE_GAP * _STRAY_COUNTS
    for floor in (FEW_COUNTS, _STRAY_COUNTS, 0):
        shallow = np.flatnonzero((counts >= floor) & (counts < least))
        if len(shallow) < _FEWEST_DROPLETS or depth < _GAP * (level := np.median(counts[shallow])):
            continue
        crowd, is_wide = len(shallow) / len(cells), bool(depth >= _WIDE_GAP * level)
        is_raw = has_strays and crowd > _MANY_OVER_STRAYS
        if floor == FEW_COUNTS and not (is_raw and level > 1.5 * floor):
            continue  # cells, or the tail of a lower plateau
        droplets = read(_evenly(shallow[counts[shallow] <= 1.5 * level], _POOL_DROPLETS))
        deep = read(_evenly(cells, _POOL_CELLS))
        # Real droplets also hold debris, so they get the lenient test where they are too many and
        # too shallow to be cells. But in a panel, one type can be far deeper than all the others.
        if has_strays:
            too_many = not floor or (floor == _STRAY_COUNTS and is_raw)
        else:
            too_many = is_wide and level <= FEW_COUNTS and crowd > _MANY
        if too_many and deep.shape[1] > PANEL_GENES:
            found = overlaps(droplets, deep)
        elif level > FEW_COUNTS and floor < FEW_COUNTS:  # as large as small cells, and as few
            spread = divergence(droplets, gene_shares(droplets)).mean()
            found = spread < _UNIFORM and is_mixture(droplets, deep, is_wide)
        else:
            found = is_mixture(droplets, deep, is_wide)
        if found:
            level, sure = _limits(counts[counts >= floor], level, least, depth, crowd)
            # Genes that the droplets happen to lack get a little of their share in the cells.
            prior = 1 / (1 + droplets.sum() * RARE_GENE)
            profile = (1 - prior) * gene_shares(droplets) + prior * gene_shares(deep)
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
        molecules = block.sum(axis=1).clip(1)
        # With few molecules the null is skewed: a rare gene seen thrice is then a large distance.
        limit = excess + noise / molecules * (1 + _LEAST_CELL / molecules)
        empty[doubtful[some]] = divergence(block, ambient.profile) <= limit
    return empty


def _sure_cell_counts(counts: np.ndarray) -> float:
    """A tenth of the 99th percentile of the barcodes that reach it, much as Cell Ranger has it.

    The tail of a high plateau can reach that and outnumber the cells. It holds few of the
    molecules, so the limit is also kept within `_GAP` of the median molecule's barcode.
    """
    ascending = np.sort(counts)
    least = float(ascending[-min(len(counts), 10)]) / _DEEP_CELLS
    for _ in range(10):
        cells = ascending[np.searchsorted(ascending, least) :]
        molecules = np.cumsum(cells, dtype=np.float64)
        typical = cells[np.searchsorted(molecules, molecules[-1] / 2)]
        least = max(np.quantile(cells, 0.99) / _DEEP_CELLS, typical / _GAP)
    return least


def _limits(
    counts: np.ndarray, level: float, least: float, depth: float, crowd: float
) -> tuple[float, float]:
    """The plateau's median, and a size past its log-normal tail that is nearer to the cells'."""
    top = min(_PLATEAU_WIDTH * level, depth)
    level, quartile = np.quantile(counts[counts < top], [0.5, 0.75])
    tail = level * (quartile / level) ** (ndtri(1 - _FALSE_CELLS / max(crowd, 1)) / ndtri(0.75))
    midway = min(np.sqrt(level * depth), _USUAL_CELL)
    return level, min(max(midway, tail), max(least, top))


def _evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]
