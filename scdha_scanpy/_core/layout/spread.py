"""Giving each cell some room on the map, so that a tight group does not shrink to one dot."""

import numpy as np
from scipy.spatial import KDTree

_ROUNDS, _PUSHERS = 50, 12
_SURROUNDINGS = 0.1  # of the map's width: the cells this near count as a cell's own group
_SMALL_GROUP = 0.2  # of all cells; the cells of smaller groups get more room each
_LARGEST_RADIUS = 0.0055  # of the map's width: about that of the largest dot that is drawn


def spread(spots: np.ndarray, fill: float) -> np.ndarray:
    """Push apart the cells that are closer than discs covering the share `fill` of the map.

    Only near neighbours push, a little in each round, so a group swells and keeps its order.
    """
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
