"""The probability that a group of query cells is of a type that the reference lacks.

No one distance can say: a protocol moves cells further than a related type does. So there are
three signs, each of which holds where another fails, and their odds add up.

* Deserted: no reference cell lies in the group, although the two sides mix elsewhere. It finds
  close types within a study.
* Displaced: the group has left its class towards another, and lies far from the query's own cells
  of that class, its home. A batch effect seldom points at another class. A new type also has genes
  of its own, and leaves its class a home of fitting size, which a change of condition does not.
* Foreign: the cells lack their class's markers and its profile, no reference cells are near, and no
  class is clearly the nearest. It needs no known cells in the query, so it finds another tissue.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ..neighbors.graph import group_means, indicator, unit_rows
from .discriminant import Metric, squared_lengths

_SOFTNESS = 3.0  # a usual temperature, for the mix of classes in a group
_MATCHED = 10  # reference cells with which a group is compared
_MARKERS = 20  # of each class
_SCATTER_CELLS = 500  # enough for one mean
_LEAST_SEPARATION = 30.0  # squared SDs; between closer classes, cells lie anywhere
_LEAST_MISFIT = 0.02  # in variances of a cell: what two halves of one real data set show
_LEAST_CLARITY = 0.05  # usual for another tissue; less says only that two classes are alike
_SURE_SIZE = 30  # cells, whose mean is precise enough; counts have no effect far beyond it
_BEST_SHARE, _MOST_SHARE = 0.25, 0.7  # quantiles of the query's cells: its best part, and most

# Each sign's log odds: an intercept, and slopes on log(measure + _OFFSET). They are fitted by
# `python -m benchmarks.transfer_fit`.
_OFFSET = 0.02
Signs = dict[str, tuple[float, dict[str, float]]]
SIGNS: Signs = {
    "deserted": (
        -22.2,
        {"occupancy": -2.2, "misfit_elsewhere": -6.1, "markers_lost": 1.1, "size": 0.7},
    ),
    "displaced": (
        3.6,
        {
            "towards_rival": 2.6,
            "from_home": 4.4,
            "gained": 1.7,
            "crowding": -0.7,
            "markers_lost": 2.2,
            "best_markers_lost": -1.3,
            "size": 1.8,
            "class_size": -0.5,
        },
    ),
    "foreign": (
        4.4,
        {"best_markers_lost": 13.3, "best_unlikeness": 3.9, "misfit": 3.7, "best_clarity": -3.1},
    ),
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
    batch_effect: float  # the misfit that most of the query stays under: near 0 within a study
    measures: dict[str, np.ndarray]  # one value for each group


def novelty(measures: dict[str, np.ndarray]) -> np.ndarray:
    return expit(logsumexp([log_odds(measures, *sign) for sign in SIGNS.values()], axis=0))


def log_odds(measures: dict[str, np.ndarray], base: float, slopes: dict[str, float]) -> np.ndarray:
    return np.sum([s * np.log(measures[name] + _OFFSET) for name, s in slopes.items()], 0) + base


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
    lost, unlike = _markers_lost(known, query, classes), _unlikeness(known, query, classes)
    home, batch_effect = _homes(query, classes, claims[groups, classes]), among(misfit, _MOST_SHARE)
    measures = {
        "occupancy": _occupancy(landed, mix, query.sizes),
        "misfit_elsewhere": elsewhere.clip(_LEAST_MISFIT),
        "towards_rival": _towards_rival(known, metric, query.means - shift, classes, separations),
        "from_home": _from_home(query, metric, home, separations),
        "gained": _gained(query.means, home @ query.means, known.means[classes]),
        "crowding": _crowding(known, query, classes, home),
        "size": query.sizes.clip(max=_SURE_SIZE),
        "class_size": known.sizes[classes].clip(_SURE_SIZE, 10 * _SURE_SIZE),
        "markers_lost": lost,
        "best_markers_lost": np.full(len(groups), among(lost, _BEST_SHARE)),
        "best_unlikeness": np.full(len(groups), among(unlike, _BEST_SHARE)),
        "best_clarity": np.full(len(groups), among(_clarity(distances), 1 - _BEST_SHARE)),
        "misfit": np.full(len(groups), batch_effect),
    }
    return Evidence(classes, batch_effect, measures)


def _clarity(distances: np.ndarray) -> np.ndarray:
    """By what share each group is nearer to one class than to any other."""
    nearest = np.sort(distances, axis=1)[:, :2]
    return (1 - nearest[:, 0] / (nearest[:, -1] + 1e-6)).clip(_LEAST_CLARITY)


def _occupancy(landed: np.ndarray, mix: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Reference cells in each group, over the number expected where its classes really live."""
    members, weights = mix * sizes[:, None], landed * mix
    rates = (weights * landed / (members + 3)).sum(axis=0) / (weights.sum(axis=0) + 1e-6)
    return np.minimum((landed.sum(axis=1) + 1) / (members @ rates + 1), 1)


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
    # The mean of a few cells is far from every group by its own noise.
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


def _gained(means: np.ndarray, homes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The share of the squared gap from home in genes that are above both home and class."""
    gaps = means - homes
    return squared_lengths(gaps.clip(0) * (means > classes)) / (squared_lengths(gaps) + 1e-6)


def _from_home(
    query: Side, metric: Metric, home: np.ndarray, separations: np.ndarray
) -> np.ndarray:
    """Each group's distance from its home, in class separations.

    Both ends are in the query, so no batch effect lies between them.
    """
    contrast = np.eye(len(home)) - home
    scatter = query.scatter(metric)
    gaps = squared_lengths(contrast @ metric(query.means))
    gaps -= scatter * np.square(contrast) @ (1 / (query.sizes - 1).clip(1))
    pairs = separations[np.triu_indices(len(separations), 1)]
    return np.sqrt(gaps.clip(0) / ((np.median(pairs) if len(pairs) else scatter) + 1e-6))


def _markers_lost(known: Side, query: Side, classes: np.ndarray) -> np.ndarray:
    """How far the class's top markers have fallen to their level in other classes, from 0 to 1."""
    rest = (known.means.sum(axis=0) - known.means) / max(len(known.means) - 1, 1)
    variance = (group_means(np.square(known.profiles), known.codes) - known.means**2).clip(0)
    excess = (known.means - rest).clip(1e-9)
    strength = excess**2 / (variance + variance.mean() / 2 + 1e-12)
    strength *= strength >= np.sort(strength, axis=1)[:, -_MARKERS:][:, :1]
    kept = ((query.means - rest[classes]) / excess[classes]).clip(0, 1)
    return np.average(1 - kept, axis=1, weights=strength[classes])


def _unlikeness(known: Side, query: Side, classes: np.ndarray) -> np.ndarray:
    """1 less the Pearson correlation of each group with its class."""
    ours, theirs = (
        unit_rows(means - means.mean(axis=1, keepdims=True)) for means in (query.means, known.means)
    )
    return (1 - (ours * theirs[classes]).sum(axis=1)).clip(0)
