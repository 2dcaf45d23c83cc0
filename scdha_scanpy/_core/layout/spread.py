"""Giving each cell some room on the map, so that a tight group does not shrink to one dot."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..compute.runtime import n_workers

_SEARCHES, _ROUNDS, _PUSHERS = 5, 6, 10  # the pushers are found again after a few rounds
_STEP = 0.35  # of an overlap, by which a cell gives way in one round
_PROBES = 300  # cells from which the size of a cell's own group is estimated
_SURROUNDINGS = 0.1  # of the map's width: the cells this near count as a cell's own group
_SMALL_GROUP = 0.2  # of all cells; the cells of smaller groups get more room each
_COMPANY, _MOST_STRAYS = 4, 0.02  # a stray has fewer cells around it, and strays are few
_EDGE = 0.04  # of the map's sides: strays may lie this far outside the other cells
_LARGEST_RADIUS = 0.0055  # of the map's width: about that of the largest dot that is drawn


def spread(spots: np.ndarray, fill: float) -> np.ndarray:
    """Push apart the cells that are closer than discs covering the share `fill` of the map.

    Only near neighbours push, a little in each round, so a group swells and keeps its order.
    """
    spots = _without_far_strays(spots)
    count, width = len(spots), np.sqrt(np.ptp(spots, axis=0).prod())
    probes = spots[:: count // _PROBES + 1]
    near = (cdist(spots, probes, "sqeuclidean") < (_SURROUNDINGS * width) ** 2).mean(axis=1)
    extra = ((_SMALL_GROUP / np.maximum(near, 1 / len(probes))) ** 0.25).clip(1)
    radius = width * (np.sqrt(fill / (np.pi * count)) * extra).clip(max=_LARGEST_RADIUS)
    radius, places = radius.astype(np.float32), np.array(spots.T, np.float32, order="C")
    for _ in range(_SEARCHES):
        tree = KDTree(places.T, 32, balanced_tree=False)
        index = tree.query(places.T, min(count, _PUSHERS + 1), workers=n_workers())[1]
        index = np.ascontiguousarray(index[:, 1:].T)
        room = radius + radius[index]
        for _ in range(_ROUNDS):
            gaps = places[:, None] - places.take(index, axis=1)
            distance = np.sqrt(gaps[0] * gaps[0] + gaps[1] * gaps[1]) + np.float32(1e-12)
            gaps *= (room / distance - 1).clip(0)
            places += gaps.sum(axis=1) * np.float32(_STEP)
    return places.T.copy()


def _without_far_strays(spots: np.ndarray) -> np.ndarray:
    """Bring lone cells to the edge of the map. The fit drives them off, and the rest shrinks."""
    reach = _SURROUNDINGS / 2 * np.ptp(spots, axis=0).max()
    stray = KDTree(spots).query(spots, _COMPANY + 1)[0][:, -1] > reach
    if stray.mean() > _MOST_STRAYS:
        return spots
    low, high = spots[~stray].min(axis=0), spots[~stray].max(axis=0)
    return spots.clip(low - _EDGE * (high - low), high + _EDGE * (high - low))
