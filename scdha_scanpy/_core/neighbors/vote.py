"""The one vote. `labels` has a row for each query, with its neighbours' codes, nearest first."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse


def running_vote(labels: np.ndarray, weights: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Each row's heaviest label among its first 1, 2, 3... neighbours.

    A tie goes to the label that reached the weight first, so the order of codes plays no part.
    """
    winner, most = labels[:, 0], np.zeros(len(labels))
    for k, newest in enumerate(labels.T, start=1):
        same = labels[:, :k] == newest[:, None]
        support = (same if weights is None else same * weights[:, :k]).sum(axis=1)
        winner, most = np.where(support > most, newest, winner), np.maximum(support, most)
        yield winner


def vote(labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each row's heaviest label."""
    *_, winner = running_vote(labels, weights)
    return winner


def vote_shares(labels: np.ndarray, weights: np.ndarray, n_labels: int) -> np.ndarray:
    """Queries by labels: each label's share of the row's weight."""
    ends = np.arange(len(labels) + 1) * labels.shape[1]
    shares = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return sparse.csr_array(
        (shares.ravel(), labels.ravel(), ends), (len(labels), n_labels)
    ).toarray()
