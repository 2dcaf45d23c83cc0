"""Reading many sets of rows in few turns, since a dask or gzipped matrix needs a pass for each."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from .rows import Rows
from .runtime import progress
from .stacking import slice_rows

_HELD_CELLS = 16_000  # whose values are in memory at once


def read_together(
    matrix: Rows, sets: Sequence[np.ndarray], label: str
) -> Iterator[list[tuple[int, sparse.csr_array]]]:
    """For each turn, the positions of some of the `sets` of rows, each with its values."""
    turns = np.cumsum([len(rows) for rows in sets]) // _HELD_CELLS
    for turn in progress(np.unique(turns), label):
        some = np.flatnonzero(turns == turn).tolist()
        block = matrix.rows(np.concatenate([sets[i] for i in some]))
        ends = np.cumsum([len(sets[i]) for i in some]).tolist()
        yield [
            (i, slice_rows(block, slice(end - len(sets[i]), end)))
            for i, end in zip(some, ends, strict=True)
        ]
