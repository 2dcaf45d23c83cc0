"""Chosen variables of a layer as dense rows, for the reductions that are compared by kNN."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from .._core.compute.memory import require_memory
from .fields import Mask, whole_number
from .matrix import Matrix

_FIT_ROWS, _FIT_VALUES = 100_000, 2**26  # bounds on the sample that a reduction is fitted on


class DenseRows:
    """The `columns` of a matrix: all of them by default."""

    def __init__(self, matrix: Matrix, columns: np.ndarray | slice = slice(None)) -> None:
        self.matrix, self.columns = matrix, columns
        self.width = len(np.arange(matrix.shape[1])[columns])
        if self.width == 0:
            raise ValueError(f"No variable of {matrix.name} is left. Check `mask_var` and filters.")

    def take(self, index: np.ndarray, remedy: str = "Pass `mask_var`.") -> np.ndarray:
        """The rows at the positions `index`."""
        # The sparse rows, their dense form and a working copy are held together.
        job = f"Working on {len(index):,} rows of {self.matrix.name}"
        require_memory(20 * len(index) * self.width, job, remedy)
        return self.matrix.rows(index)[:, self.columns].toarray()

    def sample(self, seed: int) -> np.ndarray:
        """As many rows as a fit needs: all of them, unless the matrix is large."""
        n = self.matrix.shape[0]
        size = min(n, _FIT_ROWS, _FIT_VALUES // self.width)
        return self.take(np.sort(np.random.default_rng(seed).choice(n, size, replace=False)))

    def apply(self, work: Callable[[np.ndarray], np.ndarray], label: str) -> np.ndarray:
        """`work` on every row, one block at a time."""
        return self.matrix.stack(partial(_on_block, work, self.columns), label)


def _on_block(
    work: Callable[[np.ndarray], np.ndarray],
    columns: np.ndarray | slice,
    block: sparse.csr_array,
    rows: slice,
) -> np.ndarray:
    return work(block[:, columns].toarray())


def input_params(layer: str | None, mask_var: Mask) -> dict[str, Any]:
    """Which values were read, in a form that `uns` can hold."""
    named = mask_var is None or isinstance(mask_var, str)
    return {"layer": layer, "mask_var": mask_var if named else np.array(mask_var)}


def count_or_share(n_comps: Any) -> float:
    """Check `n_comps`: a number of components, or a share of the variance."""
    if isinstance(n_comps, Integral):
        return whole_number("n_comps", n_comps)
    if not isinstance(n_comps, Real) or not 0 < float(n_comps) < 1:
        raise ValueError(
            f"`n_comps` must be a whole number, or a share between 0 and 1, not {n_comps!r}."
        )
    return float(n_comps)
