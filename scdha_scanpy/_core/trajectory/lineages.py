"""From an embedding and a root to pseudotime, end states, fate probabilities and branches."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

from ..compute.pca import compactor
from ..compute.runtime import parallel
from ..neighbors.graph import neighbor_matrix
from ..neighbors.landmarks import Landmarks, choose_landmarks, extend
from .branches import Branches, grow_tree
from .ends import find_ends, named_ends
from .pseudotime import ROOTS, order_cells
from .walk import Walk, forward_walk

_LANDMARKS = 4_000
_REPEATS = 4  # of the search for end states, at least; one for each member
_REPEATED_SHARE = 0.8  # of the cells, in each
_EARLY = 0.05  # the quantile of a branch's pseudotime that is given as its start


@dataclass(frozen=True)
class Lineages:
    times: np.ndarray
    fates: np.ndarray  # cells by end states
    codes: np.ndarray  # each cell's branch, or -1 if it leads to none of the terminals given
    root: int
    ends: list[np.ndarray]  # the cells of each end state, most typical first
    tree: Branches
    starts: np.ndarray  # the pseudotime at which each branch begins
    gaps: np.ndarray  # whether it leads across a gap with no cells
    support: np.ndarray  # the share of the repeats that find it


def trace(
    points: np.ndarray,
    n_members: int,
    is_root: np.ndarray,
    terminals: np.ndarray | None,
    order: np.ndarray,
    seed: int,
    device: str = "cpu",
) -> Lineages:
    """`terminals` numbers the cells of each given end state from 0, and has -1 for the others."""
    marks = _landmarks(points, is_root, terminals, order)
    index, sample = marks.index, marks.points[marks.index]
    members = [compactor(one)(one) for one in np.split(points[index], n_members, axis=1)]
    times, root = order_cells(sample, members, is_root[index], seed)

    walk = forward_walk(sample, times, is_root[index])
    ends = find_ends(walk) if terminals is None else named_ends(walk, terminals[index])
    repeats = _repeats(members, times, is_root[index], seed) if len(ends) > 1 else []
    reached = (
        walk.absorption(ends) if repeats or terminals is not None else np.ones((len(index), 1))
    )
    if repeats and terminals is None:
        # An end that most repeats miss hangs on a few chance edges.
        hits = np.bincount(np.concatenate([_matches(reached, found) for found in repeats]))
        confirmed = np.flatnonzero(hits >= min(len(repeats) / 2, hits.max()))
        if len(confirmed) < len(ends):
            ends = [ends[number] for number in confirmed]
            reached = walk.absorption(ends)
    arrives = reached.sum(axis=1)
    fates = reached / arrives[:, None]
    # Each of two forks blurs the probabilities over a neighbourhood.
    tree, codes = grow_tree(fates, walk.clock, least=2 * walk.neighbors.shape[1])
    if terminals is not None:
        codes[arrives < arrives[walk.start].mean() / 2] = -1
    codes[walk.start] = 0
    for branch, end in enumerate(ends, start=len(tree.parents) - len(ends)):
        codes[end] = branch
    codes[root] = 0

    votes = [tree.forks_among(_matches(fates, found)) for found in repeats]
    on = [np.flatnonzero(codes == branch) for branch in range(len(tree.parents))]
    starts = [np.quantile(times[cells], _EARLY) if len(cells) else np.nan for cells in on[1:]]
    all_times, all_fates, all_codes = extend(
        marks, times.astype(np.float32), fates.astype(np.float32), codes, device=device
    )
    return Lineages(
        all_times.clip(0, 1),
        all_fates.clip(0, 1),
        all_codes,
        int(index[root]),
        [index[_most_typical_first(sample, end)] for end in ends],
        tree,
        np.array([0, *starts], float),
        _gaps(walk, tree, on),
        np.mean(votes, axis=0) if votes else np.ones(1),
    )


def _landmarks(
    points: np.ndarray, is_root: np.ndarray, terminals: np.ndarray | None, order: np.ndarray
) -> Landmarks:
    """The usual landmarks, and before them some cells of the root and of each terminal."""
    groups = [is_root[order]]
    if terminals is not None:
        groups += [terminals[order] == number for number in range(terminals.max() + 1)]
    chosen = np.concatenate([order[group][:ROOTS] for group in groups])
    drawn = choose_landmarks(points, order, _LANDMARKS)
    index = np.concatenate([chosen, drawn.index[~np.isin(drawn.index, chosen)]])
    return Landmarks(index, 0, drawn.points)


def _most_typical_first(points: np.ndarray, state: np.ndarray) -> np.ndarray:
    cells = np.flatnonzero(state)
    return cells[np.square(points[cells] - points[cells].mean(axis=0)).sum(axis=1).argsort()]


def _repeats(
    members: list[np.ndarray], times: np.ndarray, is_root: np.ndarray, seed: int
) -> list[list[np.ndarray]]:
    """The cells of the end states found again, in each member and a random part of the cells."""
    views = members * -(-_REPEATS // len(members))
    draws = np.random.default_rng(seed).random((len(views), len(times))) < _REPEATED_SHARE
    draws[:, :2] = draws[:, is_root] = True  # a walk needs its root and a neighbour

    def search(repeat: int) -> list[np.ndarray]:
        cells = np.flatnonzero(draws[repeat])
        walk = forward_walk(views[repeat][cells], times[cells], is_root[cells])
        return [cells[end] for end in find_ends(walk)]

    return list(parallel(search, range(len(views))))


def _matches(chances: np.ndarray, states: list[np.ndarray]) -> np.ndarray:
    """The fates that the cells of any of `states` are likeliest to take."""
    return np.unique([chances[cells].mean(axis=0).argmax() for cells in states])


def _gaps(walk: Walk, tree: Branches, on: list[np.ndarray]) -> np.ndarray:
    """Whether each branch ends in another piece of the graph than the one in which it begins.

    In a piece, neighbours lead from any cell to any other. Doublets join none: they have
    neighbours on both sides of a gap, but are no one's neighbours.
    """
    directed = neighbor_matrix(walk.neighbors, np.ones(walk.neighbors.shape))
    piece = csgraph.connected_components(directed, connection="strong")[1]
    last = {-1: np.bincount(piece[walk.start]).argmax()}
    for branch, cells in enumerate(on):
        latest = cells[np.argsort(walk.clock[cells])[-walk.neighbors.shape[1] :]]
        last[branch] = np.bincount(piece[latest]).argmax() if len(cells) else last[-1]
    return np.array([last[branch] != last[parent] for branch, parent in enumerate(tree.parents)])
