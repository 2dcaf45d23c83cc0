"""Centring a projected batch on the reference, after the shift along mutual neighbours.

Mutual neighbours lie on the facing edges of two clouds, so that shift only makes the clouds touch.
All cells of a stimulated type then have the same few reference cells as their nearest: hubs.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ..neighbors.graph import unit_rows
from ..neighbors.search import nearest
from .align import Shift

_ROUNDS, _CELLS = 3, 3_000
_WIDTH = 0.1  # of the kernel, in cosine distance: about one cell type
_LEAST_COSINE = 0.7  # between two local means; a region further off has no counterpart, and stays
_LEAST_CROWDING = 5  # times chance; a sorted subtype, which must stay where it is, shows 2 or 3


def settle(shift: Shift, points: np.ndarray, target: np.ndarray) -> Shift:
    """Each region that crowds on hubs moves until both sides have the same mean around it."""
    points = points[:_CELLS]
    members, crowded = shift.memberships(points), None
    for _ in range(_ROUNDS):
        moved = points + members @ shift.offsets
        centres = unit_rows(members.T @ moved)
        near = [softmax(centres @ unit_rows(side).T / _WIDTH, axis=1) for side in (moved, target)]
        if crowded is None:
            crowded = _crowding(moved, target, *near) > _LEAST_CROWDING
        ours, theirs = near[0] @ moved, near[1] @ target
        alike = (unit_rows(ours) * unit_rows(theirs)).sum(axis=1) > _LEAST_COSINE
        shift = replace(shift, offsets=shift.offsets + (theirs - ours) * (crowded & alike)[:, None])
    return shift


def _crowding(
    points: np.ndarray, target: np.ndarray, ours: np.ndarray, theirs: np.ndarray
) -> np.ndarray:
    """How many others share a point's nearest target, over chance, under each pair of kernels."""
    chosen = nearest(unit_rows(target), 1, unit_rows(points))[0][:, 0]
    chance = 1 + np.square(theirs).sum(axis=1) / np.square(ours).sum(axis=1)
    return ours @ (np.bincount(chosen)[chosen] - 1) / chance
