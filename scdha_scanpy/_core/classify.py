"""Labels by a vote among the nearest reference cells, and cells unlike any of them."""

from dataclasses import dataclass

import numpy as np

from .graph import indicator
from .neighbors import nearest
from .runtime import spans

_VOTERS, _BLOCK = 10, 2**14
P = dict(bal=0.25, tau=0.1, k=10)


@dataclass(frozen=True)
class Vote:
    probabilities: np.ndarray
    novelty: np.ndarray  # distance to the voters, in units of the voters' own spacing


def vote_labels(
    reference: np.ndarray, codes: np.ndarray, query: np.ndarray, device: str = "cpu"
) -> Vote:
    """Near voters count for more, and so do those of a class with too few cells to fill a vote."""
    index, distance = nearest(reference, P["k"], query, device=device)
    sizes = np.bincount(codes)
    squared = distance**2
    width = P["tau"] * squared[:, :1] + 1e-6
    weights = (
        np.exp((squared[:, :1] - squared) / width)
        * (sizes.astype(np.float32) ** -P["bal"])[codes[index]]
    )
    probabilities = np.zeros((len(query), len(sizes)), np.float32)
    for column, weight in zip(codes[index].T, weights.T, strict=True):
        probabilities[np.arange(len(query)), column] += weight
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return Vote(probabilities, distance[:, :3].mean(axis=1))
