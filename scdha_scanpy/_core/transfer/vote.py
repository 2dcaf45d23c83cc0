"""Labels by a vote among the nearest reference cells, and cells unlike any of them."""

import numpy as np

from ..neighbors.search import nearest

_VOTERS = 10
_BALANCE, _WIDTH = 0.25, 0.5
_NEAR, _MOST, _FEW = 5, 40, 20
NOVEL = 2.5


def vote_labels(
    reference: np.ndarray, codes: np.ndarray, query: np.ndarray | None, device: str
) -> np.ndarray:
    """Cells by classes. With no `query`, each reference cell is judged by the others."""
    return _tally(codes, *nearest(reference, _VOTERS, query, device=device))


def judge(
    reference: np.ndarray, codes: np.ndarray, sample: np.ndarray, query: np.ndarray, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """The votes, and how many times farther each cell is from the reference than from its fellows.

    Cells of a new type are near each other and far from the reference; a merely noisy cell is
    far from both. Each score is averaged with those of its neighbours in `sample`, a random
    part of the query. The larger side gets more neighbours, so that both cover as much space.
    """
    ratio = len(reference) / len(sample)
    k_known, k_new = (int(np.clip(_NEAR * r, _NEAR, _MOST)) for r in (ratio, 1 / ratio))
    index, distance = nearest(reference, max(_VOTERS, k_known), query, device=device)
    votes = _tally(codes, index[:, :_VOTERS], distance[:, :_VOTERS])
    if len(sample) < _FEW:
        # Too few fellows to go by: compare with the spacing of the reference there.
        spacing = nearest(reference, _NEAR, device=device)[1].mean(axis=1)[index[:, :_NEAR]]
        return votes, distance[:, :_NEAR].mean(axis=1) / (spacing.mean(axis=1) + 1e-3)

    def compare(points: np.ndarray, to_reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fellows, gaps = nearest(sample, max(k_new, _VOTERS) + 1, points, device=device)
        # The nearest is the cell itself, if it is in the sample.
        near = gaps[:, 1 : k_new + 1].mean(axis=1) + 1e-2
        return to_reference[:, :k_known].mean(axis=1) / near, fellows[:, 1 : _VOTERS + 1]

    own, fellows = compare(query, distance)
    theirs, _ = compare(sample, nearest(reference, k_known, sample, device=device)[1])
    return votes, np.column_stack([own, theirs[fellows]]).mean(axis=1)


def _tally(codes: np.ndarray, index: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Near voters count for more, and so do those of small classes, which cannot fill a vote."""
    sizes, squared = np.bincount(codes), distance**2
    weights = np.exp((squared[:, :1] - squared) / (_WIDTH * squared[:, :1] + 1e-6))
    weights *= (sizes.clip(1).astype(np.float32) ** -_BALANCE)[codes[index]]
    votes = np.zeros((len(index), len(sizes)), np.float32)
    for column, weight in zip(codes[index].T, weights.T, strict=True):
        votes[np.arange(len(index)), column] += weight
    return votes / votes.sum(axis=1, keepdims=True)
