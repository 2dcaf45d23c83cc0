"""Each gene's count, mean and variance in each group of cells, summed block by block."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter

from ..compute.memory import require_memory
from ..compute.rows import Rows
from .normalize import Scaling, normalize

MEAN_FLOOR = 0.01  # keeps a gene seen in a handful of cells from looking highly variable
_TREND_GENES = 101
_GROUPS_PER_BLOCK, _TALLEST = 24, 4  # with more groups, a block's tables outgrow its values
_ENTRY_BYTES = 32  # for one gene in one group: three sums, and the tables derived from them


def column_sums(block: sparse.csr_array) -> np.ndarray:
    return np.ones(block.shape[0], np.float32) @ block


def log_values(block: sparse.csr_array, scaling: Scaling) -> sparse.csr_array:
    """Natural logs as Scanpy has them. Logs keep their own depth; other units get the median."""
    if not scaling.base:
        return normalize(block, replace(scaling, minmax=False))[0]
    return block if scaling.base == math.e else block * np.float32(math.log(scaling.base))


@dataclass(frozen=True)
class GroupStats:
    """Sums as groups by genes. They add up, so any union of groups needs no second pass."""

    sizes: np.ndarray  # cells in each group
    detected: np.ndarray  # cells with a value above 0
    sums: np.ndarray
    squares: np.ndarray

    def _per_cell(self, table: np.ndarray) -> np.ndarray:
        return table / self.sizes.clip(1)[:, None].astype(np.float32)

    @property
    def mean(self) -> np.ndarray:
        return self._per_cell(self.sums)

    @property
    def variance(self) -> np.ndarray:
        """About the group's mean, divided by its size (`ddof=0`)."""
        return (self._per_cell(self.squares) - self.mean**2).clip(0)

    @property
    def share(self) -> np.ndarray:
        return self._per_cell(self.detected)

    def merged(self, members: np.ndarray | sparse.csr_array) -> GroupStats:
        """Those of new groups. `members` is new by old groups, true where one holds the other."""
        join = sparse.csr_array(members, dtype=np.float32)
        sizes = join.astype(np.int64) @ self.sizes
        return GroupStats(sizes, join @ self.detected, join @ self.sums, join @ self.squares)

    def genes(self, columns: np.ndarray | slice) -> GroupStats:
        tables = self.detected, self.sums, self.squares
        if isinstance(columns, slice):
            return GroupStats(self.sizes, *(table[:, columns] for table in tables))
        # Indexing would leave each group's values far apart in memory.
        return GroupStats(self.sizes, *(table.take(columns, axis=1) for table in tables))


@dataclass(frozen=True)
class Sums:
    """One block's part of a `GroupStats`, never much larger than the block itself."""

    sizes: np.ndarray
    width: int
    places: np.ndarray | None  # in the flat table; without them, each group present has a row
    tables: tuple[np.ndarray, ...]


def block_sums(block: sparse.csr_array, batches: np.ndarray, n_batches: int) -> Sums:
    """Sum the rows of `block` by batch, or by any other group. Rows marked -1 are left out."""
    if (batches < 0).any():
        block, batches = block[batches >= 0], batches[batches >= 0]
    sizes, width, lengths = (
        np.bincount(batches, minlength=n_batches),
        block.shape[1],
        np.diff(block.indptr),
    )
    values = (block.data > 0).astype(np.float32), block.data, np.square(block.data)
    present, local = np.unique(batches, return_inverse=True)
    entries = len(present) * width
    if entries > 2 * block.nnz:
        places = np.repeat(batches.astype(np.int64) * width, lengths) + block.indices
        return Sums(sizes, width, places, values)
    places = block.indices
    if len(present) > 1:
        places = np.repeat((local * width).astype(places.dtype), lengths) + places
    # As one long sparse row, whose repeated columns `toarray` adds up faster than `bincount` can.
    ends = np.array([0, block.nnz], places.dtype)
    rows = (sparse.csr_array((some, places, ends), (1, entries)) for some in values)
    return Sums(sizes, width, None, tuple(row.toarray().reshape(-1, width) for row in rows))


def add_up(blocks: Iterable[Sums]) -> GroupStats:
    """The total of one or more `block_sums`."""
    sizes = np.zeros(0, np.intp)
    totals: list[np.ndarray] = []
    for block in blocks:
        if not totals:
            sizes = np.zeros_like(block.sizes)
            totals = [np.zeros((len(sizes), block.width), np.float32) for _ in block.tables]
        sizes += block.sizes
        for total, table in zip(totals, block.tables, strict=True):
            if block.places is not None:
                np.add.at(total.reshape(-1), block.places, table)
            else:
                for group, row in zip(np.flatnonzero(block.sizes), table, strict=True):
                    total[group] += row
    return GroupStats(sizes, *totals)


def group_stats(
    matrix: Rows,
    read: Callable[[sparse.csr_array], sparse.csr_array],
    groups: np.ndarray,
    n_groups: int,
    label: str | None = "Summing genes",
) -> GroupStats:
    """Those of `read(block)`, such as `log_values`, in one pass over the rows of `matrix`."""
    require_memory(
        _ENTRY_BYTES * n_groups * matrix.shape[1],
        f"A table of {n_groups:,} groups by {matrix.shape[1]:,} genes",
        "Use fewer groups, or fewer genes.",
    )
    work = partial(_read_and_sum, read, groups.astype(np.int32), n_groups)
    matrix = matrix.taller(min(1 + n_groups // _GROUPS_PER_BLOCK, _TALLEST))
    return add_up(sums for _, sums in matrix.map(work, label))


def _read_and_sum(
    read: Callable[[sparse.csr_array], sparse.csr_array],
    groups: np.ndarray,
    n_groups: int,
    block: sparse.csr_array,
    rows: slice,
) -> Sums:
    return block_sums(read(block), groups[rows], n_groups)


@dataclass(frozen=True)
class GeneStats:
    """Each gene over all batches together."""

    detected: np.ndarray  # in how many cells
    mean: np.ndarray
    variance: np.ndarray
    sizes: np.ndarray  # of the batches
    centres: np.ndarray  # each batch's mean


def gene_stats(blocks: Iterable[Sums]) -> GeneStats:
    """From `block_sums` whose groups are batches."""
    batches = add_up(blocks)
    whole = batches.merged(np.ones((1, len(batches.sizes))))
    return GeneStats(
        whole.detected[0], whole.mean[0], whole.variance[0], batches.sizes, batches.mean
    )


def excess_variance(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The variance beyond that of the median gene with a similar mean, which is mostly noise."""
    order = np.argsort(mean, kind="stable")
    ratio, typical = variance / (mean + 1e-9), np.empty_like(variance)
    typical[order] = median_filter(ratio[order], size=min(len(mean), _TREND_GENES), mode="reflect")
    return (variance - typical * mean).clip(0)


def top_genes(score: np.ndarray, count: int) -> np.ndarray:
    """The ascending positions of the `count` best genes that have a score at all."""
    best = np.argsort(-score, kind="stable")[:count]
    return np.sort(best[score[best] > 0] if (score > 0).sum() >= 2 else best)
