"""Doublets: a logistic regression that tells a sample's cells from sums of two of them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..neighbors.search import nearest
from .space import Space

_FEWEST_SUMS = 1_500  # else as many as there are cells
# Of a sum's molecules. Real doublets share one droplet's reagents, so many hold less than twice.
_YIELDS = (1.0, 1.0, 0.75, 0.5)
_NEIGHBORS = (3, 10, 20, 40)
# At 10,000 cells a channel. The second fit leaves out this share of the cells, as likely doublets.
_USUAL_RATE = 0.08
_RIDGE, _NEWTON_STEPS = 3.0, 7
_RATES, _EM_STEPS = (1e-3, 0.25), 50  # the least and the most that a run can have
_SLACK = 2  # some types stick together, and make more doublets than random pairs do


@dataclass(frozen=True)
class _Points:
    components: np.ndarray
    sizes: np.ndarray  # logs of the molecules, the genes detected, and the unexplained squares

    @classmethod
    def of(cls, space: Space, counts: np.ndarray, totals: np.ndarray) -> "_Points":
        components, left = space.embed(counts, totals)
        genes = (counts != 0).sum(axis=1, dtype=np.int16)
        sizes = np.stack([totals, genes, left], axis=1, dtype=np.float32)
        return cls(components, np.log1p(sizes))


@dataclass(frozen=True)
class DoubletModel:
    space: Space
    known: _Points  # the cells, then the sums
    roles: np.ndarray  # of those: rows of 0 or 1, for "counts as a singlet" and "is a sum"
    slopes: np.ndarray  # of the features, and last the intercept, for the log odds of a doublet
    claimed: np.ndarray  # of `known`: a cell's probability by the regression alone; 0 for a sum
    per_sum: float  # the real doublets that each sum stands for

    def probability(self, counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """For cells that were not fitted on."""
        points = _Points.of(self.space, counts, totals)
        near, _ = nearest(self.known.components, _NEIGHBORS[-1], points.components)
        features = _features(points, near, self.known, self.roles)
        return self.bounded(expit(features @ self.slopes[:-1] + self.slopes[-1]), near)

    def bounded(self, claimed: np.ndarray, near: np.ndarray) -> np.ndarray:
        """Scaled down where a neighbourhood would hold far more doublets than its sums predict.

        The regression takes large cells for doublets, but a type of them is too many in one place.
        """
        room = _SLACK * self.per_sum * self.roles[1][near].sum(axis=1) + 1
        return claimed * np.minimum(1, room / (claimed + self.claimed[near].sum(axis=1) + 1e-9))


def fit_doublets(
    space: Space, counts: np.ndarray, totals: np.ndarray, rng: np.random.Generator
) -> tuple[DoubletModel, np.ndarray]:
    """The model, and each of these cells' probability of being a doublet."""
    n = len(totals)
    sums, sum_totals = _sums(counts, totals, max(n, _FEWEST_SUMS), rng)
    known = _Points.of(space, np.vstack([counts, sums]), np.r_[totals, sum_totals])
    near, _ = nearest(known.components, _NEIGHBORS[-1])
    is_sum = np.arange(len(near)) >= n
    roles = np.stack([~is_sum, is_sum]).astype(np.float32)
    for last in (False, True):
        features, used = _features(known, near, known, roles), roles.any(axis=0)
        slopes = _logistic(features[used], is_sum[used])
        slopes[-1] -= np.log(roles[1].sum() / roles[0].sum())
        evidence = features[:n] @ slopes[:-1] + slopes[-1]  # a log likelihood ratio
        if not last:
            roles[0, :n] = evidence <= np.quantile(evidence, 1 - _USUAL_RATE)
    rate = _doublet_rate(evidence)
    slopes[-1] += logit(rate)
    claimed = np.r_[expit(evidence + logit(rate)), np.zeros(len(sums))]
    model = DoubletModel(space, known, roles, slopes, claimed, rate * n / len(sums))
    return model, model.bounded(claimed[:n], near[:n])


def _doublet_rate(evidence: np.ndarray) -> float:
    """The share of doublets that makes these likelihood ratios likeliest, by EM."""
    rate = _USUAL_RATE
    for _ in range(_EM_STEPS):
        rate = np.clip(expit(evidence + logit(rate)).mean(), *_RATES)
    return float(rate)


def _sums(
    counts: np.ndarray, totals: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    first, second = rng.integers(len(totals), size=(2, count))
    sums, yields = counts[first] + counts[second], np.resize(_YIELDS, count)
    for share in sorted(set(_YIELDS) - {1.0}):
        part = sums[yields == share].ravel()
        present = np.flatnonzero(part > 0)
        part[present] = rng.binomial(np.rint(part[present]).astype(np.int64), share)
        sums[yields == share] = part.reshape(-1, sums.shape[1])
    return sums, (totals[first] + totals[second]) * yields


def _features(points: _Points, near: np.ndarray, known: _Points, roles: np.ndarray) -> np.ndarray:
    """The odds of sums among the neighbours, sizes alone and beside nearby singlets', and place."""
    singlets, sums = roles[0][near], roles[1][near]
    within = (np.arange(near.shape[1])[:, None] < np.array(_NEIGHBORS)).astype(np.float32)
    odds = np.log((sums @ within + 0.5) / (singlets @ within + 0.5))
    overall = roles[0] @ known.sizes / roles[0].sum()  # stands in where there is no singlet near
    usual = (singlets[:, None] @ known.sizes.take(near, axis=0))[:, 0] + overall / 2
    usual /= singlets.sum(axis=1, keepdims=True) + 0.5
    return np.hstack([odds, points.sizes, points.sizes - usual, points.components])


def _logistic(features: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Ridge logistic regression by Newton's method. scikit-learn's import would take longer."""
    centre, scale = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float) + 1e-4
    design = np.c_[(features - centre) / scale, np.ones(len(features))]
    slopes, ridge = np.zeros(design.shape[1]), _RIDGE * np.eye(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = expit(design @ slopes)
        curvature = (design.T * (chance * (1 - chance))) @ design + ridge
        slopes += np.linalg.solve(curvature, design.T @ (positive - chance) - _RIDGE * slopes)
    return np.r_[slopes[:-1] / scale, slopes[-1] - (slopes[:-1] / scale) @ centre]
