"""Joining the groups of unknown cells into types, and naming the genes that set each apart."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform

from ..expression.gene_stats import GroupStats
from ..expression.markers import Moments, effect_size

_SAME_TYPE = 0.3  # squared gap between two groups' means, in variances of a cell
_NOISE = 2  # times the sampling noise of a mean, since k-means chose the groups to differ
_GENES = 10
_LEAST_EFFECT = 0.5  # Cohen's d
_LEAST_PEERS = 10  # known query cells of a class, for them to be compared too


@dataclass(frozen=True)
class UnknownType:
    groups: np.ndarray
    closest: int  # class
    higher: np.ndarray  # genes, strongest first
    lower: np.ndarray


def unknown_types(
    stats: GroupStats,
    unknown: np.ndarray,
    closest: np.ndarray,
    classes: GroupStats,
    genes: np.ndarray,
) -> list[UnknownType]:
    """`stats`, `unknown` and `closest` describe each of the query's groups.

    Groups are compared on `genes`. A gene is named if it differs both from the closest class and
    from the query's own cells of that class, so that it is not a batch effect.
    """
    chosen = np.flatnonzero(unknown)
    types = _join(stats.genes(genes), chosen)
    known, found = Moments.of(classes), []
    for members in (chosen[types == code] for code in np.unique(types)):
        code = int(np.bincount(closest[members], stats.sizes[members]).argmax())
        both = stats.merged(
            np.stack([np.isin(np.arange(len(unknown)), members), (closest == code) & ~unknown])
        )
        ours, peers = Moments.of(both)[0], Moments.of(both)[1]
        rivals = [known[code]]
        rivals += [peers] * int(both.sizes[1] >= _LEAST_PEERS)
        higher = np.min([effect_size(ours, rival) for rival in rivals], axis=0)
        lower = np.min([effect_size(rival, ours) for rival in rivals], axis=0)
        found.append(UnknownType(members, code, _strongest(higher), _strongest(lower)))
    return found


def _join(stats: GroupStats, chosen: np.ndarray) -> np.ndarray:
    """Average linkage on the gaps between means, less their sampling noise."""
    if len(chosen) == 1:
        return np.zeros(1, int)
    sizes = stats.sizes[chosen]
    variance = stats.variance[chosen].sum(axis=1) @ sizes / max(sizes.sum() - len(sizes), 1)
    gaps = squareform(pdist(stats.mean[chosen], "sqeuclidean")) / (variance + 1e-6)
    gaps = (gaps - _NOISE * (1 / sizes + 1 / sizes[:, None])).clip(0)
    return fcluster(linkage(squareform(gaps, checks=False), "average"), _SAME_TYPE, "distance")


def _strongest(effects: np.ndarray) -> np.ndarray:
    clear = np.flatnonzero(effects > _LEAST_EFFECT)
    return clear[np.argsort(-effects[clear], kind="stable")[:_GENES]]
