"""Reading markers and the cluster tree, under the groups' present names."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input.groups import Groups, follow, read_grouping
from . import keys as _keys
from .hashes import digest
from .provenance import current, is_current, provenance_of

_CLUSTER, _MARKERS = "tl.dha_cluster", "tl.dha_markers"


@dataclass(frozen=True)
class SubtypeTree:
    subtypes: np.ndarray  # the leaves' names, in the order that `linkage` numbers them
    types: np.ndarray  # the name of each one's type
    sizes: np.ndarray
    linkage: np.ndarray
    support: np.ndarray  # for each row of `linkage`, from 0 to 1
    type_level: float
    genes: dict[int, tuple[list[str], list[str]]]  # by row: those higher in each of its two sides
    cells: Groups  # each cell's leaf
    tag: str  # changes when the tree does


def read_markers(adata: AnnData, key: str = _keys.MARKERS) -> dict[str, Any]:
    """The record of `tl.dha_markers`. Renamed groups get their new names; other changes raise."""
    record = current(adata, key, _MARKERS)
    names = names_now(adata, record)
    if names is None:
        groupby = str(record["params"]["groupby"])
        raise ValueError(
            f"The groups of adata.obs[{groupby!r}] no longer have the cells that {key!r} was "
            f"computed from. Run `{_MARKERS}` again, with groupby={groupby!r}, key_added={key!r}, "
            f"or `del adata.uns[{key!r}]`."
        )
    table = renamed(record["table"], ("group", "closest"), record["dots"]["groups"], names)
    flags = record.get("flags", pd.DataFrame(columns=["group", "flag", "evidence"]))  # not in 0.3.0
    flags = renamed(flags, ("group",), record["dots"]["groups"], names)
    return {**record, "table": table, "flags": flags, "dots": {**record["dots"], "groups": names}}


def renamed(table: pd.DataFrame, columns: Iterable[str], old: Any, new: Any) -> pd.DataFrame:
    names = dict(zip(old, new, strict=True))
    return table.assign(**{column: table[column].astype(object).map(names) for column in columns})


def names_now(adata: AnnData, record: dict[str, Any]) -> np.ndarray | None:
    """The present name of each recorded group, or None if the cells are now grouped otherwise."""
    if (groupby := str(record["params"]["groupby"])) not in adata.obs.columns:
        return None
    groups = read_grouping(adata, groupby)
    places = dict(zip(groups.tags(adata).tolist(), groups.names, strict=True))
    recorded = np.asarray(record["group_tags"]).tolist()
    if sorted(recorded) != sorted(places):
        return None
    return np.array([places[tag] for tag in recorded], dtype=object)


def tree_key(adata: AnnData, groupby: str) -> str | None:
    """The current clustering that wrote `obs[groupby]`, or else the default one if there is one."""
    for key in (groupby, groupby.removesuffix(_keys.fine("")), _keys.CLUSTER):
        if (provenance := provenance_of(adata, key)).get("tool") == _CLUSTER:
            return key if is_current(adata, provenance) else None
    return None


def read_tree(
    adata: AnnData, key: str = _keys.CLUSTER, markers: str | None = _keys.MARKERS
) -> SubtypeTree | None:
    """The tree of `tl.dha_cluster`, if it made one, with the genes from `uns[markers]`, if any."""
    stored = current(adata, key, _CLUSTER).get("tree")
    if stored is None:
        return None
    subtypes, types = (np.array(stored[name], dtype=object) for name in ("subtypes", "types"))
    linkage = np.asarray(stored["linkage"], float).reshape(-1, 4)
    tag = digest(subtypes, linkage, np.asarray(stored["sizes"], np.int64))
    leaves = np.full(adata.n_obs, -1)
    if _keys.fine(key) in adata.obs.columns:
        fine = read_grouping(adata, _keys.fine(key))
        places = follow(subtypes, np.asarray(stored["sizes"]), fine)
        found = np.flatnonzero(places >= 0)
        subtypes[found] = fine.names[places[found]]
        leaf_of = np.full(len(fine.names) + 1, -1)
        leaf_of[places[found]] = found
        leaves = leaf_of[fine.codes]
    cells = Groups(leaves, subtypes)
    if key in adata.obs.columns:
        # A type keeps one name even where a subset has left some of its subtypes without cells.
        now = pd.Series(names_of(cells, read_grouping(adata, key)), dtype=object)
        types = now.fillna(now.groupby(types).transform("first")).fillna(pd.Series(types))
    sizes, support = np.asarray(stored["sizes"]), np.asarray(stored["support"], float)
    genes = _split_genes(adata, markers, tag)
    level = float(stored["type_level"])
    return SubtypeTree(
        subtypes, np.asarray(types), sizes, linkage, support, level, genes, cells, tag
    )


def names_of(groups: Groups, other: Groups) -> np.ndarray:
    """For each group, the name that most of its cells have in `other`, or None."""
    return np.array([*other.names, None], dtype=object)[groups.commonest(other)]


def _split_genes(
    adata: AnnData, markers: str | None, tag: str
) -> dict[int, tuple[list[str], list[str]]]:
    if markers is None or provenance_of(adata, markers).get("tool") != _MARKERS:
        return {}
    record = current(adata, markers, _MARKERS)
    genes: dict[int, tuple[list[str], list[str]]] = {}
    if str(record.get("tree_tag")) == tag:
        for split, side, gene in record["splits"][["split", "side", "gene"]].to_numpy():
            genes.setdefault(int(split), ([], []))[side].append(str(gene))
    return genes
