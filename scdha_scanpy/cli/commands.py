"""What each command computes. All that can be refused is refused before the training."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from .. import pl, tl
from .._adata import keys as _keys
from .._adata.expression import open_expression
from .._adata.groups import MAX_GROUPS
from .._adata.marker_lists import read_marker_lists
from .._adata.markers import read_markers
from ..tl._annotate import locate_markers
from ..tl._pseudotime import root_cells, terminal_cells
from .empty import without_unassigned
from .files import read

Figures = dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class Findings:
    summary: str
    figures: Figures
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


def _common(options: Namespace) -> dict[str, Any]:
    return {"rng": options.seed, "device": options.device}


def reading(options: Namespace) -> dict[str, Any]:
    batch_key = options.batch_key or None
    return {"layer": options.layer, "batch_key": batch_key, "transform": options.transform}


def _embed(adata: AnnData, options: Namespace, **settings: Any) -> None:
    tl.dha_embed(adata, write_layer=False, **reading(options), **settings, **_common(options))
    tl.dha_layout(adata, **_common(options))


def _genes_from(options: Namespace) -> dict[str, Any]:
    """The paper's rule is for its model. Genes are reported in the unit that they are in."""
    transform = "auto" if options.transform in (None, "paper") else options.transform
    return {"layer": options.layer, "use_raw": None, "transform": transform}


def cluster(adata: AnnData, options: Namespace) -> Findings:
    genes = _genes_from(options)
    if options.markers:
        lists = read_marker_lists(options.markers)
        locate_markers(lists, open_expression(adata, **genes), from_table=True)
    _embed(adata, options, preset=options.preset)
    tl.dha_cluster(adata, n_clusters=options.n_clusters, **_common(options))
    count, fine = adata.obs[_keys.CLUSTER].nunique(), _keys.fine(_keys.CLUSTER)
    summary = f"in {count:,} cluster(s)"
    figures: Figures = {"map": partial(pl.dha, color=_keys.CLUSTER), "evidence": pl.dha_cluster}
    if not 2 <= count <= MAX_GROUPS:
        return Findings(f"{summary}, for which no markers or names can be found", figures)
    tl.dha_markers(adata, **genes)
    figures["markers"], tables = pl.dha_markers, {"markers": read_markers(adata)["table"]}
    if fine in adata.obs and count < (subtypes := adata.obs[fine].nunique()) <= MAX_GROUPS:
        tl.dha_markers(adata, fine, key_added=_keys.fine(_keys.MARKERS), **genes)
        summary += f" and {subtypes:,} subtypes"
    if "tree" in adata.uns[_keys.CLUSTER]:
        figures["tree"] = pl.dha_tree
    if options.markers:
        tl.dha_annotate(adata, options.markers, **genes)
        figures["types"] = partial(pl.dha, color=_keys.TYPE)
        tables["types"] = adata.uns[_keys.TYPE]["clusters"]
        summary += f"; {(tables['types']['verdict'] == 'named').sum():,} cluster(s) got a name"
    return Findings(summary, figures, tables)


def classify(adata: AnnData, options: Namespace) -> Findings:
    reference = read(
        options.reference,
        options.reference_genes_in,
        options.reference_obs,
        [options.label_key],
        "reference-",
    )
    tl.dha_classify(
        adata,
        without_unassigned(reference),
        options.label_key,
        route=options.route,
        unknown=options.unknown,
        reference_layer=options.reference_layer,
        reference_transform=options.reference_transform,
        **reading(options),
        **_common(options),
    )
    summary, tables = f"with {adata.obs[_keys.LABEL].nunique():,} label(s)", {}
    if len(unknown := adata.uns[_keys.LABEL]["unknown"]):
        tables["unknown"] = unknown.reset_index(names=_keys.unknown(_keys.LABEL))
        cells = unknown["n_cells"].sum()
        summary += f"; {cells:,} are of {len(unknown):,} type(s) that the reference lacks"
    return Findings(summary, {"confidence": pl.dha_label_confidence}, tables)


def pseudotime(adata: AnnData, options: Namespace) -> Findings:
    is_root = root_cells(adata, options.root, options.groupby)
    if options.terminals:
        terminal_cells(adata, options.terminals, options.groupby, is_root)
    _embed(adata, options)
    named = {"groupby": options.groupby, "terminals": options.terminals}
    tl.dha_pseudotime(adata, options.root, **named, **_common(options))
    tl.dha_trends(adata, **_genes_from(options))
    figures: Figures = {"pseudotime": pl.dha_pseudotime, "trends": pl.dha_trends}
    if len(ends := adata.uns[_keys.TRENDS]["lineages"]) > 1:
        figures["fates"] = pl.dha_fates
    summary = f"on {len(ends)} lineage(s), to {', '.join(map(repr, ends))}"
    return Findings(summary, figures, {"trends": adata.uns[_keys.TRENDS]["genes"]})


def tables_of(options: Namespace) -> list[str]:
    """The tables that a command may write beside that of the cells."""
    own = {"cluster": "markers", "classify": "unknown", "pseudotime": "trends"}[options.command]
    return [own, "types"] if options.markers else [own]


COMMANDS = {"cluster": cluster, "classify": classify, "pseudotime": pseudotime}
