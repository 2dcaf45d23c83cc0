"""Ranking genes by how well they tell a group of cells from the groups closest to it."""

from dataclasses import dataclass

import numpy as np

from ..compute.runtime import parallel, spans
from .gene_stats import GroupStats

# In squared natural logs: about the variance of a gene with one count in a quarter of the cells.
# Without it, a gene seen in two cells of a group and nowhere else would have a large effect.
VARIANCE_FLOOR = 0.1
_LEAST_SHARE = 0.03  # of a group's cells; a rarer gene's effect is under 0.2
_BORROWED_CELLS = 2
_RIVALS = 8  # groups of each kind that a group is compared with
_CANDIDATES, _PARTING = 50, 10  # likeness is judged on the 10 best of a group's top 50 genes
_PROMISING = 400  # genes of each of two kinds that are scored when there are many groups
_TASK_SCORES = 10_000  # threads only get in each other's way on fewer
_LEAST_EFFECT = 0.1  # in SDs; groups closer than this are equally alike
_SCANPY_OFFSET = 1e-9  # what Scanpy adds to both sides of a fold change


@dataclass(frozen=True)
class Moments:
    """What an effect size needs of one side. The arrays broadcast against each other."""

    mean: np.ndarray
    variance: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, stats: GroupStats) -> "Moments":
        sizes = stats.sizes.clip(1)[:, None].astype(np.float32)
        mean = stats.mean
        return cls(mean, stats.variance + VARIANCE_FLOOR, np.broadcast_to(sizes, mean.shape))

    def __getitem__(self, index: object) -> "Moments":
        return Moments(self.mean[index], self.variance[index], self.size[index])  # type: ignore[call-overload]


def effect_size(first: Moments, second: Moments) -> np.ndarray:
    """Cohen's d less its standard error, as if two more of the first's cells were the second's.

    Among thousands of genes, some are in every one of a few cells by chance. With those two cells,
    as in Laplace's rule of succession, no gene of a group of up to three cells reaches 1.
    """
    own = first.size / (first.size + _BORROWED_CELLS)
    gap = first.mean - second.mean
    variance = np.square(gap)
    variance *= own * (1 - own)
    variance += first.variance
    gap *= own
    gap -= np.sqrt(variance / first.size + second.variance / second.size)
    variance += second.variance
    return gap / np.sqrt(variance / 2)


def log2_fold_change(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between two means of natural logs, by Scanpy's formula. Negative means count as 0."""
    above, below = (np.expm1(mean.clip(0, 80)) + _SCANPY_OFFSET for mean in (first, second))
    return np.log2(above) - np.log2(below)


def expressed(stats: GroupStats) -> np.ndarray:
    """Which genes some group has in enough cells to be a marker. Centred values are in all."""
    return (stats.share.max(axis=0) >= _LEAST_SHARE) | (stats.sums.min(axis=0) < 0)


def others(stats: GroupStats) -> GroupStats:
    """For each group, all the other groups together."""

    def rest(table: np.ndarray) -> np.ndarray:
        wide = table.astype(np.float64)  # the total less one group cancels most digits
        return (wide.sum(axis=0) - wide).astype(table.dtype)

    return GroupStats(*map(rest, (stats.sizes, stats.detected, stats.sums, stats.squares)))


def contrast(first: Moments, second: Moments) -> np.ndarray:
    """The effect size, discounted where the gene is high on both sides, as ribosomal genes are."""
    higher = np.maximum(abs(first.mean), abs(second.mean)).clip(1e-6)
    drop = (abs(first.mean - second.mean) / higher).clip(max=1)
    return effect_size(first, second) * np.sqrt(np.sqrt(drop))


def marker_scores(
    stats: GroupStats, among: np.ndarray | None = None, only: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """Groups by genes: the score, and the other group that the gene sets apart least.

    The score is a soft minimum of the contrasts d with the rivals, -log(sum(w exp(-d))). The
    rivals are the groups most like this one, weighted by that likeness, and for each gene those
    that express it most. Bounding their number keeps the time linear in the number of groups.
    With the mask `among`, only each group's most promising genes of those are sure to be scored,
    and the rest may be NaN. So are the groups outside the mask `only`.
    """
    moments, every = Moments.of(stats), np.arange(stats.sums.shape[1])
    by_level = np.argsort(-moments.mean, axis=0, kind="stable")
    highest = by_level[: _RIVALS + 1].copy()
    expressing, typical = moments[highest, every], moments[by_level[len(by_level) // 2], every]
    scores = np.full_like(moments.mean, np.nan)
    closest = np.zeros(moments.mean.shape, np.int32)

    def score(group: int) -> None:
        genes: np.ndarray | slice = slice(None)
        if among is not None:
            # Those that are higher than in nearly every group, or than in a typical one.
            both = np.array(
                [contrast(moments[group], rival) for rival in (expressing[-1], typical)]
            )
            genes = np.union1d(
                top_columns(both, _CANDIDATES),
                top_columns(np.where(among, both, -np.inf), _PROMISING),
            )
        own, high, columns = moments[group, genes], highest[:, genes], every[genes]
        against_high = np.where(high == group, np.inf, contrast(own, expressing[:, genes]))
        first = top_columns(_soft_minimum(against_high, np.float32(1))[None], _CANDIDATES)[0]
        weights = _likeness(moments, group, columns[first])
        alike = np.argsort(-weights, kind="stable")[: min(_RIVALS, len(scores) - 1)]
        against_high[np.isin(np.arange(len(scores)), alike).take(high)] = np.inf  # counted once
        effects = np.vstack([contrast(own, moments[alike][:, genes]), against_high])
        weights /= weights[alike].sum()
        rivals = np.vstack([alike[:, None].repeat(len(columns), axis=1), high], dtype=np.int32)
        scores[group, genes] = _soft_minimum(effects, weights.take(rivals))
        closest[group, genes] = (rivals * (effects == effects.min(axis=0))).max(axis=0)

    groups = np.arange(len(scores))[only].tolist()
    tasks = spans(len(groups), _TASK_SCORES // max(1, len(every)))
    list(parallel(lambda some: [*map(score, groups[some])], tasks))
    return scores, closest


def top_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` highest scores, best first. NaN comes last."""
    if count >= scores.shape[1]:
        return np.argsort(-scores, axis=1)
    columns = np.sort(np.argpartition(-scores, count, axis=1)[:, :count], axis=1)
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def _soft_minimum(effects: np.ndarray, weights: np.ndarray | np.float32) -> np.ndarray:
    least = effects.min(axis=0)
    return least - np.log((weights * np.exp(least - effects)).sum(axis=0))


def _likeness(moments: Moments, group: int, candidates: np.ndarray) -> np.ndarray:
    """For each other group, 1 over the mean effect of the genes that best part it from `group`."""
    effects = effect_size(moments[group, candidates], moments[:, candidates])
    likeness = 1 / np.sort(effects, axis=1)[:, -_PARTING:].mean(axis=1).clip(_LEAST_EFFECT)
    likeness[group] = 0
    return likeness


def best_genes(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's `count` highest scores above 0, best first."""
    columns = top_columns(scores, count)
    rows, ranks = np.nonzero(np.take_along_axis(scores, columns, axis=1) > 0)
    return rows, columns[rows, ranks]


def split_markers(leaves: GroupStats, children: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """A table of the `count` genes that are highest in each side of each split, best first.

    `children` has the two nodes of each split, numbered as in SciPy's linkage.
    """
    seen = np.flatnonzero(expressed(leaves))
    tables = vars(leaves.genes(seen)).values()
    nodes = {leaf: [table[leaf] for table in tables] for leaf in range(len(leaves.sizes))}
    parts = []
    for split, (first, second) in enumerate(children.tolist()):
        sides = list(map(np.stack, zip(nodes.pop(first), nodes.pop(second), strict=True)))
        nodes[len(leaves.sizes) + split] = [table.sum(axis=0) for table in sides]
        both = GroupStats(*sides)
        moments, share = Moments.of(both), both.share
        scores = contrast(moments, moments[::-1]) * both.sizes.all()
        side, gene = best_genes(scores, count)
        mean = moments.mean[:, gene]
        own, other = (side, np.arange(len(gene))), (1 - side, np.arange(len(gene)))
        parts.append(
            {
                "split": np.full(len(gene), split),
                "side": side,
                "gene": seen[gene],
                "score": scores[side, gene],
                "log2_fold_change": log2_fold_change(mean[own], mean[other]),
                "share": share[side, gene],
                "share_other": share[1 - side, gene],
            }
        )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
