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
_WITHIN = 0.15  # of the variance along a direction; with less, it tells types apart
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
    count = int(np.clip(len(data) // _CELLS_PER_CLUSTER, 1, _CLUSTERS))
    groups = group_by_direction(data, count, rng)
    inner, *programmes = (x - group_means(x, groups)[groups] for x in (data, *unwanted.programmes))
    for genes in programmes:
        found = _directions(inner, genes)
        state = (inner @ found).var(axis=0) > _WITHIN * (data @ found).var(axis=0)
        directions.append(found[:, state])
    return _without(np.hstack(directions))


def _without(directions: np.ndarray) -> np.ndarray:
    """The orthogonal projection off the span of these columns."""
    axes = (
        linalg.orth(unit_rows(directions.T.astype(np.float64)).T) if directions.size else directions
    )
    return (np.eye(len(axes)) - axes @ axes.T).astype(np.float32)


def _directions(data: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Along which `data` follows the main axes of a programme's `genes`. Both are centred."""
    genes = genes / np.sqrt(genes.var(axis=0) + VARIANCE_FLOOR)
    axes, variances = principal_axes(genes, _AXES)
    # The upper edge of the Marchenko-Pastur law.
    noise = genes.var(axis=0).max() * (1 + np.sqrt(genes.var(axis=0).sum() / len(genes))) ** 2
    scores = genes @ axes[:, variances > _ABOVE_NOISE * noise]
    directions = data.T @ scores
    along = data @ directions
    norms = np.linalg.norm(along, axis=0) * np.linalg.norm(scores, axis=0)
    return directions[:, (along * scores).sum(axis=0) > _CORRELATION * norms]
