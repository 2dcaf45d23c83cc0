"""Names for the clusters, from the user's marker lists."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.expression import annotate as core
from .._core.expression.gene_stats import column_sums, group_stats
from .._input.genes import match_genes, name_kinds
from .._input.groups import groups_to_compare
from .._input.marker_lists import LAYOUTS, UNKNOWN, Markers, read_marker_lists
from .._input.source import Source
from .._results import keys as _keys
from .._results.expression import open_expression
from .._results.provenance import claim

_ON = 0.5  # the level from which a gene is named as evidence
_NAMED_GENES = 10  # in a message or a cell of a table


def dha_annotate(
    adata: AnnData,
    markers: Markers,
    *,
    groupby: str = _keys.CLUSTER,
    min_score: float = core.MIN_SCORE,
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str = "auto",
    key_added: str = _keys.TYPE,
    copy: bool = False,
) -> AnnData | None:
    """Name each cluster after the list of marker genes that it expresses.

    A cluster that fits no list, or two equally, is `"Unknown"`. Several clusters may get one
    name. Markers that the data lack are left out, with a warning that lists them.

    Parameters
    ----------
    adata
        Clustered cells, with counts, TPM or logs.
    markers
        A dict from each type to its genes, a DataFrame, or the path of a .csv, .tsv or .gmt file.
        A table has the columns `type` and `gene`, or one column of genes for each type. Genes
        are matched as in :func:`dha_classify`: in any letter case, by symbol or by ID.
    groupby
        The column of `obs` with the clusters, such as `"dha_cluster_fine"` or `"leiden"`.
    min_score
        The score at which a cluster fits a list. At 1, the whole cluster expresses every marker
        as strongly as any cluster does; at 0, no more than the clusters where it is off.
    layer, use_raw, transform, copy
        As in :func:`dha_markers`.
    key_added
        Replaces `"dha_type"` in the name of every field written.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obs["dha_type"]`
        Each cell's type.
    `uns["dha_type"]`
        The tables `clusters` (each one's verdict, best two lists and genes), `scores` (for every
        list), `evidence` (each marker of those two lists) and `missing` (markers not found).

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> markers = {"B": ["CD79A", "MS4A1"], "NK": ["GNLY", "NKG7"]}
    >>> sd.tl.dha_annotate(adata, markers, groupby="bulk_labels")
    >>> table = adata.uns["dha_type"]["clusters"].set_index("cluster")
    >>> list(table.loc[["CD19+ B", "CD56+ NK", "Dendritic"], "type"])
    ['B', 'NK', 'Unknown']
    """
    target = claim(adata, "tl.dha_annotate", key_added, copy)
    if not isinstance(min_score, Real) or not 0 < min_score <= 1:
        raise ValueError(f"`min_score` must be above 0 and at most 1, not {min_score!r}.")
    if groupby == key_added:
        raise ValueError(f"key_added={key_added!r} would overwrite `groupby`. Pass another.")
    lists, groups = read_marker_lists(markers), groups_to_compare(adata, groupby)
    source = open_expression(adata, layer, use_raw, transform)
    listed = locate_markers(lists, source, from_table=not isinstance(markers, Mapping))
    found, missing = listed[listed["column"] >= 0].copy(), listed[listed["column"] < 0]
    found["row"], columns = pd.factorize(found["column"])
    found["list"], types = pd.factorize(found["type"].to_numpy(dtype=object))
    members = sparse.csr_array((np.ones(len(found), np.float32), (found["row"], found["list"])))
    read = core.MarkerReader(source.cells.read.scaling, columns.to_numpy(), members)
    stats = group_stats(source.matrix, read, groups.codes, len(groups.names))
    scores, levels = core.list_scores(stats, members)

    record = _tables(scores, levels, stats.share, found, groups.names, types, min_score)
    record["params"] = {**source.params, "groupby": groupby, "min_score": float(min_score)}
    record["group_tags"] = groups.tags(adata)
    record["missing"] = missing[["type", "gene"]].reset_index(drop=True)
    names = record["clusters"]["type"].to_numpy(dtype=object)
    sizes = pd.Series(groups.sizes).groupby(names, sort=False).sum()
    order = pd.Index(sorted(sizes.index, key=lambda name: (name == UNKNOWN, -sizes[name])))
    column = pd.Categorical.from_codes(np.append(order.get_indexer(names), -1)[groups.codes], order)
    if len(missing):
        warnings.warn(_about_missing(missing, set(lists) - set(types), key_added), stacklevel=2)
    return target.write(record, reads=[f"obs/{groupby}"], obs={key_added: column})


def locate_markers(lists: dict[str, list[str]], source: Source, from_table: bool) -> pd.DataFrame:
    """A row for each marker: its `type`, its `gene`, and its `column` in the matrix or -1."""
    kept = np.sort(source.cells.read.columns)  # not antibodies, nor genes that a batch lacks
    known = [names[kept] for names in name_kinds(source.var)]
    level = column_sums(source.cells.sample)[kept]

    def columns_of(names: Any) -> np.ndarray:
        codes, wanted = pd.factorize(np.array([name.upper() for name in names], dtype=object))
        match = match_genes([wanted], known, known_level=level)
        columns = np.full(len(wanted), -1)
        columns[match.query] = kept[match.known]
        return columns[codes]

    pairs = [(name, gene) for name, genes in lists.items() for gene in genes]
    listed = pd.DataFrame(pairs, columns=["type", "gene"])
    listed["column"] = columns_of(listed["gene"])
    usable = (listed["column"] >= 0).groupby(listed["type"], sort=False).any()
    if not usable.any():
        raise ValueError(
            f"No marker is a gene of {source.matrix.name}. The markers are such as "
            f"{list(listed['gene'][:3])}, and the genes such as {list(known[0][:3])}. Use the same "
            f"kind of name, or add it as a column of adata.var.{f' {LAYOUTS}' * from_table}"
        )
    # Without a header, the types are read as the first list's genes, and genes as types.
    misread = from_table and not usable.iloc[0]
    if misread and (len(lists) == 2 or (columns_of(lists) >= 0).mean() >= 0.5):
        first = usable.index[0]
        raise ValueError(
            f"`markers` was read as giving the type {first!r} the genes {lists[first][:3]}, which "
            f"{source.matrix.name} does not have. {LAYOUTS}"
        )
    return listed[(listed["column"] < 0) | ~listed.duplicated(["type", "column"])]


def _tables(
    scores: np.ndarray,
    levels: np.ndarray,
    shares: np.ndarray,
    found: pd.DataFrame,
    clusters: np.ndarray,
    types: np.ndarray,
    min_score: float,
) -> dict[str, Any]:
    best, second, verdict = core.choose(scores, min_score)
    each = np.arange(len(clusters))
    leading = {"place": np.repeat(each, 2), "list": np.column_stack([best, second]).ravel()}
    evidence = pd.DataFrame(leading).reset_index(names="pair").merge(found, on="list")
    at = evidence["place"], evidence["row"]
    evidence = evidence.assign(cluster=clusters[at[0]], score=levels[at], share=shares[at])
    evidence = evidence.sort_values(["pair", "score"], ascending=[True, False], ignore_index=True)
    behind = evidence[(evidence["pair"] % 2 == 0) & (evidence["score"] >= _ON)]
    genes = behind.groupby("place")["gene"].agg(_listing).reindex(each, fill_value="")
    summary = {
        "cluster": clusters,
        "type": np.where(verdict == "named", types[best], UNKNOWN),
        "verdict": verdict,
        "best": types[best],
        "score": scores[each, best],
        "runner_up": np.where(second >= 0, types[second], ""),
        "runner_up_score": np.where(second >= 0, scores[each, second], np.nan),
        "genes": genes.to_numpy(dtype=object),
    }
    every = {"cluster": clusters.repeat(len(types)), "type": np.tile(types, len(clusters))}
    return {
        "clusters": pd.DataFrame(summary),
        "scores": pd.DataFrame({**every, "score": scores.ravel()}),
        "evidence": evidence[["cluster", "type", "gene", "score", "share"]],
    }


def _listing(names: Any) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_NAMED_GENES]) + ", …" * (len(names) > _NAMED_GENES)


def _about_missing(missing: pd.DataFrame, emptied: set[str], key: str) -> str:
    lost = f" No marker is left for {_listing(sorted(emptied))}." if emptied else ""
    return (
        f"{missing['gene'].nunique():,} marker(s) are not among the genes and were left out: "
        f"{_listing(missing['gene'])}.{lost} adata.uns[{key!r}]['missing'] lists them."
    )
