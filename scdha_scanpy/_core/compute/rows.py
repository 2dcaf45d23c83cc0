"""What the core needs of a matrix, wherever it is stored. `_input.matrix.Matrix` provides it."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from scipy import sparse


class Rows(Protocol):
    shape: tuple[int, int]
    in_memory: bool

    def rows(self, index: np.ndarray) -> sparse.csr_array: ...

    def taller(self, factor: int) -> "Rows": ...

    def map(
        self, work: Callable[[sparse.csr_array, slice], Any], label: str | None = None
    ) -> Iterator[tuple[slice, Any]]: ...

    def stack(
        self, work: Callable[[sparse.csr_array, slice], np.ndarray], label: str | None = None
    ) -> np.ndarray: ...
