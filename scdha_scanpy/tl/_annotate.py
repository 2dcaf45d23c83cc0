"""Names for the clusters, from the built-in tree of cell types or the user's marker lists."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.compute.runtime import notice, one_thread
from .._core.expression.cells import shuffled
from .._core.expression.gene_stats import column_sums, log_values
from .._core.expression.programmes import symbols_among
from .._core.names.explain import Explainer, Outcome, listing
from .._core.names.mixtures import cut_into_parts, stats_and_cells
from .._core.names.naming import (
    Naming,
    Nesting,
    artefact_names,
    flags_of,
    mark_mixed,
    marker_columns,
    name_groups,
)
from .._core.names.rule import MIN_SCORE
from .._core.names.tree import UNKNOWN, TypeTree
from .._core.neighbors.graph import indicator
from .._input.corrections import Correction, Names, read_corrections, resolve
from .._input.genes import name_kinds
from .._input.marker_genes import locate_markers
from .._input.marker_lists import MarkerLists, Markers, Tissue, UnknownGenes, read_marker_lists
from .._input.source import Source
from .._results import keys as _keys
from .._results.expression import log_stats, open_expression
from .._results.name_levels import Levels, read_levels, require_same_clustering
from .._results.provenance import claim


def dha_annotate(
    adata: AnnData,
    markers: Markers | None = None,
    *,
    groupby: str | None = None,
    tissue: Tissue = None,
    names: Names | None = None,
    min_score: float = MIN_SCORE,
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str = "auto",
    key_added: str = _keys.TYPE,
    copy: bool = False,
) -> AnnData | None:
    """Name the cell types, from a built-in tree of human and mouse types or from your own lists.

    A close call gets the broader name, and a group that fits nothing is `"Unknown"`. Groups of
    doublets or debris are `"Doublets"` or `"Damaged"`. It reads the matrix in one pass.

    Parameters
    ----------
    adata
        Clustered cells, with counts, TPM or logs.
    markers
        Instead of the built-in tree (`sd.CELL_TYPES`): a dict from each type to its genes, a
        DataFrame, or the path of a .csv, .tsv, .xlsx or .gmt file. Lists may be nested, and may
        have genes that must be off, such as `"CD14-"`. Markers that the data lack are left out,
        with a warning.
    groupby
        The column of `obs` with the groups, such as `"leiden"`; by default the subtypes of
        :func:`dha_cluster`. A group that holds two types has its parts named, if there is such
        a clustering, and is otherwise called mixed.
    tissue
        One or several, such as `"lung"`: types that belong to other tissues are ruled out. By
        default it is inferred.
    names
        Your own names, which replace those found: a dict such as `{"3": "B", "4.1": "NK"}` from
        types, subtypes or names, or a table with the columns `level`, `group` and `name`.
    min_score
        The score, from 0 to 1, at which a group fits a type. Raise it for fewer, broader names.
    layer, use_raw, transform, copy
        As in :func:`dha_markers`.
    key_added
        Replaces `"dha_type"` in the name of every field written.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obs["dha_type"]`, `obs["dha_type_id"]`
        Each cell's type, and its Cell Ontology ID where the lists give one.
    `uns["dha_type"]`
        The tables `clusters` (each group's name, the genes for and against it, the runner-up and
        the flags), `types` and `parts` (the same for the groups' types, and for the cells with
        each name in a group), `scores`, `evidence` (each marker of the best two types) and
        `missing` (your markers that were not found).

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_annotate(adata, groupby="bulk_labels")
    >>> table = adata.uns["dha_type"]["clusters"].set_index("cluster")
    >>> table.loc["CD34+", ["type", "id"]].tolist()
    ['Blood progenitor', 'CL:0008001']
    """
    target = claim(adata, "tl.dha_annotate", key_added, copy)
    if not isinstance(min_score, Real) or not 0 < min_score <= 1:
        raise ValueError(f"`min_score` must be above 0 and at most 1, not {min_score!r}.")
    levels, corrections = read_levels(adata, groupby), read_corrections(names)
    if f"obs/{levels.key}" in target.fields:
        raise ValueError(f"key_added={key_added!r} would overwrite `groupby`. Pass another.")
    require_same_clustering(adata, corrections, levels)
    lists = read_marker_lists(markers, tissue)
    with one_thread():
        source = open_expression(adata, layer, use_raw, transform)
        found = _locate(lists, source, bool(corrections))
        naming, nesting, parts, flags = _name(adata, source, found, levels, lists, float(min_score))
        outcome = _corrected(naming, nesting, levels, corrections)
        record = _tables(Explainer(naming, nesting, outcome, found.symbols), levels, flags)

    missing = naming.tree.markers[(naming.tree.markers["column"] < 0) & (not lists.built_in)]
    missing = missing.assign(type=naming.tree.names[missing["type"]])[["type", "gene"]]
    record["missing"] = missing.reset_index(drop=True).astype("category" if missing.empty else str)
    record["group_tags"] = levels.groups.tags(adata)
    notes = [*found.notes, *_notes(record["clusters"])]
    record["params"] = {
        **source.params,
        "groupby": levels.key,
        "types_key": levels.types_key,
        "built_in": lists.built_in,
        "tissue": naming.scores.tissues,
        "min_score": float(min_score),
        "notes": [*source.params.get("notes", []), *notes],
    }
    for note in notes:
        notice(note)
    if len(missing):
        warnings.warn(_about_missing(missing, naming.tree, key_added), stacklevel=2)
    sizes = naming.stats.sizes[nesting.parts]
    columns = {key_added: outcome.names, _keys.ontology_id(key_added): outcome.ids}
    obs = {key: _by_cell(values, sizes, parts) for key, values in columns.items()}
    return target.write(record, reads=[f"obs/{levels.key}"], obs=obs)


def check_annotate(
    adata: AnnData,
    markers: Markers | None = None,
    *,
    tissue: Tissue = None,
    names: Names | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str = "auto",
) -> None:
    """Raise what `dha_annotate` would for these files and genes, before there are clusters."""
    lists, corrections = read_marker_lists(markers, tissue), read_corrections(names)
    _locate(lists, open_expression(adata, layer, use_raw, transform, quiet=True), bool(corrections))


@dataclass(frozen=True)
class _Found:
    tree: TypeTree  # with the columns of its markers
    symbols: np.ndarray  # of all columns
    notes: list[str]


def _locate(lists: MarkerLists, source: Source, has_corrections: bool) -> _Found:
    kept = source.cells.read.columns  # not antibodies, nor genes that a batch lacks
    kinds, level = name_kinds(source.var), column_sums(source.cells.sample)[kept]
    symbols = kinds[0] if len(kinds) == 1 else symbols_among(kinds)
    known, notes = [names[kept] for names in kinds], []
    try:
        markers = locate_markers(lists, known, symbols[kept], level, source.matrix.name).markers
    except UnknownGenes as error:
        if not has_corrections:
            raise
        markers, notes = lists.tree.markers.assign(column=-1), [f"Only `names` were used. {error}"]
    markers = markers.assign(column=np.append(kept, -1)[markers["column"]])
    return _Found(replace(lists.tree, markers=markers), symbols, notes)


def _name(
    adata: AnnData,
    source: Source,
    found: _Found,
    levels: Levels,
    lists: MarkerLists,
    min_score: float,
) -> tuple[Naming, Nesting, np.ndarray, pd.DataFrame]:
    """The names, how their rows nest, each cell's part, and the groups' flags."""
    groups, cells = levels.groups, None
    if levels.latent is not None:
        parts, group_of = cut_into_parts(levels.latent, groups.codes)
        stats = log_stats(source, parts, len(group_of))
    else:
        parts, group_of = groups.codes, np.arange(len(groups.names))
        read = partial(log_values, scaling=source.cells.read.scaling)
        order, columns = shuffled(adata.obs_names.to_numpy(), 0), marker_columns(found.tree)
        stats, cells, sampled = stats_and_cells(source.matrix, read, parts, order, columns)
    whole = stats.merged(indicator(group_of, len(groups.names)))
    flags = flags_of(whole, found.symbols, groups.names, source.params["unit"] != "none")
    nesting, artefacts = Nesting(group_of, levels.type_of), artefact_names(flags, groups.names)
    genes = source.cells.read.columns
    naming = name_groups(stats, genes, found.tree, nesting, artefacts, min_score, lists.tissues)
    if cells is not None:
        mark_mixed(naming, nesting, cells, sampled, min_score)
    return naming, nesting, parts, flags


def _corrected(
    naming: Naming, nesting: Nesting, levels: Levels, corrections: list[Correction]
) -> Outcome:
    tree, suggested = naming.tree, naming.names[nesting.parts]
    own = {"name": suggested} | {
        level: names[nesting.group_of] for level, (_, names) in levels.by_name().items()
    }
    names, corrected = suggested.copy(), np.zeros(len(suggested), bool)
    groups = {level: pd.unique(values) for level, values in own.items()}
    for level, new in resolve(corrections, groups).items():
        rows = np.flatnonzero([group in new for group in own[level]])
        names[rows], corrected[rows] = [new[group] for group in own[level][rows]], True
    ids = np.append(tree.ids, "")[naming.kinds[nesting.parts]]
    known = {name.casefold(): term for name, term in zip(tree.names, tree.ids, strict=True)}
    ids[corrected] = [known.get(name.casefold(), "") for name in names[corrected]]
    return Outcome(names, ids, corrected)


def _tables(explainer: Explainer, levels: Levels, flags: pd.DataFrame) -> dict[str, Any]:
    nesting, names = explainer.nesting, levels.groups.names
    clusters = explainer.summary(nesting.groups, nesting.group_of, names, flags)
    tables = {"scores": explainer.all_scores(names), "evidence": explainer.evidence(clusters)}
    for name, table in tables.items():  # anndata cannot write an empty column of text
        tables[name] = table.astype("category") if table.empty else table
    tables["parts"] = explainer.parts(clusters)
    if levels.types_key:
        holder = nesting.type_of[nesting.group_of]
        tables["types"] = explainer.summary(nesting.types, holder, levels.type_names, flags[:0])
        clusters["within"] = levels.type_names[nesting.type_of]
    return {"clusters": clusters, **tables}


def _by_cell(values: np.ndarray, sizes: np.ndarray, parts: np.ndarray) -> pd.Categorical:
    """Each cell's value from its part's. Categories are largest first, and "" is missing."""
    cells = pd.Series(sizes).groupby(values, sort=False).sum().drop("", errors="ignore")
    order = pd.Index(sorted(cells.index, key=lambda name: (name == UNKNOWN, -cells[name])))
    return pd.Categorical.from_codes(np.append(order.get_indexer(values), -1)[parts], order)


def _notes(clusters: pd.DataFrame) -> list[str]:
    odd = clusters[clusters["verdict"] == "artefact"]
    if odd.empty:
        return []
    groups = listing(f"{row.cluster} ({row.type.lower()})" for row in odd.itertuples())
    return [f"{odd['n_cells'].sum():,} cells are in groups that are no cell type: {groups}."]


def _about_missing(missing: pd.DataFrame, tree: TypeTree, key: str) -> str:
    emptied = set(missing["type"]).difference(tree.names[list(tree.on)])
    lost = f" No marker is left for {listing(sorted(emptied))}." if emptied else ""
    return (
        f"{missing['gene'].nunique():,} marker(s) are not among the genes and were left out: "
        f"{listing(missing['gene'])}.{lost} adata.uns[{key!r}]['missing'] lists them."
    )
