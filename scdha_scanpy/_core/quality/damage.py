"""Damaged cells: more mitochondrial RNA and fewer genes than the cells most like them.

A torn cell loses its cytoplasm and keeps its mitochondria. Types differ in both measures, so each
cell is judged beside its neighbours, which are found without either.
"""

from dataclasses import dataclass

import numpy as np

from ..neighbors.graph import unit_rows
from ..neighbors.search import nearest
from .barcodes import Barcodes
from .space import Space

_NEIGHBORS = 15  # a type this small is still most of its own neighbourhood
_SHARE_FLOOR = 0.005  # added to the mitochondrial share: in nuclei, three times nothing is nothing
_OUTLIER = 3.5  # robust SDs; Iglewicz and Hoaglin's limit for a modified z-score
_LEAST_FOLD = np.log(2)  # a smaller change is no damage, however uniform the other cells are
_ALIKE = 0.7  # the cosine from which a cell could be of its neighbours' type
_MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class DamageModel:
    space: Space
    directions: np.ndarray  # of the fitted cells
    signs: np.ndarray  # of those, as from `_signs`
    sound: np.ndarray  # those that show no sign of damage beside the whole sample

    def excess(self, counts: np.ndarray, barcodes: Barcodes) -> np.ndarray:
        """Cells by two logs: the rise in mitochondrial share, and the fall in genes."""
        directions = _directions(self.space, counts, barcodes)
        near, distance = nearest(self.directions[self.sound], _NEIGHBORS, directions)
        usual = np.median(self.signs[self.sound][near], axis=1)
        # With no sound cells like it, a cell is of a type that is small or rich in mitochondria.
        apart = np.flatnonzero(1 - np.median(distance, axis=1) ** 2 / 2 < _ALIKE)
        if len(apart):
            near, _ = nearest(self.directions, _NEIGHBORS, directions[apart])
            usual[apart] = np.median(self.signs[near], axis=1)
        return _signs(barcodes) - usual


def fit_damage(space: Space, counts: np.ndarray, barcodes: Barcodes) -> DamageModel:
    signs = _signs(barcodes)
    rise, fall = (signs - np.median(signs, axis=0)).T
    sound = (rise < _LEAST_FOLD) | (fall < 0)
    return DamageModel(space, _directions(space, counts, barcodes), signs, sound)


def damaged_cells(excess: np.ndarray, whole_transcriptome: bool) -> np.ndarray:
    """A mask. Few genes count alone only if all were measured: a panel may lack a type's own."""
    rise, fall = excess.T
    leaked = _outliers(rise + fall) & (rise > _LEAST_FOLD)
    return leaked | (whole_transcriptome & _outliers(fall) & (fall > _LEAST_FOLD))


def _signs(barcodes: Barcodes) -> np.ndarray:
    odds = barcodes.mitochondrial / (barcodes.counts - barcodes.mitochondrial).clip(1)
    return np.log(np.c_[odds + _SHARE_FLOOR, 1 / barcodes.genes])


def _directions(space: Space, counts: np.ndarray, barcodes: Barcodes) -> np.ndarray:
    """The components with the log replaced by its tangent, so that depth adds noise but no bias."""
    totals = (barcodes.counts - barcodes.mitochondrial).clip(1)
    axes = space.axes / (1 + space.mean[:, None])
    return unit_rows((counts @ axes) * (space.depth / totals)[:, None] - space.mean @ axes)


def _outliers(values: np.ndarray) -> np.ndarray:
    """Far above the median, by the spread of the values under it, which damage does not reach."""
    middle = np.median(values)
    spread = _MAD_TO_SD * np.median(middle - values[values <= middle])
    return values > middle + _OUTLIER * spread
