"""Reading an embedding from `obsm`, and the cells of it that a call is restricted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from .._core.cluster.nested import locate
from .._input.fields import loaded, read_column, read_uns, suggest
from . import keys as _keys
from .hashes import as_rows, digest, row_tags
from .provenance import covers, results

Restriction = tuple[str, Any] | None
_PROBED_ROWS = 16  # enough to tell an ensemble from any other embedding
_EMBEDDERS = ("tl.dha_embed", "tl.dha_project")


@dataclass(frozen=True)
class Embedding:
    points: np.ndarray
    n_members: int  # 1 unless it is an ensemble of ours
    record: Mapping[str, Any]  # what the tool that made it left in `uns`, if it is ours

    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's innermost part, counted from 1, or 0; and each part's parent."""
        stored = stored_parts(self.record.get("model", {}))
        parents = np.array([part["parent"] for part in stored], np.intp)
        return locate(self.points, np.array([part["anchor"] for part in stored]), parents), parents


def stored_parts(model: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The entries of a stored model's parts, parents first."""
    parts = model.get("parts", {})
    return [parts.get(str(number), {}) for number in range(1, len(parts) + 1)]


def read_obsm(adata: AnnData, key: str, tool: str, owner: str = "adata") -> np.ndarray:
    if key not in adata.obsm:
        raise KeyError(
            f"{owner}.obsm has no {key!r}. {suggest(key, adata.obsm)} Run `{tool}` first."
        )
    points = as_rows(loaded(adata.obsm[key]))
    if (
        points.dtype.kind not in "biuf"
        or not points.size
        or not np.isfinite(points.sum(dtype=float))
    ):
        raise ValueError(
            f"{owner}.obsm[{key!r}] must hold finite numbers for every cell, and it does not. "
            f"Compute it again on all these cells (`{tool}`)."
        )
    return np.ascontiguousarray(points, np.float32)


def read_embedding(adata: AnnData, use_rep: str, owner: str = "adata") -> Embedding:
    """`obsm[use_rep]`. An ensemble must come from one training, since each has its own axes."""
    points = read_obsm(adata, use_rep, "tl.dha_embed", owner)
    if (members := count_members(points)) == 1:
        return Embedding(points, 1, {})
    stem = _keys.stem_of(use_rep)
    for name, provenance in sorted(results(adata).items(), key=lambda pair: pair[0] != stem):
        if provenance["tool"] in _EMBEDDERS and covers(provenance, [points]):
            return Embedding(points, members, read_uns(adata, name))
    if len({model for model, _ in projected_spaces(adata, stem)}) == 1:
        return Embedding(points, members, {})
    raise ValueError(
        f"{owner}.obsm[{use_rep!r}] does not come from a model recorded in {owner}.uns. That "
        "happens when samples from different models are concatenated, and their coordinates "
        "cannot be compared. Run `tl.dha_embed` again on all the cells, with `batch_key` if needed."
    )


def count_members(points: np.ndarray) -> int:
    """How many centred, unit-length latents lie side by side in each row; 1 for any other form."""
    rows = points[:_PROBED_ROWS].astype(float)
    members = round(np.square(rows[0]).sum())
    if members < 2 or rows.shape[1] % members:
        return 1
    latents = rows.reshape(len(rows), members, -1)
    misfit = np.abs([np.square(latents).sum(axis=2) - 1, latents.sum(axis=2)]).max()
    return members if misfit < 1e-3 else 1


def map_id(spots: np.ndarray) -> str:
    """Names a map by its points, whatever their order."""
    return digest(np.sort(row_tags(spots)))


def projected_spaces(adata: AnnData, stem: str) -> list[tuple[str, str]]:
    """The model and the map of each reference that these cells were projected on.

    They are kept for each cell, in `obs`, since `anndata.concat` drops `uns`.
    """
    if _keys.space(stem) not in adata.obs.columns:
        return []
    names = read_column(adata, _keys.space(stem)).drop_duplicates().astype(str)
    return [name.partition(":")[::2] for name in names]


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
