"""Expression as page/scripts/genes.js reads it, within the room that the file has left.

Every gene has its level in each pool of cells, from all of them. The rest of the room goes to the
values of single cells, for as many of the map's cells as fit.
"""

import json
from typing import Any

import numpy as np
from scipy import sparse

from .._core.compute.runtime import parallel
from .._core.compute.sampling import sample_rows
from .._core.expression.gene_stats import GroupStats
from .._core.expression.markers import VARIANCE_FLOOR
from .._core.expression.normalize import reduce_rows
from .expression import Expression
from .packing import SHADES, pack, pack_text

MAX_BYTES = 25_000_000  # of the whole file: what mail servers commonly accept
_CHUNK_VALUES = 200_000  # inflated together to draw one gene, in a few milliseconds
_LEVELS_SHARE = 0.6  # of the room; beyond it the levels are rounded to fewer steps
_STEPS = (255, 63, 31, 15, 7, 3)
_PROBE_EVERY = 16  # genes or cells, to estimate a size before all are packed
_SPARE = 0.98  # of the room is aimed at, so that one try is enough
_SURE_BYTES = 4  # no stored value takes more of the file than this


def gene_data(expression: Expression, room: int) -> dict[str, Any]:
    names, stats, values = expression.names, expression.stats, expression.values
    genes = np.array(expression.genes, dtype=object)
    seen = np.zeros(0, bool) if stats is None else stats.detected.any(axis=0)
    # The genes with values come first, then those that were not detected, then those not read.
    ordered = list(dict.fromkeys([*genes[seen], *genes[~seen], *names.known]))
    symbols = [names.symbol(gene) for gene in ordered] if names.symbols else None
    data: dict[str, Any] = {
        "names": pack_text(json.dumps([ordered, symbols])),
        "n_detected": int(seen.sum()),
        "n_read": len(genes),
        "limited": expression.limited,
        "as_given": expression.as_given,
        "problem": expression.problem,
        "levels": None,
        "cells": None,
    }
    if stats is None or values is None or not seen.any():
        return data
    detected = np.flatnonzero(seen)
    data["pools"] = np.asarray(expression.pools).tolist()
    data["levels"] = _fit_levels(stats.genes(detected), _LEVELS_SHARE * (room - _size(data)))
    if values.shape[0]:
        cells, strata = np.asarray(expression.cells), np.asarray(expression.strata)
        data["cells"] = _fit_cells(values, detected, cells, strata, room - _size(data))
    return data


def _size(data: dict[str, Any]) -> int:
    return len(json.dumps(data))


def _fit_levels(stats: GroupStats, room: float) -> dict[str, Any] | None:
    for steps in _STEPS:
        large = 2 * _SURE_BYTES * stats.sums.size > room
        if (
            large
            and _PROBE_EVERY * _size(_levels(stats.genes(np.s_[::_PROBE_EVERY]), steps)) > room
        ):
            continue
        if _size(levels := _levels(stats, steps)) <= room:
            return levels
    return None


def _levels(stats: GroupStats, steps: int) -> dict[str, Any]:
    """Pools by genes: the share of cells with the gene, and its mean in those cells.

    The share is stored as its square root, which keeps rare genes precise. With each gene's
    variance among the cells that have it, the two give the mean and variance of any group.
    """
    means = stats.sums / stats.detected.clip(1)
    highest = means.max(axis=0)
    spread = (stats.squares - stats.sums * means).sum(axis=0) / stats.detected.sum(axis=0)
    shares = np.maximum(np.rint(np.sqrt(stats.share) * steps), stats.detected > 0)
    tables = shares.astype(np.uint8), np.rint(means * (steps / highest)).astype(np.uint8)
    return {
        "steps": steps,
        "highest": pack(highest.astype("<f4")),
        "spread": pack(spread.clip(0).astype("<f4")),
        "variance_floor": VARIANCE_FLOOR,
        "tables": [pack(table.T) for table in tables],
    }


def _fit_cells(
    values: sparse.csr_array, genes: np.ndarray, cells: np.ndarray, strata: np.ndarray, room: int
) -> dict[str, Any] | None:
    count = len(cells)
    if _SURE_BYTES * values.nnz > room:
        probe = values[::_PROBE_EVERY]
        size: float = sum(map(len, _values(probe, genes, cells[::_PROBE_EVERY])["chunks"]))
        size = size * values.nnz / max(1, probe.nnz)
        count = min(count, int(_SPARE * count * room / size))
    while count > 0:
        kept = sample_rows(strata, count)
        data = _values(values if count == len(cells) else values[kept], genes, cells[kept])
        if (size := _size(data)) <= room:
            return data
        count = int(_SPARE * count * room / size)
    return None


def _values(values: sparse.csr_array, genes: np.ndarray, cells: np.ndarray) -> dict[str, Any]:
    """For each stored value, its shade and the step from the gene's previous cell to its own.

    No column but `genes` has a value. A chunk has whole genes: first their steps' low bytes, then
    the high ones, then the shades.
    """
    by_gene = values.tocsc()
    ends = np.append(by_gene.indptr[genes], by_gene.nnz)
    counts, highest = np.diff(ends), reduce_rows(np.maximum, by_gene.data, ends, empty=1.0)
    cuts = np.arange(0, max(1, by_gene.nnz), _CHUNK_VALUES)
    firsts = np.unique(np.searchsorted(ends[:-1], cuts, "right") - 1)

    def chunk(some: slice) -> str:
        first, last = ends[some.start], ends[some.stop]
        shades = by_gene.data[first:last] * np.repeat(SHADES / highest[some], counts[some])
        places = by_gene.indices[first:last].astype("<u2")
        steps, starts = np.diff(places, prepend=places[:1]), ends[some][counts[some] > 0] - first
        steps[starts] = places[starts]
        return pack(*steps.view(np.uint8).reshape(-1, 2).T, np.rint(shades).astype("u1").clip(1))

    return {
        "count": len(cells),
        "positions": pack(cells.astype("<u2")),
        "counts": pack(counts.astype("<u2")),
        "highest": pack(highest.astype("<f4")),
        "first_genes": firsts.tolist(),
        "chunks": list(parallel(chunk, list(map(slice, firsts, [*firsts[1:], len(genes)])))),
    }
