"""Each barcode's totals, from one pass over the matrix."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ..compute.rows import Rows
from ..expression.normalize import reduce_rows

# Sharing ambiguous reads among genes, as alevin and kallisto can, leaves most values whole.
WHOLE_SHARE = 0.5


@dataclass(frozen=True)
class Barcodes:
    counts: np.ndarray  # molecules
    genes: np.ndarray  # with a value other than 0
    mitochondrial: np.ndarray  # molecules
    whole: np.ndarray  # values that are positive whole numbers
    negative: np.ndarray  # values under 0

    def __getitem__(self, rows: np.ndarray) -> "Barcodes":
        return Barcodes(*(column[rows] for column in vars(self).values()))

    @property
    def mitochondrial_share(self) -> np.ndarray:
        return self.mitochondrial / self.counts.clip(1)

    @property
    def are_counts(self) -> bool:
        whole, values = (column.sum(dtype=float) for column in (self.whole, self.genes))
        return not self.negative.any() and bool(whole >= WHOLE_SHARE * values)


def count_barcodes(matrix: Rows, mitochondrial: np.ndarray) -> Barcodes:
    """`mitochondrial` is a mask of the columns."""
    totals = matrix.stack(partial(block_totals, mitochondrial), "Counting molecules")
    return Barcodes(*totals.T)


def block_totals(mitochondrial: np.ndarray, block: sparse.csr_array, *_: slice) -> np.ndarray:
    """Rows by the fields of `Barcodes`."""
    values, ends = block.data, block.indptr

    def how_many(found: np.ndarray) -> np.ndarray:
        if found.all():  # the usual case, which needs no sum
            return np.diff(ends)
        return np.diff(np.searchsorted(np.flatnonzero(found), ends))

    whole = how_many((values == np.rint(values)) & (values > 0))
    if np.array_equal(whole, np.diff(ends)):  # float32 sums these exactly, and far faster
        counts, genes, negative = reduce_rows(np.add, values, ends), whole, 0 * whole
    else:
        counts = reduce_rows(np.add, values, ends, dtype=np.float64)
        genes, negative = how_many(values != 0), how_many(values < 0)
    columns = [counts, genes, block @ mitochondrial.astype(np.float32), whole, negative]
    return np.stack(columns, axis=1, dtype=np.float32)
