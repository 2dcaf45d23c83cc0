"""The quasi-likelihood F-test of a negative binomial model (Lund et al. 2012), as in edgeR.

A gene's variance is s2 * (mean + dispersion * mean**2). The dispersion is shared by all genes,
and each gene's s2 is its moderated Pearson statistic. Only the mean and variance are assumed, so
the values need not be whole. Tests on log counts, such as voom, are biased for rare genes where
one condition has smaller libraries, as it has whenever a type shrinks.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..compute.runtime import spans
from .design import Design, LeastSquares
from .moderation import Effects, f_test, moderate

_DISPERSION_GENES = 300  # the most expressed, where counting noise hides the dispersion least
_DISPERSIONS = np.geomspace(1e-4, 4, 48)
# Donors differ far more in a few genes (sex, genotype) than the fitted prior allows. So the prior
# counts for at most this many degrees of freedom, and never lowers a gene's own variance.
_MAX_PRIOR_DF = 8
_PRIOR_COUNT = 0.125  # for each sample, so that a fold change from 0 is finite
_MAX_STEP = 1.5  # in log means; below 1.79 a Newton step on this likelihood always gains
_MAX_STEPS, _TOLERANCE = 60, 1e-6  # the latter in units of deviance
_ZERO = 1e-4  # a fitted mean below this is 0, and says nothing about the variance
_CHUNK_VALUES = 2**16  # keeps the arrays of a fit in the cache


@dataclass(frozen=True)
class Fit:
    coefficients: np.ndarray  # terms by genes, as natural logs
    means: np.ndarray  # samples by genes


def quasi_f_test(counts: np.ndarray, sizes: np.ndarray, design: Design) -> dict[int, Effects]:
    """Each estimable condition's effect on `counts`: samples by genes, in libraries of `sizes`."""
    level = (counts / sizes[:, None]).mean(axis=0)
    top = np.argsort(-level, kind="stable")[:_DISPERSION_GENES]
    dispersion = common_dispersion(counts[:, top], sizes, design)
    conditions = sorted(design.estimable)
    width = max(16, _CHUNK_VALUES // (len(counts) * len(design.columns)))
    parts = [
        fit_genes(np.ascontiguousarray(counts[:, genes]), sizes, design, dispersion, conditions)
        for genes in spans(counts.shape[1], width)
    ]
    variance, df, folds, gains = map(np.hstack, zip(*parts, strict=True))
    posterior, df = moderate(variance, df, level, _MAX_PRIOR_DF)
    variance = np.maximum(posterior, variance)
    return {
        condition: Effects(fold, f_test(gain, variance, df))
        for condition, fold, gain in zip(conditions, folds, gains, strict=True)
    }


def fit_genes(
    counts: np.ndarray, sizes: np.ndarray, design: Design, dispersion: float, conditions: list[int]
) -> tuple[np.ndarray, ...]:
    """Each gene's s2 and its degrees of freedom, and each condition's fold and gain in deviance."""
    means = fit(counts, sizes, design, dispersion).means
    residual = deviance(counts, means, dispersion)
    gains = [
        deviance(counts, fit(counts, sizes, design.without(c), dispersion).means, dispersion)
        for c in conditions
    ]
    free = 1 - LeastSquares(design, means / (1 + dispersion * means)).leverage()
    df = np.rint((free * (means > _ZERO)).sum(axis=0))  # Lun and Smyth (2017)
    prior = _PRIOR_COUNT * sizes / sizes.mean()
    damped = fit(counts + prior[:, None], sizes + 2 * prior, design, dispersion).coefficients
    folds = damped[[design.column_of(c) for c in conditions]] / np.log(2)
    return pearson(counts, means, dispersion) / df.clip(1), df, folds, np.array(gains) - residual


def fit(counts: np.ndarray, sizes: np.ndarray, design: Design, dispersion: float) -> Fit:
    """Maximum likelihood by Newton's method, from a weighted fit to the log counts."""
    offsets, damped = np.log(sizes)[:, None], counts + 0.5
    start = LeastSquares(design, damped / (1 + dispersion * damped))
    coefficients, logs = start.solve(np.log(damped) - offsets)
    means = np.exp(logs + offsets)
    moving = np.arange(counts.shape[1])
    for _ in range(_MAX_STEPS):
        seen, mean = counts.take(moving, axis=1), means.take(moving, axis=1)
        inflation = 1 + dispersion * mean
        score = (seen - mean) / inflation
        curvature = mean * (1 + dispersion * seen) / inflation**2
        change, step = LeastSquares(design, curvature).solve(score / curvature)
        length = _MAX_STEP / np.abs(step).max(axis=0).clip(_MAX_STEP)
        coefficients[:, moving] += length * change
        means[:, moving] = mean * np.exp(length * step)
        moving = moving[np.einsum("sg,sg->g", score, step) > _TOLERANCE]
        if not len(moving):
            break
    return Fit(coefficients, means)


def deviance(counts: np.ndarray, means: np.ndarray, dispersion: float) -> np.ndarray:
    size = 1 / dispersion
    own = counts * np.log(counts.clip(1e-30) / means)
    return 2 * (own - (counts + size) * np.log((counts + size) / (means + size))).sum(axis=0)


def pearson(counts: np.ndarray, means: np.ndarray, dispersion: float) -> np.ndarray:
    return (np.square(counts - means) / (means * (1 + dispersion * means))).sum(axis=0)


def common_dispersion(counts: np.ndarray, sizes: np.ndarray, design: Design) -> float:
    """The one at which the median gene's Pearson statistic is the median of its chi-square."""
    dispersion = 0.1
    for _ in range(2 if design.residual_df else 0):
        means = fit(counts, sizes, design, dispersion).means
        medians = np.median([pearson(counts, means, value) for value in _DISPERSIONS], axis=1)
        wanted = special.chdtri(design.residual_df, 0.5)
        dispersion = float(np.interp(-wanted, -medians, _DISPERSIONS))
    return dispersion
