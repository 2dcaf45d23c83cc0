"""Placing every cell among the leaves, by a Gaussian mixture with one covariance.

A community's border follows chance edges. A discriminant draws it from all of the cells on both
sides, and reaches cells that are not landmarks with one matrix product.
"""

from dataclasses import dataclass

import numpy as np

from ..compute.runtime import parallel, spans
from ..neighbors.graph import group_means

_RIDGE = 0.006  # of the total variance within leaves, added in every direction
_BLOCK = 2**13


@dataclass(frozen=True)
class Mixture:
    origin: np.ndarray
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Cells by leaves: log posterior odds."""
        return (points - self.origin) @ self.weight + self.bias

    def leaves(self, points: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The likeliest leaf of each of `points`, or of its `rows`."""

        def best(some: slice) -> np.ndarray:
            return self(points[some if rows is None else rows[some]]).argmax(axis=1)

        count = len(points if rows is None else rows)
        return np.concatenate([np.empty(0, np.intp), *parallel(best, spans(count, _BLOCK))])


def fit_mixture(points: np.ndarray, leaves: np.ndarray) -> Mixture:
    """One component for each leaf: linear discriminant analysis."""
    origin = points.mean(axis=0)
    points = points - origin
    centres = group_means(points, leaves)
    residuals = points - centres[leaves]
    covariance = (residuals.T @ residuals).astype(float) / len(points)
    ridge = _RIDGE * np.trace(covariance) + 1e-5 * centres.var(axis=0).sum() + 1e-12
    weight = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), centres.T)
    bias = np.log(np.bincount(leaves)) - (centres * weight.T).sum(axis=1) / 2
    return Mixture(origin, weight.astype(np.float32), bias.astype(np.float32))
