"""A matrix as the method sees it: normalised, genes in a fixed order, and a sample to fit on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from .normalize import Scaling, normalize
from .runtime import parallel, spans

_BLOCK = 1_024


class Rows(Protocol):
    shape: tuple[int, int]

    def rows(self, index: np.ndarray) -> sparse.csr_array: ...

    def map(
        self, work: Callable[[sparse.csr_array, slice], Any], label: str | None = None
    ) -> Iterator[tuple[slice, Any]]: ...

    def stack(
        self, work: Callable[[sparse.csr_array, slice], np.ndarray], label: str | None = None
    ) -> np.ndarray: ...


@dataclass(frozen=True)
class Reader:
    """Normalises blocks over the matrix's `columns`, which also set the order of the genes."""

    scaling: Scaling
    columns: np.ndarray

    def __call__(
        self, block: sparse.csr_array, genes: np.ndarray | slice = slice(None)
    ) -> tuple[sparse.csr_array, np.ndarray]:
        if len(self.columns) == block.shape[1]:
            return normalize(block, self.scaling, self.columns[genes])
        return normalize(block[:, self.columns], self.scaling, np.arange(len(self.columns))[genes])


@dataclass(frozen=True)
class Cells:
    matrix: Rows
    read: Reader
    batches: np.ndarray
    index: np.ndarray  # the sampled rows
    sample: sparse.csr_array  # their values as stored

    def pool(self, genes: np.ndarray | slice = slice(None)) -> tuple[sparse.csr_array, np.ndarray]:
        """The normalised sample without its flat cells, and the batch of each row."""
        pieces = spans(len(self.index), _BLOCK)
        blocks, flats = zip(
            *parallel(lambda rows: self.read(self.sample[rows], genes), pieces), strict=True
        )
        values, flat = sparse.vstack(blocks, format="csr"), np.concatenate(flats)
        values = values[~flat] if flat.any() else values
        return values, self.batches[self.index[~flat]]

    def with_rows(self, extra: np.ndarray) -> "Cells":
        if not len(extra):
            return self
        sample = sparse.vstack([self.sample, read_rows(self.matrix, extra)], format="csr")
        return replace(self, index=np.concatenate([self.index, extra]), sample=sample)


def shuffled(names: np.ndarray, seed: int) -> np.ndarray:
    """A random order of cells that follows their names, so their stored order does not matter."""
    keys = pd.util.hash_array(np.asarray(names, dtype=object), categorize=False)
    salt = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
    return np.argsort(pd.util.hash_array(keys ^ salt), kind="stable")


def draw(order: np.ndarray, batches: np.ndarray, size: int) -> np.ndarray:
    """The first `size` of `order`, after each batch has had half of an equal share."""
    if len(order) <= size or not batches.any():
        return order[:size]
    rank = pd.Series(batches[order]).groupby(batches[order]).cumcount().to_numpy()
    promised = rank < max(1, size // (2 * (batches.max() + 1)))
    return order[np.sort(np.argsort(~promised, kind="stable")[:size])]


def read_rows(matrix: Rows, index: np.ndarray) -> sparse.csr_array:
    ascending, places = np.unique(index, return_inverse=True)
    return matrix.rows(ascending)[places]
