"""Each sample's summed expression within each group, without the cells that failed quality."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._core.expression.flags import ARTEFACTS
from .._core.expression.gene_stats import GroupStats, group_stats
from .._core.expression.normalize import Scaling, normalize
from .._input.fields import read_column
from .._input.groups import Groups, groups_to_compare, read_grouping
from .._input.source import Source
from . import keys as _keys
from .provenance import provenance_of, results

_BAD = ("empty", "damaged", "doublet")


@dataclass(frozen=True)
class Pseudobulks:
    """A row for each group and sample that have cells in common, in order of group."""

    groups: np.ndarray
    samples: np.ndarray
    stats: GroupStats


def read_compared_groups(adata: AnnData, groupby: str | None) -> tuple[str, Groups]:
    """The column and its groups: by default the named types, else the clusters."""
    if groupby is None:
        groupby = _keys.TYPE if _keys.TYPE in adata.obs.columns else _keys.CLUSTER
    if groupby in adata.obs.columns and len((only := read_grouping(adata, groupby)).names) == 1:
        return groupby, only
    return groupby, groups_to_compare(adata, groupby)


def bad_cells(adata: AnnData, groupby: str) -> tuple[list[str], np.ndarray]:
    """The columns that `pp.dha_quality` wrote, and the cells that one of them calls bad.

    Cells are bad too if `tl.dha_annotate` named their group in `groupby` as doublets or debris.
    """
    keys = [key for key, found in results(adata).items() if found["tool"] == "pp.dha_quality"]
    keys = [key for key in dict.fromkeys([_keys.QUALITY, *keys]) if key in adata.obs.columns]
    bad = np.zeros(adata.n_obs, bool)
    for key in keys:
        bad |= read_column(adata, key).isin(_BAD).to_numpy()
    if provenance_of(adata, groupby).get("tool") == "tl.dha_annotate":
        bad |= (
            read_column(adata, groupby).isin([flag.capitalize() for flag in ARTEFACTS]).to_numpy()
        )
    return keys, bad


def sum_cells(source: Source, groups: Groups, samples: Groups) -> Pseudobulks:
    """In one pass. Counts are summed as they are, and other units as counts at the median depth."""
    used = (groups.codes >= 0) & (samples.codes >= 0)
    parts = np.full(len(used), -1)
    pairs, parts[used] = np.unique(
        groups.codes[used] * len(samples.names) + samples.codes[used], return_inverse=True
    )
    scaling = replace(source.cells.read.scaling, log=False, minmax=False)
    read = partial(_scaled, None if source.params["unit"] == "counts" else scaling)
    stats = group_stats(source.matrix, read, parts, len(pairs))
    return Pseudobulks(*np.divmod(pairs, len(samples.names)), stats)


def _scaled(scaling: Scaling | None, block: sparse.csr_array) -> sparse.csr_array:
    return block if scaling is None else normalize(block, scaling)[0]
