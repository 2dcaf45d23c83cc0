"""The tree of branches that follows from the cells' fate probabilities."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

# Sister lineages still overlap just past their fork, so the chances have barely begun to move.
_LOST = 0.25  # a cell is past a fork once it has lost this share of its chance of the other arm

Clade = frozenset[int]


@dataclass(frozen=True)
class Branches:
    """The trunk comes first, a parent before its children, and the ends last, in their order."""

    parents: np.ndarray  # -1 for the trunk
    leads_to: np.ndarray  # branches by fates: whether the fate lies ahead

    def forks_among(self, found: np.ndarray) -> np.ndarray:
        """For each branch, whether the fates `found` lie both on it and on one of its sisters."""
        held = self.leads_to[:, found].sum(axis=1)
        return (self.parents < 0) | ((held > 0) & (held < held[self.parents]))


def grow_tree(fates: np.ndarray, clock: np.ndarray, least: int) -> tuple[Branches, np.ndarray]:
    """The tree, and each cell's branch. `clock` is 0 in the root state.

    Two forks with fewer than `least` cells between them are one fork.
    """
    arms = _joins(fates / fates[clock == 0].mean(axis=0))
    whole = frozenset(range(fates.shape[1]))
    held = {whole: np.argsort(clock, kind="stable")}  # each clade's cells, earliest first
    for clade, (one, other) in reversed(arms.items()):
        cells = held[clade]
        first, second = (fates[cells][:, sorted(arm)].sum(axis=1) for arm in (one, other))
        share = first / (first + second)
        before = share[: max(least, (clock[cells] == 0).sum())].mean() if len(cells) else 0.5
        past = clock[cells] > 0
        to_one = past & (share > max(0.5, before + _LOST * (1 - before)))
        to_other = past & (share < min(0.5, before - _LOST * before))
        held |= {one: cells[to_one], other: cells[to_other], clade: cells[~(to_one | to_other)]}

    kept = [clade for clade in held if len(held[clade]) >= least or len(clade) in (1, len(whole))]
    kept.sort(key=lambda clade: (-len(clade), min(clade)))
    codes = np.empty(len(fates), np.intp)
    for clade, cells in held.items():
        codes[cells] = max(place for place, above in enumerate(kept) if clade <= above)
    parents = [
        max((place for place, above in enumerate(kept) if clade < above), default=-1)
        for clade in kept
    ]
    leads_to = [[fate in clade for fate in sorted(whole)] for clade in kept]
    return Branches(np.array(parents), np.array(leads_to)), codes


def _joins(relative: np.ndarray) -> dict[Clade, tuple[Clade, Clade]]:
    """Join first the fates that stay open together in most cells, since they part last.

    `relative` has each cell's chance of each fate, as a multiple of the root's.
    """
    loose = {
        frozenset([fate]): still_open for fate, still_open in enumerate(relative.T.clip(max=1))
    }
    arms = {}
    while len(loose) > 1:
        one, other = max(
            combinations(loose, 2), key=lambda two: np.minimum(loose[two[0]], loose[two[1]]).sum()
        )
        loose[one | other] = np.maximum(loose.pop(one), loose.pop(other))
        arms[one | other] = one, other
    return arms
