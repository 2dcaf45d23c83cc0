"""Searching for end states several times, and the ends on which the searches agree."""

from statistics import median_high

import numpy as np

from ..compute.runtime import parallel
from .ends import find_ends, widened
from .walk import Walk, count_neighbors, forward_walk

_REPEATS = 4  # at least; one for each member
_REPEATED_SHARE = 0.8  # of the cells, in each

Ends = list[np.ndarray]  # which cells are in each end state


def search(points: np.ndarray, times: np.ndarray, is_root: np.ndarray, among: np.ndarray) -> Ends:
    """The end states of the cells `among`."""
    found = find_ends(forward_walk(points[among], times[among], is_root[among]))
    ends = np.zeros((len(found), len(points)), bool)
    ends[:, among] = found
    return list(ends)


def search_again(
    members: list[np.ndarray], times: np.ndarray, is_root: np.ndarray, among: np.ndarray, seed: int
) -> list[Ends]:
    """A search in each member, on a random part of the cells `among`."""
    views = members * -(-_REPEATS // len(members))
    draws = among & (np.random.default_rng(seed).random((len(views), len(times))) < _REPEATED_SHARE)
    draws[:, :2] = draws[:, is_root] = True  # a walk needs its root and a neighbour
    return list(
        parallel(lambda one: search(views[one], times, is_root, draws[one]), range(len(views)))
    )


def agreed_ends(first: Ends, repeats: list[Ends], walk: Walk) -> tuple[Ends, np.ndarray]:
    """Those of the first search with the median count, less any that most `repeats` miss.

    A few chance edges can cost any one search an end, or give it a false one. Also returns each
    cell's chance of reaching each end.
    """
    searches = [first, *repeats]
    counts = [len(ends) for ends in searches]
    near = walk.neighbors[:, : count_neighbors(len(walk.neighbors))]
    ends = widened(searches[counts.index(median_high(counts))], near, walk.start)

    def chances(ends: Ends) -> np.ndarray:
        return walk.absorption(ends) if len(ends) > 1 else np.ones((len(near), 1))

    reached = chances(ends)
    hits = np.bincount(np.concatenate([matches(reached, found) for found in repeats]))
    kept = [ends[end] for end in np.flatnonzero(hits >= min(len(repeats) / 2, hits.max()))]
    return kept, reached if len(kept) == len(ends) else chances(kept)


def matches(chances: np.ndarray, states: Ends) -> np.ndarray:
    """The fates that the cells of any of `states` are likeliest to take."""
    return np.unique([chances[cells].mean(axis=0).argmax() for cells in states])
