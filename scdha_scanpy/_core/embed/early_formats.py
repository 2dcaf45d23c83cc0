"""How a query is moved onto a model stored in format 1 or 2, whose projections must not change.

Mutual nearest neighbours give the shift. They lie on the facing edges of two clouds, so for
format 2 each region is then centred on the reference.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..neighbors.graph import unit_rows
from ..neighbors.search import nearest
from .model import Model
from .shift import Shift, rows_by_batch

_NEIGHBORS, _MUTUAL_ROUNDS, _ROUNDS, _CELLS = 15, 4, 3, 3_000
_CELLS_PER_REGION = 30
_RIDGE = 10.0  # about this many matched cells move a region halfway to its own shift
_PAIR_COSINE = 0.3
_WIDTH = 0.1  # of the kernel, in cosine distance: about one cell type
_LEAST_COSINE = 0.7  # between two local means; a region further off has no counterpart, and stays
_LEAST_CROWDING = 5  # times chance; a sorted subtype, which must stay where it is, shows 2 or 3


def with_early_batches(
    model: Model,
    values: sparse.csr_array,
    batches: np.ndarray,
    rng: np.random.Generator,
    device: str,
    centred: bool,
) -> Model:
    """As `with_batches`. With `centred`, types left at the edge of their landmarks are moved in."""
    if not len(model.landmarks) or not len(batches):
        return model
    inputs, shifts = model.inputs(values, batches, device), {}
    for batch, rows in rows_by_batch(batches).items():
        shift = _mutual_shift(inputs[rows], model.landmarks, rng)
        shifts[batch] = _settle(shift, inputs[rows], model.landmarks) if centred else shift
    return replace(model, shifts=shifts)


def _mutual_shift(points: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> Shift:
    """The shift that takes `points` to `target`. Both are centred near 0, in random order."""
    from sklearn.cluster import kmeans_plusplus

    points, target = points[:_CELLS], target[:_CELLS]
    origin = points.mean(axis=0) * np.float32(len(points) > 1)
    count = int(np.clip(len(points) // _CELLS_PER_REGION, 1, 100))
    seed = int(rng.integers(2**31))
    regions = kmeans_plusplus(unit_rows(points - origin), count, random_state=seed)[0]
    shift = Shift(origin, regions, np.zeros_like(regions))
    members = shift.memberships(points)
    directions = unit_rows(target)
    for _ in range(_MUTUAL_ROUNDS):
        moved = unit_rows(points + members @ shift.offsets)
        ahead, distance = nearest(directions, _NEIGHBORS, moved)
        reach = nearest(moved, _NEIGHBORS, directions)[1][:, -1]
        mutual = (distance <= reach[ahead] + 1e-4) & (1 - distance**2 / 2 > _PAIR_COSINE)
        pairs = mutual.sum(axis=1).astype(np.float32)
        gaps = np.einsum("ik,ikd->id", mutual.astype(np.float32), target[ahead])
        gaps = gaps / pairs.clip(1)[:, None] - points
        weights = np.minimum(pairs / 3, 1)
        common = weights @ gaps / (weights.sum() + 3)
        weighted = members.T * weights
        ridge = _RIDGE * np.eye(count, dtype=np.float32)
        local = np.linalg.solve(weighted @ members + ridge, weighted @ (gaps - common))
        shift = Shift(origin, regions, (common + local).astype(np.float32))
    return shift


def _settle(shift: Shift, points: np.ndarray, target: np.ndarray) -> Shift:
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
