"""End states: the places where a walk that drifts away from the root gets stuck."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh

from ..neighbors.graph import neighbor_matrix
from ..neighbors.search import nearest
from .walk import Walk, count_neighbors, state_of

MOST_ENDS = 30
_DRIFT = (
    3  # the odds for a usual step forward are then 15 to 1, which sweeps walkers out of mere bulges
)
_DWELL = 3  # lengths of the trajectory for which an end state holds a walker, at least
_APART = 1 / 3  # from the way to any later end, at least, where the embedding's spread is 1
_TIES = 0.1  # the share of a cell's neighbours in an end state from which it joins it
_STRAYS = 0.1  # the share of the cells left out of the search: above a usual rate of doublets
_SURROUNDINGS = 3  # neighbourhoods, which reach beyond a clump of doublets


def strays(points: np.ndarray) -> np.ndarray:
    """The cells that are most isolated beside their surroundings (local outlier factor).

    Doublets lie between types. As shortcuts they make a dead end of the true way, and as leaks
    they drain a rare end state.
    """
    width = count_neighbors(len(points))
    around, distances = nearest(points, _SURROUNDINGS * width)
    radius = distances[:, :width].mean(axis=1) + 1e-9
    isolation = radius / radius[around].mean(axis=1)
    return isolation > np.quantile(isolation, 1 - _STRAYS, method="higher")


def find_ends(walk: Walk) -> list[np.ndarray]:
    """Which cells are in each end state, latest state first. There is always one."""
    traps = sorted(_traps(walk), key=lambda trap: -np.median(walk.clock[trap]))
    if len(traps) < 2:
        return traps or [walk.clock == walk.clock.max()]
    shares = np.full(walk.neighbors.shape, 1 / walk.neighbors.shape[1], np.float32)
    smooth = neighbor_matrix(walk.neighbors, shares) @ walk.points
    rows, columns = sparse.triu(walk.graph).coords
    lengths = np.linalg.norm(smooth[rows] - smooth[columns], axis=1) + 1e-9
    previous = csgraph.dijkstra(
        sparse.csr_matrix((lengths, (rows, columns)), walk.graph.shape),
        directed=False,
        indices=np.flatnonzero(walk.start),
        min_only=True,
        return_predecessors=True,
    )[1]
    ends, passed = [], np.zeros(len(smooth), bool)
    for trap in traps:
        squares = np.square(smooth - walk.points[trap].mean(axis=0)).sum(axis=1)
        # Cells before a gap or a bottleneck hold walkers too, but lie on the way to a later end.
        if not (squares[passed] <= max(walk.points[trap].var(axis=0).sum(), _APART**2)).any():
            ends.append(trap)
            cell = squares.argmin()
            while cell >= 0:
                passed[cell], cell = True, previous[cell]
    return ends


def widened(ends: list[np.ndarray], neighbors: np.ndarray, start: np.ndarray) -> list[np.ndarray]:
    """Add to each state the free cells that have it among their `neighbors`.

    Which few cells form a tip is chance, and should decide neither its name nor who gets there.
    """
    states = np.array(ends)
    ties = states[:, neighbors].sum(axis=2)
    joins = (ties.max(axis=0) >= _TIES * neighbors.shape[1]) & ~states.any(axis=0) & ~start
    return list(states | joins & (ties.argmax(axis=0) == np.arange(len(ends))[:, None]))


def named_ends(walk: Walk, terminals: np.ndarray) -> list[np.ndarray]:
    """The state around each terminal. `terminals` numbers the cells chosen; the others have -1."""
    owner = np.full(len(terminals), -1)
    for number in range(terminals.max() + 1):
        chosen = terminals == number
        state = state_of(chosen, walk.graph)
        if chosen.sum() < walk.neighbors.shape[1]:  # walkers would slip past so few
            state[walk.neighbors[chosen]] = True
        free = (terminals < 0) & (owner < 0) & ~walk.start
        owner[state & (chosen | free)] = number
        if number not in owner:
            owner[chosen] = number
    return [owner == number for number in range(terminals.max() + 1)]


def _traps(walk: Walk) -> list[np.ndarray]:
    """Metastable states, one at a time: each absorbs the walkers in the search for the next.

    The leading eigenvector shows where the last walkers linger, and its value for how long.
    """
    steps = walk.transitions(_DRIFT)
    symmetric = steps.multiply(steps.T).sqrt()  # same eigenvalues, as the walk is reversible
    free = ~walk.start
    traps: list[np.ndarray] = []
    while len(traps) < MOST_ENDS and free.sum() > walk.neighbors.shape[1]:
        cells = np.flatnonzero(free)
        among = symmetric[cells][:, cells]
        if not among.nnz:
            break
        (stay,), vector = eigsh(among, 1, which="LA", v0=np.ones(len(cells)), tol=1e-3)
        if traps and (1 - stay) * _DWELL * walk.length > 1:
            break
        # The peak down to half its height. Two deep traps can share one eigenvector.
        height = abs(vector[:, 0])
        high = np.flatnonzero(height >= height.max() / 2)
        piece = csgraph.connected_components(among[high][:, high], directed=False)[1]
        trap = np.zeros(len(free), bool)
        trap[cells[high[piece == piece[height[high].argmax()]]]] = True
        traps.append(trap)
        free &= ~trap
    return traps
