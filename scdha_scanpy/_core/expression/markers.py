"""Ranking genes by how well they tell a group of cells from the groups closest to it."""

from dataclasses import dataclass

import numpy as np

from .gene_stats import GroupStats

# In squared natural logs: about the variance of a gene with one count in a tenth of the cells.
# Without it, a gene seen in two cells of a group and nowhere else would have a large effect.
VARIANCE_FLOOR = 0.05
_RIVALS = 8  # groups compared in each gene; more would let a family's genes hide a type's own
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
    """Cohen's d less its standard error, so that a few cells must show more to rank as high."""
    error = np.sqrt(first.variance / first.size + second.variance / second.size)
    return (first.mean - second.mean - error) / np.sqrt((first.variance + second.variance) / 2)


def log2_fold_change(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between two means of natural logs, by Scanpy's formula. Negative means count as 0."""
    above, below = (np.expm1(mean.clip(0, 80)) + _SCANPY_OFFSET for mean in (first, second))
    return np.log2(above) - np.log2(below)


def others(stats: GroupStats) -> GroupStats:
    """For each group, all the other groups together."""

    def rest(table: np.ndarray) -> np.ndarray:
        wide = table.astype(np.float64)  # the total less one group cancels most digits
        return (wide.sum(axis=0) - wide).astype(table.dtype)

    return GroupStats(*map(rest, (stats.sizes, stats.detected, stats.sums, stats.squares)))


def marker_scores(stats: GroupStats) -> tuple[np.ndarray, np.ndarray]:
    """Groups by genes: the score, and the other group that the gene sets apart least.

    The rivals in a gene are the other groups that express it most. The score is the soft
    minimum of the effect sizes against them, -log(mean(exp(-d))): the closest counts most, yet
    a gene shared with one neighbour still ranks above one that is on everywhere.
    """
    moments, genes = Moments.of(stats), np.arange(stats.sums.shape[1])
    highest = np.argsort(-moments.mean, axis=0, kind="stable")[: _RIVALS + 1]
    rivals = moments[highest, genes]
    scores, closest = np.empty_like(moments.mean), np.empty(moments.mean.shape, np.int32)
    for group in range(len(scores)):
        effects = effect_size(moments[group], rivals)
        own = highest == group
        own[-1] |= ~own.any(axis=0)  # the spare rival stands in where the group is among them
        effects[own] = np.inf
        least = effects.min(axis=0)
        scores[group] = least - np.log(np.exp(least - effects).sum(axis=0) / (len(highest) - 1))
        closest[group] = highest[effects.argmin(axis=0), genes]
    return scores, closest


def best_genes(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's `count` highest scores above 0, best first."""
    columns = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    rows, ranks = np.nonzero(np.take_along_axis(scores, columns, axis=1) > 0)
    return rows, columns[rows, ranks]


def split_markers(stats: GroupStats, sides: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """A table of the `count` genes that are highest in each side of each split, best first.

    `sides` is splits by two by groups: true where the group is on that side.
    """
    parts = []
    for split, members in enumerate(sides):
        both = stats.merged(members)
        moments, share = Moments.of(both), both.share
        scores = effect_size(moments, moments[::-1]) * both.sizes.all()
        side, gene = best_genes(scores, count)
        mean = moments.mean[:, gene]
        own, other = (side, np.arange(len(gene))), (1 - side, np.arange(len(gene)))
        parts.append(
            {
                "split": np.full(len(gene), split),
                "side": side,
                "gene": gene,
                "score": scores[side, gene],
                "log2_fold_change": log2_fold_change(mean[own], mean[other]),
                "share": share[side, gene],
                "share_other": share[1 - side, gene],
            }
        )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
