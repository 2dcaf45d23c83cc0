"""The shared-neighbour graph that communities are found in."""

import numpy as np
from scipy import sparse

from ..neighbors.graph import shared_neighbors
from ..neighbors.search import nearest, neighborhood_size

LANDMARKS = 6_000
_NEIGHBORS = 10


def connect(points: np.ndarray, device: str) -> sparse.csr_array:
    k = neighborhood_size(len(points), _NEIGHBORS)
    return shared_neighbors(nearest(points, k, device=device)[0])
