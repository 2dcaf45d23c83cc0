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
_SUSPECT_FALL = np.log(1.6)  # in genes, beside the whole sample, with a doubled mitochondrial share
# A type has this many genes that are detected in a share of its cells so much, and so many times,
# larger than in another's. Between two sets of `_NEIGHBORS` cells, chance seldom gives that.
_OWN_GENES, _OWN_LEAD, _OWN_FOLD = 3, 0.4, 3
_MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class DamageModel:
    space: Space
    directions: np.ndarray  # of the fitted cells
    detected: np.ndarray  # those by the space's genes
    signs: np.ndarray  # of those, as from `_signs`
    sound: np.ndarray  # the positions of those that show no damage beside the whole sample

    def excess(self, counts: np.ndarray, barcodes: Barcodes) -> np.ndarray:
        """Cells by two logs: the rise in mitochondrial share, and the fall in genes.

        Damaged cells resemble each other, so a cell is compared with sound ones. But damage only
        takes genes away: with genes that those lack, it is of another type, and is compared with
        its nearest cells of any kind.
        """
        directions, signs = _directions(self.space, counts, barcodes), _signs(barcodes)
        sound = self.sound[nearest(self.directions[self.sound], _NEIGHBORS, directions)[0]]
        excess = signs - np.median(self.signs[sound], axis=1)
        odd = np.flatnonzero(excess.max(axis=1) > _LEAST_FOLD)
        alike, _ = nearest(self.directions, _NEIGHBORS, directions[odd])
        # The soundest half set the median. The rest may be the largest cells of the other type.
        order = np.argsort(self.signs[sound[odd]].sum(axis=2), axis=1)[:, : _NEIGHBORS // 2 + 1]
        theirs = self.detected[np.take_along_axis(sound[odd], order, axis=1)].mean(axis=1)
        ours = self.detected[alike].mean(axis=1)
        apart = (ours > np.maximum(theirs + _OWN_LEAD, _OWN_FOLD * theirs)).sum(
            axis=1
        ) >= _OWN_GENES
        excess[odd[apart]] = signs[odd[apart]] - np.median(self.signs[alike[apart]], axis=1)
        # A rise of a few molecules may be chance: take off its Poisson error.
        excess[:, 0] -= 1 / np.sqrt(barcodes.mitochondrial + 1) * (barcodes.mitochondrial > 0)
        return excess


def fit_damage(space: Space, counts: np.ndarray, barcodes: Barcodes) -> DamageModel:
    signs = _signs(barcodes)
    rise, fall = (signs - np.median(signs, axis=0)).T
    sound = np.flatnonzero((rise <= _LEAST_FOLD) | (fall <= _SUSPECT_FALL))
    return DamageModel(space, _directions(space, counts, barcodes), counts > 0, signs, sound)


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
