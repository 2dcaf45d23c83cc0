"""Some rows of a matrix or of an array, as one of their own that holds no copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from scipy import sparse

from .rows import Rows

Work = Callable[[sparse.csr_array, slice], Any]


@dataclass
class Subset:
    whole: Rows
    kept: np.ndarray  # ascending

    def __post_init__(self) -> None:
        self.shape = len(self.kept), self.whole.shape[1]
        self.in_memory = self.whole.in_memory

    def rows(self, index: np.ndarray) -> sparse.csr_array:
        return self.whole.rows(self.kept[index])

    def taller(self, factor: int) -> "Subset":
        return Subset(self.whole.taller(factor), self.kept)

    def map(self, work: Work, label: str | None = None) -> Iterator[tuple[slice, Any]]:
        found = self.whole.map(partial(_on_kept, work, self.kept), label)
        return (pair for _, pair in found if pair is not None)

    def stack(self, work: Work, label: str | None = None) -> np.ndarray:
        found = sorted(self.map(work, label), key=lambda pair: pair[0].start)
        return np.concatenate([result for _, result in found])


@dataclass(frozen=True)
class _Picked:
    whole: np.ndarray
    kept: np.ndarray

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.whole[self.kept[rows]]


def picked(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`points[rows]`, for code that only counts its rows and reads some at a time."""
    return cast(np.ndarray, _Picked(points, rows))


def _on_kept(
    work: Work, kept: np.ndarray, block: sparse.csr_array, rows: slice
) -> tuple[slice, Any] | None:
    own = slice(*np.searchsorted(kept, [rows.start, rows.stop]).tolist())
    return (own, work(block[kept[own] - rows.start], own)) if own.stop > own.start else None
