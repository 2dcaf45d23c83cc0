"""Joining batches one by one, each as far as the populations that it shares show it must move."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from .anchors import find_anchors
from .match import match
from .shift import Shift, rows_by_batch

_TRIES = 2  # for each batch before it stays where it is: later batches may bring its partners


@dataclass(frozen=True)
class Alignment:
    shifts: dict[int, Shift] = field(default_factory=dict)  # of the batches that move
    matched: dict[int, float] = field(default_factory=dict)  # the share of cells with partners


def align_batches(
    points: np.ndarray, batches: np.ndarray, rng: np.random.Generator, first: int | None = None
) -> Alignment:
    """Join each batch, largest first, to those before it. `points` are centred and shuffled.

    The first stays where it is. So does a batch that finds no partners, and others may join it.
    """
    rows = rows_by_batch(batches)
    if len(rows) < 2:
        return Alignment()
    order = sorted(rows, key=lambda batch: (batch != first, -len(rows[batch])))
    anchors = {batch: find_anchors(points[rows[batch]], rng) for batch in order}
    target, radius, shifts = anchors[order[0]], _radius(points), {}
    owners, paired = np.full(len(target.sizes), order[0]), np.zeros(len(target.sizes), bool)
    waiting = deque((batch, 1) for batch in order[1:])
    while waiting:
        batch, tries = waiting.popleft()
        own, found = anchors[batch], match(anchors[batch], target, radius)
        if found is None and tries < _TRIES and waiting:
            waiting.append((batch, tries + 1))
            continue
        matched = np.zeros(len(own.sizes), bool)
        if found is not None:
            own, matched, paired = found.moved, found.matched, paired | found.partners
            shifts |= {batch: found.shift} if found.shift else {}
        target += own
        owners, paired = np.append(owners, [batch] * len(matched)), np.append(paired, matched)
    shares = np.bincount(owners, target.sizes * paired) / np.bincount(owners, target.sizes).clip(1)
    return Alignment(shifts, {batch: float(shares[batch]) for batch in rows})


def align_onto(
    landmarks: np.ndarray, points: np.ndarray, batches: np.ndarray, rng: np.random.Generator
) -> Alignment:
    """Move each batch of the shuffled `points` onto a reference's `landmarks`."""
    target, radius, shifts, shares = find_anchors(landmarks, rng), _radius(landmarks), {}, {}
    for batch, rows in rows_by_batch(batches).items():
        own = find_anchors(points[rows], rng)
        found = match(own, target, radius)
        shares[batch] = float(np.average(found.matched, weights=own.sizes)) if found else 0.0
        shifts |= {batch: found.shift} if found and found.shift else {}
    return Alignment(shifts, shares)


def _radius(points: np.ndarray) -> float:
    return float(np.sqrt(np.square(points).sum(axis=1).mean())) + 1e-9
