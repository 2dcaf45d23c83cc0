"""A matrix as the method sees it: normalised, genes in a fixed order, and a sample to fit on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..compute.rows import Rows
from ..compute.runtime import parallel, spans
from ..compute.stacking import RowStack, slice_rows, stack_rows
from .gene_stats import GeneStats, block_sums, gene_stats
from .normalize import Scaling, normalize, take_columns

_BLOCK = 512


@dataclass(frozen=True)
class Reader:
    """Normalises blocks over the matrix's `columns`, which also set the order of the genes."""

    scaling: Scaling
    columns: np.ndarray

    def logs(self, block: sparse.csr_array) -> sparse.csr_array:
        """All the columns, which alone set each cell's total, and never stretched from 0 to 1."""
        return Reader(replace(self.scaling, minmax=False), self.columns)(block)[0]

    def __call__(
        self, block: sparse.csr_array, genes: np.ndarray | slice = slice(None)
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """The values of `genes` among the columns, and which cells are empty or constant."""
        if len(self.columns) == block.shape[1]:
            return normalize(block, self.scaling, self.columns[genes])
        own = take_columns(block, self.columns)
        return normalize(own, self.scaling, np.arange(len(self.columns))[genes])


@dataclass(frozen=True)
class Ignored:
    """The variation that a model must not follow."""

    programmes: list[np.ndarray]  # each one's genes, among the reader's columns
    covariates: np.ndarray  # a row for every cell of the matrix


@dataclass(frozen=True)
class Cells:
    matrix: Rows
    read: Reader
    batches: np.ndarray
    index: np.ndarray  # the sampled rows
    sample: sparse.csr_array  # their values as stored
    ignored: Ignored | None = None

    def pool(self, genes: np.ndarray | slice = slice(None)) -> tuple[sparse.csr_array, np.ndarray]:
        """The normalised sample without its flat cells, and the batch of each row."""
        values, batches = RowStack(len(self.index)), []
        for block, some in self._each_block(genes, lambda *found: found):
            values.add(block)
            batches.append(some)
        return values.joined(), np.concatenate(batches)

    def stats(self, genes: np.ndarray | slice = slice(None)) -> GeneStats:
        """Those of `pool(genes)`, without holding it."""
        return gene_stats(
            self._each_block(genes, partial(block_sums, n_batches=int(self.batches.max()) + 1))
        )

    def flat_rows(self) -> np.ndarray:
        """The sampled rows that are empty or constant."""
        pieces = spans(len(self.index), _BLOCK)
        flat = parallel(lambda rows: self.read(slice_rows(self.sample, rows), slice(0))[1], pieces)
        return self.index[np.concatenate(list(flat))]

    def _each_block(
        self, genes: np.ndarray | slice, work: Callable[[sparse.csr_array, np.ndarray], Any]
    ) -> Iterator[Any]:
        def run(rows: slice) -> Any:
            block, flat = self.read(slice_rows(self.sample, rows), genes)
            return work(
                block[~flat] if flat.any() else block, self.batches[self.index[rows][~flat]]
            )

        return parallel(run, spans(len(self.index), _BLOCK))

    def first(self, count: int) -> "Cells":
        """With only the first `count` rows of the sample."""
        rows = slice(0, min(count, len(self.index)))
        return replace(self, index=self.index[rows], sample=slice_rows(self.sample, rows))

    def with_rows(self, extra: np.ndarray) -> "Cells":
        if not len(extra):
            return self
        index = np.concatenate([self.index, extra])
        sample = stack_rows([self.sample, self.matrix.rows(extra)], len(index))
        return replace(self, index=index, sample=sample)


def shuffled(names: np.ndarray, seed: int) -> np.ndarray:
    """A random order of cells that follows their names, so their stored order does not matter."""
    keys = pd.util.hash_array(np.asarray(names, dtype=object), categorize=False)
    salt = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
    return np.argsort(pd.util.hash_array(keys ^ salt), kind="stable")
