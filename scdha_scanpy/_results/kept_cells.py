"""The cells that `dha_embed` stores beside its model, so that a reference needs no matrix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.compute.stacking import slice_rows
from .._core.expression.cells import Cells
from .._core.expression.normalize import Scaling, normalize
from .._core.expression.units import find_unit
from .._core.neighbors.graph import unit_rows
from .._core.neighbors.landmarks import choose_landmarks
from .._core.neighbors.search import nearest
from .._core.transfer.keep import CELLS, Kept, rounded, worthwhile_genes
from .._core.transfer.profiles import Profiler, median_total
from .hashes import digest, row_tags

KEY = "kept_cells"  # in the embedding's record
_FORMAT = 1
_MATRIX = [field.name for field in fields(Kept)]
_ARRAYS = [*_MATRIX, "genes", "tags", "depth", "total", "logged"]
_PROBE_CELLS = 300  # enough to read a unit from, and to rank genes
_SLACK = 1.5  # a sample up to this many times too large is kept whole, which is quicker
_LEAST_CLASS = 5  # cells; a class with fewer kept cells borrows those nearest to its own


@dataclass(frozen=True)
class KeptCells:
    values: sparse.csr_array
    scaling: Scaling  # how to read `values`
    names: list[np.ndarray]  # each kind of name of their genes
    tags: np.ndarray  # of each cell's row of the embedding
    total: float  # of the median cell in the reference's own matrix, once any log is undone
    logged: bool  # whether that matrix held logs


def true_scaling(sample: sparse.csr_array, scaling: Scaling) -> Scaling:
    """`scaling`, or the one that the values call for if a model took them as they were."""
    return scaling if scaling.depth else find_unit(sample[:_PROBE_CELLS], "auto").scaling


def keep_cells(cells: Cells, inputs: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """Rows of the sample, and their arrays. Cells with remote `inputs` are favoured."""
    block, rows, columns = cells.sample, cells.index, cells.read.columns
    if len(rows) > CELLS * _SLACK:
        chosen = choose_landmarks(unit_rows(inputs), np.arange(len(inputs)), CELLS).index
        block, rows = block[chosen], rows[chosen]
    probe = slice_rows(block, slice(0, min(len(rows), _PROBE_CELLS)))
    scaling = replace(true_scaling(probe, cells.read.scaling), minmax=False)
    genes = worthwhile_genes(Profiler(scaling, columns)(probe), len(rows))
    logs = (
        normalize(block, scaling, columns[genes])[0] if scaling.depth else block[:, columns[genes]]
    )
    return rows, {
        **vars(rounded(logs)),
        "genes": genes.astype(np.int32),  # positions among the model's "all_genes"
        "depth": np.float64(scaling.depth),
        "total": np.float64(median_total(probe, scaling)),
        "logged": np.float64(bool(scaling.base)),
    }


def pack_cells(rows: np.ndarray, arrays: dict[str, Any], latent: np.ndarray) -> dict[str, Any]:
    """The record of what `keep_cells` gave, once all cells have their `latent`."""
    stored = {**arrays, "tags": row_tags(latent[rows])}
    return {"format_version": _FORMAT, "checksum": digest(*map(stored.get, _ARRAYS)), **stored}


def unpack_cells(record: Mapping[str, Any]) -> KeptCells | None:
    """`None` if the embedding has none, as in files of version 0.2.0."""
    from .model import unpack  # with torch, which the joint route does without

    if (stored := record.get(KEY)) is None:
        return None
    if stored.get("format_version", 0) > _FORMAT:
        raise ValueError("The reference was saved by a newer scdha_scanpy. Upgrade scdha_scanpy.")
    if digest(*map(stored.get, _ARRAYS)) != stored.get("checksum"):
        raise ValueError(
            "The cells stored with the reference's model are damaged: parts are missing or have "
            "changed. Get the file again, or run tl.dha_embed on the reference."
        )
    genes, depth = stored["genes"], float(stored["depth"])
    names = [kind[genes] for kind in unpack(record["model"], "The reference's model").names]
    scaling = Scaling(base=math.e, depth=depth, log=True) if depth else Scaling()
    values = Kept(*(stored[name] for name in _MATRIX)).values(len(genes))
    own_unit = float(stored["total"]), bool(stored["logged"])
    return KeptCells(values, scaling, names, stored["tags"], *own_unit)


def labelled(
    kept: KeptCells, points: np.ndarray, codes: np.ndarray, voters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Kept cells that have a label in the reference, and the row that gives each its label.

    `points` and `codes` are the reference's embedding and labels, and `voters` a sample of its
    labelled rows with small classes whole.
    """
    tags, first = np.unique(row_tags(points), return_index=True)
    found = pd.Index(tags).get_indexer(kept.tags)
    present, their_rows = np.flatnonzero(found >= 0), first[found[found >= 0]]
    own = codes[their_rows] >= 0
    cells, rows = present[own], their_rows[own]
    spare = pd.Series(voters[~np.isin(voters, rows)])
    have = np.bincount(codes[rows], minlength=codes.max() + 1)[codes[spare]]
    wanted = spare[spare.groupby(codes[spare]).cumcount() + have < _LEAST_CLASS].to_numpy()
    if len(wanted) and len(present):
        stand_ins = present[nearest(points[their_rows], 1, points[wanted])[0][:, 0]]
        cells, rows = np.concatenate([cells, stand_ins]), np.concatenate([rows, wanted])
    return cells, rows
