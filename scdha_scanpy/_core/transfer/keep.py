"""The small part of a reference's expression that is stored with its model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..compute.stacking import slice_rows
from ..expression.cells import Cells, Reader
from ..expression.gene_stats import add_up, block_sums
from ..expression.normalize import Scaling, normalize
from ..expression.units import find_unit
from ..neighbors.graph import unit_rows
from ..neighbors.landmarks import choose_landmarks
from ..neighbors.search import nearest
from .profiles import median_total, variability

CELLS = 2_000
_SLACK = 1.5  # a sample up to this many times too large is kept whole, which is quicker
_PROBE_CELLS = 300  # enough to read a unit from, and to rank genes
_LEAST_CLASS = 5  # cells; a class with fewer kept cells borrows those nearest to its own
_VALUES = 1_000_000  # of three bytes each
_RARE = 0.02  # of the cells; rarer genes cost little, and may be the markers of an absent type
_MOST_GENES = 2**16  # a column is stored in two bytes
_LEVELS = 255


@dataclass(frozen=True)
class Kept:
    """A CSR matrix of logs, each rounded to one byte."""

    levels: np.ndarray
    columns: np.ndarray
    ends: np.ndarray
    span: np.ndarray  # the values of the lowest and the highest level

    def values(self, n_genes: int) -> sparse.csr_array:
        low, high = self.span.astype(np.float32)
        data = low + self.levels * ((high - low) / np.float32(_LEVELS))
        parts = data, self.columns.astype(np.int32), self.ends.astype(np.int32)
        return sparse.csr_array(parts, (len(self.ends) - 1, n_genes))


def true_scaling(sample: sparse.csr_array, scaling: Scaling) -> Scaling:
    """`scaling`, or the one that the values call for if a model took them as they were."""
    return scaling if scaling.depth else find_unit(sample[:_PROBE_CELLS], "auto").scaling


def keep_cells(cells: Cells, inputs: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """The rows to keep, and their arrays. Cells in sparse regions of `inputs` are favoured."""
    block, rows, columns = cells.sample, cells.index, cells.read.columns
    if len(rows) > CELLS * _SLACK:
        chosen = choose_landmarks(unit_rows(inputs), np.arange(len(inputs)), CELLS).index
        block, rows = block[chosen], rows[chosen]
    probe = slice_rows(block, slice(0, min(len(rows), _PROBE_CELLS)))
    scaling = replace(true_scaling(probe, cells.read.scaling), minmax=False)
    genes = worthwhile_genes(Reader(scaling, columns).logs(probe), len(rows))
    logs = (
        normalize(block, scaling, columns[genes])[0] if scaling.depth else block[:, columns[genes]]
    )
    return rows, {
        **vars(rounded(logs)),
        "genes": genes.astype(np.int32),  # positions among the model's "all_genes"
        "depth": np.float64(scaling.depth),
        "total": np.float64(median_total(probe, scaling)),
        "logged": np.float64(bool(scaling.base)),
    }


def worthwhile_genes(probe: sparse.csr_array, n_cells: int) -> np.ndarray:
    """The rare genes, and the variable ones that fit, for `n_cells` cells like the `probe`."""
    stats = add_up([block_sums(probe, np.zeros(probe.shape[0], np.intp), 1)])
    share = np.bincount(probe.indices, minlength=probe.shape[1]) / probe.shape[0]
    order = np.lexsort((-share, -np.where(share < _RARE, np.inf, variability(stats))))
    return np.sort(order[np.cumsum(share[order]) * n_cells <= _VALUES][:_MOST_GENES])


def rounded(logs: sparse.csr_array) -> Kept:
    low, high = logs.data.min(initial=0), logs.data.max(initial=1e-9)
    levels = np.rint((logs.data - low) * (_LEVELS / (high - low))).astype(np.uint8)
    return Kept(levels, logs.indices.astype(np.uint16), logs.indptr, np.array([low, high]))


def with_stand_ins(
    kept: np.ndarray, rows: np.ndarray, points: np.ndarray, codes: np.ndarray, voters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The labelled ones of the `kept` cells and of their `rows` in the reference.

    A class with too few of them gets, for some of its `voters`, the nearest kept cell in `points`.
    """
    own = codes[rows] >= 0
    spare = pd.Series(voters[~np.isin(voters, rows[own])])
    have = np.bincount(codes[rows[own]], minlength=codes.max() + 1)[codes[spare]]
    wanted = spare[spare.groupby(codes[spare]).cumcount() + have < _LEAST_CLASS].to_numpy()
    if not len(wanted) or not len(kept):
        return kept[own], rows[own]
    stand_ins = kept[nearest(points[rows], 1, points[wanted])[0][:, 0]]
    return np.concatenate([kept[own], stand_ins]), np.concatenate([rows[own], wanted])
