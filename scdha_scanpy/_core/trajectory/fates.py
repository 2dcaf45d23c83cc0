"""Fate probabilities that do not hang on the few cells of a bottleneck."""

import numpy as np

from .walk import Walk, count_neighbors, forward_walk

# Near a fork, the edges of a few cells decide where walkers go. With 10 neighbours, another seed
# or a few doublets move a type's probabilities by 0.2.
_NEIGHBORS = 40
_WIDEST = 1 / 8  # of the cells, in one neighbourhood
_STRAY_WEIGHT = 0.1  # of the edges of a cell that may be a doublet: it follows, but hardly leads
_RARE = 0.01  # a lesser chance from the root is raised to this, or noise would pass for evidence
_ROUNDS = 50  # of expectation-maximisation


def fate_walk(
    points: np.ndarray, times: np.ndarray, is_root: np.ndarray, stray: np.ndarray
) -> Walk:
    """A walk over wider neighbourhoods than those that show a rare end state."""
    width = max(count_neighbors(len(points)), min(_NEIGHBORS, int(_WIDEST * len(points))))
    return forward_walk(points, times, is_root, width, np.where(stray, _STRAY_WEIGHT, 1))


def fate_probabilities(reached: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Weight the end states so that the root's chance of each is the mean chance of all cells.

    How walkers leave the root depends on how many cells happened to be caught in passing. So only
    a cell's odds beside the root's are kept, as its likelihood, and the prior is fitted to them.
    """
    fates = reached / reached.sum(axis=1, keepdims=True)
    likelihood, prior = fates / fates[start].mean(axis=0).clip(_RARE), np.ones(fates.shape[1])
    for _ in range(_ROUNDS):
        fates = likelihood * prior / (likelihood @ prior)[:, None]
        prior = fates.mean(axis=0)
    return fates
