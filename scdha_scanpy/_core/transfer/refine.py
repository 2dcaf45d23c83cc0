"""Correcting the vote with linear models on the genes.

The embedding is not told the labels, so it blurs types that differ in one or two genes, and a
change of protocol pushes such cells across the border. Two logistic regressions see the genes:
one trained on the reference, and one that also learns from the query's own confident labels.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from ..neighbors.graph import group_means, indicator, unit_rows

_ROUNDS, _CONFIDENT, _CONFUSED = 4, 0.6, 0.03
_PLAIN_C, _ADAPTED_C = 30.0, 0.3
_REFERENCE_WEIGHT, _VOTE_FLOOR, _SHARPNESS = 0.3, 0.1, 2.0


@dataclass(frozen=True)
class Refinement:
    weights: np.ndarray  # genes by the classes, then by the families
    intercepts: np.ndarray
    families: np.ndarray  # of each class

    def __call__(self, values: sparse.csr_array) -> np.ndarray:
        """Both models' scores, for a block of 0-to-1 values."""
        lengths = np.sqrt(values.power(2).sum(axis=1)).clip(1e-12)
        return (values @ self.weights) / lengths[:, None] + self.intercepts

    def combine(self, votes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The adapted model picks the family; the vote and the plain model, the class within it."""
        plain, adapted = np.split(scores, [len(self.families)], axis=1)
        first = _first_opinion(votes, plain)
        within = first / (first @ indicator(self.families).T)[:, self.families]
        # Its strong penalty makes the adapted model far less sure than it is right.
        return (within * softmax(_SHARPNESS * adapted, axis=1)[:, self.families]).astype(np.float32)


def fit_refinement(
    reference: sparse.csr_array,
    codes: np.ndarray,
    own_votes: np.ndarray,
    query: sparse.csr_array,
    votes: np.ndarray,
) -> Refinement:
    """`own_votes` are the reference's for itself, and `votes` those for the sampled `query`."""
    known, new = unit_rows(reference.toarray()), unit_rows(query.toarray())
    scale, centre = np.sqrt(known.var(axis=0).sum()) + np.float32(1e-6), known.mean(axis=0)
    known, new = (known - centre) / scale, (new - centre) / scale
    count = votes.shape[1]
    plain, plain_bias = _regression(known, codes, np.ones(len(codes)), count, _PLAIN_C, 0.5)
    first = _first_opinion(votes, new @ plain + plain_bias)
    # Classes that the reference itself confuses form a family. Self-training would drift
    # across their soft border, so it only tells families apart.
    confusion = group_means(own_votes, codes)
    families = connected_components(np.minimum(confusion, confusion.T) > _CONFUSED)[1]
    shift = (first @ group_means(known, codes) - new).mean(axis=0) * len(new) / (len(new) + 5)
    both, beliefs = np.vstack([known, new + shift]), first @ indicator(families).T
    trust = np.full(len(known), _REFERENCE_WEIGHT * min(1, len(new) / len(known)) ** 0.5)
    trust = np.maximum(trust, min(1, 100 / len(known)))
    for _ in range(_ROUNDS):
        labels = np.concatenate([families[codes], beliefs.argmax(axis=1)])
        weights = np.concatenate([trust, beliefs.max(axis=1) > _CONFIDENT])
        adapted, bias = _regression(both, labels, weights, beliefs.shape[1], _ADAPTED_C, 0.75)
        beliefs = softmax(both[len(known) :] @ adapted + bias, axis=1)
    stacked = np.hstack([plain, adapted]) / scale
    intercepts = np.concatenate([plain_bias, bias + shift @ adapted]) - centre @ stacked
    return Refinement(stacked.astype(np.float32), intercepts.astype(np.float32), families)


def _first_opinion(votes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return softmax(scores + np.log(votes + _VOTE_FLOOR), axis=1) + 1e-12


def _regression(
    data: np.ndarray, labels: np.ndarray, weights: np.ndarray, count: int, c: float, balance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and intercepts for a softmax over `count` classes, small ones weighted up."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    if count == 1:
        return np.zeros((data.shape[1], 1), np.float32), np.zeros(1, np.float32)
    sizes = np.bincount(labels, weights)
    weights = weights * (sizes[labels] / sizes.mean()) ** -balance
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model = LogisticRegression(C=c, tol=1e-3).fit(data, labels, weights.astype(np.float32))
    if count == 2:
        return np.outer(model.coef_[0], [-0.5, 0.5]), model.intercept_ * [-0.5, 0.5]
    return model.coef_.T, model.intercept_
