"""Scoring a representation by kNN, with k found by a cross-validated forward search."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from ..compute.runtime import one_thread
from ..neighbors.search import nearest
from ..neighbors.vote import running_vote, vote
from .splits import folds

_FIRST_DEPTH = 16  # neighbours fetched at first; a search that outruns them fetches more


def forward_search(scores: Iterable[float], leeway: int) -> int:
    """The k, counted from 1, whose score the next `leeway` values of k fail to beat."""
    best_k, best = 1, -np.inf
    for k, score in enumerate(scores, start=1):
        if score > best:
            best_k, best = k, score
        if k - best_k >= leeway:
            break
    return best_k


def validation_scores(
    points: np.ndarray, codes: np.ndarray, n_folds: int, seed: int
) -> Iterator[float]:
    """Cross-validated accuracy at k = 1, 2, 3..., computed only as far as it is read."""
    parts = folds(codes, n_folds, seed)
    deepest = min((len(fit) for fit, _ in parts), default=0)
    done = 0
    while done < deepest:
        depth = min(deepest, max(_FIRST_DEPTH, 4 * done))
        found = np.empty((len(codes), depth), codes.dtype)
        for fit, held in parts:
            found[held] = codes[fit][nearest(points[fit], depth, points[held])[0]]
        for predicted in islice(running_vote(found), done, None):
            yield float(np.mean(predicted == codes))
        done = depth


@one_thread()
def score_knn(
    train: np.ndarray,
    train_codes: np.ndarray,
    test: np.ndarray,
    test_codes: np.ndarray,
    *,
    n_folds: int,
    leeway: int,
    seed: int,
) -> dict[str, float]:
    """Choose k on the training rows, then classify the test rows and the training rows."""
    from sklearn.metrics import recall_score

    start = time.perf_counter()
    k = forward_search(validation_scores(train, train_codes, n_folds, seed), leeway)
    predicted = vote(train_codes[nearest(train, k, np.concatenate([test, train]))[0]])
    on_test, on_train = np.split(predicted, [len(test)])
    return {
        "k": k,
        "test_accuracy": np.mean(on_test == test_codes),
        "train_accuracy": np.mean(on_train == train_codes),
        "balanced_accuracy": recall_score(
            test_codes, on_test, labels=np.unique(test_codes), average="macro"
        ),
        "seconds": time.perf_counter() - start,
    }
