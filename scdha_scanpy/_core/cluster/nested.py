"""Clustering an embedding whose parts have their own models: each apart, then in one tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, squareform

from ..compute.runtime import parallel, spans
from ..compute.subset import picked
from ..neighbors.graph import indicator
from . import grow
from .hierarchy import Rule
from .labels import by_size, halve_until
from .marked import Evidence, keep_marked
from .partition import Partition, numbered, partition, split_strengths, subtype_tree

_TOLERANCE = 2e-5  # of float32 products of unit vectors
_FEWEST_CELLS = 20  # a subset with fewer cells of a part leaves them to its parent
_BLOCK = 2**14


def locate(points: np.ndarray, anchors: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Each cell's innermost part, counted from 1, or 0. Parents come before their parts.

    In every member, a part's cells lie in the plane through its anchor at right angles to it. So
    they are known by their coordinates alone, in any subset and after projection.
    """
    homes = np.zeros(len(points), np.intp)
    if not len(anchors):
        return homes
    levels = np.square(anchors).sum(axis=2).T[:, None]
    for rows in spans(len(points), _BLOCK):
        members = points[rows].reshape(-1, *anchors.shape[1:]).swapaxes(0, 1)
        inside = (np.abs(members @ anchors.transpose(1, 2, 0) - levels) < _TOLERANCE).all(axis=0)
        homes[rows] = (inside * np.arange(1, len(anchors) + 1)).max(axis=1)
    for number in range(len(parents), 0, -1):
        if np.count_nonzero(own := homes == number) < _FEWEST_CELLS:
            homes[own] = parents[number - 1]
    return homes


@dataclass(frozen=True)
class Block:
    """The cells that one model has the last word on."""

    rows: np.ndarray  # in random order
    context: grow.Context | None  # if that model also has parts

    def take(self, points: np.ndarray) -> np.ndarray:
        """Its points, with no copy. A block of all cells has them in their stored order."""
        return points if len(self.rows) == len(points) else picked(points, self.rows)

    def order(self, points: np.ndarray) -> np.ndarray:
        """The random order of what `take` gives."""
        return self.rows if len(self.rows) == len(points) else np.arange(len(self.rows))


def blocks_of(
    points: np.ndarray, n_members: int, homes: np.ndarray, parents: np.ndarray, order: np.ndarray
) -> list[Block]:
    """One for each model that has cells. Their rows keep the random `order`."""
    if not np.ptp(homes):
        return [Block(order, None)]
    under = np.eye(len(parents) + 1, dtype=bool)
    for number in range(len(parents), 0, -1):
        under[parents[number - 1]] |= under[number]
    blocks, homes = [], homes[order]
    for number in np.unique(homes):
        own, everyone = order[homes == number], order[under[number][homes]]
        spread = points[everyone[:_BLOCK]].var(axis=0).reshape(n_members, -1).sum(axis=1)
        context = grow.Context(spread, len(own) / len(everyone))
        blocks.append(Block(own, context if context.share < 1 else None))
    return blocks


def grow_each(
    points: np.ndarray, blocks: Sequence[Block], n_members: int, seed: int, device: str
) -> list[grow.Hierarchy]:
    def one(block: Block) -> grow.Hierarchy:
        own, order = block.take(points), block.order(points)
        return grow.grow_hierarchy(own, n_members, order, seed, device, block.context)

    # A block with most of the cells gets all cores to itself, or the others would wait for it.
    alone = {i: one(block) for i, block in enumerate(blocks) if 2 * len(block.rows) > len(points)}
    rest = [block for i, block in enumerate(blocks) if i not in alone]
    grown = list(parallel(one, rest, "Growing trees"))
    for place, hierarchy in alone.items():
        grown.insert(place, hierarchy)
    return grown


def strengths(grown: Sequence[grow.Hierarchy]) -> np.ndarray:
    """Of every split, over the types' level, strongest first. Those between blocks lead."""
    within = np.concatenate([split_strengths(hierarchy, None) for hierarchy in grown])
    return np.r_[np.full(len(grown) - 1, within.max(initial=2)), -np.sort(-within)]


def cut_all(
    points: np.ndarray,
    blocks: Sequence[Block],
    grown: Sequence[grow.Hierarchy],
    k: int | None,
    seed: int,
    genes: Evidence | None,
) -> tuple[Partition, dict[str, Any] | None]:
    """Types and subtypes of all cells, and the tree over the subtypes, if it drew them.

    With `genes`, subtypes that have no marker are merged.
    """
    alone = len(blocks) == 1

    def one(number: int) -> Partition:
        return partition(blocks[number].take(points), grown[number], k if alone else None, seed)

    found = list(parallel(one, range(len(blocks)), "Cutting trees"))
    if alone and found[0].leaf_subtypes is None:
        return found[0], None
    if genes is not None:
        rows = [block.take(np.arange(len(points)))[:] for block in blocks]
        orders = [block.order(points) for block in blocks]
        found = keep_marked(genes, rows, orders, grown, found)
    trees = list(map(subtype_tree, grown, found))
    if alone:
        return found[0], trees[0]
    whole, tree = _join(points, blocks, found, trees)
    return (whole, tree) if k is None else _cut_joined(points, whole, tree, k, seed)


def _join(
    points: np.ndarray,
    blocks: Sequence[Block],
    found: Sequence[Partition],
    trees: Sequence[dict[str, Any]],
) -> tuple[Partition, dict[str, Any]]:
    """One partition of all cells, and its tree, from those of the blocks.

    Each type keeps its subtypes' tree. Above that, types are joined by average linkage.
    """
    types, subtypes = np.empty((2, len(points)), np.intp)
    sure = np.empty(len(points), np.float32)
    count, level = sum(len(one.parents) for one in found), Rule().type_level
    heights, supports = np.zeros((count, count)), np.ones((count, count))
    n_types = first = 0
    for block, one, tree in zip(blocks, found, trees, strict=True):
        types[block.rows], subtypes[block.rows] = one.types + n_types, one.subtypes + first
        sure[block.rows] = one.confidence
        own = slice(first, first + len(one.parents))
        merges = _meetings(tree["linkage"])
        heights[own, own] = np.r_[tree["linkage"][:, 2] * level / tree["type_level"], 0][merges]
        supports[own, own] = np.r_[tree["support"], 1][merges]
        n_types, first = n_types + one.parents.max() + 1, own.stop
    agreement = np.hstack([one.agreement for one in found])
    whole = numbered(types, subtypes, sure, agreement)
    old = np.empty(count, np.intp)
    old[whole.subtypes] = subtypes
    centres = (indicator(whole.types) @ points / np.bincount(whole.types)[:, None])[whole.parents]
    same = whole.parents[:, None] == whole.parents
    apart = level * (1 + 1e-6 + cdist(centres, centres))
    table = np.where(same, heights[np.ix_(old, old)].clip(max=level * (1 - 1e-6)), apart)
    merged = linkage(squareform(table, checks=False), "average")
    support = np.ones(count)
    np.minimum.at(support, _meetings(merged), supports[np.ix_(old, old)])
    return whole, {"linkage": merged, "support": support[:-1], "type_level": level}


def _meetings(merges: np.ndarray) -> np.ndarray:
    """Leaves by leaves: the row of the linkage that joins them, or -1 for a leaf and itself."""
    table = np.full((len(merges) + 1,) * 2, -1)
    under = [[leaf] for leaf in range(len(table))]
    for row, (first, second) in enumerate(merges[:, :2].astype(int)):
        table[np.ix_(under[first], under[second])] = row
        under.append(under[first] + under[second])
    return np.maximum(table, table.T)


def _cut_joined(
    points: np.ndarray, whole: Partition, tree: dict[str, Any], k: int, seed: int
) -> tuple[Partition, dict[str, Any] | None]:
    """Exactly `k` types, from the top of the joined tree. Beyond its subtypes there is no tree."""
    merges, count = tree["linkage"], len(whole.parents)
    groups = (_meetings(merges) < count - k).argmax(axis=1)
    types = halve_until(points, groups[whole.subtypes], k, seed)
    shares = (indicator(whole.types) @ indicator(types).T).toarray() / np.bincount(types)
    subtypes = whole.subtypes if k <= count else by_size(types)
    found = numbered(types, subtypes, whole.confidence, whole.agreement @ shares)
    if k > count:
        return found, None
    nodes = np.arange(2 * count - 1)
    nodes[whole.subtypes] = found.subtypes
    merges = np.column_stack([nodes[merges[:, :2].astype(int)], merges[:, 2:]])
    level = np.r_[0, merges[:, 2]][count - k]
    return found, tree | {"linkage": merges, "type_level": float(level)}


def flattened(found: Partition) -> Partition:
    """With the subtypes as types. Each keeps the confidence and agreement of its type."""
    agreement = found.agreement[:, found.parents]
    return numbered(found.subtypes, found.subtypes, found.confidence, agreement)
