"""What is done to every block as it is read, so that all later steps see genes in one unit."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .units import could_be_logs

STRAY_REMEDY = (
    "To read those as 0, say what the rest is: transform='linear' for counts or TPM, or "
    "transform='log'."
)


@dataclass(frozen=True)
class Repair:
    """It never changes the block that it is given, and it can be pickled."""

    name: str  # of the matrix, for errors
    left_out: np.ndarray | None = None  # for each column, whether it reads as 0
    negatives: str = "keep"  # or "zero", or "refuse"
    bases: np.ndarray | None = None  # for each cell of the matrix, as from `mixed_bases`

    def __call__(self, block: sparse.csr_array, rows: slice | np.ndarray) -> sparse.csr_array:
        if self.left_out is not None:
            block = _without(block, self.left_out.take(block.indices))
        if not block.nnz:
            return block
        lowest = block.data.min()
        if not np.isfinite([lowest, block.data.max()]).all():
            raise ValueError(
                f"{self.name} holds NaN or infinite values. Remove those cells or genes, "
                "or set the values to 0 if they mean 'not detected'."
            )
        if lowest < 0 and self.negatives == "refuse":
            raise ValueError(f"{self.name} has a few stray negative values. {STRAY_REMEDY}")
        if lowest < 0 and self.negatives == "zero":
            block = _without(block, block.data < 0)
        if self.bases is not None:
            bases = self.bases[rows]
            scales = np.log(np.where(could_be_logs(block) & (bases > 0), bases, 1))
            scales = np.repeat(scales.astype(np.float32), np.diff(block.indptr))
            values = np.where(scales > 0, np.expm1(block.data * scales), block.data)
            block = sparse.csr_array((values, block.indices, block.indptr), block.shape)
        return block


def _without(block: sparse.csr_array, unwanted: np.ndarray) -> sparse.csr_array:
    block = block.copy()
    block.data[unwanted] = 0
    block.eliminate_zeros()
    return block
