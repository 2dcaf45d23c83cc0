"""Keeping only the subtypes that have a marker gene. The others join their nearest sibling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..compute.gather import map_sets
from ..expression.cells import Cells
from ..expression.gene_stats import GroupStats, add_up, block_sums
from ..expression.markers import Moments, contrast, marker_scores, others, top_columns
from ..neighbors.graph import indicator
from .grow import Hierarchy
from .hierarchy import separations
from .partition import Partition, numbered

_LEAST_SCORE = 0.5  # of the best marker, as `dha_markers` scores it: half an SD above its rivals
_NEAR_MISS = 0.45  # the bar beside a sibling with a switch
SWITCH = 1.5  # a score from which a gene is on in one group and off in the other
_JUDGED_CELLS, _RIVAL_CELLS = 300, 40  # read of a subtype with siblings, and of any other
_CANDIDATES = 15  # genes of each subtype, against all other cells and against its siblings


@dataclass(frozen=True)
class Evidence:
    cells: Cells
    genes: np.ndarray  # those of the models, which hold the best markers of what they part
    asked: bool  # whether the user asked to split these cells; a rest with no marker may then stay


def keep_marked(
    evidence: Evidence,
    rows: Sequence[np.ndarray],
    orders: Sequence[np.ndarray],
    grown: Sequence[Hierarchy],
    found: Sequence[Partition],
) -> list[Partition]:
    """Each of `found`, whose cells are these `rows` of the matrix, in these random `orders`."""
    cells = evidence.cells
    near_miss = -np.inf if evidence.asked else _NEAR_MISS
    judged = [np.bincount(one.parents)[one.parents] > 1 for one in found]
    blocks = [i for i, some in enumerate(judged) if some.any()]
    samples = {i: _sample(found[i].subtypes, judged[i], orders[i]) for i in blocks}

    def judge(place: int, values: sparse.csr_array) -> Partition:
        i, block = blocks[place], cells.read(values, evidence.genes)[0]
        stats = add_up([block_sums(block, found[i].subtypes[samples[i]], len(judged[i]))])
        return merge_unmarked(found[i], grown[i], stats, near_miss)

    merged = map_sets(judge, cells.matrix, [rows[i][samples[i]] for i in blocks], "Finding genes")
    kept = dict(zip(blocks, merged, strict=True))
    return [kept.get(i, one) for i, one in enumerate(found)]


def _sample(subtypes: np.ndarray, judged: np.ndarray, order: np.ndarray) -> np.ndarray:
    most, subtypes = np.where(judged, _JUDGED_CELLS, _RIVAL_CELLS), subtypes[order]
    return np.concatenate([order[subtypes == one][:count] for one, count in enumerate(most)])


def merge_unmarked(
    found: Partition, hierarchy: Hierarchy, stats: GroupStats, near_miss: float
) -> Partition:
    """`stats` are the logs of a sample of each subtype. The weakest of each type merges first.

    A subtype's score must clear the bar by one more standard error, since it is the best of many
    genes, in the very counts that drew the border. One that scores `near_miss` is not merged into
    one with a switch, which the merge would hide.
    """
    assert found.leaf_subtypes is not None
    stats, sampled = stats.genes(_candidates(stats, found.parents)), stats.sizes
    sizes, groups, parents = np.bincount(found.subtypes), np.arange(len(sampled)), found.parents
    weights = (sizes / sampled).astype(np.float32)[:, None]
    stats = GroupStats(
        sizes, stats.detected * weights, stats.sums * weights, stats.squares * weights
    )
    leaves = hierarchy.leaves.joined(found.leaf_subtypes)
    while (siblings := _siblings(parents)).any():
        members = indicator(groups)
        mergeable = np.asarray(siblings.any(axis=1))
        scores = marker_scores(stats.merged(members), only=mergeable)[0].max(axis=1)
        weak = scores - (members @ sampled) ** -0.5 < _LEAST_SCORE
        allowed = siblings & weak[:, None] & ((scores < SWITCH) | (scores < near_miss)[:, None])
        # Two halves of one state hide each other's markers, so the weak join the weak first.
        allowed &= weak | ~(allowed & weak).any(axis=1, keepdims=True)
        if not len(movers := np.flatnonzero(allowed.any(axis=1))):
            break
        apart = np.where(allowed, separations(leaves.joined(groups), hierarchy.rule), np.inf)
        movers = movers[np.argsort(scores[movers])]
        movers = movers[np.unique(parents[movers], return_index=True)[1]]
        targets = np.arange(len(parents))
        targets[movers] = apart[movers].argmin(axis=1)
        left, groups = np.unique(targets[groups], return_inverse=True)
        parents = parents[left]
    merged = numbered(found.types, groups[found.subtypes], found.confidence, found.agreement)
    renamed = np.full(len(groups) + 1, -1)  # the last is for leaves with no cell
    renamed[found.subtypes] = merged.subtypes
    return replace(merged, leaf_subtypes=renamed[found.leaf_subtypes])


def _siblings(parents: np.ndarray) -> np.ndarray:
    return (parents[:, None] == parents) & ~np.eye(len(parents), dtype=bool)


def _candidates(stats: GroupStats, parents: np.ndarray) -> np.ndarray:
    """The genes that could be the best marker of a subtype with siblings."""
    siblings = _siblings(parents)
    judged = siblings.any(axis=1)
    own = Moments.of(stats)[judged]
    rivals = Moments.of(others(stats))[judged], Moments.of(stats.merged(siblings[judged]))
    far, near = (contrast(own, rival) for rival in rivals)
    return np.unique([top_columns(one, _CANDIDATES) for one in (far, near, np.minimum(far, near))])
