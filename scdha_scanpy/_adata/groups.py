"""Groups of cells from a column of `obs`, and following them when the user renames them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .fields import read_column

MAX_GROUPS = 1_000


@dataclass(frozen=True)
class Groups:
    codes: np.ndarray  # each cell's group, or -1 where it has none
    names: np.ndarray  # of the groups that have cells, as text

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))

    def tags(self, adata: AnnData) -> np.ndarray:
        """A hash of each group's cells, which neither its name nor their order changes."""
        cells = pd.util.hash_array(np.asarray(adata.obs_names, dtype=object), categorize=False)
        totals = np.zeros(len(self.names) + 1, np.uint64)
        np.add.at(totals, self.codes, cells)
        return totals[:-1]

    def commonest(self, other: "Groups") -> np.ndarray:
        """For each group, the group of `other` with most of its cells, or -1 if none has any."""
        both = (self.codes >= 0) & (other.codes >= 0)
        pairs = pd.DataFrame({"own": self.codes[both], "other": other.codes[both]}).value_counts()
        best = pairs.index.to_frame(index=False).drop_duplicates("own")
        found = np.full(len(self.names), -1)
        found[best["own"]] = best["other"]
        return found


def read_grouping(adata: AnnData, key: str) -> Groups:
    """The groups of `obs[key]` in the order of its categories, without the empty ones."""
    values = pd.Categorical(read_column(adata, key)).remove_unused_categories()
    merged, names = pd.factorize(np.array([str(name) for name in values.categories], dtype=object))
    return Groups(np.append(merged, -1)[values.codes], names)


def groups_to_compare(adata: AnnData, groupby: str) -> Groups:
    """As `read_grouping`, with an error for a column whose groups cannot be compared."""
    if groupby not in adata.obs.columns and str(groupby).startswith("dha_cluster"):
        raise KeyError(
            f"adata.obs has no column {groupby!r}. Run `tl.dha_cluster` first, or pass the column "
            "with your own clusters as `groupby`."
        )
    column = read_column(adata, groupby)
    if column.dtype.kind == "f" and (column.dropna() % 1 != 0).any():
        raise ValueError(f"adata.obs[{groupby!r}] holds measurements. Pass a column of groups.")
    groups = read_grouping(adata, groupby)
    if not 2 <= len(groups.names) <= MAX_GROUPS:
        raise ValueError(
            f"adata.obs[{groupby!r}] has {len(groups.names):,} group(s), and genes are compared "
            f"between 2 to {MAX_GROUPS:,}. Pass another `groupby`, or set `n_clusters` in "
            "tl.dha_cluster."
        )
    return groups


def follow(recorded: Sequence[str], groups: Groups) -> np.ndarray:
    """Where each of the groups once named `recorded`, in that order, now is in `groups`, or -1.

    Renaming keeps the order of the categories; subsetting and reordering keep their names.
    """
    by_name = pd.Index(groups.names).get_indexer(pd.Index(recorded, dtype=object))
    renamed = len(recorded) == len(groups.names) and (by_name < 0).any()
    return np.arange(len(recorded)) if renamed else by_name
