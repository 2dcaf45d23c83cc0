"""Groups of cells from a column of `obs`, and following them when the user renames them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .fields import read_column

MAX_GROUPS = 5_000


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

    def cross(self, other: "Groups") -> pd.DataFrame:
        """The cells that each group shares with each group of `other`, by their names."""
        both, width = (self.codes >= 0) & (other.codes >= 0), len(other.names)
        pairs = self.codes[both].astype(np.int64) * width + other.codes[both]
        cells = np.bincount(pairs, minlength=len(self.names) * width).reshape(-1, width)
        return pd.DataFrame(cells, self.names, other.names)

    def commonest(self, other: "Groups") -> np.ndarray:
        """For each group, the group of `other` with most of its cells, or -1 if none has any."""
        both = (self.codes >= 0) & (other.codes >= 0)
        ones, shape = np.ones(both.sum(), np.int32), (len(self.names), len(other.names) + 1)
        cells = sparse.csr_array((ones, (self.codes[both], other.codes[both] + 1)), shape)
        return np.ravel(cells.argmax(axis=1)) - 1 if len(self.names) else np.empty(0, np.intp)


def read_grouping(adata: AnnData, key: str) -> Groups:
    """The groups of `obs[key]` in the order of its categories, without the empty ones."""
    values = pd.Categorical(read_column(adata, key))
    used = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories)) > 0
    texts = [str(name) or " " for name in values.categories[used]]  # a record's field needs a name
    codes = np.full(len(used) + 1, -1)
    codes[:-1][used], names = pd.factorize(np.array(texts, dtype=object))
    return Groups(codes[values.codes], names)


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


def follow(names: np.ndarray, sizes: np.ndarray, groups: Groups) -> np.ndarray:
    """Where each group that once had these `names` and `sizes` now is in `groups`, or -1.

    Subsetting keeps the names. Renaming keeps the sizes, and as a rule the order too.
    """
    by_name, now = pd.Index(groups.names).get_indexer(pd.Index(names, dtype=object)), groups.sizes
    if sorted(sizes) != sorted(now):
        return by_name
    kept = (by_name >= 0) & (now[by_name] == sizes)
    if not kept.all() and np.array_equal(sizes, now):
        return np.arange(len(names))
    free = pd.Series(now).drop(by_name[kept]).drop_duplicates(keep=False)
    by_size = np.append(free.index, -1)[pd.Index(free).get_indexer(sizes)]
    return np.where(kept, by_name, by_size)
