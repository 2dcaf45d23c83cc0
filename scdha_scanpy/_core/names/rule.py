"""The naming rule: score every type, then go down the tree while one child fits and leads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..expression.gene_stats import GroupStats
from .evidence import Caution, gene_levels, list_scores, objections
from .tissues import Habitats
from .tree import TypeTree

MIN_SCORE = 0.3
_BROAD = 0.6  # the weight of a parent's own genes, which its neighbours often share
_UNBACKED = 0.4  # of its score is left to a subtype whose parent's genes are all silent
_BACKED = 0.6  # the strength of those genes from which it keeps all
_AGREEING = 0.5  # the weight of the weaker of a parent and its best child, which back each other
_INHERITED = 0.35  # of `min_score`: enough to keep the name of the larger group


@dataclass(frozen=True)
class Scores:
    levels: np.ndarray  # groups by genes
    strength: np.ndarray  # groups by types: of their genes, whatever else is on in the group
    branches: np.ndarray  # groups by types: of each one with its best subtype
    tissues: list[str]


def score_types(
    stats: GroupStats,
    reference: np.ndarray,
    tree: TypeTree,
    min_score: float,
    tissues: Sequence[str],
) -> Scores:
    """Score twice. The first names of the `reference` groups show the tissue and what is ambient.

    Genes that are on everywhere count for a type only if no group is named as something else.
    """
    contrasted, levels = gene_levels(stats, reference)
    (strength, apart), (plain_strength, plain) = (
        list_scores(table, tree, reference) for table in (contrasted, levels)
    )
    plain, kept = np.maximum(plain, apart), _backed(np.maximum(strength, plain_strength), tree)
    allowed, habitats = 1 - objections(levels, tree), Habitats.of(tree)
    weights = habitats.weights(tissues, given := bool(tissues))
    first = _branches(plain[reference], kept[reference], allowed[reference] * weights, tree)
    kinds = descend(first, tree, min_score)[0]
    named = np.flatnonzero(kinds >= 0)
    if tree.nested and not given:
        best = np.zeros(len(tree.names))
        np.maximum.at(best, kinds[named], first[named, kinds[named]])
        tissues = habitats.shown_by(best)
        weights = habitats.weights(tissues, False)
    throughout = np.asarray(tree.related(np.unique(kinds[named])).all(axis=0))
    branches = _branches(np.where(throughout, plain, apart), kept, allowed * weights, tree)
    used = [columns for kind, columns in tree.on.items() if throughout[kind]]
    shown = np.isin(np.arange(levels.shape[1]), np.concatenate([[], *used]))
    backing = np.tile(weights, (len(levels), 1))
    for parent in sorted(tree.children)[1:]:
        backing[:, tree.children[parent]] *= (backing[:, parent] * kept[:, parent])[:, None]
    return Scores(np.where(shown, levels, contrasted), strength * backing, branches, list(tissues))


def _backed(strength: np.ndarray, tree: TypeTree) -> np.ndarray:
    """The share of their scores that each type's children keep. Unmeasured genes cost nothing."""
    on = tree.markers["on"].to_numpy()
    measured = tree.count(on & (tree.markers["column"].to_numpy() >= 0)) / tree.count(on).clip(1)
    return 1 - (1 - _UNBACKED) * (1 - strength / _BACKED).clip(0) * measured


def _branches(own: np.ndarray, kept: np.ndarray, allowed: np.ndarray, tree: TypeTree) -> np.ndarray:
    """Each type's score, from its `own` genes and from its best child's."""
    scores = own * allowed
    for parent in sorted(tree.children)[:0:-1]:
        child = scores[:, tree.children[parent]].max(axis=1) * kept[:, parent]
        broad = _BROAD * own[:, parent]
        higher, lower = np.maximum(child, broad), np.minimum(child, broad)
        scores[:, parent] = (higher + _AGREEING * lower * (1 - higher)) * allowed[:, parent]
    return scores


def descend(
    scores: np.ndarray,
    tree: TypeTree,
    min_score: float,
    inherited: np.ndarray | None = None,
    lead: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's type, or -1, and the verdict.

    A group follows its `inherited` type unless it lacks that type's genes, or another fits and
    is clearly ahead of it, and by at least `lead`.
    """
    close = Caution.of(tree).lead
    lead = max(lead, close)
    kinds, verdicts = np.full(len(scores), -1), np.full(len(scores), "no fit", dtype=object)
    for parent in sorted(tree.children):
        if not len(rows := np.flatnonzero(kinds == parent)):
            continue
        children = tree.children[parent]
        own = scores[np.ix_(rows, children)]
        best, ranked = own.argmax(axis=1), np.sort(own, axis=1)
        first, second = ranked[:, -1], ranked[:, -2] if len(children) > 1 else 0
        fits = first >= min_score
        clear = fits & (second < (1 - close) * first)
        verdicts[rows[fits]] = "tie" if parent < 0 else "broader"
        kinds[rows[clear]], verdicts[rows[clear]] = children[best[clear]], "named"
        if inherited is not None:
            on_way = tree.within[np.ix_(inherited[rows], children)] & (inherited[rows, None] >= 0)
            way, score = on_way.argmax(axis=1), (own * on_way).max(axis=1)
            follows = (score >= _INHERITED * min_score) & (~fits | (score >= (1 - lead) * first))
            follows &= ~(clear & (way == best))
            kinds[rows[follows]], verdicts[rows[follows]] = children[way[follows]], "inherited"
    return kinds, verdicts
