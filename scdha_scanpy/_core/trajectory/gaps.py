"""Gaps between groups of cells: those that a lineage crosses, and those that it does not."""

import numpy as np
from scipy.sparse import csgraph

from ..neighbors.graph import neighbor_matrix
from ..neighbors.search import nearest
from .walk import LEAST_NEIGHBORS, count_neighbors

# A stage of a time series is small beside the whole data, and only a few neighbourhoods wide.
_STAGE_SPREAD = 2 / 3  # of all cells' spread, at most: under half of their variance
_STAGE_WIDTH = 2  # its spread in radii of a neighbourhood, at most; a round cloud has about 1


def find_pieces(points: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's piece of the data, and for each piece whether a lineage from `roots` gets there.

    Cells that show a path of their own end where it ends, and no gap is crossed from them. Separate
    stages show none, so a time series goes on to the nearest piece. The roots' pieces count as one.
    """
    neighbors, distances = nearest(points, count_neighbors(len(points)))
    piece = _pieces(points, neighbors, float(np.median(distances[:, -1])))
    cells = [piece == number for number in range(piece.max() + 1)]
    is_stage = np.array(
        [
            _spread(points[own])
            <= min(_STAGE_SPREAD * _spread(points), _STAGE_WIDTH * np.median(distances[own, -1]))
            for own in cells
        ]
    )
    reached = np.isin(np.arange(len(cells)), piece[roots])
    while is_stage[reached].all() and not reached.all():
        beyond = np.flatnonzero(~reached[piece])
        across = nearest(points[reached[piece]], 1, points[beyond])[1][:, 0]
        reached[piece[beyond[across.argmin()]]] = True
    return np.where(np.isin(piece, piece[roots]), piece[roots[0]], piece), reached


def _pieces(points: np.ndarray, neighbors: np.ndarray, radius: float) -> np.ndarray:
    """Groups within which mutual neighbours lead from any cell to any other.

    A doublet has neighbours on both sides of a gap, but is not theirs, so it joins none. Such lone
    cells go with the nearest group. A gap narrower than `radius` is a chance of sampling.
    """
    directed = neighbor_matrix(neighbors, np.ones(neighbors.shape))
    piece = csgraph.connected_components(directed.multiply(directed.T), directed=False)[1]
    core = np.flatnonzero(np.bincount(piece)[piece] >= LEAST_NEIGHBORS)
    if len(np.unique(piece[core])) < 2:
        return np.zeros(len(points), np.intp)
    inner, piece = points[core], np.unique(piece[core], return_inverse=True)[1]
    joined = np.eye(piece.max() + 1, dtype=bool)
    for number in range(len(joined)):
        here, there = np.flatnonzero(piece == number), np.flatnonzero(piece != number)
        across, distance = (found[:, 0] for found in nearest(inner[there], 1, inner[here]))
        shore = distance.argsort(kind="stable")[:LEAST_NEIGHBORS]
        facing = there[across[shore]]
        # Between the means of the two shores, since noise adds to every distance between cells.
        if np.linalg.norm((inner[here[shore]] - inner[facing]).mean(axis=0)) < radius:
            joined[number, piece[facing[0]]] = True
    piece = csgraph.connected_components(joined, directed=False)[1][piece]
    return piece[nearest(inner, 1, points)[0][:, 0]]


def _spread(points: np.ndarray) -> float:
    return float(np.sqrt(points.var(axis=0).sum()))
