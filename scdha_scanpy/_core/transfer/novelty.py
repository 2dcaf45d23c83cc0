"""The probability that a group of query cells is of a type that the reference lacks.

No one distance can say, since a protocol moves cells further than a related type does. So the odds
of three logistic models add up, each for a case that the others miss:

* deserted: no reference cell lies in the group, although the two sides mix elsewhere. This finds
  close types within a study.
* displaced: the group has no class's markers, has moved towards a second class, and lies far from
  its home, which is the query's own cells of its class. This finds distinct types between studies.
* foreign: the query's classes do not differ from each other as the reference's do, and none is
  clearly the nearest. This finds another tissue. Another protocol, such as nuclei, loses the
  markers' levels too, but keeps those differences.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logsumexp, softmax

from ..neighbors.graph import group_means, indicator, unit_rows
from .discriminant import Metric, squared_lengths

_SOFTNESS = 3.0  # a usual softmax temperature, used here before the real one is fitted
_MATCHED = 10  # reference cells with which a group is compared
_MARKERS = 10  # of each class
_SCATTER_CELLS = 500  # enough for one mean
_LEAST_SEPARATION = 30.0  # squared SDs, added to a gap between classes, which may be nearly 0
_LEAST_MISFIT = 0.02  # in variances of a cell: what two halves of one real data set show
_LEAST_CLARITY = 0.05  # usual for another tissue; lower values only mean that two classes are alike
_ALIKE = 0.04  # of the median squared gap between classes: groups this near share their evidence
_CHOSEN_NOISE = 1.5  # times the sampling noise of a mean, since k-means chose the groups to differ
_SURE_SIZE = 60  # cells alike; fewer may be doublets or debris, and more add nothing
_HALF_WEIGHT = 20  # cells that give a class half weight among the query's classes
_BEST_SHARE, _MOST_SHARE = 0.25, 0.7  # quantiles over the query's cells of a bad sign

# Each sign's log odds: an intercept, and slopes on log(measure + _OFFSET). They are fitted by
# `python -m benchmarks.transfer_fit`.
_OFFSET = 0.02
Signs = dict[str, tuple[float, dict[str, float]]]
SIGNS: Signs = {
    "deserted": (-13.3, {"vacancy": 1.4, "misfit_elsewhere": -4.6}),
    "displaced": (
        -1.9,
        {
            "markers_lost": 3.2,
            "best_markers_lost": -2.2,
            "towards_rival": 3.6,
            "from_home": 4.7,
            "crowding": -1.3,
            "size": 2.4,
        },
    ),
    "foreign": (-3.4, {"mismatch": 17.3, "misfit_elsewhere": 4.3, "best_clarity": -3.5}),
}


@dataclass(frozen=True)
class Side:
    """Cells as unit-length profiles, in the reference's classes or the query's groups."""

    profiles: np.ndarray
    codes: np.ndarray
    means: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, profiles: np.ndarray, codes: np.ndarray) -> "Side":
        return cls(profiles, codes, group_means(profiles, codes), np.bincount(codes))

    @property
    def residuals(self) -> np.ndarray:
        return self.profiles - self.means[self.codes]

    def scatter(self, metric: Metric) -> float:
        """The mean squared distance of a cell from its mean."""
        some = slice(_SCATTER_CELLS)
        return squared_lengths(metric(self.profiles[some] - self.means[self.codes[some]])).mean()


@dataclass(frozen=True)
class Evidence:
    classes: np.ndarray  # each group's likeliest
    shift: np.ndarray  # from the reference to the query, shared by all classes
    batch_effect: float  # the misfit that most of the query stays under: near 0 within a study
    measures: dict[str, np.ndarray]  # as logs, one for each group


def novelty(measures: dict[str, np.ndarray]) -> np.ndarray:
    return expit(logsumexp([log_odds(measures, *sign) for sign in SIGNS.values()], axis=0))


def log_odds(measures: dict[str, np.ndarray], base: float, slopes: dict[str, float]) -> np.ndarray:
    return np.sum([slope * measures[name] for name, slope in slopes.items()], axis=0) + base


def weigh(
    known: Side, query: Side, metric: Metric, in_groups: np.ndarray, centres: np.ndarray
) -> Evidence:
    """`in_groups` and `centres` have each group's score of the known cells and the group means."""
    groups = np.arange(len(query.sizes))
    # The reverse assignment: how many cells of each class fall in each group.
    landed = (indicator(in_groups.argmax(axis=1), len(groups)) @ indicator(known.codes).T).toarray()
    claims = landed / known.sizes.astype(np.float32)

    distances = metric.distances(query.means, known.means)
    nearest = distances.argmin(axis=1)
    trust = claims[groups, nearest]
    shift = trust @ (query.means - known.means[nearest]) / (trust.sum() + 1)
    scores = metric.discriminant(known.means + shift)(query.profiles)
    mix = group_means(softmax(scores / _SOFTNESS, axis=1), query.codes)
    classes = mix.argmax(axis=1)

    def among(values: np.ndarray, share: float, chosen: np.ndarray | slice = slice(None)) -> float:
        return float(np.quantile(np.repeat(values[chosen], query.sizes[chosen]), share))

    misfit = _misfit(known, query, classes, unit_rows(centres) @ unit_rows(in_groups).T)
    elsewhere = np.empty_like(misfit)
    for own in (classes == code for code in np.unique(classes)):
        elsewhere[own] = among(misfit, _MOST_SHARE, own if own.all() else ~own)
    separations = metric.distances(known.means, known.means)
    lost, home = _markers_lost(known, query), _homes(query, classes, claims[groups, classes])
    white, scatter = metric(query.means), query.scatter(metric)
    # k-means cuts one type into many groups, whose measures are noisy. So alike ones are averaged.
    alike, best_lost = _alike(white, query.sizes, scatter, separations), among(lost, _BEST_SHARE)
    pool = alike / alike.sum(axis=1, keepdims=True)
    # A query of one class has no contrasts, so its lost markers stand in, on a like scale.
    mismatch = _mismatch(known, query, classes) if np.ptp(classes) else np.sqrt(best_lost)
    measures = {
        "vacancy": _vacancy(landed, mix, query.sizes, pool),
        "misfit_elsewhere": elsewhere.clip(_LEAST_MISFIT),
        "crowding": _crowding(known, query, classes, home),
        "markers_lost": lost,
        "towards_rival": _towards_rival(known, metric, query.means - shift, classes, separations),
        "from_home": _from_home(white, query.sizes, scatter, home),
        "size": alike.sum(axis=1).clip(max=_SURE_SIZE),
        "best_markers_lost": np.full(len(groups), best_lost),
        "best_clarity": np.full(len(groups), among(_clarity(distances), 1 - _BEST_SHARE)),
        "mismatch": np.full(len(groups), mismatch),
    }
    pooled = {name: pool @ np.log(values + _OFFSET) for name, values in measures.items()}
    return Evidence(classes, shift, among(misfit, _MOST_SHARE), pooled)


def _alike(
    white: np.ndarray, sizes: np.ndarray, scatter: float, separations: np.ndarray
) -> np.ndarray:
    """Groups by groups: how many of the second's cells count as being like the first's."""
    pairs = separations[np.triu_indices(len(separations), 1)]
    gaps = cdist(white, white, "sqeuclidean")
    gaps -= _CHOSEN_NOISE * scatter * (1 / sizes + 1 / sizes[:, None])
    width = _ALIKE * (np.median(pairs) if len(pairs) else scatter) + 1e-6
    return np.exp(-gaps.clip(0) / width) * sizes


def _clarity(distances: np.ndarray) -> np.ndarray:
    """By what share each group is nearer to one class than to any other."""
    nearest = np.sort(distances, axis=1)[:, :2]
    return (1 - nearest[:, 0] / (nearest[:, -1] + 1e-6)).clip(_LEAST_CLARITY)


def _vacancy(
    landed: np.ndarray, mix: np.ndarray, sizes: np.ndarray, pool: np.ndarray
) -> np.ndarray:
    """The share of the expected reference cells that are missing from each group and its `pool`.

    The expectation comes from the groups where the reference cells of its classes do land.
    """
    members, weights = mix * sizes[:, None], landed * mix
    rates = (weights * landed / (members + 3)).sum(axis=0) / (weights.sum(axis=0) + 1e-6)
    return (1 - (pool @ landed.sum(axis=1) + 1) / (pool @ (members @ rates) + 1)).clip(0)


def _misfit(known: Side, query: Side, classes: np.ndarray, likeness: np.ndarray) -> np.ndarray:
    """Each group's squared gap to the reference cells most like it, in variances of a cell."""
    counts = known.sizes[classes].clip(2, _MATCHED)
    rows = np.argsort(-likeness, axis=1, kind="stable")[:, :_MATCHED]
    matched = np.stack(
        [known.profiles[r[:n]].mean(axis=0) for r, n in zip(rows, counts, strict=True)]
    )
    # Profiles have length 1, so what their mean lacks of that is their variance.
    theirs, ours = (1 - squared_lengths(means) for means in (matched, query.means))
    noise = theirs / (counts - 1) + ours / (query.sizes - 1).clip(1)
    return (squared_lengths(query.means - matched) - noise).clip(0) / ((theirs + ours) / 2 + 1e-3)


def _towards_rival(
    known: Side, metric: Metric, means: np.ndarray, classes: np.ndarray, separations: np.ndarray
) -> np.ndarray:
    """The largest share of the way that each group has gone from its class to another."""
    distances = metric.distances(means, known.means)
    own = distances[np.arange(len(means)), classes]
    # A small class's mean has sampling error, which adds to its distance from every group.
    noise = known.scatter(metric) / known.sizes[classes]
    approach = (separations[classes] - distances + own[:, None]) / 2 - noise[:, None]
    return (approach / (separations[classes] + _LEAST_SEPARATION)).max(axis=1).clip(0)


def _homes(query: Side, classes: np.ndarray, claims: np.ndarray) -> np.ndarray:
    """For each group, weights on the groups of its class that the class's own cells chose."""
    weights = (classes == classes[:, None]) * (claims + 1e-3 * query.sizes / query.sizes.sum())
    return weights / weights.sum(axis=1, keepdims=True)


def _crowding(known: Side, query: Side, classes: np.ndarray, home: np.ndarray) -> np.ndarray:
    """The class's share of the reference, over its home's share of the query; at least 1.

    If a condition has moved a whole type, its reference cells all choose the few query cells that
    lie nearest, and the distance from those says little.
    """
    cells = 1 / (np.square(home) @ (1 / query.sizes))  # Kish's effective sample size
    return (known.sizes[classes] / known.sizes.sum() / (cells / query.sizes.sum())).clip(1)


def _from_home(
    white: np.ndarray, sizes: np.ndarray, scatter: float, home: np.ndarray
) -> np.ndarray:
    """Each group's distance from its home, over that of a cell from its group.

    Both ends are in the query, so no batch effect lies between them.
    """
    contrast = np.eye(len(home)) - home
    noise = np.square(contrast) @ (1 / (sizes - 1).clip(1))
    return np.sqrt((squared_lengths(contrast @ white) / (scatter + 1e-6) - noise).clip(0))


def _markers_lost(known: Side, query: Side) -> np.ndarray:
    """How far a class's top markers have fallen to their level in the others, from 0 to 1.

    Each group gets the class whose markers it keeps best, so a wrong first guess does not count.
    """
    rest = (known.means.sum(axis=0) - known.means) / max(len(known.means) - 1, 1)
    variance = (group_means(np.square(known.profiles), known.codes) - known.means**2).clip(0)
    excess = (known.means - rest).clip(1e-9)
    strength = excess**2 / (variance + variance.mean() / 2 + 1e-12)
    markers = np.argsort(-strength, axis=1, kind="stable")[:, :_MARKERS]
    rest, excess, strength = (np.take_along_axis(a, markers, 1) for a in (rest, excess, strength))
    kept = ((query.means[:, markers] - rest) / excess).clip(0, 1)
    return (1 - (kept * strength).sum(axis=2) / strength.sum(axis=1)).min(axis=1).clip(0)


def _mismatch(known: Side, query: Side, classes: np.ndarray) -> float:
    """1 less the mean cosine between the two sides' contrasts of a class with the other classes.

    What a protocol adds to a gene in all cells cancels in a contrast.
    """
    present, codes = np.unique(classes, return_inverse=True)
    members = indicator(codes) * query.sizes
    cells = members.sum(axis=1)
    weights = cells / (cells + _HALF_WEIGHT)
    others = (1 - np.eye(len(present))) * weights
    contrast = np.eye(len(present)) - others / others.sum(axis=1, keepdims=True)
    variance = squared_lengths(query.residuals.T) / len(query.codes)
    scale = np.sqrt(variance + variance.mean() + 1e-9)
    ours, theirs = (
        unit_rows(contrast @ means / scale)
        for means in (members @ query.means / cells[:, None], known.means[present])
    )
    return float(1 - np.average((ours * theirs).sum(axis=1).clip(0, 1), weights=weights))
