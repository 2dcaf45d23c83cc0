"""The cells that `dha_embed` stores beside its model, so that a reference needs no matrix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._core.expression.normalize import Scaling
from .._core.transfer.keep import Kept, with_stand_ins
from .hashes import digest, row_tags
from .model import unpack

KEY = "kept_cells"  # in the embedding's record
_FORMAT = 1
_MATRIX = [field.name for field in fields(Kept)]
_ARRAYS = [*_MATRIX, "genes", "tags", "depth", "total", "logged"]


@dataclass(frozen=True)
class KeptCells:
    values: sparse.csr_array
    scaling: Scaling  # how to read `values`
    names: list[np.ndarray]  # each kind of name of their genes
    tags: np.ndarray  # of each cell's row of the embedding
    total: float  # of the median cell in the reference's own matrix, once any log is undone
    logged: bool  # whether that matrix held logs


def pack_cells(rows: np.ndarray, arrays: dict[str, Any], latent: np.ndarray) -> dict[str, Any]:
    """The record of what `keep_cells` gave, once all cells have their `latent`."""
    stored = {**arrays, "tags": row_tags(latent[rows])}
    return {"format_version": _FORMAT, "checksum": digest(*map(stored.get, _ARRAYS)), **stored}


def unpack_cells(record: Mapping[str, Any]) -> KeptCells | None:
    """`None` if the embedding has none, as in files of version 0.2.0."""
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
    return with_stand_ins(present, their_rows, points, codes, voters)
