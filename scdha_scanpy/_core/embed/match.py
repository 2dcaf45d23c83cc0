"""Matching one batch's anchors to a target's, and the shift that the matches support.

The gap between two anchors may be a batch effect, or the difference between two types that each
side alone has. A batch effect also moves the batch's other populations, so those are the
witnesses: a gap counts only in the directions, and up to the length, that theirs show.
docs/batches.md describes the method. Lengths are in radii, the root mean square of all cells.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..neighbors.graph import unit_rows
from .anchors import Anchors
from .shift import Shift

_ROUNDS = 3  # of matching, after a first one that only finds the rough shift
_TOLERANCE = 0.1  # in cosine: an anchor this much worse than the best match weighs 1/e
_MUTUAL = 0.3  # the least weight of a pair, if 1 is each other's best match
_DISTINCT = 0.5  # a cosine below which two anchors of one batch are different populations
_APART = 0.7  # of their gaps: witnesses must also be this far from each other
_WITNESS_CELLS, _WITNESS_SHARE = 10, 0.1  # an anchor needs either, of its batch
_RIDGE = 0.09  # radii: a direction in which the witnesses move this far is half believed
_REACH = 2.0  # an anchor may move this many times as far as the witnesses that move least
_LEAST = 0.25  # the quantile of the witnesses that stands for those
_UNEXPLAINED = (
    0.7  # of an anchor's length; a larger rest of its gap, at a cosine of 0.75, is a type
)
_SHORTEST = 0.75  # radii: a dominant type lies near the centre, and is not judged harder for it
_STRUCTURE = 0.12  # of the squared shift: the variance among anchors that both sides must share
_NEGLIGIBLE = 0.1  # radii: a shift that leaves the batches mixed as they are
_WIDTH = 0.15  # of the kernel that smooths the offsets, in cosine distance
_PRIOR = 0.05  # the weight of the whole batch's shift in an anchor's offset, beside its own


@dataclass(frozen=True)
class Match:
    shift: Shift | None  # none if the batch is already where its partners are
    moved: Anchors
    matched: np.ndarray  # for each anchor, whether it has partners
    partners: np.ndarray  # for each of the target's, whether it is one


@dataclass(frozen=True)
class _Pairs:
    """Soft mutual nearest neighbours of each anchor."""

    table: np.ndarray  # anchors by the target's: 1 for each other's best match
    gaps: np.ndarray  # to the mean of its partners
    errors: np.ndarray  # of the gaps, squared


def match(own: Anchors, target: Anchors, radius: float) -> Match | None:
    """How to move `own` onto `target`, or `None` if they do not share two populations."""
    pairs = _pair_up(own, target, 0, 0)
    weights = _weights(own, pairs, pairs.table.max(axis=1) > _MUTUAL)
    offsets = common = weights @ pairs.gaps
    for _ in range(_ROUNDS):
        # Directions are taken from halfway between the two, where neither's offset is shared.
        pairs = _pair_up(own, target, offsets - common / 2, -common / 2)
        regions = unit_rows(own.means + common / 2)
        cosines = regions @ regions.T
        matched, steps = _witnessed(own, pairs, cosines < _DISTINCT, radius)
        if not matched.any():
            return None
        origin, weights = -common / 2, _weights(own, pairs, matched)
        common = weights @ steps
        near = np.exp((cosines - 1) / _WIDTH) * (matched * own.sizes * pairs.table.max(axis=1))
        prior = _PRIOR * own.sizes[:, None]
        offsets = (near @ steps + prior * common) / (near.sum(axis=1, keepdims=True) + prior)
    if not _share_structure(own.means, pairs.gaps, weights):
        return None
    partners = _near_matched(pairs.table[matched])
    matched = _near_matched(pairs.table[:, partners].T) | matched
    if common @ common - weights**2 @ pairs.errors < (_NEGLIGIBLE * radius) ** 2:
        return Match(None, own, matched, partners)
    shift = Shift(*(part.astype(np.float32) for part in (origin, regions, offsets)))
    return Match(shift, Anchors(shift(own.means), own.sizes, own.errors), matched, partners)


def _near_matched(table: np.ndarray) -> np.ndarray:
    """The columns that are about as good a match for some row as its best."""
    return table.max(axis=0) > _MUTUAL**2


def _pair_up(
    own: Anchors, target: Anchors, ours: np.ndarray | float, theirs: np.ndarray | float
) -> _Pairs:
    """With the two sides moved by `ours` and `theirs`. The gaps are those before any move."""
    cosines = unit_rows(own.means + ours) @ unit_rows(target.means + theirs).T
    shortfall = cosines.max(axis=1, keepdims=True) + cosines.max(axis=0) - 2 * cosines
    table = np.exp(-shortfall / _TOLERANCE)
    shares = table * target.sizes
    shares /= shares.sum(axis=1, keepdims=True)
    return _Pairs(table, shares @ target.means - own.means, own.errors + shares**2 @ target.errors)


def _weights(own: Anchors, pairs: _Pairs, among: np.ndarray) -> np.ndarray:
    """They sum to 1 in each row of `among`. By the root of the size, small types count too."""
    weights = among * (np.sqrt(own.sizes) * pairs.table.max(axis=1))
    return weights / weights.sum(axis=-1, keepdims=True).clip(1e-12)


def _witnessed(
    own: Anchors, pairs: _Pairs, distinct: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The anchors whose gaps the others explain, and how far each may move.

    An anchor that fails is no witness either, so the test is repeated until none does.
    """
    gaps, lengths = pairs.gaps, _lengths(pairs.gaps)
    distances = cdist(own.means, own.means, "sqeuclidean") - own.errors - own.errors[:, None]
    distinct = distinct & (distances > (_APART * np.maximum(lengths, lengths[:, None])) ** 2)
    enough = min(_WITNESS_CELLS, _WITNESS_SHARE * own.sizes.sum())
    matched = pairs.table.max(axis=1) > _MUTUAL
    while True:
        witnesses = distinct & matched
        weights = _weights(own, pairs, witnesses)
        explained = _within_span(gaps, weights, (_RIDGE * radius) ** 2)
        explained = _capped(explained, _REACH * _quantile(lengths, weights, _LEAST))
        rest = gaps - explained
        midway = own.means + explained / 2
        # What a batch does to one type alone grows with what it does to all.
        scale = np.maximum(_lengths(midway) * _lengths(midway + rest), _lengths(explained) ** 2)
        allowed = _UNEXPLAINED**2 * scale.clip((_SHORTEST * radius) ** 2) + pairs.errors
        passed = matched & (_lengths(rest) ** 2 < allowed) & (witnesses @ own.sizes >= enough)
        if (passed == matched).all():
            usual = _quantile(_lengths(rest), weights, 0.5)
            return matched, explained + _capped(rest, _REACH * usual)
        matched = passed


def _within_span(gaps: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
    """The ridge regression of each gap on the others, with that row's `weights` as their prior."""
    roots, products = np.sqrt(weights), gaps @ gaps.T
    systems = roots[:, :, None] * products * roots[:, None] + ridge * np.eye(len(gaps))
    return (roots * np.linalg.solve(systems, (roots * products)[..., None])[..., 0]) @ gaps


def _share_structure(means: np.ndarray, gaps: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the matched anchors differ among themselves, alike on both sides, beside the shift.

    Two types alone in their batches match in depth or in the cell cycle, which is far less.
    """
    shift, ours = weights @ gaps, means - weights @ means
    covariance = weights @ (ours * (ours + gaps - shift)).sum(axis=1)
    return bool(covariance >= _STRUCTURE * (shift @ shift))


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _capped(vectors: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return vectors * np.minimum(1, limits / (_lengths(vectors) + 1e-9))[:, None]


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """Of `values`, under each row of `weights`."""
    order = np.argsort(values)
    return values[order][(np.cumsum(weights[:, order], axis=1) >= share).argmax(axis=1)]
