"""The chance that a cell keeps its cluster under another seed.

Another seed moves borders, and tips merges that were nearly tied. The first is read from the
mixture's posterior, and the second from trees whose separations are jittered by as much.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from ..compute.runtime import parallel, spans
from ..neighbors.graph import indicator
from .grow import Hierarchy
from .hierarchy import Tree, build_tree

_REPLICATES = 8
_JITTER = 0.06  # SD of a log separation between seeds
_TEMPERATURE = 3.0  # the mixture is surer than it is right: its covariance is only an average
_BLOCK = 2**13


def support(heights: np.ndarray, level: float) -> np.ndarray:
    """The chance that a split's height stays above `level` under the same jitter."""
    return ndtr(np.log(np.maximum(heights, 1e-9) / level) / _JITTER)


def replicates(
    hierarchy: Hierarchy, cut: Callable[[Tree], np.ndarray], seed: int
) -> list[np.ndarray]:
    """Each leaf's group when `cut` is applied to jittered trees."""
    count = hierarchy.tree.n_leaves
    noise = np.random.default_rng(seed).normal(0, _JITTER / 2**0.5, (_REPLICATES, count, count))
    return [cut(build_tree(hierarchy.leaves, hierarchy.rule, np.exp(one + one.T))) for one in noise]


def confidence(
    points: np.ndarray,
    hierarchy: Hierarchy,
    homes: np.ndarray,
    labels: np.ndarray,
    others: list[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's confidence, and the share of each cluster that each replicate keeps together.

    `homes` are the cells' leaves, and `others` the leaves' groups in each replicate, if any.
    """
    held = (indicator(labels) @ indicator(homes, hierarchy.tree.n_leaves).T).toarray()
    # A cluster lives on in the group that gets most of its cells.
    stays = np.array([g == g[(held @ (g[:, None] == g)).argmax(axis=1), None] for g in others])
    stays = stays.astype(np.float32) if others else (held / held.sum(axis=0).clip(1))[None]
    table = stays.mean(axis=0)

    def weigh(rows: slice) -> np.ndarray:
        odds = hierarchy.mixture(points[rows]) / np.float32(_TEMPERATURE)
        odds = np.exp(np.maximum(odds - odds.max(axis=1, keepdims=True), -30))
        return np.einsum("ij,ij->i", odds, table[labels[rows]]) / odds.sum(axis=1)

    found = np.concatenate(list(parallel(weigh, spans(len(points), _BLOCK), "Weighing confidence")))
    return found.clip(0, 1), (stays * held).sum(axis=2) / held.sum(axis=1)
