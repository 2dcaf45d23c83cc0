"""The cluster tree: small communities (leaves), merged in order of their separation.

docs/method.md states the rule, and benchmarks/left_out.py scores its constants on unseen sets.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ..neighbors.graph import group_means, indicator

_RARE = 0.03  # of the cells; a donor's part of a type is seldom so small


@dataclass(frozen=True)
class Rule:
    """separation = distance / (crossing + floor) ** power, for two groups of cells.

    `crossing` is the share of the smaller group's edges that lead to the other. The floor limits
    what a gap can add, since donors and embryos leave gaps too. For a rare group it is divided by
    the square of its cells, which all but removes it: a gap around so few is a type's.
    """

    power: float = 0.2
    floor: float = 0.04
    type_level: float = 1.64
    # More cells resolve a smaller difference, so subtypes go by separation x cells ** this.
    size_power: float = 0.15
    subtype_level: float = 2.2


@dataclass(frozen=True)
class Leaves:
    """Sums over each leaf's cells, and over each pair's. They add up when groups merge."""

    sizes: np.ndarray
    distances: np.ndarray  # between two leaves' centres, times both sizes
    edges: np.ndarray
    shares: np.ndarray  # of all cells; `sizes` counts landmarks, which favour rare types

    def joined(self, groups: np.ndarray) -> "Leaves":
        """The same sums for `groups` of leaves. Leaves in group -1 are left out."""
        join = indicator(groups + 1).toarray()[1:]
        distances, edges = (join @ table @ join.T for table in (self.distances, self.edges))
        return Leaves(join @ self.sizes, distances, edges, join @ self.shares)


def sum_leaves(
    members: np.ndarray, leaves: np.ndarray, graph: sparse.csr_array, n_even: int
) -> Leaves:
    """`members` is members by cells by dimensions, each with a total variance of 1.

    The first `n_even` cells are an even sample.
    Distance is the geometric mean over members, so a split that only one view shows is weak.
    """
    join, sizes = indicator(leaves), np.bincount(leaves).astype(float)
    centres = [group_means(member, leaves) for member in members]
    distances = np.prod([cdist(own, own) ** (1 / len(members)) for own in centres], axis=0)
    edges = (join @ graph @ join.T).toarray().astype(float)
    shares = np.bincount(leaves[:n_even], minlength=len(sizes)) / n_even
    return Leaves(sizes, distances * np.outer(sizes, sizes), edges, shares)


@dataclass(frozen=True)
class Tree:
    """Merges in order, with nodes numbered as in SciPy's linkage."""

    children: np.ndarray
    separation: np.ndarray
    smaller: np.ndarray  # cells on the smaller side
    crossing: np.ndarray

    @property
    def n_leaves(self) -> int:
        return len(self.children) + 1

    @property
    def heights(self) -> np.ndarray:
        return np.maximum.accumulate(self.separation)

    @cached_property
    def below(self) -> np.ndarray:
        """Nodes by nodes: whether the second is the first or lies under it."""
        table = np.eye(2 * self.n_leaves - 1, dtype=bool)
        for node, pair in enumerate(self.children, self.n_leaves):
            table[node] |= table[pair].any(axis=0)
        return table

    def strongest_below(self, values: np.ndarray) -> np.ndarray:
        """For each merge, the largest of `values` in its subtree: a split needs those above it."""
        under = self.below[self.n_leaves :, self.n_leaves :]
        return np.where(under, values, 0).max(axis=1, initial=0)

    def cut(self, split: np.ndarray) -> np.ndarray:
        """Each leaf's group, from 0, when the merges marked in `split` are undone."""
        whole = np.concatenate([np.ones(self.n_leaves, bool), ~split])
        highest = (self.below[:, : self.n_leaves] & whole[:, None])[::-1].argmax(axis=0)
        return np.unique(highest, return_inverse=True)[1]


def separations(leaves: Leaves, rule: Rule) -> np.ndarray:
    """Of each pair of leaves."""
    return _separation(leaves, leaves.edges.sum(axis=1) + 1e-9, rule, slice(None))


def _separation(leaves: Leaves, volumes: np.ndarray, rule: Rule, some: int | slice) -> np.ndarray:
    """Of `some` leaves from all. `volumes` are the sums of their edges."""
    sizes, shares = leaves.sizes, leaves.shares
    crossing = leaves.edges[some] / np.minimum(volumes, volumes[some, None])
    rare = np.minimum(shares, shares[some, None]) < _RARE
    floor = rule.floor / np.where(rare, np.minimum(sizes, sizes[some, None]) ** 2, 1)
    return leaves.distances[some] / (sizes * sizes[some, None]) / (crossing + floor) ** rule.power


def build_tree(leaves: Leaves, rule: Rule, jitter: np.ndarray | None = None) -> Tree:
    """Merge the two least separated groups until one is left.

    Distance is by average linkage. Between centroids it would shrink as groups grow, and one merge
    too many would set off the rest. `jitter` multiplies the separation of each pair of leaves, and
    of the groups that they start.
    """
    leaves = Leaves(*(table.copy() for table in vars(leaves).values()))
    sizes, distances, edges, shares = vars(leaves).values()
    count, volumes = len(sizes), edges.sum(axis=1) + 1e-9
    factors = np.ones((count, count)) if jitter is None else jitter
    closed = np.zeros(count)  # infinite for groups that have been merged away
    table, nodes = separations(leaves, rule) * factors, np.arange(count)
    np.fill_diagonal(table, np.inf)
    merges = np.empty((count - 1, 5))
    for step in range(count - 1):
        i, j = divmod(int(table.argmin()), count)
        crossing = edges[i, j] / min(volumes[i], volumes[j])
        merges[step] = nodes[i], nodes[j], table[i, j], min(sizes[i], sizes[j]), crossing
        for part in (sizes, shares, volumes, distances, distances.T, edges, edges.T):
            part[i] += part[j]
        nodes[i], closed[j] = count + step, np.inf
        table[j] = table[:, j] = np.inf
        table[i] = table[:, i] = _separation(leaves, volumes, rule, i) * factors[i] + closed
        table[i, i] = np.inf
    return Tree(merges[:, :2].astype(np.intp), *merges[:, 2:].T.copy())
