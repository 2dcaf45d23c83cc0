"""Expression on the genes that two data sets share, on one scale."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..expression.gene_stats import MEAN_FLOOR, GroupStats, excess_variance
from ..expression.markers import VARIANCE_FLOOR
from ..expression.normalize import Scaling, reduce_rows, take_columns

DEPTH_FACTOR = 2  # times the shallower side's depth: one molecule then stands clear of none
_MARKERS, _VARIABLE = 700, 700  # genes that the reference's classes, and the query, may choose
_SMALL_CLASS = 10  # cells; a class this small has noisy markers, and chooses fewer


@dataclass(frozen=True)
class Profiler:
    """Takes blocks of a matrix to logs over its `columns`, which alone set each cell's total."""

    scaling: Scaling
    columns: np.ndarray

    def __call__(self, block: sparse.csr_array) -> sparse.csr_array:
        values = take_columns(block, self.columns)
        values.data = self.scaling.linear(values.data)
        if self.scaling.depth:
            factors = self.scaling.depth / np.maximum(_totals(values), 1e-30)
            values.data *= np.repeat(factors.astype(np.float32), np.diff(values.indptr))
        if self.scaling.log:
            values.data = np.log(values.data + 1)
        return values


def _totals(values: sparse.csr_array) -> np.ndarray:
    """In float64, so that the order of the genes cannot change them."""
    return reduce_rows(np.add, values.data.astype(np.float64), values.indptr)


def _linear(sample: sparse.csr_array, scaling: Scaling) -> sparse.csr_array:
    return sparse.csr_array(
        (scaling.linear(sample.data), sample.indices, sample.indptr), sample.shape
    )


def median_total(sample: sparse.csr_array, scaling: Scaling) -> float:
    return float(np.median(_totals(_linear(sample, scaling))))


def depth_within(sample: sparse.csr_array, scaling: Scaling, columns: np.ndarray) -> float:
    """The molecules that the median cell has in `columns` alone, or 0 if the unit has no depth."""
    linear = _linear(sample, scaling)
    shares = _totals(take_columns(linear, columns)) / np.maximum(_totals(linear), 1e-30)
    shares = shares[shares > 0]
    return float(f"{scaling.depth * np.median(shares):.3g}") if len(shares) else 0.0


def variability(cells: GroupStats) -> np.ndarray:
    """How far each gene varies beyond its noise, among the `cells` of one group."""
    mean = np.abs(cells.mean[0])
    return excess_variance(mean, cells.variance[0]) / np.sqrt(mean + MEAN_FLOOR)


def informative_genes(classes: GroupStats, query: GroupStats) -> np.ndarray:
    """Each class's markers, in turn, and the genes that vary in the query, where new types show."""
    mean, variance, sizes = classes.mean, classes.variance, classes.sizes[:, None]
    if mean.shape[1] <= _MARKERS:
        return np.arange(mean.shape[1])
    pooled = (variance * sizes).sum(axis=0) / sizes.sum()
    others = np.median(mean, axis=0) if len(mean) > 1 else 0
    effect = (mean - others) / np.sqrt((variance + pooled) / 2 + VARIANCE_FLOOR)
    turn = np.full(effect.shape[1], np.inf)
    for row, size in zip(effect, classes.sizes, strict=True):
        best = np.argpartition(-row, _MARKERS)[:_MARKERS]
        best = best[np.argsort(-row[best], kind="stable")]
        turn[best] = np.minimum(turn[best], np.arange(_MARKERS) * np.sqrt(1 + _SMALL_CLASS / size))
    markers = np.argsort(turn, kind="stable")[:_MARKERS]
    return np.union1d(markers, np.argsort(-variability(query), kind="stable")[:_VARIABLE])
