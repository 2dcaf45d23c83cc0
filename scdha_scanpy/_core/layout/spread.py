"""Giving each cell some room on the map, so that a tight group does not shrink to one dot."""

import numpy as np
from scipy.spatial import KDTree

_ROUNDS, _PUSHERS = 50, 12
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
    near = KDTree(spots).query_ball_point(spots, _SURROUNDINGS * width, return_length=True)
    extra = ((_SMALL_GROUP * count / near) ** 0.25).clip(1)
    radius = width * (np.sqrt(fill / (np.pi * count)) * extra).clip(max=_LARGEST_RADIUS)
    spots, cells = spots.astype(float), np.arange(count)[:, None]
    for _ in range(_ROUNDS):
        distance, index = KDTree(spots).query(spots, min(count, _PUSHERS + 1))
        overlap = (radius[cells] + radius[index] - distance).clip(0)
        push = (spots[cells] - spots[index]) * (overlap / distance.clip(1e-12))[..., None]
        spots = spots + push.sum(axis=1) / 4
    return spots.astype(np.float32)


def _without_far_strays(spots: np.ndarray) -> np.ndarray:
    """Bring lone cells to the edge of the map. The fit drives them off, and the rest shrinks."""
    reach = _SURROUNDINGS / 2 * np.ptp(spots, axis=0).max()
    stray = KDTree(spots).query(spots, _COMPANY + 1)[0][:, -1] > reach
    if stray.mean() > _MOST_STRAYS:
        return spots
    low, high = spots[~stray].min(axis=0), spots[~stray].max(axis=0)
    return spots.clip(low - _EDGE * (high - low), high + _EDGE * (high - low))
