"""Empirical Bayes variances and the moderated t-test (Smyth 2004), as in limma."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .design import Design, LeastSquares

_GENES_PER_TERM = 30  # of the trend, so that it cannot follow single genes
_TREND_DEGREE = 3
_CERTAIN = 1e9  # degrees of freedom that stand for infinity
_LEAST_VARIANCE = 1e-5  # of the median: a variance of 0 has no log


@dataclass(frozen=True)
class Effects:
    """One condition against the reference, for each gene or group."""

    log2_fold_change: np.ndarray
    pvalue: np.ndarray  # NaN without replicates


def moderate(
    variance: np.ndarray,
    df: np.ndarray,
    level: np.ndarray | None = None,
    max_prior_df: float = _CERTAIN,
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior variances and their degrees of freedom.

    The prior is a scaled inverse chi-square, fitted by the moments of the log variances. Its
    scale follows a cubic in the rank of `level`, if that is given.
    """
    known = df > 0
    if known.sum() < 2:
        return variance, df
    half = df[known] / 2
    least = _LEAST_VARIANCE * (np.median(variance[known]) or 1)
    logs = np.log(variance[known].clip(least)) - special.digamma(half) + np.log(half)
    degree = 0 if level is None else min(_TREND_DEGREE, len(logs) // _GENES_PER_TERM)
    ranks = np.zeros(len(df)) if level is None else np.searchsorted(np.sort(level), level)
    basis = np.vander(ranks / len(df), degree + 1)
    trend = basis @ np.linalg.lstsq(basis[known], logs, rcond=None)[0]
    spread = np.square(logs - trend[known]).sum() / (len(logs) - degree - 1)
    excess = spread - special.polygamma(1, half).mean()
    if excess > 0:
        prior_df = 2 * _inverse_trigamma(excess)
        prior = np.exp(trend + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    else:  # the variances differ no more than chance would have them
        prior_df, prior = _CERTAIN, np.exp(trend) if degree else variance[known].mean()
    prior_df = min(prior_df, max_prior_df)
    posterior = (prior_df * prior + df * variance) / (prior_df + df)
    return posterior, np.minimum(df + prior_df, df.sum())


def _inverse_trigamma(value: float) -> float:
    """By Newton's method on 1 / trigamma, which is nearly linear."""
    root = 0.5 + 1 / value
    for _ in range(50):
        trigamma = special.polygamma(1, root)
        step = trigamma * (1 - trigamma / value) / special.polygamma(2, root)
        root += step
        if abs(step) < 1e-8 * root:
            break
    return float(root)


def moderated_t(
    values: np.ndarray, design: Design, borrow: bool = True, least: np.ndarray | float = 0.0
) -> dict[int, Effects]:
    """Each estimable condition's effect on `values`, which are samples by genes or groups.

    Unless the columns `borrow` each other's variance, this is the ordinary t-test. Unlike in limma,
    borrowing never lowers a variance: some types and genes really vary far more between donors
    than the rest. Nor is one taken to be below `least`.
    """
    model = LeastSquares(design, np.ones((len(values), 1)))
    coefficients, fitted = model.solve(values)
    df = np.full(values.shape[1], float(design.residual_df))
    variance = np.square(values - fitted).sum(axis=0) / df.clip(1)
    if borrow:
        posterior, df = moderate(variance, df)
        variance = np.maximum(posterior, variance)
    found = {}
    for condition in design.estimable:
        term = design.column_of(condition)
        error = model.covariance[0, term, term] * np.maximum(variance, least)
        found[condition] = Effects(coefficients[term], f_test(coefficients[term] ** 2, error, df))
    return found


def f_test(statistic: np.ndarray, variance: np.ndarray, df: np.ndarray) -> np.ndarray:
    """P-values for one numerator degree of freedom. NaN where no variance could be estimated."""
    known = (df > 0) & (variance > 1e-20)
    ratio = statistic.clip(0) / np.where(known, variance, 1)
    return np.where(known, special.fdtrc(1, np.where(known, df, 1), ratio), np.nan)


def benjamini_hochberg(pvalues: np.ndarray) -> np.ndarray:
    """Adjusted p-values. NaN stays NaN, and does not count as a test."""
    order = np.argsort(pvalues)[: np.isfinite(pvalues).sum()]
    scaled = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
