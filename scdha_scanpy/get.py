"""Data taken out of an AnnData, for other tools."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ._input.fields import loaded, read_column
from ._input.study import among, read_samples, sample_values
from ._results.expression import open_expression
from ._results.pseudobulks import bad_cells, read_compared_groups, sum_cells

__all__ = ["pseudobulk"]


def pseudobulk(
    adata: AnnData,
    sample_key: str,
    groupby: str | None = None,
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str = "auto",
) -> AnnData:
    """Sum each sample's cells within each group, as `tl.dha_compare` does, for PyDESeq2 or edgeR.

    Parameters
    ----------
    adata, sample_key, groupby, layer, use_raw, transform
        As in :func:`~scdha_scanpy.tl.dha_compare`.

    Returns
    -------
    A row for each sample and group that have cells in common. `X` holds integers if the input
    holds counts. `obs` has the sample, the group, `n_cells`, and every column that has one value
    in each sample, such as the condition.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> bulks = sd.get.pseudobulk(adata, "phase", "bulk_labels")
    >>> int(bulks.obs["n_cells"].sum()), bulks.n_vars
    (700, 765)
    """
    groupby, groups = read_compared_groups(adata, groupby)
    samples = read_samples(adata, sample_key, ~bad_cells(adata, groupby)[1] & (groups.codes >= 0))
    groups = among(groups, samples.codes >= 0)
    source = open_expression(adata, layer, use_raw, transform)
    bulks = sum_cells(source, groups, samples)

    obs = {groupby: pd.Categorical.from_codes(bulks.groups, pd.Index(groups.names))}
    for name in (name for name in adata.obs.columns if name != groupby):
        values, mixed = sample_values(samples, read_column(adata, name))
        if not len(mixed):
            obs[name] = values.array[bulks.samples]
    names = samples.names[bulks.samples] + "_" + groups.names[bulks.groups]
    columns = np.sort(source.cells.read.columns)
    sums = bulks.stats.sums[:, columns]
    return AnnData(
        sums.astype(np.int64) if source.params["unit"] == "counts" else sums,
        obs=pd.DataFrame({**obs, "n_cells": bulks.stats.sizes}, index=names),
        var=loaded(source.var).iloc[columns].copy(),
    )
