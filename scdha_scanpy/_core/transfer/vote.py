"""The paper's classifier: a vote among the nearest reference cells in the embedding."""

import numpy as np

from ..neighbors.search import nearest
from ..neighbors.vote import vote_shares

_VOTERS = 10
_BALANCE = 0.25  # votes are divided by their class's size to this power
_WIDTH = 0.5  # of the weighting kernel, in squared distances to the nearest voter


def vote_labels(
    reference: np.ndarray, codes: np.ndarray, n_classes: int, query: np.ndarray, device: str
) -> np.ndarray:
    """Near voters count for more, and so do those of small classes, which cannot fill a vote."""
    index, distance = nearest(reference, _VOTERS, query, device=device)
    sizes, squared = np.bincount(codes), distance**2
    weights = np.exp((squared[:, :1] - squared) / (_WIDTH * squared[:, :1] + 1e-6))
    weights *= (sizes.clip(1).astype(np.float32) ** -_BALANCE)[codes[index]]
    return vote_shares(codes[index], weights, n_classes)
