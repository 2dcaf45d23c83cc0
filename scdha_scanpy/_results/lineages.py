"""Reading a stored pseudotime with its tree of branches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input.fields import read_column, suggest
from . import keys as _keys
from .provenance import current

TOOL = "tl.dha_pseudotime"


@dataclass(frozen=True)
class Stored:
    times: np.ndarray
    codes: np.ndarray  # each cell's row of `tree`, or -1
    tree: pd.DataFrame
    ends: pd.DataFrame  # each end state's `name`, `branch` and, where it was recorded, `cell`

    @property
    def paths(self) -> np.ndarray:
        """End states by branches: whether the branch is on the way there."""
        on_path, parents = np.zeros((len(self.ends), len(self.tree)), bool), self.tree["parent"]
        for path, branch in zip(on_path, self.ends["branch"], strict=True):
            while branch >= 0:
                path[branch], branch = True, parents[branch]
        return on_path


def read_times(adata: AnnData, key: str) -> tuple[np.ndarray, dict[str, Any]]:
    """Pseudotime and its record, unless they are missing or stale."""
    times = _column(adata, key).to_numpy(np.float32)
    record = current(adata, key, TOOL)
    if np.isnan(times).all():
        raise ValueError(f"None of these cells was within `restrict_to`. Run `{TOOL}` on them.")
    return times, record


def read_lineages(adata: AnnData, key: str) -> Stored:
    times, record = read_times(adata, key)
    tree, branches = pd.DataFrame(record["tree"]), _column(adata, _keys.branch(key))
    codes = pd.Categorical(branches).set_categories(tree["branch"]).codes.astype(np.intp)
    if (branches.notna().to_numpy() & (codes < 0)).any():
        raise ValueError(
            f"adata.obs[{_keys.branch(key)!r}] has names that the tree lacks. Keep your own names "
            f"in another column, and run `{TOOL}` again."
        )
    if "fates" in record:
        return Stored(times, codes, tree, pd.DataFrame(record["fates"]))
    # Version 0.2.0 stored the tree alone.
    leaves = np.setdiff1d(tree.index, tree["parent"])
    ends = pd.DataFrame({"name": tree["branch"].to_numpy()[leaves], "branch": leaves, "cell": None})
    return Stored(times, codes, tree.assign(uncertain=False), ends)


def _column(adata: AnnData, name: str) -> pd.Series:
    if name not in adata.obs.columns:
        raise KeyError(
            f"adata.obs has no {name!r}. {suggest(name, adata.obs.columns)} Run `{TOOL}` first, or "
            "pass the `key` that was its `key_added`."
        )
    return read_column(adata, name)
