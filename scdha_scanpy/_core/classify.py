"""Labels by a vote among the nearest reference cells, and cells unlike any of them."""

import numpy as np

from .neighbors import nearest

_VOTERS = 10
_BALANCE, _WIDTH = 0.25, 0.5
_NEAR, _MOST, _FEW = 5, 40, 20
NOVEL = 2.5


def vote_labels(
    reference: np.ndarray, codes: np.ndarray, query: np.ndarray | None, device: str
) -> np.ndarray:
    """Cells by classes. With no `query`, each reference cell is judged by the others.

    Near voters count for more, and so do those of small classes, which cannot fill a vote.
    """
    index, distance = nearest(reference, _VOTERS, query, device=device)
    sizes, squared = np.bincount(codes), distance**2
    weights = np.exp((squared[:, :1] - squared) / (_WIDTH * squared[:, :1] + 1e-6))
    weights *= (sizes.clip(1).astype(np.float32) ** -_BALANCE)[codes[index]]
    votes = np.zeros((len(index), len(sizes)), np.float32)
    for column, weight in zip(codes[index].T, weights.T, strict=True):
        votes[np.arange(len(index)), column] += weight
    return votes / votes.sum(axis=1, keepdims=True)


def novelty(
    reference: np.ndarray, sample: np.ndarray, query: np.ndarray, device: str
) -> np.ndarray:
    """How many times farther each cell is from the reference than from its fellow query cells.

    Cells of a new type are near each other and far from the reference; a merely noisy cell is
    far from both. Each score is averaged with those of its neighbours in `sample`, a random
    part of the query. The larger side gets more neighbours, so that both cover as much space.
    """
    ratio = len(reference) / len(sample)
    k_known, k_new = (int(np.clip(_NEAR * r, _NEAR, _MOST)) for r in (ratio, 1 / ratio))
    if len(sample) < _FEW:
        # Too few fellows to go by: compare with the spacing of the reference there.
        index, distance = nearest(reference, _NEAR, query, device=device)
        spacing = nearest(reference, _NEAR, device=device)[1].mean(axis=1)
        return distance.mean(axis=1) / (spacing[index].mean(axis=1) + 1e-3)

    def compare(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        away = nearest(reference, k_known, points, device=device)[1].mean(axis=1)
        index, distance = nearest(sample, max(k_new, _VOTERS) + 1, points, device=device)
        # The nearest is the cell itself, if it is in the sample.
        return away / (distance[:, 1 : k_new + 1].mean(axis=1) + 1e-2), index[:, 1 : _VOTERS + 1]

    own, index = compare(query)
    return np.column_stack([own, compare(sample)[0][index]]).mean(axis=1)
