"""Linear discriminant analysis with a factor model of the scatter within classes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from ..compute.pca import principal_axes

_FACTORS = 20  # directions of shared variation within classes: depth, cell cycle, stress
_RIDGE = 2.0  # times the mean variance, added to each gene's, since protocols differ in quiet genes
_SMALL_CLASS = 10  # cells; larger classes count about equally in the pooled scatter
_TEMPERATURES = 1.0, 50.0
_LABEL_NOISE = 0.005  # a reference's share of wrong labels, which must not set the temperature


@dataclass(frozen=True)
class Linear:
    """One score for each column of `weights`, from a cell's profile."""

    weights: np.ndarray
    intercepts: np.ndarray

    def __call__(self, profiles: np.ndarray) -> np.ndarray:
        return profiles @ self.weights + self.intercepts


@dataclass(frozen=True)
class Metric:
    """Whitens the scatter, so that Euclidean distance becomes Mahalanobis distance."""

    scale: np.ndarray
    axes: np.ndarray
    shrink: np.ndarray  # the share of each axis that is removed

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._damp(points / self.scale)

    def _damp(self, points: np.ndarray) -> np.ndarray:
        return points - (points @ self.axes * self.shrink) @ self.axes.T

    def discriminant(self, means: np.ndarray) -> Linear:
        """The log likelihoods of classes at `means`, up to a constant for each cell."""
        centre = means.mean(axis=0)
        white = self(means - centre)
        weights = (self._damp(white) / self.scale).T
        return Linear(weights, -squared_lengths(white) / 2 - centre @ weights)

    def distances(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Squared, as `points` by `others`."""
        centre = others.mean(axis=0)  # float32 loses small distances between far-out points
        ours, theirs = self(points - centre), self(others - centre)
        return (
            squared_lengths(ours)[:, None] - 2 * ours @ theirs.T + squared_lengths(theirs)
        ).clip(0)


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def balanced(residuals: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`residuals` weighted so that the largest class does not set the scatter for all."""
    weights = 1 / (np.bincount(codes)[codes] + _SMALL_CLASS)
    return residuals * np.sqrt(weights / weights.mean(), dtype=np.float32)[:, None]


def fit_metric(residuals: np.ndarray, seed: int, factors: int = _FACTORS) -> Metric:
    """`residuals` are cells less the means of their classes."""
    variance = squared_lengths(residuals.T) / len(residuals)
    scale = np.sqrt(variance + _RIDGE * variance.mean() + np.float32(1e-9))
    axes, strengths = principal_axes(residuals / scale, factors, seed, rounds=2)
    floor = max(float(strengths[-1]), 1.0)
    return Metric(scale, axes, 1 - np.sqrt(floor / np.maximum(strengths, floor)))


def fit_temperature(scores: np.ndarray, codes: np.ndarray, own: np.ndarray) -> float:
    """The divisor of the scores that gives the best probabilities, leaving one cell out.

    `own` is each cell's squared distance to its class's mean, which grows once it is left out.
    """
    sizes = np.bincount(codes)[codes]
    rows = np.flatnonzero(sizes > 1)
    if not len(rows) or scores.shape[1] < 2:
        return _TEMPERATURES[0]
    n, truth = sizes[rows], (np.arange(len(rows)), codes[rows])
    held_out = scores[rows].astype(np.float64)
    held_out[truth] -= own[rows] * ((n / (n - 1)) ** 2 - 1) / 2

    def loss(log_temperature: float) -> float:
        right = np.exp(log_softmax(held_out / np.exp(log_temperature), axis=1)[truth])
        return -np.log(right + _LABEL_NOISE).mean()

    from scipy.optimize import minimize_scalar  # a slow import, which other tools do not need

    best = minimize_scalar(loss, bounds=np.log(_TEMPERATURES), options={"xatol": 0.05})
    return float(np.exp(best.x))
