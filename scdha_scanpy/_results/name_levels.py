"""The groups that are to be named, the types that hold them, and the mark of their clustering."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from .._input.corrections import Correction
from .._input.fields import read_column
from .._input.groups import Groups, groups_to_compare, read_grouping
from . import keys as _keys
from .embedding import read_obsm
from .markers import tree_key
from .names import clustering_mark


@dataclass(frozen=True)
class Levels:
    key: str  # the column of `obs` with the groups
    groups: Groups
    types_key: str  # that with their types, or ""
    type_of: np.ndarray  # each group's position in `type_names`
    type_names: np.ndarray
    latent: np.ndarray | None  # in which the groups may be cut into parts

    def by_name(self) -> dict[str, tuple[str, np.ndarray]]:
        """For each level that a correction may name: its column, and each group's name in it."""
        if not self.types_key:
            return {"type": (self.key, self.groups.names)}
        types = self.types_key, self.type_names[self.type_of]
        return {"type": types, "subtype": (self.key, self.groups.names)}


def read_levels(adata: AnnData, groupby: str | None) -> Levels:
    """By default the subtypes, if they still lie within the types, and otherwise the types."""
    fine = _keys.fine(_keys.CLUSTER)
    key = groupby if groupby is not None else fine if fine in adata.obs.columns else _keys.CLUSTER
    is_one = key in adata.obs.columns and read_column(adata, key).nunique() == 1
    groups = (read_grouping if is_one else groups_to_compare)(adata, key)
    types_key, type_of, names = str(key).removesuffix(_keys.fine("")), None, groups.names
    if types_key != key and types_key in adata.obs.columns:
        types = read_grouping(adata, types_key)
        holders = np.full(len(groups.names) + 1, -1)
        holders[groups.codes] = types.codes
        if (
            holders[:-1].min() >= 0
            and (holders[groups.codes] == types.codes)[groups.codes >= 0].all()
        ):
            used, type_of = np.unique(holders[:-1], return_inverse=True)
            names = types.names[used]
        elif groupby is None:
            return read_levels(adata, types_key)
    if type_of is None:
        types_key, type_of = "", np.arange(len(names))
    return Levels(key, groups, types_key, type_of, names, _latent(adata))


def _latent(adata: AnnData) -> np.ndarray | None:
    if tree_key(adata, _keys.CLUSTER) is None:
        return None
    use_rep = str(adata.uns[_keys.CLUSTER]["params"].get("use_rep"))
    return read_obsm(adata, use_rep, "tl.dha_embed") if use_rep in adata.obsm else None


def require_same_clustering(adata: AnnData, corrections: list[Correction], levels: Levels) -> None:
    """Refuse corrections for a level that is not there, or that were saved from other clusters."""
    columns = {level: column for level, (column, _) in levels.by_name().items()}
    marks: dict[str, str] = {}
    for fix in corrections:
        if fix.level == "subtype" and not levels.types_key:
            raise ValueError(
                f"{fix.where} names a subtype, and the groups of adata.obs[{levels.key!r}] are "
                "not subtypes. Leave `groupby` out, or give that row the level 'type'."
            )
        if fix.mark:
            if (column := columns.get(fix.level, levels.key)) not in marks:
                marks[column] = clustering_mark(adata, column)
            if fix.mark.lower() != marks[column]:
                raise ValueError(
                    f"{fix.where} was saved from another clustering: the groups of {column!r} "
                    "now have other cells. Save the names from this clustering's report, or "
                    "delete the column 'clustering' if you have checked the groups."
                )
