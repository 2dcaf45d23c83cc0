"""The genes that tell each group of cells apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from .._core.compute.memory import require_memory
from .._core.compute.runtime import notice
from .._core.expression import markers as core
from .._core.expression.flags import FLAG_WORDS, find_flags
from .._core.expression.gene_stats import GroupStats
from .._core.expression.programmes import symbols_among
from .._core.neighbors.graph import indicator
from .._input.batches import Batches, BatchKey, read_batches, recorded_batch_keys
from .._input.fields import Mask, masked_columns
from .._input.genes import name_kinds
from .._input.groups import Groups, groups_to_compare
from .._input.source import Source, gene_names
from .._results import keys as _keys
from .._results.expression import log_stats, open_expression
from .._results.markers import SubtypeTree, read_tree, tree_key
from .._results.provenance import claim, provenance_of
from .._results.tools.words import text

_TABLE_GENES, _SPLIT_GENES = 50, 10
# Above this many groups, only each one's best genes are stored: all would dwarf the matrix.
_WHOLE_GROUPS, _STORED_GENES = 100, 200
_DOTS = 2**20  # groups times genes that are then kept for the dot plot
_ENTRY_BYTES = 110  # at the peak, for one gene in one group


def dha_markers(
    adata: AnnData,
    groupby: str = _keys.CLUSTER,
    *,
    sample_key: BatchKey = None,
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
        Any column of `obs` with 2 to 5,000 groups. Cells with a missing value are left out.
    sample_key
        Column of `obs`, or several, with each cell's sample, to flag groups that come from one.
        By default the embedding's `batch_key`, or else the `sample_key` of `pp.dha_quality`.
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
        the cluster tree; and `flags`, with the groups that damage, doublets, a programme or one
        sample sets apart, and the evidence. All genes (above 100 groups, each one's top 200) are
        also stored as `sc.tl.rank_genes_groups` stores them, for `sc.get.rank_genes_groups_df`
        and `sc.pl.rank_genes_groups_*` with `key="dha_markers"`.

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
    samples = read_batches(adata, sample_key or source.params["batch_key"] or _sample_keys(adata))
    columns = _ranked_columns(adata, source, masked)
    require_memory(
        _ENTRY_BYTES * len(groups.names) * source.matrix.shape[1],
        f"Ranking {len(columns):,} genes for {len(groups.names):,} groups",
        "Use fewer groups, or fewer genes.",
    )
    genes = make_index_unique(pd.Index(gene_names(source.var))).to_numpy(dtype=object)
    key = tree_key(adata, groupby)
    tree = None if key is None else read_tree(adata, key, None)
    parts, group_of, leaf_of = _parts(groups, tree)
    stats = log_stats(source, parts, len(group_of))
    by_group = stats.merged(indicator(group_of + 1, len(groups.names) + 1)[1:])
    flags = _flags(by_group, groups, source, samples)

    params = {**source.params, "groupby": groupby, "reference": "rest", "method": "dha"}
    record: dict[str, Any] = {"params": params, "group_tags": groups.tags(adata)}
    record["flags"], params["sample_key"] = flags, samples.key
    record |= _ranking(by_group, groups.names, genes, columns, source.cells.read.columns)
    if tree is not None and len(tree.linkage) and (leaf_of >= 0).any():
        leaves = stats.merged(indicator(leaf_of + 1, len(tree.subtypes) + 1)[1:])
        splits = core.split_markers(
            leaves.genes(columns), tree.linkage[:, :2].astype(int), _SPLIT_GENES
        )
        record["splits"] = pd.DataFrame({**splits, "gene": genes[columns[splits["gene"]]]})
        record["tree_tag"] = tree.tag
    for flag, found in flags.groupby("flag", observed=True)["group"]:
        notice(f"{groupby} {text(found)}: {FLAG_WORDS[flag]}. See uns[{key_added!r}]['flags'].")
    return target.write(record)


def _sample_keys(adata: AnnData) -> list[str]:
    """The samples that `pp.dha_quality` was given, if it has run."""
    if provenance_of(adata, _keys.QUALITY).get("tool") != "pp.dha_quality":
        return []
    given = adata.uns[_keys.QUALITY]["params"].get("sample_key")
    return recorded_batch_keys(adata, {"batch_key": given})


def _flags(stats: GroupStats, groups: Groups, source: Source, samples: Batches) -> pd.DataFrame:
    if source.params["unit"] == "none":  # depth and levels cannot be read from such values
        stats = stats.genes(slice(0))
    cells = None
    if len(samples.names) > 1:
        cells = groups.cross(Groups(samples.codes, np.array(samples.names, dtype=object)))
    return find_flags(stats, symbols_among(name_kinds(source.var)), groups.names, cells)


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
    stats: GroupStats, names: np.ndarray, genes: np.ndarray, listed: np.ndarray, usable: np.ndarray
) -> dict[str, Any]:
    """Scanpy's entries, and our `table` and `dots` for the best genes.

    The columns `listed` are ranked, and all the `usable` ones tell which groups are alike.
    """
    whole = len(names) <= _WHOLE_GROUPS
    seen = np.sort(usable[core.expressed(stats)[usable]])
    # Columns that are not genes come last, with no score; Scanpy's plots need them all listed.
    scores, closest = np.full(stats.sums.shape, np.nan, np.float32), np.zeros(stats.sums.shape, "i")
    scores[:, usable] = 0
    found = core.marker_scores(stats.genes(seen), None if whole else np.isin(seen, listed))
    scores[:, seen], closest[:, seen] = found
    order = listed[core.top_columns(scores[:, listed], len(listed) if whole else _STORED_GENES)]
    ranked = np.arange(len(names))[:, None], order
    rest, mean, share = core.others(stats), stats.mean, stats.share
    folds, share_rest = core.log2_fold_change(mean[ranked], rest.mean[ranked]), rest.share
    blank = np.full(order.shape, np.nan, np.float32)
    record: dict[str, Any] = {
        "names": _by_group(genes[order], names),
        "scores": _by_group(scores[ranked], names),
        "logfoldchanges": _by_group(folds, names),
        "pvals": _by_group(blank, names),
        "pvals_adj": _by_group(blank, names),
    }
    if whole and _keys.columns(names) == list(names):  # a file cannot hold a column such as "NK/T"
        record["pts"] = pd.DataFrame(share[:, listed].T, index=genes[listed], columns=names)
        record["pts_rest"] = pd.DataFrame(
            share_rest[:, listed].T, index=genes[listed], columns=names
        )
    rows, ranks = np.nonzero(scores[ranked][:, :_TABLE_GENES] > 0)
    best = rows, (columns := order[rows, ranks])
    table = {"group": names[rows], "gene": genes[columns], "score": scores[best]}
    table |= {"log2_fold_change": folds[rows, ranks], "share": share[best]}
    table |= {"share_rest": share_rest[best], "closest": names[closest[best]]}
    table["share_closest"] = share[closest[best], columns]
    shown = np.unique(columns if whole else columns[ranks == 0][: _DOTS // len(names)])
    dots = {
        "genes": genes[shown],
        "groups": names,
        "mean": mean[:, shown],
        "share": share[:, shown],
    }
    return {**record, "table": pd.DataFrame(table), "dots": dots}


def _by_group(table: np.ndarray, names: Sequence[str] | np.ndarray) -> np.recarray:
    """Rows as the fields of a record array, which is how Scanpy stores its rankings."""
    return np.rec.fromarrays(list(table), dtype=[(name, table.dtype) for name in names])
