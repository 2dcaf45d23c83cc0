"""What was read and what was done, in words, from the parameters that each call recorded."""

import platform
from importlib.metadata import version

from anndata import AnnData

from ... import __version__
from ..._input.fields import read_column
from ..._results.tools.words import read_as, text
from .. import results as tools
from ..analysis import Analysis
from ..blocks import Block, Facts, Section, Text
from ..columns import batch_keys
from ..expression import Expression
from ..results import Results

_PAPER = (
    "Tran D, Nguyen H, Tran B, La Vecchia C, Luu HN, Nguyen T (2021). Fast and precise single-cell "
    "data analysis using a hierarchical autoencoder. Nature Communications 12, 1029. "
    "doi:10.1038/s41467-021-21312-2"
)
_LIBRARIES = ("anndata", "scanpy", "numpy", "scipy", "torch")
_LEFT_OUT = {
    "empty_cells": "cells with no counts",
    "not_genes": "features that are not genes",
    "not_in_every_batch": "genes not measured in every batch",
}


def input_section(analysis: Analysis, expression: Expression) -> Section:
    facts = _input_facts(analysis.adata, analysis.found)
    if keys := batch_keys(analysis.adata, analysis.found):
        facts["Batches"] = ", ".join(keys)
    if expression.problem:
        facts["Not in this report"] = f"Depth and gene expression. {expression.problem}"
    blocks: list[Block] = [Facts(facts)]
    if not analysis.found.of(tools.QUALITY):
        blocks.append(Text("Any quality control done before this analysis is not recorded here."))
    return Section("input", "Input", blocks)


def section(analysis: Analysis) -> Section:
    blocks: list[Block] = [
        Text(paragraph(analysis.adata, analysis.found), "paragraph"),
        Text(_PAPER),
        Text("Parameters and versions", "heading"),
        Facts(_parameters(analysis.found)),
    ]
    return Section("methods", "Methods", blocks)


def _input_facts(adata: AnnData, found: Results) -> dict[str, str]:
    facts = {"Cells": f"{adata.n_obs:,}", "Genes": f"{adata.n_vars:,}"}
    if adata.raw is not None:
        facts["Genes"] += f", and {adata.raw.shape[1]:,} in the raw matrix"
    reader = next((result for result in found if "unit" in result.params), None)
    if reader is not None:
        params, matrix = reader.params, "The main matrix"
        if params.get("use_raw"):
            matrix = "The raw matrix"
        if params.get("layer") is not None:
            matrix = f"The layer {params['layer']}"
        facts["Values"] = f"{matrix}, read as {read_as(params)}"
    if embedding := found.first(tools.EMBED):
        facts["Genes in the model"] = f"{len(embedding.record['model']['genes']):,}"
        embedded = len(embedding.record.get("provenance", embedding.record)["cell_tags"])
        if embedded > adata.n_obs:
            facts["Cells"] += f", a subset of the {embedded:,} that were analysed"
    counts = {kind: n for r in found[::-1] for kind, n in r.params.get("left_out", {}).items()}
    left_out = [
        f"{_LEFT_OUT.get(kind, kind.replace('_', ' '))}: {n:,}" for kind, n in counts.items()
    ]
    if quality := found.first(tools.QUALITY):
        samples = quality.record["samples"]
        failed = int(samples["n_barcodes"].sum() - samples["ok"].sum())
        kept = 0
        if quality.key in adata.obs.columns:
            kept = int((read_column(adata, quality.key) != "ok").sum())
        if kept:
            facts["Cells"] += f", with {kept:,} that failed the quality check"
        if failed > kept:
            left_out.insert(0, f"barcodes that failed the quality check: {failed - kept:,}")
    facts["Left out"] = "; ".join(left_out) or "No cell or gene was set aside as unusable"
    return facts


def paragraph(adata: AnnData, found: Results) -> str:
    versions = " and ".join(sorted({result.version for result in found}))
    opening = (
        f"Cells were analysed with scdha_scanpy {versions}, which is based on scDHA (Tran et al., "
        "2021)."
    )
    said = (r.entry.sentence(adata, r) for r in found if r.entry.sentence)
    return " ".join(dict.fromkeys([opening, *said]))


def _parameters(found: Results) -> dict[str, str]:
    """Each call's recorded parameters, and the software that wrote the report."""
    calls = {}
    for result in found:
        params = {k: v for k, v in result.params.items() if k not in ("notes", "left_out")}
        calls[result.tool + ("" if result.is_default else f" ({result.key})")] = text(params)
    software = {"scdha_scanpy": __version__, "Python": platform.python_version()}
    software |= {name: version(name) for name in _LIBRARIES}
    return {**calls, "This report": ", ".join(f"{name} {v}" for name, v in software.items())}
