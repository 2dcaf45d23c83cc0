"""How far each gene is on in each group, and how far each type's genes are. All run from 0 to 1."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..expression.gene_stats import GroupStats
from ..expression.markers import Moments
from .tree import TypeTree

_OFF_QUANTILE = 0.25  # of the groups: the lowest alone may be one of damaged cells
_CLEARLY_OFF = 2 / 3  # of that quantile's mean log: a group surely under this sets the off level
_FULL_VOTE = 10  # cells, from which a group counts in full for that quantile
_ONE_COUNT = 0.5  # log(2) squared: the scatter of one count, which a few cells may not show
_FAINT = 0.1  # the mean log of one count in a seventh of the cells; rises are folds over this
_CLEAR = 0.4  # in SDs among cells: a rise of this much counts by 1 - 1/e
_GRADED = 0.1  # of a gene's mean log: a smaller rise, as in ribosomal genes, counts only in part
_UNCONTRASTED = 0.8  # the weight of a gene that is on, where no group shows it off
_LEADING_GENES = 4  # carry two thirds of a list's weight; in a long list, the root of its length
# In a list of three or more, one gene alone counts by this much, unless the parent's genes
# are on. A second gene, or the parent's strength, lifts that in full from the level `_SECONDED`.
_LONE, _SECONDED = 0.5, 0.4
_CHANCE_SDS = 1.5  # above what a random list would score
_BACKGROUND_GENES = 300  # all other genes together count as so many markers towards that chance
_LEVEL_STEPS = (np.arange(10, dtype=np.float32) + 0.5) / 10
_OBJECTION = 0.5  # of a score is lost if two genes that must be off are fully on
_SHORT_LIST = 10  # genes, all of which are expected to peak in one group
_SCATTERED = 0.25  # the weight of doing so, beside that of reaching the list's best group
_DECISIVE_GENES = 8  # on in a flat list's best group: with fewer, falling short of it says less


@dataclass(frozen=True)
class Caution:
    chance: float  # the share of a random list's score that is taken off
    steepness: float  # the power of a group's agreement with the type's best group
    lead: float  # of the best score: a runner-up within this makes a close call
    part_lead: float  # a part of a group has few cells, and needs this lead to leave its name

    @staticmethod
    def of(tree: TypeTree) -> "Caution":
        return _NESTED if tree.nested else _FLAT


# Flat lists may lack a group's type, and have no broader name to give it. A tree has both.
_FLAT, _NESTED = Caution(0.9, 9.0, 0.06, 0.4), Caution(0.5, 0.35, 0.2, 0.2)


def gene_levels(stats: GroupStats, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Groups by genes: the level above the groups where a gene is off, and that above none.

    The first leaves out ambient RNA. The second lets a sample of one type be named. `reference`
    has the groups that show what is on and what is off.
    """
    moments = Moments.of(stats)
    mean, spread = moments.mean, np.sqrt(moments.variance)
    error = np.sqrt((moments.variance + _ONE_COUNT / moments.size) / moments.size)
    means, errors, genes = mean[reference], error[reference], np.arange(mean.shape[1])
    # A group of a few cells may be high or low by chance, so it counts less at both ends.
    top = means[(means - errors).argmax(axis=0), genes]
    votes, order = stats.sizes[reference].clip(max=_FULL_VOTE), np.argsort(means, axis=0)
    # NumPy's weighted quantile loops over the genes in Python.
    place = (votes[order].cumsum(axis=0) < _OFF_QUANTILE * votes.sum()).sum(axis=0)
    off = means[order[place, genes], genes]
    # One type may make up nearly all groups. Its genes are then off only in the odd one out.
    lowest = (means + 2 * errors).min(axis=0)
    off = np.where(lowest < _CLEARLY_OFF * off, lowest, off)

    def above(base: np.ndarray) -> np.ndarray:
        rise, unit = (mean - base).clip(0), base.clip(0) + _FAINT
        # In folds, so that a gene which switches on still counts at a third of its top level.
        level = np.log1p(rise / unit) / np.log1p(np.maximum(top - base, 2 * error) / unit)
        clear = 1 - np.exp(-(rise - error / 2).clip(0) / (_CLEAR * spread))
        return level.clip(max=1) * clear * (rise / (_GRADED * abs(mean) + 1e-9)).clip(max=1)

    contrasted = above(off)
    return contrasted, np.maximum(contrasted, _UNCONTRASTED * above(np.zeros_like(off)))


def list_scores(
    levels: np.ndarray, tree: TypeTree, reference: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Groups by types: the strength of each type's own genes, and that times their agreement.

    Strength weighs the genes geometrically, best first, so a silent one costs little. Agreement
    is their sum over that in the groups where they are highest. Columns of `levels` that are no
    marker stand for the rest of the genome.
    """
    caution = Caution.of(tree)
    listed = tree.count(tree.markers["on"].to_numpy())
    exceeding = _exceeding(levels, tree)[:, None, :]
    strength, agreeing, second, whole = np.zeros((4, len(levels), len(tree.names)), np.float32)
    for kinds, columns in _by_length(tree.on):
        own, found = levels[:, columns], columns.shape[1]
        decay = 1 - 1 / np.sqrt(listed[kinds], dtype=np.float32).clip(_LEADING_GENES)
        chance = caution.chance * _chance(exceeding, decay[:, None], found)
        most = 1 - decay**found
        ranked = np.sort(own, axis=2)
        beyond = (_weighted(ranked, decay[:, None]) - chance) / (most - chance).clip(0.05)
        # A whole list of one gene reaches 0.5, of three 0.76 and of ten 0.97.
        strength[:, kinds] = beyond.clip(0) * most / np.sqrt(1 - decay ** listed[kinds])
        total, tops = own.sum(axis=2), own[reference].max(axis=0).sum(axis=1)
        best = total[reference].max(axis=0)
        # Genes that peak in different groups are no type's, but a long list's tail always does.
        ideal = best * (tops / best.clip(1e-6)) ** (_SCATTERED * min(_SHORT_LIST / found, 1))
        agreement = (total / ideal.clip(1e-6)).clip(max=1)
        decisive = 1 if tree.nested else (best / _DECISIVE_GENES).clip(max=1) ** 2
        agreeing[:, kinds] = agreement ** (caution.steepness * decisive)
        if found > _SHORT_LIST and not tree.nested:
            whole[:, kinds] = total / tops.clip(1e-6)
        second[:, kinds] = ranked[..., -2] if found > 1 else 0
    second[:, listed <= 2] = 1
    for parent in sorted(tree.children):
        children = tree.children[parent]
        support = np.maximum(second[:, children], strength[:, [parent]] if parent >= 0 else 0)
        strength[:, children] *= _LONE + (1 - _LONE) * (support / _SECONDED).clip(max=1)
    return strength, _settled(strength * agreeing, whole)


def _settled(scores: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Relatives' long lists share their best genes, so that which is on as a `whole` gains.

    `whole` is 0 for the other lists.
    """
    rivals = (whole > 0) & (scores >= scores.max(axis=1, keepdims=True) / 2)
    best = (whole * rivals).max(axis=1, keepdims=True)
    return np.where(rivals, scores * whole / best.clip(1e-6), scores)


def objections(levels: np.ndarray, tree: TypeTree) -> np.ndarray:
    """Groups by types: the share of its score that a type loses to genes that must be off."""
    found = np.zeros((len(levels), len(tree.names)), np.float32)
    for kinds, columns in _by_length(tree.off):
        # Squared, since a gene that is faintly on may come from a few stray cells.
        against = _weighted(np.sort(levels[:, columns]) ** 2, 0.5) / (
            1 - 0.5 ** min(columns.shape[1], 2)
        )
        found[:, kinds] = _OBJECTION * against
    return found


def _by_length(lists: dict[int, np.ndarray]) -> Iterator[tuple[list[int], np.ndarray]]:
    """The types whose lists are equally long, and those lists as rows."""
    alike: dict[int, list[int]] = {}
    for kind, columns in lists.items():
        alike.setdefault(len(columns), []).append(kind)
    return ((kinds, np.array([lists[kind] for kind in kinds])) for kinds in alike.values())


def _weighted(ranked: np.ndarray, decay: np.ndarray | float) -> np.ndarray:
    """The sum of ascending levels, with the weights (1 - decay) decay^i from the highest down."""
    weights = (1 - decay) * decay ** np.arange(ranked.shape[-1], dtype=np.float32)[::-1]
    return (ranked * weights).sum(axis=-1)


def _exceeding(levels: np.ndarray, tree: TypeTree) -> np.ndarray:
    """Groups by `_LEVEL_STEPS`: the share of genes above each. Many markers outweigh the rest."""
    is_marker = np.isin(np.arange(levels.shape[1]), tree.markers["column"])
    weights = np.where(is_marker, 1, _BACKGROUND_GENES / max((~is_marker).sum(), 1))
    weights = (weights / weights.sum()).astype(np.float32)
    return np.stack([(levels > step) @ weights for step in _LEVEL_STEPS], axis=1).clip(max=1)


def _chance(exceeding: np.ndarray, decay: np.ndarray, count: int) -> np.ndarray:
    """What `_weighted` gives for `count` random genes: its mean, and `_CHANCE_SDS` more.

    That sum is the integral over t of 1 - decay^N, where N genes are above t. N is binomial.
    """
    first, second = ((1 - exceeding * (1 - base)) ** count for base in (decay, decay**2))
    return (1 - first + _CHANCE_SDS * np.sqrt((second - first**2).clip(0))).mean(axis=-1)
