"""One sample's check: empty droplets first, then damage among the rest, then doublets."""

from dataclasses import dataclass

import numpy as np

from ..compute.runtime import parallel, spans
from .ambient import Ambient, Read, empty_barcodes, find_ambient
from .barcodes import Barcodes
from .damage import Compared, fit_damage
from .doublets import fit_doublets
from .space import fit_space

CALLS = ("ok", "empty", "damaged", "doublet")
OK, EMPTY, DAMAGED, DOUBLET = range(len(CALLS))
FEWEST_CELLS = 50  # fewer do not show what is usual for their types
_FEWEST_GENES = 10
_FITTED_CELLS, _BLOCK = 4_000, 2_000  # the rest are judged by the same models, a block at a time


@dataclass
class Checked:
    calls: np.ndarray  # positions in `CALLS`
    doublet: np.ndarray  # probabilities; NaN where they are not judged
    ambient: Ambient | None = None
    too_small: bool = False  # for anything but empty droplets to be called


def check_sample(
    rows: np.ndarray,
    barcodes: Barcodes,
    read: Read,
    read_nuclear: Read,
    whole_transcriptome: bool,
    rng: np.random.Generator,
) -> Checked:
    """The matrix's `rows`, in random order and none all zero.

    Both readers take positions among them. The second leaves out the mitochondrial genes.
    """
    count = len(barcodes.counts)
    out = Checked(np.full(count, OK, np.int8), np.full(count, np.nan, np.float32))
    if not count or not barcodes.are_counts:
        return out
    out.ambient = find_ambient(barcodes.counts, read_nuclear)
    if out.ambient is not None:
        out.calls[empty_barcodes(barcodes.counts, read_nuclear, out.ambient)] = EMPTY
        out.doublet[out.calls == EMPTY] = 0
    cells = np.flatnonzero(out.calls == OK)
    totals = barcodes.counts - barcodes.mitochondrial
    out.too_small = (
        len(cells) < FEWEST_CELLS
        or np.median(np.minimum(barcodes.genes, totals)[cells]) < _FEWEST_GENES
    )
    if out.too_small:
        return out

    fitted, rest = np.split(cells, [_FITTED_CELLS])
    rest = rest[np.argsort(rows[rest])]  # a file is read fastest in order
    space, counts = fit_space(read_nuclear(fitted), totals[fitted])
    damage = fit_damage(space, counts, barcodes[fitted], whole_transcriptome)
    compared = damage.compare(counts, barcodes[fitted])
    damaged = damage.damaged([compared])
    sound, torn = fitted[~damaged], fitted[damaged]
    doublets, out.doublet[sound] = fit_doublets(space, counts[~damaged], totals[sound], rng)
    out.doublet[torn] = doublets.probability(counts[damaged], totals[torn])

    def extend(block: slice) -> Compared:
        some = rest[block]
        counts = space.counts(read(some))  # the space has no mitochondrial gene
        out.doublet[some] = doublets.probability(counts, totals[some])
        return damage.compare(counts, barcodes[some])

    if len(rest):
        others = parallel(extend, spans(len(rest), _BLOCK), "Checking cells")
        damaged = damage.damaged([compared, *others])
    out.calls[out.doublet > 0.5] = DOUBLET
    out.calls[np.r_[fitted, rest][damaged]] = DAMAGED
    return out
