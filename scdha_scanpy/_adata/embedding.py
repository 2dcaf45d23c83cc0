"""Reading an embedding from `obsm`, and refusing results that no longer belong to the cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from . import keys as _keys
from .fields import read_column, read_uns, suggest
from .provenance import row_tags

Restriction = tuple[str, Any] | None


@dataclass(frozen=True)
class Embedding:
    points: np.ndarray
    n_members: int  # 1 unless it is an ensemble of ours
    record: Mapping[str, Any]  # what the tool that made it left in `uns`, if it is ours


def read_obsm(adata: AnnData, key: str, tool: str, owner: str = "adata") -> np.ndarray:
    if key not in adata.obsm:
        raise KeyError(
            f"{owner}.obsm has no {key!r}. {suggest(key, adata.obsm)} Run `{tool}` first."
        )
    stored = adata.obsm[key]
    points = np.asarray(stored.toarray() if sparse.issparse(stored) else stored)
    if (
        points.dtype.kind not in "biuf"
        or not points.size
        or not np.isfinite(points.sum(dtype=float))
    ):
        raise ValueError(
            f"{owner}.obsm[{key!r}] must hold finite numbers for every cell, and it does not. "
            f"Compute it again on all these cells (`{tool}`)."
        )
    return points.astype(np.float32, copy=False).reshape(len(points), -1)


def read_embedding(adata: AnnData, use_rep: str, owner: str = "adata") -> Embedding:
    """`obsm[use_rep]`. An ensemble must come from one training, since each has its own axes."""
    points = read_obsm(adata, use_rep, "tl.dha_embed", owner)
    if not _is_ensemble(points):
        return Embedding(points, 1, {})
    tags = row_tags(points)
    for key in sorted(adata.uns, key=lambda key: key != _keys.stem_of(use_rep)):
        if isinstance(adata.uns[key], Mapping) and "cell_tags" in adata.uns[key]:
            record = read_uns(adata, key)
            if "n_members" in record["params"] and _covers(record["cell_tags"], tags):
                return Embedding(points, int(record["params"]["n_members"]), record)
    raise ValueError(
        f"{owner}.obsm[{use_rep!r}] does not come from a model recorded in {owner}.uns. That "
        "happens when separately embedded samples are concatenated, and their coordinates cannot "
        "be compared. Run `tl.dha_embed` again on all the cells, with `batch_key` if needed."
    )


def _is_ensemble(points: np.ndarray) -> bool:
    """Whether rows look like several centred, unit-length latents side by side."""
    rows = points[:: len(points) // 16 + 1].astype(float)
    squares = np.square(rows).sum(axis=1)
    members = round(squares[0])
    return (
        members > 1 and abs(squares - members).max() < 1e-3 and abs(rows.sum(axis=1)).max() < 1e-3
    )


def _covers(recorded: np.ndarray, tags: np.ndarray) -> bool:
    if np.array_equal(recorded, tags):
        return True
    recorded = np.sort(recorded)
    return bool(
        (recorded[np.searchsorted(recorded, tags).clip(max=len(recorded) - 1)] == tags).all()
    )


def stamp(points: np.ndarray, result: Any) -> np.ndarray:
    """Tags that tie each cell's `result` to the coordinates it was computed from."""
    return row_tags(points) ^ row_tags(np.nan_to_num(np.asarray(result, dtype=np.float32), nan=-1))


def current_record(
    adata: AnnData, key: str, result: Any, tool: str, owner: str = "adata"
) -> dict[str, Any]:
    """`uns[key]`, if `result` still matches the embedding. Subsets and new orders do."""
    record = read_uns(adata, key)
    if isinstance(record, Mapping) and "cell_tags" in record:
        use_rep = record["params"]["use_rep"]
        # With the embedding deleted, nothing is left for the result to disagree with.
        if use_rep not in adata.obsm or _covers(
            record["cell_tags"], stamp(adata.obsm[use_rep], result)
        ):
            return dict(record)
    raise ValueError(
        f"{key!r} in {owner} was not computed from these cells' current embedding: they have been "
        f"embedded again or concatenated since. Run `{tool}` again."
    )


def restricted_rows(adata: AnnData, restrict_to: Restriction) -> np.ndarray | slice:
    """The rows in `(column, categories)`, or all of them."""
    if restrict_to is None:
        return slice(None)
    if not isinstance(restrict_to, tuple | list) or len(restrict_to) != 2:
        raise ValueError("`restrict_to` must be (column, categories), such as ('leiden', ['0']).")
    return np.flatnonzero(in_groups(adata, restrict_to[0], restrict_to[1]))


def as_names(values: Any) -> list[str]:
    return [
        str(value) for value in np.atleast_1d(list(values) if isinstance(values, set) else values)
    ]


def in_groups(adata: AnnData, key: str, groups: Any) -> np.ndarray:
    """Which cells have one of `groups` in `obs[key]`, compared as text."""
    column = read_column(adata, key).astype("category").cat.remove_unused_categories()
    names, wanted = [str(name) for name in column.cat.categories], as_names(groups)
    if not wanted:
        raise ValueError(f"No group of adata.obs[{key!r}] was named. Name at least one.")
    for name in wanted:
        if name not in names:
            raise KeyError(f"adata.obs[{key!r}] has no cell in {name!r}. {suggest(name, names)}")
    return np.isin(column.cat.codes, np.flatnonzero(np.isin(names, wanted)))


def restriction_params(restrict_to: Restriction) -> dict[str, Any] | None:
    return restrict_to and {"key": restrict_to[0], "categories": as_names(restrict_to[1])}
