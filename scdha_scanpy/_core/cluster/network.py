"""The shared-neighbour graph that communities are found in, and the test against a single cloud."""

import numpy as np
from scipy import sparse

from ..neighbors.graph import indicator, leiden, shared_neighbors
from ..neighbors.search import nearest, neighborhood_size

LANDMARKS = 6_000
_NEIGHBORS = 10
_NULL_CELLS = 1_500  # on which a group is compared with its null


def connect(points: np.ndarray, device: str) -> sparse.csr_array:
    k = neighborhood_size(len(points), _NEIGHBORS)
    return shared_neighbors(nearest(points, k, device=device)[0])


def excess_structure(points: np.ndarray, seed: int, device: str) -> float:
    """How many times nearer to a modularity of 1 `points` come than a Gaussian cloud does.

    The cloud has their number and covariance, so a population that is merely long or flat gets 1.
    """
    points = points[:_NULL_CELLS]
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T))).clip(0)
    cloud = np.random.default_rng(seed).standard_normal(points.shape) * np.sqrt(variances)
    return _shortfall(cloud.astype(np.float32), seed, device) / _shortfall(points, seed, device)


def _shortfall(points: np.ndarray, seed: int, device: str) -> float:
    """1 less the modularity of the Leiden communities."""
    graph = connect(points, device)
    join = indicator(leiden(graph, 1.0, seed))
    shares = (join @ graph @ join.T).toarray() / (graph.sum() + 1e-9)
    return float(1 - np.trace(shares) + np.square(shares.sum(axis=0)).sum())
