"""One sample's check: empty droplets first, then damage among the rest, then doublets."""

from dataclasses import dataclass

import numpy as np

from ..compute.runtime import spans
from .ambient import Ambient, Read, empty_barcodes, find_ambient
from .barcodes import Barcodes
from .damage import damaged_cells, fit_damage
from .doublets import fit_doublets
from .space import fit_space

CALLS = ("ok", "empty", "damaged", "doublet")
OK, EMPTY, DAMAGED, DOUBLET = range(len(CALLS))
FEWEST_CELLS = 50  # fewer do not show what is usual for their types
_FEWEST_GENES = 10
_FITTED_CELLS = 6_000  # the rest are judged by the same models, a block at a time


@dataclass
class Checked:
    calls: np.ndarray  # positions in `CALLS`
    doublet: np.ndarray  # probabilities; NaN where they are not judged
    ambient: Ambient | None = None
    too_small: bool = False  # for anything but empty droplets to be called


def check_sample(
    barcodes: Barcodes, read: Read, whole_transcriptome: bool, rng: np.random.Generator
) -> Checked:
    """`barcodes` are in random order, and none is all zero. `read` takes positions among them."""
    count = len(barcodes.counts)
    out = Checked(np.full(count, OK, np.int8), np.full(count, np.nan, np.float32))
    if not count or not barcodes.are_counts:
        return out
    out.ambient = find_ambient(barcodes.counts, read)
    if out.ambient is not None:
        out.calls[empty_barcodes(barcodes.counts, read, out.ambient)] = EMPTY
        out.doublet[out.calls == EMPTY] = 0
    cells = np.flatnonzero(out.calls == OK)
    totals = barcodes.counts - barcodes.mitochondrial
    out.too_small = (
        len(cells) < FEWEST_CELLS
        or np.median(np.minimum(barcodes.genes, totals)[cells]) < _FEWEST_GENES
    )
    if out.too_small:
        return out

    fitted, *blocks = (cells[some] for some in spans(len(cells), _FITTED_CELLS))
    space, counts = fit_space(read(fitted), totals[fitted])
    damage = fit_damage(space, counts, barcodes[fitted])
    excess = [damage.excess(counts, barcodes[fitted])]
    intact = ~damaged_cells(excess[0], whole_transcriptome)
    sound, torn = fitted[intact], fitted[~intact]
    doublets, out.doublet[sound] = fit_doublets(space, counts[intact], totals[sound], rng)
    out.doublet[torn] = doublets.probability(counts[~intact], totals[torn])
    for rows in blocks:
        counts = space.counts(read(rows))
        excess.append(damage.excess(counts, barcodes[rows]))
        out.doublet[rows] = doublets.probability(counts, totals[rows])
    out.calls[out.doublet > 0.5] = DOUBLET
    out.calls[cells[damaged_cells(np.vstack(excess), whole_transcriptome)]] = DAMAGED
    return out
