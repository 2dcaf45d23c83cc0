"""What was read and what was done, in words, from the parameters that each call recorded."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from anndata import AnnData

from .. import __version__
from .._adata import keys as _keys
from .._adata.fields import read_uns
from . import results as tools
from .results import Result, Results

_LIBRARIES = ("anndata", "scanpy", "numpy", "scipy", "torch")
_UNITS = {
    "counts": "counts",
    "linear": "normalised values such as TPM",
    "log": "log-normalised values",
    "mixed": "values whose unit differs between batches",
    "none": "values to be used as they are",
}
_LEFT_OUT = {
    "empty_cells": "cells with no counts",
    "not_genes": "features that are not genes",
    "not_in_every_batch": "genes not measured in every batch",
}
_CLUSTERING = {
    "hierarchy": "by merging small Leiden communities of their neighbour graph into a tree",
    "spectral": "by the consensus of a spectral clustering of each latent space",
    "leiden": "by Leiden clustering of their neighbour graph",
}
_LISTED = 8  # values of one parameter


def notes(found: Results) -> list[str]:
    """What the calls had to say about the input, without repeats."""
    return list(dict.fromkeys(str(note) for r in found for note in r.params.get("notes", ())))


def input_facts(adata: AnnData, found: Results) -> dict[str, str]:
    facts = {"Cells": f"{adata.n_obs:,}", "Genes": f"{adata.n_vars:,}"}
    if adata.raw is not None:
        facts["Genes"] += f", and {adata.raw.shape[1]:,} in .raw"
    reader = next((result for result in found if "unit" in result.params), None)
    if reader is not None:
        params, matrix = reader.params, ".raw" if reader.params.get("use_raw") else "X"
        if params.get("layer") is not None:
            matrix = f"the layer {params['layer']}"
        facts["Values"] = f"{matrix}, read as {_UNITS.get(params['unit'], params['unit'])}"
    if embedding := found.first(tools.EMBED):
        facts["Genes in the model"] = f"{len(embedding.record['model']['genes']):,}"
        embedded = len(embedding.record.get("provenance", embedding.record)["cell_tags"])
        if embedded > adata.n_obs:
            facts["Cells"] += f", a subset of the {embedded:,} that were analysed"
    counts = {kind: n for r in found[::-1] for kind, n in r.params.get("left_out", {}).items()}
    left_out = [
        f"{_LEFT_OUT.get(kind, kind.replace('_', ' '))}: {n:,}" for kind, n in counts.items()
    ]
    facts["Left out"] = "; ".join(left_out) or "No cell or gene was set aside as unusable"
    return facts


def paragraph(adata: AnnData, found: Results) -> str:
    versions = " and ".join(sorted({result.version for result in found}))
    opening = (
        f"Cells were analysed with scdha_scanpy {versions}, an implementation of scDHA (Tran et "
        "al., “Fast and precise single-cell data analysis using hierarchical autoencoder”)."
    )
    return " ".join(dict.fromkeys([opening, *(_sentence(adata, result) for result in found)]))


def _sentence(adata: AnnData, result: Result) -> str:
    params, record = result.params, result.record
    space = params.get("use_rep", _keys.LATENT)
    space = "the embedding" if space == _keys.LATENT else space
    match result.tool:
        case tools.EMBED:
            return _embedding(adata, result)
        case tools.CLUSTER:
            how = _CLUSTERING.get(params["method"], f"by the method {params['method']}")
            among, own_tree = _among(params), "provenance" not in record  # as 0.2.0 built
            if among and params["method"] == "hierarchy" and not own_tree:
                how = "by cutting a tree of small Leiden communities of all cells"
            cells = f"The cells of {among}" if among else "Cells"
            count = "found from the data" if params["automatic"] else "set by the analyst"
            subtypes = len(record.get("tree", {}).get("subtypes", ()))
            finer = subtypes > params["n_clusters"] and not among
            return (
                f"{cells} were grouped in {space} {how}; the number of clusters, "
                f"{params['n_clusters']}, was {count}."
            ) + f" A lower cut of the tree gave {subtypes} subtypes." * finer
        case tools.MARKERS:
            values = "the values as given" if params["unit"] == "none" else "log-normalised values"
            return (
                f"Marker genes were ranked on {values} by their effect size against "
                "the closest other groups; no p-values were computed, since they are inflated "
                "after clustering."
            )
        case tools.ANNOTATE:
            return (
                "Groups were named from lists of markers given by the analyst, and "
                "called “Unknown” if they fitted none, or two equally."
            )
        case tools.LAYOUT:
            return f"The map lays {space} out in two dimensions, keeping neighbours together."
        case tools.CLASSIFY:
            common = params.get("n_common_genes")
            return (
                f"Labels ({params['label_key']}) were transferred from a reference with "
                f"{len(record['classes'])} classes"
                + (f", with which the cells share {common:,} genes." if common else ".")
            )
        case tools.PROJECT:
            return "Cells were projected into the space of a reference's trained model."
        case tools.PSEUDOTIME:
            among, ends = _among(params), params.get("terminals")
            return (
                f"Pseudotime was measured through {space}"
                + (f", among the cells of {among}," if among else "")
                + f" from the root {_text(params['root'])}"
                + ("." if ends is None else f" to end states set by the analyst ({_text(ends)}).")
            )
    return "Genes were ranked by their change along each lineage, and between lineages."


def _among(params: Mapping[str, Any]) -> str:
    """The column and groups of `restrict_to`, if it was given."""
    among = params.get("restrict_to")
    return f"{among['key']} {_text(among['categories'])}" if among else ""


def _embedding(adata: AnnData, result: Result) -> str:
    params, genes = result.params, len(result.record["model"]["genes"])
    selection = _keys.gene_filter(result.key)
    if "provenance" in result.record:  # which lists no selection if `mask_var` fixed the genes
        selected = f"uns/{selection}" in list(result.record["provenance"]["fields"])
    else:
        stored = (read_uns(adata, selection) or {}).get("genes", ())
        selected = set(stored) == set(result.record["model"]["genes"])
    chooser = "A non-negative autoencoder" if selected else "The analyst"
    batches = params.get("batch_key")
    return (
        f"The input was read as {_UNITS.get(params['unit'], params['unit'])}. {chooser} selected "
        f"{genes:,} genes, from which variational autoencoders embedded the cells in "
        f"{params['n_members']} latent spaces ({params['preset']} settings, seed {params['rng']})"
        + ("." if batches is None else f", with the effect of {_text(batches)} removed.")
    )


def parameters(found: Results) -> dict[str, str]:
    """Each call's recorded parameters, and the software that wrote the report."""
    calls = {}
    for result in found:
        params = {k: v for k, v in result.params.items() if k not in ("notes", "left_out")}
        calls[result.tool + ("" if result.is_default else f" ({result.key})")] = _text(params)
    software = {"scdha_scanpy": __version__, "Python": platform.python_version()}
    software |= {name: version(name) for name in _LIBRARIES}
    return {**calls, "This report": ", ".join(f"{name} {v}" for name, v in software.items())}


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{k} = {_text(v)}" for k, v in value.items() if v is not None)
    values = [str(one) for one in np.ravel(np.asarray(value, dtype=object))]
    more = len(values) - _LISTED
    return ", ".join(values[:_LISTED]) + (f" and {more:,} more" if more > 0 else "")
