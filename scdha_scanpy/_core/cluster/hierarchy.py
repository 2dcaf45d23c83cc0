"""The cluster tree: small communities (leaves), merged in order of their separation.

docs/method.md states the rule, and benchmarks/left_out.py scores its constants on unseen sets.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..neighbors.graph import indicator


@dataclass(frozen=True)
class Rule:
    """separation = distance x (crossing + floor x share) ** -power, for two groups of cells.

    `crossing` is the part of the smaller group's edges that lead to the other, and `share` its
    part of all cells. The floor says that a gap around a few cells is stronger evidence than one
    between large groups, which donors and embryos leave too.
    """

    power: float = 0.3
    floor: float = 0.2
    type_level: float = 2.05
    # More cells resolve a smaller difference, so subtypes go by separation x cells ** this.
    size_power: float = 0.2
    subtype_level: float = 3.2


@dataclass(frozen=True)
class Leaves:
    """Sums over each leaf's cells. They add up when groups merge."""

    sizes: np.ndarray
    sums: np.ndarray  # leaves by members by dimensions; each member has a total variance of 1
    edges: np.ndarray


def sum_leaves(members: np.ndarray, leaves: np.ndarray, graph: sparse.csr_array) -> Leaves:
    """`members` is cells by members by dimensions."""
    join = indicator(leaves)
    sums = (join @ members.reshape(len(members), -1)).reshape(-1, *members.shape[1:])
    edges = (join @ graph @ join.T).toarray()
    return Leaves(np.bincount(leaves).astype(float), sums.astype(float), edges.astype(float))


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
        return (self.below[self.n_leaves :, self.n_leaves :] * values).max(axis=1, initial=0)

    def cut(self, split: np.ndarray) -> np.ndarray:
        """Each leaf's group, from 0, when the merges marked in `split` are undone."""
        whole = np.concatenate([np.ones(self.n_leaves, bool), ~split])
        highest = (self.below[:, : self.n_leaves] & whole[:, None])[::-1].argmax(axis=0)
        return np.unique(highest, return_inverse=True)[1]


def build_tree(leaves: Leaves, rule: Rule, jitter: np.ndarray | None = None) -> Tree:
    """Merge the two least separated groups until one is left.

    Distance is the geometric mean over members, so a split that only one view shows is weak.
    `jitter` multiplies the separation of each pair of leaves, and of the groups that they start.
    """
    sizes, sums, edges = leaves.sizes.copy(), leaves.sums.copy(), leaves.edges.copy()
    count, total, volumes = len(sizes), sizes.sum(), edges.sum(axis=1) + 1e-9
    centres, alive = sums / sizes[:, None, None], np.ones(count, bool)

    def separation(i: int) -> np.ndarray:
        steps = centres - centres[i]
        distance = np.sqrt(np.einsum("gmd,gmd->gm", steps, steps)).prod(axis=1) ** (
            1 / sums.shape[1]
        )
        crossing = edges[i] / np.minimum(volumes, volumes[i])
        found = (
            distance * (crossing + rule.floor * np.minimum(sizes, sizes[i]) / total) ** -rule.power
        )
        found = np.where(alive, found if jitter is None else found * jitter[i], np.inf)
        found[i] = np.inf
        return found

    table, nodes = np.array([separation(i) for i in range(count)]), np.arange(count)
    merges = np.empty((count - 1, 5))
    for step in range(count - 1):
        i, j = divmod(int(table.argmin()), count)
        crossing = edges[i, j] / min(volumes[i], volumes[j])
        merges[step] = nodes[i], nodes[j], table[i, j], min(sizes[i], sizes[j]), crossing
        for part in (sizes, sums, volumes, edges, edges.T):
            part[i] += part[j]
        centres[i], nodes[i], alive[j] = sums[i] / sizes[i], count + step, False
        table[j] = table[:, j] = np.inf
        table[i] = table[:, i] = separation(i)
    return Tree(merges[:, :2].astype(np.intp), *merges[:, 2:].T.copy())
