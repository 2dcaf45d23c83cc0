"""What differs between conditions: the groups' abundance, and their genes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from .._core.compare import groups as core
from .._core.compare.moderation import benjamini_hochberg
from .._core.compute.runtime import notice, one_thread, parallel
from .._input.groups import Groups
from .._input.source import gene_names
from .._input.study import Study, among, read_study
from .._results import keys as _keys
from .._results.expression import open_expression
from .._results.provenance import claim
from .._results.pseudobulks import bad_cells, read_compared_groups, sum_cells

_TESTS = {True: "negative binomial quasi-likelihood F-test", False: "moderated t-test"}
_EFFECTS = ["log2_fold_change", "pvalue", "padj"]
_LISTED = 5  # groups named in one note


def dha_compare(
    adata: AnnData,
    condition_key: str,
    *,
    sample_key: str,
    groupby: str | None = None,
    reference: str | None = None,
    covariates: str | Sequence[str] | None = (),
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str = "auto",
    key_added: str = _keys.COMPARE,
    copy: bool = False,
) -> AnnData | None:
    """Test which groups grew or shrank between conditions, and which genes moved within each.

    Samples are the replicates, never cells. Abundance gets a moderated t-test on the logits of
    each sample's proportions, as in propeller. Genes get a negative binomial quasi-likelihood
    F-test on each sample's summed counts, as in edgeR. Without replicates there are effect sizes
    and no p-values. Cells that `pp.dha_quality` called bad are left out, and so are groups that
    :func:`dha_annotate` named as doublets or debris.

    Parameters
    ----------
    adata
        Cells by genes, not batch-corrected. Backed and dask matrices are read in one pass.
    condition_key
        The column of `obs` with each sample's condition. Cells with none are left out.
    sample_key
        The column with each cell's sample. A sample lies in one condition.
    groupby
        Any column of groups. By default `"dha_type"`, or without it `"dha_cluster"`.
    reference
        The condition that each of the others is compared with. By default the first category.
    covariates
        Columns that describe whole samples, such as the donor of paired samples, sex or age.
    layer, use_raw
        The matrix to read. By default `X`, or `.raw` if that has more genes or `X` is scaled.
    transform, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_compare"`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `uns["dha_compare"]`
        The tables `abundance`, with a row for each `group` and `contrast`, and `genes`, with one
        for each `gene` too. Both have `log2_fold_change`, `pvalue` and `padj`. `comparisons`
        counts each group's samples and changed genes, or says why it has no test, and
        `proportions` has each sample's cells in each group.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> adata.obs["sample"] = [f"s{i % 6}" for i in range(adata.n_obs)]
    >>> adata.obs["drug"] = ["none" if i % 2 else "high" for i in range(adata.n_obs)]
    >>> sd.tl.dha_compare(adata, "drug", sample_key="sample", groupby="phase", reference="none")
    >>> genes = adata.uns["dha_compare"]["genes"]
    >>> genes["contrast"][0], int((genes["padj"] < 0.05).sum())
    ('high vs none', 0)
    """
    target = claim(adata, "tl.dha_compare", key_added, copy)
    groupby, every = read_compared_groups(adata, groupby)
    quality_keys, bad = bad_cells(adata, groupby)
    kept = ~bad & (every.codes >= 0)
    study = read_study(adata, condition_key, sample_key, reference, covariates, kept)
    groups = among(every, study.cells.codes >= 0)
    source = open_expression(adata, layer, use_raw, transform)
    counted = source.params["unit"] != "none"
    bulks = sum_cells(source, groups, study.cells)
    genes = make_index_unique(pd.Index(gene_names(source.var), dtype=object))

    def test(group: int) -> core.GroupGenes:
        rows = np.flatnonzero(bulks.groups == group)
        stats = bulks.stats.merged(rows[:, None] == np.arange(len(bulks.groups)))
        samples = study.samples.take(bulks.samples[rows])
        return core.compare_genes(stats, samples, len(study.conditions), counted)

    cells = np.zeros((len(study.cells.names), len(groups.names)), np.int64)
    cells[bulks.samples, bulks.groups] = bulks.stats.sizes
    with one_thread():
        tested = list(parallel(test, range(len(groups.names)), "Testing genes"))
        abundance = _abundance(cells, study, groups)
    record: dict[str, Any] = {"abundance": abundance, **_genes(tested, study, groups, genes)}
    record["proportions"] = _proportions(cells, study, groups)

    notes = [*study.notes, *_untested(record["comparisons"], abundance)]
    if bad.any():
        notes.insert(0, f"Not compared: {bad.sum():,} empty, damaged or doubled cell(s).")
    for note in notes:
        notice(note)
    params = {**source.params, "condition_key": condition_key, "sample_key": sample_key}
    params |= {"groupby": groupby, "reference": study.conditions[0], "test": _TESTS[counted]}
    params |= {"conditions": study.conditions, "covariates": np.array(study.covariates, object)}
    params["notes"] = [*source.params.get("notes", ()), *notes]
    record |= {"params": params, "group_names": every.names, "group_tags": every.tags(adata)}
    columns = dict.fromkeys([condition_key, sample_key, *study.covariates, *quality_keys])
    return target.write(record, reads=[f"obs/{name}" for name in columns], summary=True)


def _labels(codes: Any, names: Any) -> pd.Categorical:
    return pd.Categorical.from_codes(np.asarray(codes, np.intp), pd.Index(names, dtype=object))


def _heads(study: Study, groups: Groups) -> pd.DataFrame:
    """The first columns of a table with a row for each contrast and group."""
    contrast, group = np.divmod(
        np.arange(len(study.contrasts) * len(groups.names)), len(groups.names)
    )
    return pd.DataFrame(
        {
            "group": _labels(group, groups.names),
            "contrast": _labels(contrast, study.contrasts),
            "condition": _labels(contrast + 1, study.conditions),
        }
    )


def _effects(outcome: core.Outcome, count: int) -> np.ndarray:
    """Rows of `_EFFECTS`."""
    if (found := outcome.effects) is None:
        return np.full((count, len(_EFFECTS)), np.nan)
    return np.column_stack([found.log2_fold_change, found.pvalue, benjamini_hochberg(found.pvalue)])


def _abundance(cells: np.ndarray, study: Study, groups: Groups) -> pd.DataFrame:
    outcomes = core.compare_abundance(cells, study.samples, len(study.conditions))
    shares = pd.DataFrame(cells / cells.sum(axis=1, keepdims=True))
    means = shares.groupby(study.samples.conditions).mean().to_numpy()
    table = _heads(study, groups)
    table["proportion"] = means[1:].ravel()
    table["proportion_reference"] = np.tile(means[0], len(outcomes))
    table[_EFFECTS] = np.vstack([_effects(outcome, len(groups.names)) for outcome in outcomes])
    return table if len(groups.names) > 1 else table.iloc[:0]


def _proportions(cells: np.ndarray, study: Study, groups: Groups) -> pd.DataFrame:
    sample, group = np.divmod(np.arange(cells.size), cells.shape[1])
    return pd.DataFrame(
        {
            "sample": _labels(sample, study.cells.names),
            "condition": _labels(study.samples.conditions[sample], study.conditions),
            "group": _labels(group, groups.names),
            "n_cells": cells.ravel(),
            "proportion": cells.ravel() / cells.sum(axis=1)[sample],
        }
    )


def _genes(
    tested: list[core.GroupGenes], study: Study, groups: Groups, genes: pd.Index
) -> dict[str, pd.DataFrame]:
    """The tables `comparisons` and `genes`. Without p-values, the largest effects come first."""
    counts, columns, values = [], [], []
    for contrast in range(len(study.contrasts)):
        for group in tested:
            outcome = group.outcomes[contrast]
            effects = _effects(outcome, 0)
            fold, pvalue, padj = effects.T
            order = np.lexsort((-np.abs(fold), pvalue))
            columns.append(group.columns[order])
            values.append(np.column_stack([group.level[order], effects[order]]))
            moved = (int(((padj < core.FDR) & side).sum()) for side in (fold > 0, fold < 0))
            counts.append(
                (outcome.n_samples, outcome.n_reference, len(order), *moved, outcome.note)
            )
    names = ["n_samples", "n_reference", "n_genes", "n_up", "n_down", "note"]
    comparisons = _heads(study, groups).join(pd.DataFrame(counts, columns=names))
    table = comparisons.loc[comparisons.index.repeat(comparisons["n_genes"]), ["group", "contrast"]]
    table = table.reset_index(drop=True)
    table["gene"] = _labels(np.concatenate(columns), genes).remove_unused_categories()
    table[["log2_cpm", *_EFFECTS]] = np.vstack(values)
    return {"comparisons": comparisons, "genes": table}


def _untested(comparisons: pd.DataFrame, abundance: pd.DataFrame) -> list[str]:
    """A sentence for each reason why some comparisons have no p-values."""
    notes = []
    for reason, rows in comparisons[comparisons["note"] != ""].groupby("note", sort=False):
        what = "have fold changes but no p-values" if rows["n_genes"].any() else "were not compared"
        notes.append(f"Genes {what} in {_listed(rows, comparisons)} ({reason}).")
    untested = abundance["pvalue"].isna()
    replicated = ~untested.groupby(abundance["contrast"], observed=True).transform("all")
    for reason, some in ("no replicates", ~replicated), ("too few cells", untested & replicated):
        if some.any():
            notes.append(
                f"Abundance has no p-value for {_listed(abundance[some], abundance)} ({reason})."
            )
    return notes


def _listed(rows: pd.DataFrame, table: pd.DataFrame) -> str:
    if len(rows) == len(table) > 1:
        return "any group"
    names = rows["group"].astype(str).map(repr)
    if table["contrast"].nunique() > 1:
        names += " for " + rows["contrast"].astype(str)
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names.iloc[:_LISTED]) + more
