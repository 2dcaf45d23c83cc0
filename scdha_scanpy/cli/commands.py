"""What each command computes, and its summary. Refusals come before the training."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anndata import AnnData

from .. import tl
from .._input.groups import MAX_GROUPS
from .._input.marker_lists import UNKNOWN, UnknownGenes
from .._results import keys as _keys
from .._results.registry import TOOLS
from .._results.tool import Tool
from ..tl._annotate import check_annotate
from ..tl._pseudotime import root_cells, terminal_cells
from . import summaries
from .files import read
from .outputs import SUBTYPE_MARKERS
from .subsets import usable_cells


def common(options: Namespace) -> dict[str, Any]:
    return {"rng": options.seed, "device": options.device}


def reading(options: Namespace) -> dict[str, Any]:
    batch_key = options.batch_key or None
    return {"layer": options.layer, "batch_key": batch_key, "transform": options.transform}


def _embed(adata: AnnData, options: Namespace, **settings: Any) -> None:
    tl.dha_embed(adata, write_layer=False, **reading(options), **settings, **common(options))
    tl.dha_layout(adata, **common(options))


def _genes_from(options: Namespace) -> dict[str, Any]:
    """The paper's rule is for its model. Genes are reported in the unit that they are in."""
    transform = "auto" if options.transform in (None, "paper") else options.transform
    return {"layer": options.layer, "use_raw": None, "transform": transform}


def cluster(adata: AnnData, options: Namespace, notes: list[str]) -> None:
    genes = _genes_from(options)
    naming = {"tissue": options.tissue or None, "names": options.names, **genes}
    try:
        check_annotate(adata, options.markers, **naming)
    except UnknownGenes as error:
        notes.append(f"The clusters were not named. {error}")
        naming = {}
    if not options.kept:
        _embed(adata, options, preset=options.preset)
        tl.dha_cluster(adata, n_clusters=options.n_clusters, **common(options))
    fine = _keys.fine(_keys.CLUSTER)
    types, subtypes = (adata.obs[key].nunique() for key in (_keys.CLUSTER, fine))
    if types > MAX_GROUPS:
        notes.append(f"Genes and names are found for up to {MAX_GROUPS:,} clusters.")
        return
    if naming:  # first, since it sums the genes over the smallest groups
        groupby = None if subtypes <= MAX_GROUPS else _keys.CLUSTER
        tl.dha_annotate(adata, options.markers, groupby=groupby, **naming)
    if types > 1:
        tl.dha_markers(adata, **genes)
    if types < subtypes <= MAX_GROUPS:
        tl.dha_markers(adata, fine, key_added=SUBTYPE_MARKERS.key, **genes)


def compare(adata: AnnData, options: Namespace, new: list[str]) -> None:
    if options.compare:
        # "Unknown" pools unlike clusters, so names serve only where most cells have one.
        named = _keys.TYPE in new and (adata.obs[_keys.TYPE] == UNKNOWN).mean() < 0.5
        groupby = _keys.TYPE if named else _keys.CLUSTER
        tl.dha_compare(
            adata,
            options.compare,
            sample_key=options.sample_key,
            groupby=groupby,
            reference=options.control,
            covariates=options.covariates,
            **_genes_from(options),
        )


def classify(adata: AnnData, options: Namespace, notes: list[str]) -> None:
    reference = read(
        options.reference,
        options.reference_genes_in,
        options.reference_obs,
        [options.label_key],
        "reference-",
    )
    tl.dha_classify(
        adata,
        usable_cells(reference),
        options.label_key,
        route=options.route,
        unknown=options.unknown,
        reference_layer=options.reference_layer,
        reference_transform=options.reference_transform,
        **reading(options),
        **common(options),
    )


def pseudotime(adata: AnnData, options: Namespace, notes: list[str]) -> None:
    is_root = root_cells(adata, options.root, options.groupby)
    if options.terminals:
        terminal_cells(adata, options.terminals, options.groupby, is_root)
    _embed(adata, options)
    named = {"groupby": options.groupby, "terminals": options.terminals}
    tl.dha_pseudotime(adata, options.root, **named, **common(options))
    tl.dha_trends(adata, **_genes_from(options))


@dataclass(frozen=True)
class Command:
    work: Callable[[AnnData, Namespace, list[str]], None]
    summary: Callable[[AnnData, list[str]], list[str]]
    tools: list[Tool]  # whose figures and tables it saves
    embeds: bool = True  # if so, damaged cells and doublets are set aside while it works


def _tools(*names: str) -> list[Tool]:
    return [TOOLS[name] for name in ("pp.dha_quality", *names)]


_CLUSTERING = _tools("tl.dha_cluster", "tl.dha_markers", "tl.dha_annotate", "tl.dha_compare")
COMMANDS = {
    "cluster": Command(cluster, summaries.cluster, [*_CLUSTERING, SUBTYPE_MARKERS]),
    "classify": Command(classify, summaries.classify, _tools("tl.dha_classify"), embeds=False),
    "pseudotime": Command(
        pseudotime, summaries.pseudotime, _tools("tl.dha_pseudotime", "tl.dha_trends")
    ),
}
