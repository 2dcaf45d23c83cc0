"""Matching one batch's anchors to a target's, and the shift that the matches support.

The gap between two anchors may be a batch effect, or the difference between two types that each
side alone has. A batch effect also moves the batch's other populations, so those are the
witnesses: a gap counts only in the directions, and up to the length, that theirs show.
docs/batches.md describes the method. A radius is the root mean square length of all cells.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..neighbors.graph import unit_rows
from .anchors import Anchors
from .shift import Shift

# Pairs.
_ROUNDS = 2  # of matching, after a first one that only finds the rough shift
_TOLERANCE = 0.1  # in cosine: an anchor this much worse than the best match weighs 1/e
_MUTUAL = 0.3  # the least weight of a pair, if 1 is each other's best match
_PARTNER_CELLS, _PARTNER_SHARE = 15, 0.25  # of an anchor's: a few doublets are no counterpart
_CLEAR = 0.17  # in cosine: a clear match's lead over the best in another population
# Witnesses.
_DISTINCT = 0.5  # a cosine below which two anchors of one batch are different populations
_APART = 0.7  # of their gaps: witnesses must also be this far from each other
_WITNESS_CELLS, _WITNESS_SHARE = 50, 0.1  # either is more than a type's doublets and outliers
_RIDGE = 0.09  # radii: a direction in which the witnesses move this far is half believed
_LEAST = 0.25  # the quantile of the witnesses that stands for those that move least
_REACH = 2.0  # an anchor may move this many times as far as those
_UNEXPLAINED = 0.7  # of an anchor's length: a larger rest of its gap, a cosine of 0.75, is a type
_INTERACTION = 1.4  # of the witnesses' gaps: the rest that a clear match may have
# The whole batch.
_STRUCTURE = 0.12  # of the squared shift: the variance among anchors that both sides must share
_LONG = 0.3  # radii; a longer shift could as well lead along a lineage, and needs one of:
_MOST, _ALIKE = 0.6, 0.85  # partners for this share of the cells, or this correlation of the sides
_NEGLIGIBLE = 0.1  # radii: batches this close are mixed as they are
_WIDTH = 0.15  # of the kernel that spans one population, in cosine distance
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
    strength: np.ndarray  # the largest in each row; less where the partners are few
    gaps: np.ndarray  # to the mean of its partners, before any shift
    errors: np.ndarray  # of the gaps, squared
    clear: np.ndarray  # whether no other population of the target is nearly as close


def match(own: Anchors, target: Anchors, radius: float, farthest: float = np.inf) -> Match | None:
    """How to move `own` onto `target`, or `None` if they do not share two populations.

    It is `None` too if the whole batch would have to move more than `farthest`.
    """
    pairs = _pair_up(own, target, np.zeros_like(own.means[0]))
    common = _weights(own, pairs, pairs.strength > _MUTUAL) @ pairs.gaps
    for _ in range(_ROUNDS):
        # Only the whole batch's shift guides the search, or a wrong pair would confirm itself.
        pairs, origin = _pair_up(own, target, common), -common / 2
        regions = unit_rows(own.means - origin)
        theirs = unit_rows(own.means + pairs.gaps + origin)
        cosines = regions @ regions.T
        near = np.exp((cosines - 1) / _WIDTH) * (own.sizes * pairs.strength)
        distinct = np.maximum(cosines, theirs @ theirs.T) < _DISTINCT
        matched, steps = _witnessed(own, pairs, distinct, near, radius)
        if not matched.any():
            return None
        weights = _weights(own, pairs, matched)
        common = weights @ steps
    length, share = np.linalg.norm(common), np.average(matched, weights=own.sizes)
    covariance, correlation = _agreement(own.means, own.means + pairs.gaps, weights)
    # Two types alone in their batches agree in depth or in the cell cycle, which is far less.
    if length > farthest or covariance < _STRUCTURE * length**2:
        return None
    if length > _LONG * radius and share < _MOST and correlation < _ALIKE:
        return None
    near, prior = near * matched, _PRIOR * own.sizes[:, None]
    offsets = (near @ steps + prior * common) / (near.sum(axis=1, keepdims=True) + prior)
    # Anchors beside a matched pair, in the same population, count as having partners too.
    partners = pairs.table[matched].max(axis=0) > _MUTUAL**2
    matched = near.sum(axis=1) > prior[:, 0]
    noise = weights**2 @ np.maximum(pairs.errors, _lengths(steps - common) ** 2)
    if length**2 - 2 * noise < (_NEGLIGIBLE * radius) ** 2:
        return Match(None, own, matched, partners)
    shift = Shift(origin.astype(np.float32), regions.astype(np.float32), offsets.astype(np.float32))
    return Match(shift, Anchors(shift(own.means), own.sizes, own.errors), matched, partners)


def _pair_up(own: Anchors, target: Anchors, shift: np.ndarray) -> _Pairs:
    """Each side goes half of `shift`, so that neither's offset adds to all the cosines."""
    directions = unit_rows(target.means - shift / 2)
    cosines = unit_rows(own.means + shift / 2) @ directions.T
    best = cosines.max(axis=1)
    rivals = directions[cosines.argmax(axis=1)] @ directions.T < _DISTINCT
    clear = best - np.where(rivals, cosines, -1).max(axis=1) > _CLEAR
    table = np.exp((2 * cosines - best[:, None] - cosines.max(axis=0)) / _TOLERANCE)
    shares = table * target.sizes
    shares /= shares.sum(axis=1, keepdims=True)
    gaps, errors = shares @ target.means - own.means, own.errors + shares**2 @ target.errors
    wanted = np.minimum(_PARTNER_CELLS, _PARTNER_SHARE * own.sizes)
    strength = table.max(axis=1) * np.minimum(1, table @ target.sizes / wanted) ** 2
    return _Pairs(table, strength, gaps, errors, clear)


def _weights(own: Anchors, pairs: _Pairs, among: np.ndarray) -> np.ndarray:
    """They sum to 1 in each row of `among`. By the root of the size, small types count too."""
    weights = among * (np.sqrt(own.sizes) * pairs.strength)
    return weights / weights.sum(axis=-1, keepdims=True).clip(1e-12)


def _witnessed(
    own: Anchors, pairs: _Pairs, distinct: np.ndarray, near: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The anchors whose gaps the `distinct` ones explain, and how far each may move.

    A population, weighted by `near`, stands or falls as a whole. An anchor that fails is no
    witness either, so the test is repeated until none does.
    """
    gaps, lengths = pairs.gaps, _lengths(pairs.gaps)
    distances = cdist(own.means, own.means, "sqeuclidean") - own.errors - own.errors[:, None]
    distinct = distinct & (distances > (_APART * np.maximum(lengths, lengths[:, None])) ** 2)
    enough = min(_WITNESS_CELLS, _WITNESS_SHARE * own.sizes.sum())
    remoteness = _lengths(own.means + gaps / 2) + 1e-9
    matched = mutual = pairs.strength > _MUTUAL
    while True:
        witnesses = distinct & matched
        weights = _weights(own, pairs, witnesses)
        explained = _within_span(gaps, weights, (_RIDGE * radius) ** 2)
        explained = _capped(explained, _REACH * _quantile(lengths, weights, _LEAST))
        rest, midway = gaps - explained, own.means + explained / 2
        usual = _UNEXPLAINED**2 * _lengths(midway) * _lengths(midway + rest)
        # What a batch does to one type alone grows with what it does to the others.
        interaction = _INTERACTION * _quantile(lengths / remoteness, weights, _LEAST) * remoteness
        allowed = np.maximum(usual, pairs.clear * interaction**2) + pairs.errors
        passed = matched & (_lengths(rest) ** 2 < allowed) & (witnesses @ own.sizes >= enough)
        passed &= 2 * near @ passed >= near @ mutual
        if (passed == matched).all():
            limits = _REACH * _quantile(_lengths(rest), weights, 0.5)
            return matched, explained + _capped(rest, limits)
        matched = passed


def _within_span(gaps: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
    """The ridge regression of each gap on the others, with that row's `weights` as their prior."""
    roots, products = np.sqrt(weights), gaps @ gaps.T
    systems = roots[:, :, None] * products * roots[:, None] + ridge * np.eye(len(gaps))
    return (roots * np.linalg.solve(systems, (roots * products)[..., None])[..., 0]) @ gaps


def _agreement(ours: np.ndarray, theirs: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The covariance and correlation of paired points, summed over coordinates."""
    sides = [(side - weights @ side) * np.sqrt(weights)[:, None] for side in (ours, theirs)]
    covariance = float(np.vdot(*sides))
    return covariance, covariance / (float(np.prod(np.linalg.norm(sides, axis=(1, 2)))) + 1e-12)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _capped(vectors: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return vectors * np.minimum(1, limits / (_lengths(vectors) + 1e-9))[:, None]


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """Of `values`, under each row of `weights`."""
    order = np.argsort(values)
    return values[order][(np.cumsum(weights[:, order], axis=1) >= share).argmax(axis=1)]
