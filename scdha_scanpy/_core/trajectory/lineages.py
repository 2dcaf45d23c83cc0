"""From an embedding and a root to pseudotime, end states, fate probabilities and branches."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from ..compute.pca import compactor
from ..compute.runtime import meanwhile
from ..neighbors.landmarks import Landmarks, choose_landmarks, extend
from .branches import Branches, grow_tree
from .ends import MOST_ENDS, named_ends, strays
from .fates import fate_probabilities, fate_walk
from .gaps import find_pieces
from .pseudotime import ROOTS, order_cells, typical_roots
from .repeats import agreed_ends, matches, search, search_again
from .walk import count_neighbors, forward_walk

_LANDMARKS = 4_000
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
    connected: np.ndarray  # for each end state, whether a lineage leads there from the root
    most_ends: int  # the most connected end states that any repeat finds


def trace(
    points: np.ndarray,
    n_members: int,
    roots: np.ndarray,
    terminals: np.ndarray | None,
    order: np.ndarray,
    seed: int,
    device: str = "cpu",
) -> Lineages:
    """`roots` and `terminals` number the cells of each group given from 0. The others have -1."""
    marks = _landmarks(points, roots, terminals, order)
    index, sample = marks.index, marks.points[marks.index]
    piece, reached = find_pieces(sample, typical_roots(sample, roots[index]))
    if terminals is not None:
        for number in range(terminals.max() + 1):
            reached[np.bincount(piece[terminals[index] == number]).argmax()] = True
    # The other groups get no say, not even in the axes and the scale.
    on = reached[piece]
    given = None if terminals is None else terminals[index[on]]
    found = _follow(points[index[on]], n_members, roots[index[on]], given, piece[on], seed)
    found = _among_all(found, on)
    if terminals is None and not on.all():
        found = _with_unconnected(found, sample, np.where(on, -1, piece))
    times, fates, codes = extend(marks, found.times, found.fates, found.codes, device=device)
    return replace(
        found,
        times=times.clip(0, 1),
        fates=fates.clip(0, 1),
        codes=codes,
        root=int(index[found.root]),
        ends=[index[end] for end in found.ends],
    )


def _follow(
    points: np.ndarray,
    n_members: int,
    roots: np.ndarray,
    terminals: np.ndarray | None,
    piece: np.ndarray,
    seed: int,
) -> Lineages:
    """The lineages of a bounded set of cells, all of which the root leads to."""
    members = [compactor(one)(one) for one in np.split(points, n_members, axis=1)]
    points, is_root = compactor(points)(points), roots >= 0
    times, root = order_cells(points, members, roots, seed)

    stray = strays(points) & ~is_root
    with meanwhile(partial(fate_walk, points, times, is_root, stray)) as walked:
        if terminals is None:
            ends = search(points, times, is_root, ~stray)
        else:
            ends = named_ends(forward_walk(points, times, is_root), terminals)
        repeats, walk = search_again(members, times, is_root, ~stray, seed), walked()
    if terminals is None:
        ends, reached = agreed_ends(ends, repeats, walk)
    else:
        reached = walk.absorption(ends)
    fates, arrives = fate_probabilities(reached, walk.start), reached.sum(axis=1)
    # Each of two forks blurs the probabilities over a neighbourhood.
    width = count_neighbors(len(points))
    tree, codes = grow_tree(fates, walk.clock, least=2 * width)
    if terminals is not None:
        codes[arrives < arrives[walk.start].mean() / 2] = -1
    codes[walk.start] = 0
    for branch, end in enumerate(ends, start=len(tree.parents) - len(ends)):
        codes[end] = branch
    codes[root] = 0

    votes = [tree.forks_among(matches(fates, found)) for found in repeats]
    on = [np.flatnonzero(codes == branch) for branch in range(len(tree.parents))]
    starts = [np.quantile(times[cells], _EARLY) if len(cells) else np.nan for cells in on[1:]]
    latest = [cells[np.argsort(walk.clock[cells])[-width:]] for cells in on]
    return Lineages(
        times.astype(np.float32),
        fates.astype(np.float32),
        codes,
        root,
        [_most_typical_first(points, end) for end in ends],
        tree,
        np.array([0, *starts], float),
        _gaps(piece, walk.start, latest, tree.parents),
        np.mean(votes, axis=0),
        np.ones(len(ends), bool),
        max(map(len, repeats)),
    )


def _among_all(found: Lineages, on: np.ndarray) -> Lineages:
    """From the cells `on` the lineages to all. The others come last, and have no branch."""
    cells = np.flatnonzero(on)
    times, codes = np.ones(len(on), np.float32), np.full(len(on), -1)
    fates = np.tile(found.fates[found.root], (len(on), 1))
    times[on], fates[on], codes[on] = found.times, found.fates, found.codes
    ends = [cells[end] for end in found.ends]
    return replace(found, times=times, fates=fates, codes=codes, root=cells[found.root], ends=ends)


def _with_unconnected(found: Lineages, points: np.ndarray, piece: np.ndarray) -> Lineages:
    """Make each `piece` from 0 up the end state of its own cells, on a branch with no parent."""
    off = piece >= 0
    _, place, sizes = np.unique(piece[off], return_inverse=True, return_counts=True)
    group = np.full(len(piece), -1)  # largest first; those past the limit share the last
    group[off] = np.argsort(np.argsort(-sizes, kind="stable"))[place].clip(max=MOST_ENDS - 1)
    own = group[:, None] == np.arange(group.max() + 1)
    each, tree = np.ones(own.shape[1], bool), found.tree
    return Lineages(
        found.times,
        np.hstack([found.fates * ~off[:, None], own]),
        np.where(off, len(tree.parents) + group, found.codes),
        found.root,
        [*found.ends, *(_most_typical_first(points, cells) for cells in own.T)],
        Branches(np.r_[tree.parents, -1 * each], block_diag(tree.leads_to, np.diag(each))),
        np.r_[found.starts, each],
        np.r_[found.gaps, each],
        np.r_[found.support, each],
        np.r_[found.connected, ~each],
        found.most_ends,
    )


def _landmarks(
    points: np.ndarray, roots: np.ndarray, terminals: np.ndarray | None, order: np.ndarray
) -> Landmarks:
    """The usual landmarks, and before them some cells of each root and of each terminal."""
    given = [numbers[order] for numbers in (roots, terminals) if numbers is not None]
    groups = [numbers == number for numbers in given for number in range(numbers.max() + 1)]
    chosen = np.concatenate([order[group][:ROOTS] for group in groups])
    drawn = choose_landmarks(points, order, _LANDMARKS)
    index = np.concatenate([chosen, drawn.index[~np.isin(drawn.index, chosen)]])
    return Landmarks(index, 0, drawn.points)


def _most_typical_first(points: np.ndarray, state: np.ndarray) -> np.ndarray:
    cells = np.flatnonzero(state)
    return cells[np.square(points[cells] - points[cells].mean(axis=0)).sum(axis=1).argsort()]


def _gaps(
    piece: np.ndarray, start: np.ndarray, latest: list[np.ndarray], parents: np.ndarray
) -> np.ndarray:
    """Whether each branch's `latest` cells lie in another piece than its parent's, or the root."""
    last = {-1: np.bincount(piece[start]).argmax()}
    for branch, cells in enumerate(latest):
        last[branch] = np.bincount(piece[cells]).argmax() if len(cells) else last[parents[branch]]
    return np.array([last[branch] != last[parent] for branch, parent in enumerate(parents)])
