"""Scoring clusters against lists of marker genes, and naming those that fit exactly one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .gene_stats import GroupStats, log_values
from .markers import Moments
from .normalize import Scaling, take_columns

MIN_SCORE = 0.65
TIE = 0.01  # lists whose scores are closer than this fit equally
_STEP = 0.15  # in score, between clusters of one type
_OFF_QUANTILE = 0.25  # of the clusters: the lowest alone may be one of damaged cells
_CLEARLY_OFF = 1 / 3  # of that quantile's mean log
_FULL_VOTE = 10  # cells
_ONE_COUNT = 0.5  # log(2) squared: the scatter of one count, which a few cells may not show
_LEAST_SPAN = 0.5  # in SDs among cells: a smaller rise from off to on counts only in part


@dataclass(frozen=True)
class MarkerReader:
    """Turns a block into the log values of `columns`, followed by their sum for each list."""

    scaling: Scaling
    columns: np.ndarray
    lists: sparse.csr_array  # `columns` by lists, with a 1 for each marker

    def __call__(self, block: sparse.csr_array) -> sparse.csr_array:
        values = take_columns(log_values(block, self.scaling), self.columns)
        return sparse.hstack([values, values @ self.lists], format="csr")


def list_scores(stats: GroupStats, lists: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Clusters by lists, and clusters by genes, both from 0 to 1. `stats` are a `MarkerReader`'s.

    A gene's level runs from 0, in the clusters where it is off, to 1 where it is highest. A
    list's score is the mean level of its genes, times the share of cells that carry them.
    """
    genes, totals = stats.genes(slice(lists.shape[0])), stats.genes(slice(lists.shape[0], None))
    moments, columns = Moments.of(genes), np.arange(lists.shape[0])
    # A cluster of a few cells may be high or low by chance, so it counts less at both ends.
    error = np.sqrt((moments.variance + _ONE_COUNT / moments.size) / moments.size)
    top, votes = (moments.mean - error).argmax(axis=0), stats.sizes.clip(max=_FULL_VOTE)
    off = np.quantile(moments.mean, _OFF_QUANTILE, axis=0, method="inverted_cdf", weights=votes)
    # One type may make up nearly all clusters. Its genes are then off only in the odd one out.
    lowest = (moments.mean + 2 * error).min(axis=0)
    off = np.where(lowest < _CLEARLY_OFF * off, lowest, off)
    highest = moments[top, columns]
    span = np.maximum(highest.mean - off, _LEAST_SPAN * np.sqrt(highest.variance))
    rise = (moments.mean - off).clip(0)
    levels = (rise / np.maximum(span, 2 * error)).clip(max=1)
    carriers = _carriers(rise, totals.variance - genes.variance @ lists, lists)
    return levels @ lists / lists.sum(axis=0).clip(1) * carriers, levels


def _carriers(rise: np.ndarray, covariance: np.ndarray, lists: sparse.csr_array) -> np.ndarray:
    """The share of each cluster's cells in which a list's genes are on.

    If they are on together in a share p, two of them with means a and b above their off levels
    have the covariance ab(1 - p)/p. Dropouts add variance but no covariance, so they do not
    lower p, as they lower the share of cells with a count. Both sides are summed over all pairs.
    """
    products = (rise @ lists) ** 2 - rise**2 @ lists
    shares = np.ones_like(products)
    paired = (products > 0) & (lists.sum(axis=0) > 1)
    return np.divide(products, products + covariance.clip(0), out=shares, where=paired)


def choose(scores: np.ndarray, min_score: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's best list, its second best (-1 if there is none), and the verdict.

    A type that is cut into many clusters shows its markers in a graded series, whereas another
    type lies beyond a gap. So a name is passed down in small steps, to half of `min_score`.
    """
    padded = np.column_stack([scores, np.full(len(scores), -np.inf)])
    best, second = np.argsort(-padded, axis=1, kind="stable")[:, :2].T
    first, runner_up = (padded[np.arange(len(scores)), which] for which in (best, second))
    fits = first >= min_score
    for cluster in np.argsort(-first, kind="stable"):
        above = fits & (best == best[cluster]) & (first < first[cluster] + _STEP)
        fits[cluster] |= above.any() and first[cluster] >= min_score / 2
    verdict = np.select([~fits, first - runner_up < TIE], ["no fit", "tie"], "named")
    return best, np.where(second < scores.shape[1], second, -1), verdict.astype(object)
