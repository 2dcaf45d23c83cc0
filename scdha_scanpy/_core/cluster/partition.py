"""Cells' types and subtypes from a hierarchy, and the tree over those subtypes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .confidence import confidence, replicates, support
from .cuts import split_until, subtype_strength, subtypes_of, types_of
from .grow import Hierarchy
from .hierarchy import Tree, build_tree
from .labels import by_size, halve_until

_APART = 1e6  # a factor on separation, which puts off a merge until all others are done


@dataclass(frozen=True)
class Partition:
    types: np.ndarray  # of each cell, largest first
    subtypes: np.ndarray  # of each cell, by type and then largest first
    parents: np.ndarray  # each subtype's type
    confidence: np.ndarray
    agreement: np.ndarray  # replicates by types
    leaf_subtypes: np.ndarray | None = None  # -1 for an empty leaf; None if a leaf is divided


def partition(
    points: np.ndarray,
    hierarchy: Hierarchy,
    k: int | None,
    seed: int,
    *,
    restricted: bool = False,
    labels: np.ndarray | None = None,
) -> Partition:
    """Cut the tree, unless another method has given `labels`.

    If `points` are `restricted` to some of the hierarchy's cells, they get its subtypes.
    """
    homes, levels, others = hierarchy.mixture.leaves(points), hierarchy.levels, []
    counts = np.bincount(homes, minlength=hierarchy.tree.n_leaves)
    fine = partial(subtypes_of, levels=levels, rule=hierarchy.rule)
    if restricted and labels is None:
        k = k or _count_subtypes(fine(hierarchy.tree), counts, hierarchy.leaves.sizes)

    def cut(tree: Tree) -> np.ndarray:
        if k is None:
            return types_of(tree, levels)
        return split_until(k, tree, levels, hierarchy.rule, hierarchy.leaves, counts)

    if labels is None:
        labels = cut(hierarchy.tree)[homes]
        if k is None or np.count_nonzero(np.bincount(labels)) == k:
            others = replicates(hierarchy, cut, seed)
        if k is None:  # the null test, not the level, holds a lone population together
            others = [np.where(levels.lone, -1, groups) for groups in others]
    types = halve_until(points, labels, k, seed)
    # Where the tree did not draw the types, its subtypes would leave slivers along their borders.
    within = fine(hierarchy.tree)[homes] if others else np.zeros_like(types)
    found = numbered(
        types,
        types * (within.max() + 1) + within,
        *confidence(points, hierarchy, homes, types, others),
    )
    leaf_subtypes = np.full(len(counts), -1)
    leaf_subtypes[homes] = found.subtypes
    return replace(found, leaf_subtypes=leaf_subtypes if others else None)


def numbered(
    types: np.ndarray, subtypes: np.ndarray, sure: np.ndarray, agreement: np.ndarray
) -> Partition:
    """With the types numbered largest first, and the subtypes by type and then largest first."""
    agreement = agreement[:, np.argsort(-np.bincount(types), kind="stable")]
    types, subtypes = by_size(types), by_size(subtypes)
    parents = np.zeros(subtypes.max() + 1, np.intp)
    parents[subtypes] = types
    order = np.argsort(parents, kind="stable")
    return Partition(types, np.argsort(order)[subtypes], parents[order], sure, agreement)


def split_strengths(hierarchy: Hierarchy, points: np.ndarray | None) -> np.ndarray:
    """Each split's height over the types' level, from the top; or only of those among `points`."""
    tree = hierarchy.tree
    heights = tree.heights
    if points is not None:
        occupied = tree.below[:, np.unique(hierarchy.mixture.leaves(points))].sum(axis=1) > 0
        heights = heights[occupied[tree.children].all(axis=1)]
    return heights[::-1] / hierarchy.levels.types


def _count_subtypes(subtypes: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> int:
    """Those that the cells are really in: more than their share, had they been drawn at random."""
    own, everyone = np.bincount(subtypes, counts), np.bincount(subtypes, sizes)
    return max(1, int((own / own.sum() >= everyone / everyone.sum() / 2).sum()))


def subtype_tree(hierarchy: Hierarchy, found: Partition) -> dict[str, np.ndarray | float]:
    """SciPy's linkage over the subtypes, each split's support, and the height that parts types."""
    assert found.leaf_subtypes is not None
    count, merged = len(found.parents), hierarchy.leaves.joined(found.leaf_subtypes)
    same_type = found.parents[:, None] == found.parents
    tree = build_tree(merged, hierarchy.rule, np.where(same_type, 1, _APART))
    inside = count - 1 - found.parents.max()  # merges within types, which come first
    separation = tree.separation / np.where(np.arange(count - 1) < inside, 1, _APART)
    heights = np.maximum.accumulate(separation)
    heights[inside:] *= 1 + 1e-6  # so that a level fits below the first merge of two types
    bounds = [0, *heights, np.inf][inside : inside + 2]
    level = float(np.clip(hierarchy.levels.types, bounds[0], np.nextafter(bounds[1], 0)))
    # A split of subtypes is judged as a subtype, and one of types as a type.
    strength = subtype_strength(tree, separation, hierarchy.rule)
    supports = support(heights, hierarchy.levels.types)
    supports[:inside] = support(strength, hierarchy.rule.subtype_level)[:inside]
    under = tree.below[count:, :count].sum(axis=1)
    linkage = np.column_stack([tree.children, heights, under]).astype(float)
    return {"linkage": linkage, "support": supports, "type_level": level}
