"""The tree of branches that follows from the cells' fate probabilities."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

_OPEN = 0.5  # a fate is open to a cell that keeps this share of the root's chance of reaching it

Clade = frozenset[int]


@dataclass(frozen=True)
class Tree:
    """The trunk comes first, a parent before its children, and the ends last, in their order."""

    parents: np.ndarray  # -1 for the trunk
    leads_to: np.ndarray  # branches by fates: whether the fate lies ahead
    prior: np.ndarray  # the root's chance of each fate

    def assign(self, fates: np.ndarray) -> np.ndarray:
        """Each cell's branch: it takes an arm of a fork once every other arm is closed to it."""
        kept = (fates @ self.leads_to.T) / (self.leads_to @ self.prior)
        codes = np.zeros(len(fates), np.intp)
        for fork in np.unique(self.parents[1:]):
            arms, cells = np.flatnonzero(self.parents == fork), np.flatnonzero(codes == fork)
            here = kept[np.ix_(cells, arms)]
            decided = np.sort(here, axis=1)[:, -2] < _OPEN * kept[cells, fork]
            codes[cells[decided]] = arms[here[decided].argmax(axis=1)]
        return codes

    def forks_among(self, found: np.ndarray) -> np.ndarray:
        """For each branch, whether the fates `found` lie both on it and on one of its sisters."""
        held = self.leads_to[:, found].sum(axis=1)
        return (self.parents < 0) | ((held > 0) & (held < held[self.parents]))


def grow_tree(fates: np.ndarray, prior: np.ndarray, least: int) -> Tree:
    """Join first the fates that stay open together in most cells, since they part last.

    Two forks with fewer than `least` cells between them are one fork.
    """

    def still_open(clade: Clade) -> np.ndarray:
        return (fates[:, list(clade)].sum(axis=1) / prior[list(clade)].sum()).clip(max=1)

    clades = [frozenset([fate]) for fate in range(len(prior))]
    loose = {clade: still_open(clade) for clade in clades}
    while len(loose) > 1:
        one, other = max(
            combinations(loose, 2),
            key=lambda pair: np.minimum(loose[pair[0]], loose[pair[1]]).sum(),
        )
        del loose[one], loose[other]
        loose[one | other] = still_open(one | other)
        clades.append(one | other)
    clades.sort(key=lambda clade: (-len(clade), min(clade)))
    held = np.bincount(_nest(clades, prior).assign(fates), minlength=len(clades))
    kept = (c for c, n in zip(clades, held, strict=True) if n >= least or len(c) in (1, len(prior)))
    return _nest(list(kept), prior)


def _nest(clades: list[Clade], prior: np.ndarray) -> Tree:
    """The tree of `clades`, which are sorted from the largest."""
    parents = [
        max((place for place, above in enumerate(clades) if clade < above), default=-1)
        for clade in clades
    ]
    leads_to = [[fate in clade for fate in range(len(prior))] for clade in clades]
    return Tree(np.array(parents), np.array(leads_to), prior)
