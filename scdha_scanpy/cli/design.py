"""The columns that the options name, and whether the comparison can be made from them."""

from argparse import Namespace

import pandas as pd
from anndata import AnnData

from .._input.study import read_study


def needed_columns(options: Namespace) -> list[str]:
    named = [options.groupby, options.sample_key, options.compare]
    return list(filter(None, [*options.batch_key, *named, *options.covariates]))


def check_design(obs: pd.DataFrame, options: Namespace, sample_key: str | None) -> None:
    """`obs` has a row for each cell, or for each sample."""
    if not options.compare:
        return
    if not sample_key:
        raise ValueError(
            "--compare needs samples as replicates. Pass several inputs, or `--sample-key` with "
            "the column that names each cell's sample."
        )
    read_study(AnnData(obs=obs), options.compare, sample_key, options.control, options.covariates)
