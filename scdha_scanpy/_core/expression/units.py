"""Reading from the values what a matrix holds: counts, other linear units, logs or z-scores.

Exact evidence comes first: equal totals, or whole counts behind the values. Without it, two tests
of the values' shape must agree, or the unit stays "unclear".
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..compute.runtime import spans
from .normalize import Scaling, reduce_rows

TRANSFORMS = ("auto", "linear", "log", "none", "paper")
_BASES = (math.e, 2.0, 10.0)
_LARGEST_LOG = 25  # 2**25 molecules of one gene in one cell: no logged value is larger
_LARGEST_NATURAL_LOG = 14  # e**14 is over a million, which not even TPM reach
_PAPER_RANGE = 100
_PROBE_CELLS = 200
_PIECE = 2**17  # values
# The top thousandth of the values over their median: under 11 for logs of shallow data, and for
# linear values from 8 (a panel with 100 molecules a cell) to thousands.
_HEAVY_TAIL = 11
_CLEAR_FIT = 0.1  # nats for each value; smaller likelihood ratios arise from either unit
_FIT_GENES = 50  # the most expressed, where logs and linear values differ most
_JUDGED_CELLS = 20  # a smaller batch shows its unit only by exact evidence
_ODD_SHARE = 0.02  # of a batch's cells: so few may look like another unit by chance


@dataclass(frozen=True)
class Unit:
    name: str  # "counts", "linear" (such as TPM), "log", "none", "scaled" or "unclear"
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
    if transform == "log" and values.max() > _LARGEST_LOG:
        raise ValueError(
            f"transform='log' says that the values are logs, but they reach {values.max():.0f}. "
            "Use transform='auto'."
        )
    whole, probe = transform != "log" and _whole(values), _probe(sample)
    base: float | None = 0.0
    if transform == "log":
        base = _exact_base(probe, _BASES) or _likely_base(probe)
    elif transform == "auto" and not whole:
        small = values.max() <= _LARGEST_LOG
        base = _exact_base(probe, (0.0, *_BASES) if small else (0.0,))
        if base is None and _unit_variance(sample):
            return Unit("scaled", Scaling())
        if base is None:
            base = _base_by_shape(probe) if small else 0.0
    if base is None:
        return Unit("unclear", Scaling())
    name = "log" if base else "counts" if whole else "linear"
    return Unit(name, Scaling(base=base, depth=median_depth(sample, base, whole), log=True))


def median_depth(sample: sparse.csr_array, base: float, whole: bool = False) -> float:
    """The median cell's molecules, so that counts, their multiples and their logs give one result.

    Where no counts show through, the lower quartile of the detected values stands for one
    molecule, which it is in UMI counts, and about is in TPM. `whole` says that the values are
    already known to be whole numbers.
    """
    values, ends = Scaling(base=base).linear(sample.data), sample.indptr
    totals = reduce_rows(np.add, values, ends, dtype=np.float64)
    if not (totals > 0).any():
        return 0.0
    if base or not (any(1 in some for some in _pieces(values)) and (whole or _whole(values))):
        probe = _probe(sample)
        if _lattice_misfit(probe, base) < math.inf:
            totals /= _smallest(values, ends)
        else:
            totals /= np.quantile(_linear(probe, base), 0.25)
    return float(f"{np.median(totals[totals > 0]):.3g}")


def could_be_logs(block: sparse.csr_array) -> np.ndarray:
    """The rows with small values that are not all whole."""
    fractional = reduce_rows(np.logical_or, block.data != np.rint(block.data), block.indptr)
    return fractional & (reduce_rows(np.maximum, block.data, block.indptr) <= _LARGEST_LOG)


def mixed_bases(sample: sparse.csr_array, batches: np.ndarray, n_batches: int) -> np.ndarray | None:
    """For a sample in several units, the base of the logs in each batch; otherwise `None`.

    A base applies to the batch's rows that `could_be_logs`. It is 0 for a batch with no logs,
    and NaN for one that differs from the rest in a way that does not show its unit.
    """
    if _whole(sample.data) or not (low := could_be_logs(sample)).any():
        return None
    peaks = reduce_rows(np.maximum, sample.data, sample.indptr)
    others = ~low & (peaks > 0)
    if peaks.max() <= _LARGEST_LOG and others.sum() < _ODD_SHARE * len(low):
        others[:] = False
    if n_batches == 1 and not others.any():
        return None
    pooled = _probe(sample, low)
    usual = _exact_base(pooled, (0.0, *_BASES))
    # The shallow tail of fractional linear values has the shape of logs, so it gets no such test.
    if usual is None and _whole(sample[others].data):
        usual = _base_by_shape(pooled)
    bases = np.full(n_batches, usual or 0.0)
    for batch in np.unique(batches[low]) if n_batches > 1 else ():
        rows = batches == batch
        probe = _probe(sample, rows & low)
        if (exact := _exact_base(probe, (0.0, *_BASES))) is not None:
            bases[batch] = exact
        elif (rows & others).any() and not _whole(sample[rows & others].data):
            bases[batch] = 0.0
        elif probe.shape[0] >= _JUDGED_CELLS:
            shape = _base_by_shape(probe)
            if shape and not usual:
                bases[batch] = shape if others.any() else np.nan
            elif shape == 0 and usual:
                bases[batch] = np.nan
    if usual is None and not others.any() and not np.nan_to_num(bases).any():
        return None  # nothing is known of any batch, so they are judged together
    found = np.unique(np.append(bases[batches[low]], [0.0] if others.any() else []))
    return bases if len(found) > 1 else None


def _whole(values: np.ndarray) -> bool:
    return all((some == np.rint(some)).all() for some in _pieces(values))


def _pieces(values: np.ndarray) -> list[np.ndarray]:
    """A test of these can stop early, and needs no copy of the whole."""
    return [values[some] for some in spans(len(values), _PIECE)]


def _probe(sample: sparse.csr_array, among: np.ndarray | None = None) -> sparse.csr_array:
    filled = np.diff(sample.indptr) > 0
    rows = np.flatnonzero(filled if among is None else filled & among)
    probe = sample[rows[:: math.ceil(len(rows) / _PROBE_CELLS)]]
    probe.eliminate_zeros()
    return probe


def _linear(probe: sparse.csr_array, base: float) -> np.ndarray:
    values = probe.data.astype(np.float64)
    return np.expm1(values * math.log(base)) if base else values


def _smallest(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return reduce_rows(np.minimum, np.where(values > 0, values, np.inf), ends, empty=np.inf)


def _exact_base(probe: sparse.csr_array, bases: tuple[float, ...]) -> float | None:
    """The one of `bases` (0 for no log) that reveals equal totals or whole counts."""
    for base in bases if probe.shape[0] >= 3 else ():
        totals = reduce_rows(np.add, _linear(probe, base), probe.indptr)
        low, high = np.quantile(totals, [0.1, 0.9])
        if high < 1.001 * low:
            return base
    thousandths = 1000 * _linear(probe, 0.0)
    if np.abs(thousandths - np.rint(thousandths)).max() < 0.01:
        return None  # rounding to a few decimals puts any values on a lattice
    misfit, base = min((_lattice_misfit(probe, base), base) for base in bases)
    return base if misfit < math.inf else None


def _lattice_misfit(probe: sparse.csr_array, base: float) -> float:
    """How far each cell's values are from whole multiples of its smallest, as rescaled counts are.

    Infinite if they are not such multiples.
    """
    values = _linear(probe, base)
    multiples = values / np.repeat(_smallest(values, probe.indptr), np.diff(probe.indptr))
    multiples = multiples[(multiples > 1.01) & (multiples < 20)]
    errors = np.abs(multiples - np.rint(multiples))
    misfit = float(np.quantile(errors, 0.8)) if len(errors) >= 10 else math.inf
    return misfit if misfit < 0.02 else math.inf


def _likely_base(probe: sparse.csr_array) -> float:
    return 2.0 if probe.data.max() > _LARGEST_NATURAL_LOG else math.e


def _base_by_shape(probe: sparse.csr_array) -> float | None:
    """0 for linear values, a base for logs, or `None` if the tail and the likelihood disagree."""
    if probe.data.max() <= 1:
        return 0.0  # here log(x + 1) is nearly x, so both readings give one result
    middle, top = np.quantile(probe.data, [0.5, 0.999])
    for_logs = _log_likelihood_ratio(probe)
    heavy = top > _HEAVY_TAIL * middle
    if heavy and for_logs < _CLEAR_FIT:
        return 0.0
    # Undone, even to the mildest base, logs give at most a million, and not all of it to one gene.
    linear = _linear(probe, 2.0)
    peaks, totals = (reduce_rows(step, linear, probe.indptr) for step in (np.maximum, np.add))
    possible = np.median(peaks) < 1e6 and np.median(peaks / totals) < 0.5
    fits = for_logs > _CLEAR_FIT * (2 if heavy else -0.5)
    return _likely_base(probe) if fits and possible else None


def _log_likelihood_ratio(probe: sparse.csr_array) -> float:
    """Logs against linear values, if each gene's detected expression is log-normal.

    As in a Box-Cox test, the Jacobian makes the readings comparable.
    """
    usable = np.flatnonzero(np.bincount(probe.indices, minlength=probe.shape[1]) >= 5)
    if not len(usable):
        return 0.0
    top = probe[:, usable[np.argsort(-probe.sum(axis=0)[usable], kind="stable")[:_FIT_GENES]]]

    def likelihood(base: float) -> float:
        linear = _linear(top, base)
        logs, slopes = np.log(linear), (math.log(base) * (linear + 1) if base else 1) / linear
        means = np.bincount(top.indices, logs) / np.bincount(top.indices)
        variance = np.mean((logs - means[top.indices]) ** 2) + 1e-12
        return float(np.log(slopes).mean() - np.log(variance) / 2)

    return max(map(likelihood, _BASES)) - likelihood(0.0)


def _unit_variance(sample: sparse.csr_array) -> bool:
    """Whether genes were divided by their SD without centring, which leaves no negatives."""
    n, width = sample.shape
    detected = np.bincount(sample.indices, minlength=width) >= n / 5
    mean = np.bincount(sample.indices, sample.data, width)[detected] / n
    squares = np.bincount(sample.indices, sample.data.astype(float) ** 2, width)[detected] / n
    return detected.sum() >= 5 and bool(np.mean(abs(squares - mean**2 - 1) < 0.15) > 0.8)


def negative_cause(sample: sparse.csr_array) -> str:
    """Why a sample is "scaled": "stray" negatives among ordinary values, "z-scores" or "centred".

    Centring or correcting makes a large share of each cell's values negative.
    """
    lengths = np.diff(sample.indptr)
    below = reduce_rows(np.add, (sample.data < 0).astype(np.int32), sample.indptr)
    if 0 < below.sum() <= _ODD_SHARE * sample.nnz and (below <= 5 + lengths / 4).all():
        return "stray"
    squares = np.bincount(sample.indices, sample.data.astype(float) ** 2) / sample.shape[0]
    # Clipping, and a sample that misses a rare gene's few cells, both lower a z-score's variance.
    scaled = 0.5 < np.median(squares[squares > 0]) < 1.2
    return "z-scores" if scaled or not below.any() else "centred"
