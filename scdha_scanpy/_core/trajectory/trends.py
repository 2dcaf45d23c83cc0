"""Genes that change along a lineage or differ between lineages, from sums over time."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ..expression.gene_stats import GroupStats
from ..expression.markers import VARIANCE_FLOOR, marker_scores, others
from ..neighbors.graph import group_means

_STRETCHES = 60  # into which pseudotime is cut
POINTS = 50  # of a curve
_BANDWIDTH = 1 / 20  # of the Gaussian smoother, as a share of the lineage's span of time
# Sum of squares that a curve must explain, in units of the variance around it. The smoother has
# about 10 degrees of freedom, with which chance alone gets this far in 1 gene of 200,000.
_CHANCE = 43
# A branch that several lineages share speaks only for those that its cells may well take. A rare
# fate hangs on whichever cells are most like it, such as B cells on dividing myeloid progenitors.
_LEAST_CHANCE = 0.2


@dataclass(frozen=True)
class Stretches:
    """The cells, grouped by branch and by stretch of time."""

    codes: np.ndarray  # each cell's stretch, or -1
    branch: np.ndarray
    time: np.ndarray  # the mean of its cells

    @classmethod
    def of(cls, times: np.ndarray, branches: np.ndarray) -> "Stretches":
        known, codes = (branches >= 0) & np.isfinite(times), np.full(len(times), -1)
        steps = (times[known] * _STRETCHES).astype(np.intp).clip(max=_STRETCHES - 1)
        used, codes[known] = np.unique(branches[known] * _STRETCHES + steps, return_inverse=True)
        means = np.bincount(codes[known], times[known]) / np.bincount(codes[known])
        return cls(codes, used // _STRETCHES, means)

    def on_lineages(self, paths: np.ndarray, chances: np.ndarray | None) -> np.ndarray:
        """Lineages by stretches: those of the trunk, of its own branch, and likely ones between.

        `paths` is lineages by branches, and `chances` cells by lineages.
        """
        on = paths[:, self.branch]
        if chances is None:
            return on
        known = self.codes >= 0
        likely = group_means(chances[known], self.codes[known]).T >= _LEAST_CHANCE
        last = paths.shape[1] - 1 - paths[:, ::-1].argmax(axis=1)
        return on & (likely | (self.branch == 0) | (self.branch == last[:, None]))


@dataclass(frozen=True)
class Trend:
    times: np.ndarray
    curves: np.ndarray  # genes by `times`
    scores: np.ndarray
    seen: np.ndarray  # whether any cells lie near each of the `times`

    @property
    def changes(self) -> np.ndarray:
        """From each curve's start to its value farthest from that: below 0 if the gene falls."""
        moved = self.curves - self.curves[:, :1]
        return moved[np.arange(len(moved)), abs(moved).argmax(axis=1)]


def along(stats: GroupStats, time: np.ndarray, on: np.ndarray) -> Trend:
    """Each gene's curve over the stretches `on` a lineage, and how much it changes.

    The score is the curve's range times its correlation with the cells' values, after taking off
    what chance would explain. It is 0 for a gene that does no better than chance.
    """
    stats = GroupStats(stats.sizes[on], stats.detected[on], stats.sums[on], stats.squares[on])
    sizes, means, variance, time = stats.sizes, stats.mean, stats.variance, time[on]
    grid, bandwidth = np.linspace(time.min(), time.max(), POINTS), _BANDWIDTH * np.ptp(time) or 1

    def smooth(at: np.ndarray) -> np.ndarray:
        apart = (at[:, None] - time) / bandwidth
        return softmax(np.log(sizes) - apart**2 / 2, axis=1).astype(np.float32) @ means

    weights, curves = (sizes / sizes.sum()).astype(np.float32), smooth(grid).T
    noise = weights @ (variance + np.square(means - smooth(time))) + VARIANCE_FLOOR
    total = weights @ (variance + np.square(means - weights @ means)) + VARIANCE_FLOOR
    explained = (total - noise * (1 + _CHANCE / sizes.sum())).clip(0) / total
    seen = abs(grid[:, None] - time).min(axis=1) <= bandwidth
    return Trend(grid, curves, np.ptp(curves, axis=1) * np.sqrt(explained), seen)


def between(
    stats: GroupStats, stretches: Stretches, last_branches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Lineages by genes: the marker score, and the mean's excess over the other lineages.

    The later half of each lineage's last branch is compared, since sisters start out alike.
    """
    own = stretches.branch == last_branches[:, None]
    counted = (own * stats.sizes).cumsum(axis=1)
    late = stats.merged(own & (counted > counted[:, -1:] / 2))
    return marker_scores(late)[0], late.mean - others(late).mean
