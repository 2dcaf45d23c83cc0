"""Reading a stored pseudotime with its tree of branches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.trajectory.trends import Stretches
from .._input.fields import loaded, read_column, suggest
from . import keys as _keys
from .provenance import current

TOOL = "tl.dha_pseudotime"


@dataclass(frozen=True)
class Stored:
    times: np.ndarray
    codes: np.ndarray  # each cell's row of `tree`, or -1
    tree: pd.DataFrame
    ends: pd.DataFrame  # as `read_ends` gives them

    @property
    def paths(self) -> np.ndarray:
        return _paths(self.tree, self.ends)


def _paths(tree: pd.DataFrame, ends: pd.DataFrame) -> np.ndarray:
    """End states by branches: whether the branch is on the way there."""
    on_path, parents = np.zeros((len(ends), len(tree)), bool), tree["parent"]
    for path, branch in zip(on_path, ends["branch"], strict=True):
        while branch >= 0:
            path[branch], branch = True, parents[branch]
    return on_path


def read_ends(record: Mapping[str, Any]) -> pd.DataFrame:
    """Each end state's `name`, `branch` and `cell`, whether it is `connected` to the root, and
    whether the way there leads `across_gap`."""
    tree = pd.DataFrame(record["tree"])
    if "fates" in record:
        ends = pd.DataFrame({"connected": True, **record["fates"]})  # 0.3.0 connected them all
    else:  # 0.2.0 stored the tree alone
        leaves = np.setdiff1d(tree.index, tree["parent"])
        names = tree["branch"].to_numpy()[leaves]
        ends = pd.DataFrame({"name": names, "branch": leaves, "cell": None, "connected": True})
    return ends.assign(across_gap=_paths(tree, ends) @ tree["across_gap"].to_numpy(bool))


def caveat(across_gap: bool, connected: bool = True) -> str:
    """What follows an end state's name, wherever its lineage is shown."""
    return " (not connected)" if not connected else " (across a gap)" if across_gap else ""


def summary(record: Mapping[str, Any]) -> str:
    """The lineages in a line, with where no cells show the way."""
    ends = read_ends(record)
    led, apart = ends[ends["connected"]], ends["name"][~ends["connected"]]
    names = (f"{end.name!r}{caveat(end.across_gap)}" for end in led.itertuples())
    return f"on {len(led)} lineage(s), to {', '.join(names)}" + (
        f"; no cells lead to {', '.join(map(repr, apart))}" if len(apart) else ""
    )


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
    if "uncertain" not in tree:  # stored by 0.2.0
        tree["uncertain"] = False
    return Stored(times, codes, tree, read_ends(record))


def read_stretches(adata: AnnData, key: str) -> tuple[Stretches, pd.DataFrame, np.ndarray]:
    """The cells by branch and time, the ends of the lineages, and which stretches are on each."""
    stored = read_lineages(adata, key)
    stretches = Stretches.of(stored.times, stored.codes)
    ends = stored.ends
    kept = np.isin(ends["branch"], stretches.branch) & ends["connected"].to_numpy()
    chances = None
    if _keys.fates(key) in adata.obsm:  # 0.2.0 stored none
        chances = np.asarray(loaded(adata.obsm[_keys.fates(key)]), np.float32)[:, kept]
    if not kept.any():
        raise ValueError(
            f"None of these cells is on a lineage's last branch. Run `{TOOL}` on them."
        )
    return stretches, ends[kept], stretches.on_lineages(stored.paths[kept], chances)


def _column(adata: AnnData, name: str) -> pd.Series:
    if name not in adata.obs.columns:
        raise KeyError(
            f"adata.obs has no {name!r}. {suggest(name, adata.obs.columns)} Run `{TOOL}` first, or "
            "pass the `key` that was its `key_added`."
        )
    return read_column(adata, name)
