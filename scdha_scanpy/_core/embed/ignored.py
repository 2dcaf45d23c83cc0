"""Projecting unwanted variation, such as the cell cycle, out of the components.

The projection is linear, so it folds into the model's basis and holds for new cells too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..compute.pca import principal_axes
from ..expression.cells import Cells
from ..expression.markers import VARIANCE_FLOOR
from ..neighbors.graph import group_means, unit_rows
from .anchors import group_by_direction

_AXES = 3  # of one programme: the cell cycle is a loop, with cells that rest beside it
_CLUSTERS, _CELLS_PER_CLUSTER = 30, 20
_ABOVE_NOISE = 1.5  # times the largest variance that independent genes would show
_WITHIN = 0.5  # of the variance along a direction; with less within clusters, it tells types apart
_OFF = 0.25  # of a programme's level in the top hundredth of cells, a quarter of cells stay under
_CORRELATION = 0.4  # with the other genes; a programme that leaves them alone needs no projection


@dataclass(frozen=True)
class Unwanted:
    """What to ignore, for each cell of a sample."""

    programmes: list[np.ndarray]  # the values of each one's genes
    covariates: np.ndarray


def unwanted_in(cells: Cells) -> Unwanted | None:
    if cells.ignored is None:
        return None
    programmes = [cells.pool(genes)[0].toarray() for genes in cells.ignored.programmes]
    return Unwanted(programmes, cells.ignored.covariates[cells.index])


def projection(data: np.ndarray, unwanted: Unwanted, rng: np.random.Generator) -> np.ndarray:
    """The matrix that takes the directions of the `unwanted` variation out of `data`.

    A programme's are found within small clusters. Over all cells, they would also be those of the
    types that cycle most.
    """
    directions = [data.T @ (unwanted.covariates - unwanted.covariates.mean(axis=0))]
    for values in unwanted.programmes:
        inner, genes = _within_clusters(data, values, data, rng)
        directions.append(_following(inner, _phases(genes)))
        low, high = np.quantile(values.mean(axis=1), [0.25, 0.99])
        if low < _OFF * high:
            directions.append(_switch(data, values, np.hstack(directions), rng))
    return _without(np.hstack(directions))


def _switch(
    data: np.ndarray, genes: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The direction from off to on. The cells that are on may have clusters of their own.

    So the clusters are found without it, and without the `known` directions.
    """
    level = _standardized(genes).mean(axis=1, keepdims=True)
    blind = data @ _without(np.hstack([known, data.T @ level]))
    inner, level = _within_clusters(data, level, blind, rng)
    found = _following(inner, level)
    return found[:, (inner @ found).var(axis=0) > _WITHIN * (data @ found).var(axis=0)]


def _within_clusters(
    data: np.ndarray, values: np.ndarray, points: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """`data` and `values`, each less its means in the clusters of `points`."""
    count = int(np.clip(len(data) // _CELLS_PER_CLUSTER, 1, _CLUSTERS))
    groups = group_by_direction(points, count, rng)
    return [table - group_means(table, groups)[groups] for table in (data, values)]


def _without(directions: np.ndarray) -> np.ndarray:
    """The orthogonal projection off the span of these columns."""
    axes = (
        linalg.orth(unit_rows(directions.T.astype(np.float64)).T) if directions.size else directions
    )
    return (np.eye(len(axes)) - axes @ axes.T).astype(np.float32)


def _standardized(genes: np.ndarray) -> np.ndarray:
    return (genes - genes.mean(axis=0)) / np.sqrt(genes.var(axis=0) + VARIANCE_FLOOR)


def _phases(genes: np.ndarray) -> np.ndarray:
    """The principal components of a programme's genes that stand above noise."""
    genes = _standardized(genes)
    axes, variances = principal_axes(genes, _AXES)
    # The upper edge of the Marchenko-Pastur law.
    noise = genes.var(axis=0).max() * (1 + np.sqrt(genes.var(axis=0).sum() / len(genes))) ** 2
    return genes @ axes[:, variances > _ABOVE_NOISE * noise]


def _following(data: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The direction in which `data` follows each of `scores`, if it does. Both are centred."""
    directions = data.T @ scores
    along = data @ directions
    norms = np.linalg.norm(along, axis=0) * np.linalg.norm(scores, axis=0)
    return directions[:, (along * scores).sum(axis=0) > _CORRELATION * norms]
