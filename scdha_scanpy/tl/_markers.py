"""The genes that tell each group of cells apart."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from .._core.compute.memory import require_memory
from .._core.expression import markers as core
from .._core.expression.gene_stats import GroupStats, group_stats, log_values
from .._core.layout.dendrogram import dendrogram
from .._input.fields import Mask, masked_columns
from .._input.groups import Groups, groups_to_compare
from .._input.source import Source, gene_names
from .._results import keys as _keys
from .._results.expression import open_expression
from .._results.markers import SubtypeTree, read_tree, tree_key
from .._results.provenance import claim

_TABLE_GENES, _SPLIT_GENES = 50, 10
_ENTRY_BYTES = 110  # at the peak, for one gene in one group


def dha_markers(
    adata: AnnData,
    groupby: str = _keys.CLUSTER,
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    mask_var: Mask = None,
    transform: str = "auto",
    key_added: str = _keys.MARKERS,
    copy: bool = False,
) -> AnnData | None:
    """Rank the genes of each group by their effect size against the closest other groups.

    It reads counts, TPM or logs in one pass, also from backed and dask matrices. It gives no
    p-values: those are far too small when the groups were found from the same genes.

    Parameters
    ----------
    adata
        Cells by genes.
    groupby
        Any column of `obs` with 2 to 1,000 groups. Cells with a missing value are left out.
    layer, use_raw
        The matrix to read. By default `X`, or `.raw` if that has more genes or `X` is scaled.
    mask_var
        Rank only these genes: a boolean array, or the name of such a column of `var`.
    transform, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_markers"`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `uns["dha_markers"]`
        `table`, with the top 50 genes of each group; `splits`, with the genes at each split of
        the cluster tree; and all genes as `sc.tl.rank_genes_groups` stores them, for
        `sc.get.rank_genes_groups_df` and `sc.pl.rank_genes_groups_*` with `key="dha_markers"`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_markers(adata, "bulk_labels")
    >>> top = sc.get.rank_genes_groups_df(adata, "CD19+ B", key="dha_markers").head(3)
    >>> sorted(top["names"])
    ['CD79A', 'CD79B', 'MS4A1']
    """
    target = claim(adata, "tl.dha_markers", key_added, copy)
    groups = groups_to_compare(adata, groupby)
    masked = None if mask_var is None else masked_columns(adata, mask_var)
    asked = [] if masked is None else list(gene_names(adata.var)[masked])
    source = open_expression(adata, layer, use_raw, transform, asked=asked)
    columns = _ranked_columns(adata, source, masked)
    require_memory(
        _ENTRY_BYTES * len(groups.names) * len(columns),
        f"Ranking {len(columns):,} genes for {len(groups.names):,} groups",
        "Use fewer groups, or fewer genes through `mask_var`.",
    )
    genes = make_index_unique(pd.Index(gene_names(source.var))).to_numpy(dtype=object)[columns]
    key = tree_key(adata, groupby)
    tree = None if key is None else read_tree(adata, key, None)
    parts, group_of, leaf_of = _parts(groups, tree)
    read = partial(log_values, scaling=source.cells.read.scaling)
    stats = group_stats(source.matrix, read, parts, len(group_of)).genes(columns)

    params = {**source.params, "groupby": groupby, "reference": "rest", "method": "dha"}
    record: dict[str, Any] = {"params": params, "group_tags": groups.tags(adata)}
    by_group = stats.merged(np.arange(len(groups.names))[:, None] == group_of)
    record |= _ranking(by_group, groups.names, genes, np.isin(columns, source.cells.read.columns))
    if tree is not None and len(tree.linkage) and (leaf_of >= 0).any():
        shape = dendrogram(tree.linkage)
        sides = shape.members[shape.children][..., leaf_of] & (leaf_of >= 0)
        splits = core.split_markers(stats, sides, _SPLIT_GENES)
        record["splits"] = pd.DataFrame({**splits, "gene": genes[splits["gene"]]})
        record["tree_tag"] = tree.tag
    return target.write(record)


def _ranked_columns(
    adata: AnnData, source: Source, masked: np.ndarray | slice | None
) -> np.ndarray:
    columns = np.arange(source.matrix.shape[1])
    if masked is None:
        return columns
    if source.params["use_raw"]:
        masked = np.flatnonzero(pd.Index(gene_names(source.var)).isin(adata.var_names[masked]))
    if not len(columns[masked]):
        raise ValueError(f"`mask_var` selects no gene of {source.matrix.name}. Select some.")
    return columns[masked]


def _parts(groups: Groups, tree: SubtypeTree | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the groups by the tree's leaves: each cell's part, and each part's group and leaf.

    A grouping that runs across the tree, such as donors, would multiply the parts, and stays whole.
    """
    count = len(groups.names)
    if tree is not None:
        width = len(tree.subtypes) + 1
        parts, pairs = pd.factorize((groups.codes + 1) * width + tree.cells.codes + 1, sort=True)
        if len(pairs) <= count + width:
            return parts, pairs // width - 1, pairs % width - 1
    return groups.codes, np.arange(count), np.full(count, -1)


def _ranking(
    stats: GroupStats, names: np.ndarray, genes: np.ndarray, is_gene: np.ndarray
) -> dict[str, Any]:
    """Scanpy's entries for all genes, and our `table` and `dots` for the best."""
    scores, closest = core.marker_scores(stats)
    scores[:, ~is_gene] = np.nan  # such columns come last; Scanpy's plots need them all listed
    rest, mean, share = core.others(stats), stats.mean, stats.share
    folds, share_rest = core.log2_fold_change(mean, rest.mean), rest.share
    order = np.argsort(-scores, axis=1, kind="stable")
    blank = np.full(scores.shape, np.nan, np.float32)
    found: dict[str, Any] = {
        "names": _by_group(genes[order], names),
        "scores": _by_group(np.take_along_axis(scores, order, axis=1), names),
        "logfoldchanges": _by_group(np.take_along_axis(folds, order, axis=1), names),
        "pvals": _by_group(blank, names),
        "pvals_adj": _by_group(blank, names),
    }
    if _keys.columns(names) == list(names):  # a file cannot hold a column such as "NK/T"
        found["pts"] = pd.DataFrame(share.T, index=genes, columns=names)
        found["pts_rest"] = pd.DataFrame(share_rest.T, index=genes, columns=names)
    best = rows, columns = core.best_genes(scores, _TABLE_GENES)
    table = {"group": names[rows], "gene": genes[columns], "score": scores[best]}
    table |= {"log2_fold_change": folds[best], "share": share[best], "share_rest": share_rest[best]}
    table |= {"closest": names[closest[best]], "share_closest": share[closest[best], columns]}
    shown = np.unique(columns)
    dots = {
        "genes": genes[shown],
        "groups": names,
        "mean": mean[:, shown],
        "share": share[:, shown],
    }
    return {**found, "table": pd.DataFrame(table), "dots": dots}


def _by_group(table: np.ndarray, names: Sequence[str] | np.ndarray) -> np.recarray:
    """Rows as the fields of a record array, which is how Scanpy stores its rankings."""
    return np.rec.fromarrays(list(table), dtype=[(name, table.dtype) for name in names])
