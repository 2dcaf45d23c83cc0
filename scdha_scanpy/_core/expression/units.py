"""Reading from the values what a matrix holds: counts, other linear units, logs or z-scores."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .normalize import Scaling, reduce_rows

TRANSFORMS = ("auto", "linear", "log", "none", "paper")
_LARGEST_LOG = 25  # 2**25 molecules of one gene in one cell: no logged value is larger
_PAPER_RANGE = 100
_PROBE_CELLS = 200


@dataclass(frozen=True)
class Unit:
    name: str  # "counts", "linear" (such as TPM), "log", "scaled" or "none"
    scaling: Scaling


def find_unit(sample: sparse.csr_array, transform: str) -> Unit:
    """Decide how to scale the matrix that `sample` was drawn from."""
    values = sample.data
    if transform == "none" or not values.any():
        return Unit("none", Scaling())
    if values.min() < 0:
        return Unit("scaled", Scaling())
    if transform == "paper":
        logged = bool(values.max() > _PAPER_RANGE)
        return Unit("linear" if logged else "none", Scaling(log=logged))
    probe = sample[:: math.ceil(sample.shape[0] / _PROBE_CELLS)]
    probe.eliminate_zeros()
    if transform != "log" and (values == np.rint(values)).all():
        return Unit("counts", _to_median_depth(sample, 0.0, counted=False))
    if transform != "log" and _hides_counts(probe, 0.0):
        return Unit("linear", _to_median_depth(sample, 0.0, counted=True))
    if transform == "log" and values.max() > _LARGEST_LOG:
        raise ValueError(
            f"transform='log' says that the values are logs, but they reach {values.max():.0f}. "
            "Use transform='auto'."
        )
    could_be_log = transform != "linear" and values.max() <= _LARGEST_LOG
    for base in (math.e, 2.0, 10.0) if could_be_log else ():
        if (counted := _hides_counts(probe, base)) or _equal_totals(probe, base):
            return Unit("log", _to_median_depth(sample, base, counted))
    if transform == "auto" and _unit_variance(sample):
        return Unit("scaled", Scaling())
    if could_be_log and (transform == "log" or not _equal_totals(probe, 0.0)):
        return Unit("log", _to_median_depth(sample, math.e, counted=False))
    return Unit("linear", _to_median_depth(sample, 0.0, counted=False))


def _linear(block: sparse.csr_array, base: float) -> np.ndarray:
    return Scaling(base=base).linear(block.data)


def _smallest(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return reduce_rows(np.minimum, np.where(values > 0, values, np.inf), ends, empty=np.inf)


def _hides_counts(probe: sparse.csr_array, base: float) -> bool:
    """Whether each cell's values are whole multiples of its smallest, as rescaled counts are."""
    values = _linear(probe, base).astype(np.float64)
    multiples = values / np.repeat(_smallest(values, probe.indptr), np.diff(probe.indptr))
    multiples = multiples[(multiples > 1.01) & (multiples < 20)]
    return len(multiples) >= 10 and bool(np.mean(abs(multiples - np.rint(multiples)) < 0.02) > 0.8)


def _equal_totals(probe: sparse.csr_array, base: float) -> bool:
    totals = reduce_rows(np.add, _linear(probe, base).astype(np.float64), probe.indptr)
    low, high = np.quantile(totals, [0.1, 0.9])
    return bool(high < 1.001 * low)


def _unit_variance(sample: sparse.csr_array) -> bool:
    """Whether genes were divided by their SD without centring, which leaves no negatives."""
    n, width = sample.shape
    detected = np.bincount(sample.indices, minlength=width) >= n / 5
    mean = np.bincount(sample.indices, sample.data, width)[detected] / n
    squares = np.bincount(sample.indices, sample.data**2, width)[detected] / n
    return detected.sum() >= 5 and bool(np.mean(abs(squares - mean**2 - 1) < 0.15) > 0.8)


def _to_median_depth(sample: sparse.csr_array, base: float, counted: bool) -> Scaling:
    """Scale to the median cell's molecules, so that counts and their logs give one result."""
    values = _linear(sample, base)
    totals = reduce_rows(np.add, values.astype(np.float64), sample.indptr)
    if counted:
        totals = totals / _smallest(values, sample.indptr)
    return Scaling(base=base, depth=float(f"{np.median(totals[totals > 0]):.3g}"), log=True)
