"""Work on many sets of rows, in few reads: a dask or gzipped matrix needs a pass for each."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from scipy import sparse

from .rows import Rows
from .runtime import parallel, progress
from .stacking import slice_rows

Result = TypeVar("Result")

_READ_CELLS = 16_000  # whose values are held at once, where a read is dear
_COPIED_CELLS = 6_000  # the same for a matrix in memory; a set that is alone gets all the cores


def map_sets(
    work: Callable[[int, sparse.csr_array], Result],
    matrix: Rows,
    sets: Sequence[np.ndarray],
    label: str,
) -> Iterator[Result]:
    """`work` on the position and the values of each of the `sets` of rows, in order."""
    held = _COPIED_CELLS if matrix.in_memory else _READ_CELLS
    turns = np.cumsum([len(rows) for rows in sets]) // held
    for turn in progress(np.unique(turns), label):
        some: list[int] = np.flatnonzero(turns == turn).tolist()
        yield from _one_turn(work, matrix, {i: sets[i] for i in some})


def _one_turn(
    work: Callable[[int, sparse.csr_array], Result], matrix: Rows, sets: dict[int, np.ndarray]
) -> list[Result]:
    if matrix.in_memory:
        return list(parallel(lambda i: work(i, matrix.rows(sets[i])), list(sets)))
    block = matrix.rows(np.concatenate(list(sets.values())))
    ends = np.cumsum([len(rows) for rows in sets.values()]).tolist()
    places = list(zip(sets, map(slice, [0, *ends], ends), strict=True))
    return list(parallel(lambda place: work(place[0], slice_rows(block, place[1])), places))
