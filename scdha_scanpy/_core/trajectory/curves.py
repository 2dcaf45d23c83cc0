"""Smooth lines that follow the branches over the cells of a 2-D map."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..neighbors.graph import medoid

_STONES = 300  # cells of a branch through which its line is routed
_GROUND = 10_000  # cells of a branch and its parent that show where a line has some under it
_CROWD = 0.1  # the share of them whose median replaces each, which pulls it to the middle
_TIP = 0.15  # the share of them, earliest or latest, that marks where a branch begins or ends
_TIME_WIDTHS = 2  # widths of the map that the whole of pseudotime counts for
_POINTS = 100  # in a line
_SMOOTHING = 0.015  # of the map's width
_GAP = 0.03  # of the map's width: a line farther than this from those cells crosses a gap


def branch_lines(
    spots: np.ndarray,
    times: np.ndarray,
    codes: np.ndarray,
    parents: np.ndarray,
    gaps: np.ndarray,
    ends: dict[int, int],
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For each branch with cells: its line, and whether each point of that lies on cells.

    `ends` has the cell at which a branch stops, if that is known.
    """
    width = float(np.ptp(spots[np.isfinite(times)], axis=0).max()) or 1
    # Time is a third coordinate, or a line would skip stages that the map puts out of its way.
    places = np.column_stack([spots, _TIME_WIDTHS * width * times]).astype(float)
    cells = {int(code): places[codes == code] for code in np.unique(codes[codes >= 0])}
    stones = {branch: _crowded(_by_time(own, _STONES)) for branch, own in cells.items()}
    entries = {branch: medoid(own[: _tip(own)]) for branch, own in stones.items()}
    lines: dict[int, np.ndarray] = {}
    drawn = {}
    for branch, own in stones.items():
        start, ground, parent = entries[branch], cells[branch], parents[branch]
        while parent >= 0 and parent not in lines:
            parent = parents[parent]
        if parent >= 0:
            start = _nearest(lines[parent], _nearest(stones[parent], start))
            ground = np.vstack([ground, cells[parent]])
        elif branch == 0 and (times == 0).any():
            start = places[np.argmax(times == 0)]
        stop = places[ends[branch]] if branch in ends else medoid(own[-_tip(own) :])
        arms = [entries[arm] for arm in entries if parents[arm] == branch and not gaps[arm]]
        if arms:  # it forks where its arms are nearest
            stop = own[cdist(own[:, :2], np.array(arms)[:, :2]).sum(axis=1).argmin()]
        lines[branch] = _smoothed(_route(start, own, stop), _SMOOTHING * width)
        clearance = KDTree(_by_time(ground, _GROUND)[:, :2]).query(lines[branch][:, :2])[0]
        drawn[branch] = lines[branch][:, :2], clearance <= _GAP * width
    return drawn


def _by_time(places: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the cells, evenly spread over their order in time."""
    order = np.lexsort(places.T)
    return places[order[np.unique(np.linspace(0, len(order) - 1, count).astype(int))]]


def _crowded(spots: np.ndarray) -> np.ndarray:
    near = KDTree(spots).query(spots, np.arange(1, int(_CROWD * len(spots)) + 2))[1]
    return np.median(spots[near], axis=1)


def _tip(spots: np.ndarray) -> int:
    return int(_TIP * len(spots)) + 1


def _nearest(spots: np.ndarray, place: np.ndarray) -> np.ndarray:
    return spots[cdist(spots[:, :2], [place[:2]]).argmin()]


def _route(start: np.ndarray, stones: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """The path with the least sum of squared hops. It keeps to where cells are, and never loops."""
    places = np.vstack([stop, start, stones])
    hops = cdist(places, places, "sqeuclidean") + 1e-6  # to SciPy a length of 0 is no edge
    onward = csgraph.dijkstra(hops, indices=0, return_predecessors=True)[1]
    path = [1]
    while path[-1]:
        path.append(onward[path[-1]])
    return places[path]


def _smoothed(path: np.ndarray, reach: float) -> np.ndarray:
    """Evenly spaced points along `path`, averaged over the distance `reach`. Its ends stay."""
    along = np.append(0, np.linalg.norm(np.diff(path[:, :2], axis=0), axis=1).cumsum())
    even = np.linspace(0, along[-1], _POINTS)
    line = np.column_stack([np.interp(even, along, axis) for axis in path.T])
    mirrored = np.pad(line, ((_POINTS - 1,) * 2, (0, 0)), "reflect", reflect_type="odd")
    sigma = reach / max(even[1], 4 * reach / (_POINTS - 1))
    return gaussian_filter1d(mirrored, sigma, axis=0)[_POINTS - 1 : 1 - _POINTS]
