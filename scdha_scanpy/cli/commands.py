"""What each command computes, and its summary. Refusals come before the training."""

from argparse import Namespace
from typing import Any

from anndata import AnnData

from .. import tl
from .._input.groups import MAX_GROUPS
from .._input.marker_lists import read_marker_lists
from .._results import keys as _keys
from .._results.expression import open_expression
from ..tl._annotate import locate_markers
from ..tl._pseudotime import root_cells, terminal_cells
from .empty import without_unassigned
from .files import read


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


def cluster(adata: AnnData, options: Namespace) -> str:
    genes = _genes_from(options)
    if options.markers:
        lists = read_marker_lists(options.markers)
        locate_markers(lists, open_expression(adata, **genes), from_table=True)
    _embed(adata, options, preset=options.preset)
    tl.dha_cluster(adata, n_clusters=options.n_clusters, **_common(options))
    count, fine = adata.obs[_keys.CLUSTER].nunique(), _keys.fine(_keys.CLUSTER)
    summary = f"in {count:,} cluster(s)"
    if not 2 <= count <= MAX_GROUPS:
        return f"{summary}, for which no markers or names can be found"
    tl.dha_markers(adata, **genes)
    if fine in adata.obs and count < (subtypes := adata.obs[fine].nunique()) <= MAX_GROUPS:
        tl.dha_markers(adata, fine, key_added=_keys.fine(_keys.MARKERS), **genes)
        summary += f" and {subtypes:,} subtypes"
    if options.markers:
        tl.dha_annotate(adata, options.markers, **genes)
        verdicts = adata.uns[_keys.TYPE]["clusters"]["verdict"]
        summary += f"; {(verdicts == 'named').sum():,} cluster(s) got a name"
    return summary


def classify(adata: AnnData, options: Namespace) -> str:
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
    summary = f"with {adata.obs[_keys.LABEL].nunique():,} label(s)"
    if len(unknown := adata.uns[_keys.LABEL]["unknown"]):
        cells = unknown["n_cells"].sum()
        summary += f"; {cells:,} are of {len(unknown):,} type(s) that the reference lacks"
    return summary


def pseudotime(adata: AnnData, options: Namespace) -> str:
    is_root = root_cells(adata, options.root, options.groupby)
    if options.terminals:
        terminal_cells(adata, options.terminals, options.groupby, is_root)
    _embed(adata, options)
    named = {"groupby": options.groupby, "terminals": options.terminals}
    tl.dha_pseudotime(adata, options.root, **named, **_common(options))
    tl.dha_trends(adata, **_genes_from(options))
    ends = adata.uns[_keys.TRENDS]["lineages"]
    return f"on {len(ends)} lineage(s), to {', '.join(map(repr, ends))}"


# Each command's work, and the tools whose figures and tables it saves.
COMMANDS = {
    "cluster": (cluster, ["tl.dha_cluster", "tl.dha_markers", "tl.dha_annotate"]),
    "classify": (classify, ["tl.dha_classify"]),
    "pseudotime": (pseudotime, ["tl.dha_pseudotime", "tl.dha_trends"]),
}
