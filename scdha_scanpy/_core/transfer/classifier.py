"""From a reference's cells and a sample of the query to one linear map that labels any cell."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..expression.gene_stats import GroupStats, add_up, block_sums
from ..expression.normalize import take_columns
from ..neighbors.graph import indicator, unit_rows
from .discriminant import Linear, Metric, balanced, fit_metric, fit_temperature, squared_lengths
from .groups import fit_groups
from .novelty import Evidence, Side, novelty, weigh
from .profiles import informative_genes, thinned

_ROUNDS = 3
# Cells of a class that give half weight to its part in the shared shift, and to its own shift.
_SHARED_CELLS, _OWN_CELLS = 10, 30
_LEAST_EFFECT = 0.05  # batch effect, in variances of a cell; halves of one data set stay under it
# Fewer than within a study. Weaker factors often run between related classes, such as acinar and
# ductal cells, and discounting them lets a batch effect tip one class into the other.
_BATCH_FACTORS = 10
_REFERENCE_WEIGHT = 0.5  # of its residuals, when they are pooled with the query's


@dataclass(frozen=True)
class Reference:
    values: sparse.csr_array  # logs on the common genes
    codes: np.ndarray
    classes: GroupStats
    kept: float  # the query's depth over the reference's, at most 1

    @classmethod
    def of(cls, values: sparse.csr_array, codes: np.ndarray, kept: float) -> "Reference":
        return cls(values, codes, add_up([block_sums(values, codes, codes.max() + 1)]), kept)


@dataclass(frozen=True)
class Classifier:
    genes: np.ndarray
    classes: Linear  # log probabilities, up to a constant
    groups: Linear
    novelty: np.ndarray  # of each group
    evidence: Evidence

    def __call__(self, values: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's probabilities, given that its type is known, and its group."""
        profiles = _profiles(values, self.genes)
        return softmax(self.classes(profiles), axis=1), self.groups(profiles).argmax(axis=1)


def _profiles(values: sparse.csr_array, genes: np.ndarray) -> np.ndarray:
    return unit_rows(take_columns(values, genes).toarray())


def fit_classifier(reference: Reference, sample: sparse.csr_array, seed: int) -> Classifier:
    """`sample` has logs of query cells in random order, on the same genes as the reference."""
    whole = add_up([block_sums(sample, np.zeros(sample.shape[0], np.intp), 1)])
    genes = informative_genes(reference.classes, whole)
    values = take_columns(reference.values, genes)
    if reference.kept < 1:
        values = thinned(values, reference.kept, seed)
    known, profiles = (
        Side.of(unit_rows(values.toarray()), reference.codes),
        _profiles(sample, genes),
    )
    groups = fit_groups(profiles, seed)
    filled, codes = np.unique(groups(profiles).argmax(axis=1), return_inverse=True)
    groups = Linear(groups.weights[:, filled], groups.intercepts[filled])
    query, residuals = Side.of(profiles, codes), known.residuals
    scatter = balanced(residuals, known.codes)
    metric = fit_metric(scatter, seed)
    evidence = weigh(known, query, metric, groups(known.profiles), groups(query.means))
    chances = novelty(evidence.measures)

    # The model follows the query only as far as there is a batch effect. Within a study it stays,
    # so that a cell's label does not depend on the other cells.
    reach = 1 - _LEAST_EFFECT / max(evidence.batch_effect, _LEAST_EFFECT)
    means = known.means
    if reach:
        # A group that starts in the wrong class pulls it and stays, so fewer factors choose these.
        coarse = fit_metric(scatter, seed, _BATCH_FACTORS)
        start = coarse.distances(query.means - evidence.shift, known.means).argmin(axis=1)
        # Pool the query's scatter in before moving the means. If the query mixes two protocols,
        # the metric then discounts their difference, and cells are not labelled by protocol.
        own = Side.of(profiles, start[codes]).residuals
        own *= reach * (1 - chances[codes, None])
        pooled = np.vstack([scatter * np.float32(_REFERENCE_WEIGHT), own])
        metric = fit_metric(pooled, seed, _BATCH_FACTORS)
        means = _adapt(known, query, metric, start, 1 - chances, reach)
    scores = metric.discriminant(known.means)(known.profiles)
    temperature = fit_temperature(scores, known.codes, squared_lengths(metric(residuals)))
    final = metric.discriminant(means)
    scaled = Linear(final.weights / temperature, final.intercepts / temperature)
    return Classifier(genes, scaled, groups, chances, evidence)


def _adapt(
    known: Side, query: Side, metric: Metric, classes: np.ndarray, trust: np.ndarray, reach: float
) -> np.ndarray:
    """The class means moved towards the query groups that they win, starting from `classes`.

    They go the share `reach` of the way. Groups that may be new pull only by their `trust`.
    """
    noise = known.scatter(metric) / known.sizes  # the squared sampling error of each mean
    for _ in range(_ROUNDS):
        members = indicator(classes, len(known.means)) * (trust * query.sizes)
        cells = members.sum(axis=1)[:, None]
        gaps = (members @ query.means - cells * known.means) / (cells + 1e-6)
        weights = cells / (cells + _SHARED_CELLS)
        shared = (weights * gaps).sum(axis=0) / (weights.sum() + 1)
        own = cells / (cells + _OWN_CELLS)
        means = (known.means + reach * (shared + (gaps - shared) * own)).astype(np.float32)
        left = noise * (1 - reach * own[:, 0]) ** 2
        classes = (metric.distances(query.means, means) - left).argmin(axis=1)
    return means
