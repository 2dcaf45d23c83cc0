"""Joining batches, each as far as the populations that it shares show that it must move."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..neighbors.graph import unit_rows
from ..neighbors.search import nearest
from .anchors import Anchors, find_anchors
from .match import match
from .shift import Shift, apply_shifts, rows_by_batch

_TARGET = 300  # anchors; past this, only those with no partner are added, and time stays linear
_NEIGHBORS, _MIXED = 10, 0.05  # a batch with this share of its neighbours in others is among them
_NEAR = 0.7  # radii: the longest shift of the first pass. Donors are nearer, protocols farther


@dataclass(frozen=True)
class Alignment:
    shifts: dict[int, Shift] = field(default_factory=dict)  # of the batches that move
    matched: dict[int, float] = field(default_factory=dict)  # the share of cells with partners


@dataclass(frozen=True)
class _Joined:
    shifts: dict[int, Shift]
    groups: np.ndarray  # for each cell, the batch that stayed in place for it
    paired: np.ndarray  # for each cell, whether it has partners


def align_batches(
    points: np.ndarray, batches: np.ndarray, rng: np.random.Generator, first: int | None = None
) -> Alignment:
    """Move the batches onto `first`, by default the largest. `points` are centred and shuffled.

    Batches that are near each other are joined first, and then the groups that they form. So a
    batch takes a short way where there is one, and a long way rests on a whole group's evidence.
    """
    rows = rows_by_batch(batches)
    if len(rows) < 2:
        return Alignment()
    radius = _radius(points)
    near = _join(points, batches, first, radius, _NEAR * radius, rng)
    shifts, paired = near.shifts, near.paired
    if np.ptp(near.groups):
        moved = apply_shifts(points.copy(), batches, shifts)
        far = _join(moved, near.groups, first, radius, np.inf, rng)
        paired = paired | far.paired
        for batch, own in rows.items():
            if then := far.shifts.get(int(near.groups[own[0]])):
                shifts[batch] = replace(shifts[batch], then=then) if batch in shifts else then
    return Alignment(shifts, {batch: float(paired[own].mean()) for batch, own in rows.items()})


def _join(
    points: np.ndarray,
    batches: np.ndarray,
    first: int | None,
    radius: float,
    farthest: float,
    rng: np.random.Generator,
) -> _Joined:
    """Each batch, largest first, onto all those before it. With no match it starts a new group."""
    rows, groups = rows_by_batch(batches), batches.copy()
    shifts: dict[int, Shift] = {}
    target: Anchors | None = None
    homes = np.empty(len(points), np.intp)  # each cell's anchor, counted over all batches
    paired, owners = np.zeros(len(points), bool), np.zeros(len(points), np.intp)  # by anchor
    count, kept = 0, np.empty(0, np.intp)  # `kept` numbers the anchors of the target
    for batch in sorted(rows, key=lambda batch: (batch != first, -len(rows[batch]))):
        cells = points[rows[batch]]
        own, group = find_anchors(cells, rng), batch
        numbers, count = count + np.arange(len(own.sizes)), count + len(own.sizes)
        homes[rows[batch]] = numbers[(cells @ unit_rows(own.means).T).argmax(axis=1)]
        if target is not None and (found := match(own, target, radius, farthest)):
            group = int(np.bincount(owners[kept], target.sizes * found.partners).argmax())
            own, paired[numbers], paired[kept[found.partners]] = found.moved, found.matched, True
            shifts |= {batch: found.shift} if found.shift else {}
        owners[numbers] = groups[rows[batch]] = group
        new = ~paired[numbers] | (len(kept) < _TARGET)
        target = own if target is None else target + own[new]
        kept = np.append(kept, numbers[new])
    return _Joined(shifts, groups, paired[homes])


def align_onto(
    landmarks: np.ndarray, points: np.ndarray, batches: np.ndarray, rng: np.random.Generator
) -> Alignment:
    """Move each batch of the shuffled `points` onto a reference's `landmarks`."""
    target, radius, shares = find_anchors(landmarks, rng), _radius(landmarks), {}
    shifts: dict[int, Shift] = {}
    for batch, rows in rows_by_batch(batches).items():
        own = find_anchors(points[rows], rng)
        found = match(own, target, radius)
        shares[batch] = float(np.average(found.matched, weights=own.sizes)) if found else 0.0
        shifts |= {batch: found.shift} if found and found.shift else {}
    return Alignment(shifts, shares)


def mixed_cells(latents: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Which cells are in a batch that mixes with others in these aligned `latents`.

    Only those may move when a part of the data is embedded again. There the witnesses are gone,
    such as the immune cells which showed that two patients' tumours differ.
    """
    if not np.ptp(batches):
        return np.ones(len(batches), bool)
    foreign = (batches[nearest(latents, _NEIGHBORS)[0]] != batches[:, None]).mean(axis=1)
    return (np.bincount(batches, foreign) >= _MIXED * np.bincount(batches))[batches]


def _radius(points: np.ndarray) -> float:
    return float(np.sqrt(np.square(points).sum(axis=1).mean())) + 1e-9
