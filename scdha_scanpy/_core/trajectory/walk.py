"""A random walk over neighbouring cells that drifts away from the root."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu
from scipy.special import expit

from ..neighbors.graph import shared_neighbors
from ..neighbors.search import nearest

LEAST_NEIGHBORS = 10  # with fewer, the cells of one embryo or plate close up into an island
_TIME_SPREAD = 0.75  # of pseudotime as one more coordinate, where the embedding's spread is 1
_SURVIVAL = 0.9  # of a step, for the clock's walker: the clock then rises by about 0.45 a step
# A step's odds against its reverse are exp(2 x drift x the clock's rise): here, usually 5 to 2.
# With much more, the latest end state would draw walkers out of its sisters' branches.
_FATE_DRIFT = 1
_PATIENCE = 10  # lengths of the trajectory, after which a walker that is stuck gives up


@dataclass(frozen=True)
class Walk:
    points: np.ndarray
    neighbors: np.ndarray  # of each cell, nearest first
    graph: sparse.coo_array  # symmetric and in one piece
    start: np.ndarray  # whether a cell is in the root state
    clock: np.ndarray  # 0 in the root state, and rising with the distance from it

    @cached_property
    def _rises(self) -> np.ndarray:
        return self.clock[self.graph.col] - self.clock[self.graph.row]

    @cached_property
    def length(self) -> float:
        """From the root to the latest cell, in steps of the usual size."""
        step = np.sqrt(np.average(np.square(self._rises), weights=self.graph.data))
        return max(1, float(self.clock.max() / (step or 1)))

    def transitions(self, drift: float) -> sparse.csr_array:
        """The chance of each step, by Barker's rule: the walk is reversible, and the clock its
        potential. The bias is bounded, so a weak edge stays weak however far ahead it leads."""
        return _stochastic(self.graph, expit(2 * drift * self._rises))

    def absorption(self, states: list[np.ndarray]) -> np.ndarray:
        """Cells by `states`: the chance that a walk from the cell reaches that state first."""
        targets = np.column_stack(states).astype(float)
        moving = (1 - 1 / (_PATIENCE * self.length)) * ~targets.any(axis=1)
        system = sparse.eye_array(len(targets)) - sparse.diags_array(moving) @ self.transitions(
            _FATE_DRIFT
        )
        # Diagonally dominant: it needs no pivoting, so the ordering can keep the factors sparse.
        factors = splu(system.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        return factors.solve(targets).clip(np.finfo(float).tiny)


def count_neighbors(n_cells: int) -> int:
    return max(LEAST_NEIGHBORS, int(np.sqrt(n_cells) / 2))


def forward_walk(
    points: np.ndarray,
    times: np.ndarray,
    is_root: np.ndarray,
    width: int | None = None,
    weights: np.ndarray | None = None,
) -> Walk:
    """`width` is the number of each cell's neighbours, and `weights` scale each cell's edges."""
    # On the sphere that an embedding lies on, the last stage can curve back towards the first.
    # With pseudotime as a coordinate such cells part, while the parallel tracks of batches meet.
    timed = np.column_stack([points, _TIME_SPREAD * times / (times.std() or 1)]).astype(np.float32)
    neighbors = nearest(timed, width or count_neighbors(len(points)))[0]
    graph = _bridged(shared_neighbors(neighbors).astype(float), timed, neighbors.shape[1])
    if weights is not None:
        graph.data *= weights[graph.row] * weights[graph.col]
    start = state_of(is_root, graph)
    return Walk(timed, neighbors, graph, start, _clock(_stochastic(graph), start))


def state_of(chosen: np.ndarray, graph: sparse.coo_array) -> np.ndarray:
    """One cell with its closest neighbours, or a group without its strays among other cells."""
    around = _stochastic(graph) @ chosen.astype(float)
    score = around / around.max() + chosen / 2
    return score >= score.max() / 2


def _stochastic(graph: sparse.coo_array, bias: np.ndarray | float = 1) -> sparse.csr_array:
    weights = graph.data * bias
    totals = np.bincount(graph.row, weights)
    return sparse.csr_array((weights / totals[graph.row], graph.coords), graph.shape)


def _clock(steps: sparse.csr_array, start: np.ndarray) -> np.ndarray:
    """Minus the log of the chance that a short-lived walker gets from each cell to the root.

    That is a soft minimum over all paths. Unlike the shortest path, one stray edge hardly moves it.
    """
    reach = start.astype(float)
    for _ in range(len(start)):
        before, reach = reach, np.where(start, 1, _SURVIVAL * (steps @ reach))
        if (reach <= 1.01 * before).all():
            break
    return -np.log(reach.clip(np.finfo(float).tiny))


def _bridged(graph: sparse.csr_array, points: np.ndarray, width: int) -> sparse.coo_array:
    """Join each loose piece to the cells nearest to it, by `width` weak edges."""
    while (pieces := csgraph.connected_components(graph, directed=False)[1]).any():
        inside = pieces == np.bincount(pieces).argmin()
        here, there = np.flatnonzero(inside), np.flatnonzero(~inside)
        across, distance = nearest(points[there], 1, points[here])
        closest = np.argsort(distance[:, 0], kind="stable")[:width]
        ends = here[closest], there[across[closest, 0]]
        bridge = sparse.csr_array((np.full(len(closest), 1 / width**2), ends), graph.shape)
        graph = graph + bridge + bridge.T
    return sparse.coo_array(graph)
