"""Anchors: small k-means clusters of one batch, whose means are nearly free of a cell's noise."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2

from ..neighbors.graph import group_means, unit_rows

_CELLS = 3_000  # of a batch; more would hardly sharpen the means
_PER_ROOT = 1.2  # anchors for each root of the cells, so that both their number and size grow
_FEWEST_CELLS = 4  # in the average anchor
_ROUNDS = 5  # of k-means


@dataclass(frozen=True)
class Anchors:
    means: np.ndarray
    sizes: np.ndarray  # in cells
    errors: np.ndarray  # the squared standard error of each mean, summed over coordinates

    def __getitem__(self, some: np.ndarray) -> "Anchors":
        return Anchors(*(array[some] for array in vars(self).values()))

    def __add__(self, other: "Anchors") -> "Anchors":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Anchors(*map(np.concatenate, pairs))


def find_anchors(points: np.ndarray, rng: np.random.Generator) -> Anchors:
    """`points` are in random order."""
    points = points[:_CELLS]
    n = len(points)
    count = max(1, min(int(_PER_ROOT * np.sqrt(n)), n // _FEWEST_CELLS))
    labels = group_by_direction(points, count, rng)
    sizes = np.bincount(labels)
    means = group_means(points, labels)
    squares = np.bincount(labels, np.square(points - means[labels]).sum(axis=1))
    # The pooled variance stands in for the degree of freedom that each mean takes.
    errors = (squares + squares.sum() / max(1, n - len(sizes))) / sizes**2
    return Anchors(means, sizes.astype(np.float32), errors.astype(np.float32))


def group_by_direction(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` k-means clusters of the directions, which are what the ensemble reads."""
    directions = unit_rows(points)
    seeds = _spread_seeds(directions, count, rng)
    with warnings.catch_warnings(action="ignore"):  # a cluster may be left empty
        labels = kmeans2(directions, seeds, _ROUNDS, minit="matrix", check_finite=False)[1]
    return np.unique(labels, return_inverse=True)[1]


def _spread_seeds(directions: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ seeds. SciPy's take time quadratic in `count`, and scikit-learn loads slowly."""
    chosen, distances = [], np.full(len(directions), 2.0)
    for draw in rng.random(count):
        # Squared, so that a rare type far from the rest is nearly sure of a seed.
        totals = np.cumsum(distances**2)
        chosen.append(np.searchsorted(totals, draw * totals[-1]))
        distances = np.minimum(distances, 1 - directions @ directions[chosen[-1]])
    return directions[chosen]
