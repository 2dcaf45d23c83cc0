"""Damaged cells: more mitochondrial RNA and fewer genes than the cells most like them.

A torn cell loses its cytoplasm and keeps its mitochondria. Types differ in both measures, so each
cell is judged beside its neighbours, which are found without either.
"""

from dataclasses import dataclass

import numpy as np

from ..compute.runtime import spans
from ..neighbors.graph import unit_rows
from ..neighbors.search import nearest
from .barcodes import Barcodes
from .space import Space

_NEIGHBORS = 15  # a type this small is still most of its own neighbourhood
_SHARE_FLOOR = 0.005  # added to the mitochondrial share: in nuclei, three times nothing is nothing
_OUTLIER = 3.5  # robust SDs; Iglewicz and Hoaglin's limit for a modified z-score
_LEAST_FOLD = np.log(2)  # a smaller change is no damage, however uniform the other cells are
# A type has this many genes that are detected in a share of its cells so much, and so many times,
# larger than in another's. Between two sets of `_NEIGHBORS` cells, chance seldom gives that.
_OWN_GENES, _OWN_LEAD, _OWN_FOLD = 3, 0.4, 3
_OWN_SHARE = 0.1  # of a lone cell's molecules, in genes that it has `_OWN_FOLD` times more of
_MAD_TO_SD = 1.4826
_BLOCK = 2_000


@dataclass(frozen=True)
class _Described:
    directions: np.ndarray
    detected: np.ndarray  # cells by the space's genes
    signs: np.ndarray  # logs of the mitochondrial odds, and of 1 / genes

    def __getitem__(self, rows: np.ndarray) -> "_Described":
        return _Described(self.directions[rows], self.detected[rows], self.signs[rows])


@dataclass(frozen=True)
class Compared:
    """A block of cells beside their nearest sound cells."""

    excess: np.ndarray  # cells by two logs: the rise in mitochondrial share, and the fall in genes
    error: np.ndarray  # of the rise: a few molecules more may be chance
    is_special: np.ndarray  # whether a few genes of its own explain the fall, as in a red cell
    is_odd: np.ndarray  # whether either has doubled
    odd: _Described  # those cells
    soundest: np.ndarray  # for each of those, positions in `DamageModel.fitted`


@dataclass(frozen=True)
class DamageModel:
    space: Space
    fitted: _Described
    counts: np.ndarray  # of those, in the space's genes
    sound: np.ndarray  # the positions of those that show no damage beside the whole sample
    whole_transcriptome: bool  # else few genes alone are no sign: a panel may lack a type's own

    def compare(self, counts: np.ndarray, barcodes: Barcodes) -> Compared:
        """Damaged cells resemble each other, so each cell is first compared with sound ones."""
        cells = _describe(self.space, counts, barcodes)
        near, _ = nearest(self.fitted.directions[self.sound], _NEIGHBORS, cells.directions)
        near = self.sound[near]
        excess = cells.signs - np.median(self.fitted.signs[near], axis=1)
        is_odd = excess.max(axis=1) > _LEAST_FOLD
        # The soundest half set the median. The rest may be the largest cells of another type.
        order = np.argsort(self.fitted.signs[near[is_odd]].sum(axis=2), axis=1)
        soundest = np.take_along_axis(near[is_odd], order[:, : _NEIGHBORS // 2 + 1], axis=1)
        error = (barcodes.mitochondrial > 0) / np.sqrt(barcodes.mitochondrial + 1)
        surplus = (counts[is_odd] - _OWN_FOLD * (self.counts[soundest].max(axis=1) + 1)).clip(0)
        is_special = np.zeros(len(counts), bool)
        is_special[is_odd] = surplus.sum(axis=1) > _OWN_SHARE * barcodes.counts[is_odd]
        return Compared(excess, error, is_special, is_odd, cells[is_odd], soundest)

    def damaged(self, blocks: list[Compared]) -> np.ndarray:
        """A mask of the cells of all `blocks`, of which the first holds the fitted cells.

        Damage only takes genes away. So odd cells with genes that the sound ones lack are of
        another type, and are compared with their own kind instead, from every block.
        """
        odd = _joined([block.odd for block in blocks])
        known = _joined([self.fitted, *(block.odd for block in blocks[1:])])
        alike, _ = nearest(known.directions, _NEIGHBORS, odd.directions)
        soundest, apart = (
            np.vstack([block.soundest for block in blocks]),
            np.zeros(len(alike), bool),
        )
        for rows in spans(len(alike), _BLOCK):
            ours, theirs = (
                known.detected[near[rows]].sum(axis=1, dtype=np.uint8) / near.shape[1]
                for near in (alike, soundest)
            )
            own = ours > np.maximum(theirs + _OWN_LEAD, _OWN_FOLD * theirs)
            apart[rows] = own.sum(axis=1) >= _OWN_GENES
        excess = np.vstack([block.excess for block in blocks])
        places = np.flatnonzero(np.concatenate([block.is_odd for block in blocks]))[apart]
        excess[places] = odd.signs[apart] - np.median(known.signs[alike[apart]], axis=1)
        rise, fall = excess.T
        rise = rise - np.concatenate([block.error for block in blocks])
        leaked = _outliers(rise + fall) & (rise > _LEAST_FOLD)
        is_special = np.concatenate([block.is_special for block in blocks])
        poor = _outliers(fall) & (fall > _LEAST_FOLD) & ~is_special
        return leaked | (poor & self.whole_transcriptome)


def fit_damage(
    space: Space, counts: np.ndarray, barcodes: Barcodes, whole_transcriptome: bool
) -> DamageModel:
    cells = _describe(space, counts, barcodes)
    odds, others = cells.signs[:, 0], np.log((barcodes.counts - barcodes.mitochondrial).clip(1))
    rise, loss = odds - np.median(odds), np.median(others) - others
    sound = np.flatnonzero(np.minimum(rise, loss) <= _LEAST_FOLD)
    return DamageModel(space, cells, counts, sound, whole_transcriptome)


def _describe(space: Space, counts: np.ndarray, barcodes: Barcodes) -> _Described:
    totals = (barcodes.counts - barcodes.mitochondrial).clip(1)
    signs = np.log(np.c_[barcodes.mitochondrial / totals + _SHARE_FLOOR, 1 / barcodes.genes])
    # The components with the log replaced by its tangent, so that depth adds noise but no bias.
    axes = space.axes / (1 + space.mean[:, None])
    points = (counts @ axes) * (space.depth / totals)[:, None] - space.mean @ axes
    return _Described(unit_rows(points), counts > 0, signs)


def _joined(parts: list[_Described]) -> _Described:
    return _Described(*map(np.vstack, zip(*(vars(part).values() for part in parts), strict=True)))


def _outliers(values: np.ndarray) -> np.ndarray:
    """Far above the median, by the spread of the values under it, which damage does not reach."""
    middle = np.median(values)
    spread = _MAD_TO_SD * np.median(middle - values[values <= middle])
    return values > middle + _OUTLIER * spread
