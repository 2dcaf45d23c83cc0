"""Telling tissues from the lineages of one tissue, by how far their mean expression diverges.

The embedding's distances are relative to all of its cells, and cannot tell. These two are absolute.
"""

import numpy as np

from ..cluster.hierarchy import Leaves, Rule, build_tree
from ..compute.runtime import parallel, spans
from ..compute.stacking import slice_rows
from ..expression.cells import Cells
from ..expression.gene_stats import GroupStats, Sums, add_up, block_sums, top_genes
from ..neighbors.graph import indicator, unit_rows

_BLOCK = 512
_COMMON_GENES = 2_500  # that are compared at all
_SHARED_GENES = 300  # of those, the ones that both groups detect most often; at most an eighth
_DEPTH = 2_000  # molecules of those genes, to which a profile is scaled before its log
# Two groups are two tissues if they pass both. The lineages of one tissue seldom do.
_DRIFT, _UNLIKE = 0.45, 0.22
_FOREIGN = 0.33  # myeloid and lymphoid blood cells reach 0.31


def island_profiles(cells: Cells, islands: np.ndarray, count: int) -> GroupStats:
    """Each island's molecules of the commonest genes. `islands` labels the sample's first rows."""

    def molecules(rows: slice) -> Sums:
        block = slice_rows(cells.sample, rows)
        block.data = cells.read.scaling.linear(block.data)
        return block_sums(block, islands[rows], count)

    stats = add_up(parallel(molecules, spans(len(islands), _BLOCK)))
    columns = cells.read.columns
    return stats.genes(columns[top_genes(stats.detected.sum(axis=0)[columns], _COMMON_GENES)])


def find_tissues(profiles: GroupStats) -> np.ndarray:
    """Tissues by islands: true where one holds the other."""
    sizes = profiles.sizes + 1e-3
    apart = np.minimum(drift(profiles) / _DRIFT, unlikeness(profiles) / _UNLIKE)
    islands = Leaves(sizes, apart * np.outer(sizes, sizes), np.diag(sizes), sizes)
    tree = build_tree(islands, Rule(power=0))  # average linkage over cells
    return indicator(tree.cut(tree.heights > 1)).toarray() > 0


def foreign(tissues: GroupStats) -> np.ndarray:
    """Tissues by tissues: whether they are so far apart that one model cannot serve both."""
    return (drift(tissues) > _DRIFT) & (unlikeness(tissues) > _FOREIGN)


def unlikeness(profiles: GroupStats) -> np.ndarray:
    """Groups by groups: 1 less the correlation of their log profiles."""
    sums = profiles.sums.clip(0)
    logs = np.log1p(sums * _DEPTH / (sums.sum(axis=1, keepdims=True) + 1e-9))
    logs = unit_rows(logs - logs.mean(axis=1, keepdims=True))
    return (1 - logs @ logs.T).clip(0)


def drift(profiles: GroupStats) -> np.ndarray:
    """Groups by groups: the median natural log of the fold change in the genes that they share.

    Types of one tissue differ in which genes are on, and keep the rest at like levels.
    """
    shares, levels = profiles.share, np.log(profiles.sums.clip(0) + 1e-3)
    count, n_genes = len(shares), int(np.clip(shares.shape[1] // 8, 1, _SHARED_GENES))
    table = np.zeros((count, count))
    for i in range(1, count):
        shared = np.argpartition(-np.minimum(shares[:i], shares[i]), n_genes - 1)[:, :n_genes]
        folds = np.take_along_axis(levels[:i] - levels[i], shared, axis=1)
        table[i, :i] = np.median(np.abs(folds - np.median(folds, axis=1, keepdims=True)), axis=1)
    return table + table.T
