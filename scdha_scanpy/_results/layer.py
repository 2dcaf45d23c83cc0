"""`layers["dha"]`, which shows the values that the model saw. It is never read back."""

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._core.compute.stacking import RowStack, csr
from .._input.source import Source
from .selection import var_positions


class ShownLayer:
    """Gathers blocks of the `genes`' scaled values into a matrix over all of `adata.var`.

    A pass that scales the blocks anyway calls `spread` on each, and `add` on those in order.
    Otherwise `fill` makes the pass.
    """

    def __init__(
        self, adata: AnnData, source: Source, genes: np.ndarray | slice = slice(None)
    ) -> None:
        self._source, self._genes, self._width = source, genes, adata.n_vars
        self._places = var_positions(adata, source)[genes].astype(np.int32)
        self._stack = RowStack(adata.n_obs)
        self.add = self._stack.add

    def spread(self, block: sparse.csr_array) -> sparse.csr_array:
        """`block` with each column moved to its place. Genes that only `.raw` has are dropped."""
        places = self._places
        if (places < 0).any():
            block, places = block[:, places >= 0], places[places >= 0]
        out = csr(block.data.copy(), places.take(block.indices), block.indptr, self._width)
        out.sort_indices()  # seldom any work: choosing genes leaves each row in its stored order
        return out

    def matrix(self) -> sparse.csr_matrix:
        return sparse.csr_matrix(self._stack.joined())

    def fill(self, dense: bool = False) -> sparse.csr_matrix | np.ndarray:
        def scaled(block: sparse.csr_array, rows: slice) -> sparse.csr_array:
            return self.spread(self._source.cells.read(block, self._genes)[0])

        if dense:
            return self._source.matrix.stack(lambda *block: scaled(*block).toarray(), "Normalising")
        for _, block in self._source.matrix.map(scaled, "Normalising"):
            self.add(block)
        return self.matrix()
