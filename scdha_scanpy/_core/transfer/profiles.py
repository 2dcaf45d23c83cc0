"""Expression on the genes that two data sets share, on one scale."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..expression.gene_stats import MEAN_FLOOR, GroupStats, excess_variance
from ..expression.markers import VARIANCE_FLOOR
from ..expression.normalize import Scaling, reduce_rows, take_columns

# Scale to twice the shallower depth, so that one count stays well above zero after the log.
DEPTH_FACTOR = 2
_DEPTH_RANGE = 4  # times the median, either way; in TPM the smallest value says little
_PROBE_CELLS = 500  # enough for a median depth
_MARKERS, _VARIABLE = 700, 700  # genes that the reference's classes, and the query, may choose
_SMALL_CLASS = 10  # cells; a class this small has noisy markers, and chooses fewer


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
    linear = _linear(sample[:_PROBE_CELLS], scaling)
    shares = _totals(take_columns(linear, columns)) / np.maximum(_totals(linear), 1e-30)
    shares = shares[shares > 0]
    return float(f"{scaling.depth * np.median(shares):.3g}") if len(shares) else 0.0


def at_one_depth(
    *sides: tuple[sparse.csr_array, Scaling, np.ndarray], factor: float = 1
) -> list[Scaling]:
    """For each side's sample, scaling and columns, the scaling to `factor` times the least depth.

    Deep cells are scaled down, since scaling shallow ones up would inflate their noise.
    """
    depth = factor * min(filter(None, (depth_within(*side) for side in sides)), default=0.0)
    return [replace(scaling, depth=depth if scaling.depth else 0) for _, scaling, _ in sides]


def thinned(logs: sparse.csr_array, kept: float, seed: int) -> sparse.csr_array:
    """The deeper side's `logs` as if sequenced like the other: each molecule is `kept` by chance.

    Scaling alone leaves deep cells smooth where shallow ones are mostly zeros.
    """
    values = np.expm1(logs.data)
    # Cells were scaled to one depth. The smallest value, a single molecule, shows each one's own.
    single = reduce_rows(np.minimum, values, logs.indptr, empty=1.0)
    depths = (np.median(single) / single).clip(1 / _DEPTH_RANGE, _DEPTH_RANGE)
    molecule = np.repeat(DEPTH_FACTOR / depths, np.diff(logs.indptr))  # its value once thinned
    fraction, whole = np.modf(values / (molecule * kept))
    rng = np.random.default_rng(seed)
    left = rng.binomial(whole.astype(np.int64), kept) + fraction * (rng.random(len(whole)) < kept)
    values = np.log1p(molecule * left, dtype=np.float32)
    return sparse.csr_array((values, logs.indices, logs.indptr), logs.shape)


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
