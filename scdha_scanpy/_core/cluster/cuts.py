"""Cutting the tree: into types, into subtypes, and into a given number of groups."""

from dataclasses import dataclass

import numpy as np

from .hierarchy import Leaves, Rule, Tree
from .null import Null

_BULK = 0.85  # a group with this share of the cells sets the scale of distance by itself
_CLEAN = 1.57  # in type levels; the halves of cell lines and sorted cells reach 1.54
_PLAIN, _RICH = 1.12, 1.7  # the excess structure that pure noise can show, and that a cycle cannot
_GAP = 0.005  # no cut through one cloud leaves so small a share of the edges crossing
_VALLEY = 0.5  # of the density at the centres
_CRUMB = 0.05  # of a group's cells: too few to be half of a split that was asked for


@dataclass(frozen=True)
class Levels:
    """The heights above which merges are undone, after the test against the null."""

    types: float
    lone: np.ndarray  # the leaves of a bulk that is one population
    plain: bool = False  # whether it has no structure at all, and so no subtypes


def find_levels(tree: Tree, sizes: np.ndarray, rule: Rule, null: Null) -> Levels:
    """The rule's levels, unless the bulk of the cells is one population.

    Distance is relative to the whole set, so a lone population's halves are as far apart as types.
    The split that first breaks the bulk must therefore also show what one population cannot: a gap
    or a valley; or more communities than a Gaussian cloud, and either a clean split or far more.
    """
    held, none = tree.below[:, : tree.n_leaves], np.zeros(tree.n_leaves, bool)
    bulk = int((held @ sizes >= _BULK * sizes.sum()).argmax())
    merge = bulk - tree.n_leaves
    if (
        merge < 0
        or tree.crossing[merge] < _GAP
        or null.valley(*held[tree.children[merge]]) < _VALLEY
    ):
        return Levels(rule.type_level, none)
    height, excess = float(tree.heights[merge]), null.excess(held[bulk])
    if excess > (_PLAIN if height > _CLEAN * rule.type_level else _RICH):
        return Levels(rule.type_level, none)
    return Levels(max(rule.type_level, height), held[bulk], excess <= _PLAIN)


def types_of(tree: Tree, levels: Levels) -> np.ndarray:
    """Each leaf's type."""
    return tree.cut(tree.heights > levels.types)


def subtype_strength(tree: Tree, separation: np.ndarray, rule: Rule) -> np.ndarray:
    """For each merge. A gap is always enough, however short beside the tissue's other distances."""
    strength = separation * tree.smaller**rule.size_power
    return tree.strongest_below(np.where(tree.crossing < _GAP, np.inf, strength))


def subtypes_of(tree: Tree, levels: Levels, rule: Rule) -> np.ndarray:
    """Each leaf's subtype. They are nested in the types."""
    strength = subtype_strength(tree, tree.separation, rule)
    plain = (
        ~(tree.below[tree.n_leaves :, : tree.n_leaves] & ~levels.lone).any(axis=1) & levels.plain
    )
    return tree.cut((tree.heights > levels.types) | ((strength > rule.subtype_level) & ~plain))


def split_until(
    k: int, tree: Tree, levels: Levels, rule: Rule, leaves: Leaves, counts: np.ndarray
) -> np.ndarray:
    """Each leaf's group among `k`, or as many as there are leaves that hold `counts` of cells.

    Types part first, and then whichever group has the most evidence. A split that would only
    peel off a crumb is passed over while there are others; the crumb joins the nearer side.
    """
    n, held = tree.n_leaves, tree.below[:, : tree.n_leaves]
    cells, sizes = held @ counts, held @ leaves.sizes
    # With room for every type, each is a group, however small.
    types = types_of(tree, levels)
    room = k >= np.count_nonzero(np.bincount(types, counts))

    def next_split(node: int, crumb: float) -> tuple[tuple[bool, float], int, list[int]] | None:
        """Its merit, its node, and the crumbs on the way there."""
        crumbs: list[int] = []
        while node >= n:
            small, large = sorted(tree.children[node - n], key=cells.__getitem__)
            is_type = bool(tree.heights[node - n] > levels.types)
            if cells[small] > crumb * cells[node] * (not (is_type and room)):
                merit = tree.separation[node - n] * cells[small] ** rule.size_power
                return (is_type, merit), node, crumbs
            crumbs.append(small)
            node = large
        return None

    for crumb in (_CRUMB, 0.0):
        groups: dict[int, list[int]] = {2 * n - 2: []}  # each with the crumbs that joined it
        while len(groups) < k:
            found = {top: split for top in groups if (split := next_split(top, crumb))}
            if not found:
                break
            top = max(found, key=lambda top: found[top][0])
            _, node, crumbs = found[top]
            sides = tree.children[node - n]
            groups |= {side: [] for side in sides}
            for extra in (*groups.pop(top), *crumbs):
                gaps = held[sides] @ (leaves.distances @ held[extra]) / sizes[sides]
                groups[sides[gaps.argmin()]].append(extra)
        if len(groups) == k:
            break
    return np.array([held[[top, *extra]].any(axis=0) for top, extra in groups.items()]).argmax(
        axis=0
    )
