"""What differs between conditions: the groups' proportions, and the genes within each group."""

from typing import Any

import pandas as pd

from ..._results.tool import Result
from ..._results.tools.words import text
from ..analysis import Analysis
from ..blocks import Block, Column, Section, Table, Text, numbers, texts
from ..notes import notes
from ..results import COMPARE
from .markers import TOP, best_rows

_LISTED_GENES = 300  # of one group and contrast, or more if more are significant
_FDR = 0.05


def section(analysis: Analysis) -> Section:
    blocks: list[Block] = []
    for result in analysis.found.of(COMPARE):
        params, samples = result.params, result.record["proportions"].drop_duplicates("sample")
        counts = samples["condition"].astype(str).value_counts()
        sides = ", ".join(f"{name} ({counts.get(str(name), 0)})" for name in params["conditions"])
        covariates = text(params.get("covariates", ()))
        design = (
            f"Samples are the replicates, not cells. Conditions, with their samples: {sides}. "
            f"Each is compared with {params['reference']}"
        ) + (f", allowing for {covariates}." if covariates else ".")
        blocks.append(Text(design, "paragraph"))
        blocks += notes(result)
        blocks += [*_abundance(analysis, result), *_genes(analysis, result)]
    return Section("conditions", "What differs between conditions", blocks)


def _other_side(result: Result) -> str:
    conditions = result.params["conditions"]
    return str(conditions[1]) if len(conditions) == 2 else "the condition"


def _compared(analysis: Analysis, result: Result, rows: pd.DataFrame, menu: bool) -> list[Column]:
    key, several = str(result.params["groupby"]), len(result.params["conditions"]) > 2
    return [
        analysis.groups(analysis.title(key), key, rows["group"], menu=menu),
        texts("Contrast", rows["contrast"], menu=menu and several, hidden=not several),
    ]


def _tests(rows: pd.DataFrame) -> list[Column]:
    columns = [numbers("Log2 fold change", rows["log2_fold_change"], decimals=2)]
    if rows["pvalue"].notna().any():
        columns.append(numbers("p-value", rows["pvalue"], "pvalue"))
        columns.append(numbers("FDR", rows["padj"], "pvalue", mark=_FDR))
    return columns


def _abundance(analysis: Analysis, result: Result) -> list[Block]:
    rows, cells = result.record["abundance"], result.record["proportions"]
    if not len(rows):
        return []
    key, reference = str(result.params["groupby"]), str(result.params["reference"])
    cells = cells.astype({"group": str, "condition": str, "sample": str})
    shares = (
        cells["proportion"].astype(float).round(5).groupby([cells["group"], cells["condition"]])
    )
    by_side = shares.agg(list).to_dict()
    strips = [
        [[side, by_side.get((str(group), side), [])] for side in (reference, str(condition))]
        for group, condition in zip(rows["group"], rows["condition"], strict=True)
    ]
    mean: dict[str, Any] = {"kind": "share", "bar": False, "fine": True}
    columns = [
        *_compared(analysis, result, rows, menu=False),
        Column("Each sample's share", "strip", strips),
        numbers(f"Mean in {reference}", rows["proportion_reference"], **mean),
        numbers(f"Mean in {_other_side(result)}", rows["proportion"], **mean),
        *_tests(rows),
    ]
    each = [
        texts("Sample", cells["sample"], menu=True),
        texts("Condition", cells["condition"]),
        analysis.groups(analysis.title(key), key, cells["group"], menu=True),
        numbers("Cells", cells["n_cells"]),
        numbers("Share of the sample", cells["proportion"], "share", fine=True),
    ]
    hint = (
        "Each dot is a sample, and each row has its own scale from 0. Shares sum to 100%, so when "
        "one group grows, the others seem to shrink."
    )
    return [
        *(Text("Proportions", "heading"), Text(hint), Table("proportions by condition", columns)),
        Table("cells by sample", each, {"folded": "The cells of each sample"}),
    ]


def _genes(analysis: Analysis, result: Result) -> list[Block]:
    summary, genes = result.record["comparisons"], result.record["genes"]
    within = ["group", "contrast"]
    top = genes.groupby(within, observed=True).cumcount() < _LISTED_GENES
    listed = genes[top | (genes["padj"] < _FDR)]
    rows = best_rows(listed, within, len(analysis.found.of(COMPARE)))
    tested = bool(genes["pvalue"].notna().any())
    changed = summary[["n_up", "n_down"]].where(summary["note"] == "")  # else nothing was tested
    counts = [
        *_compared(analysis, result, summary, menu=False),
        numbers(f"Samples of {_other_side(result)}", summary["n_samples"]),
        numbers(f"Samples of {result.params['reference']}", summary["n_reference"]),
        numbers("Genes compared", summary["n_genes"]),
        *[numbers("Up", changed["n_up"]), numbers("Down", changed["n_down"])] * tested,
        *[texts("Remark", summary["note"], "words", below=True)] * any(summary["note"]),
    ]
    hint = "Samples count where they have enough of the group's cells."
    hint += (
        f" “Up” and “Down” count the genes with a false discovery rate (FDR) under {_FDR}." * tested
    )
    blocks: list[Block] = [Text("Genes within each group", "heading"), Text(hint)]
    blocks.append(Table("changed genes by group", counts))
    if not len(rows):
        return blocks
    columns = [
        *_compared(analysis, result, rows, menu=True),
        texts("Gene", rows["gene"], "gene"),
        numbers("Rank", rows["rank"]),
        *_tests(rows),
        numbers("Level (log2 per million)", rows["log2_cpm"], decimals=1),
    ]
    hint = f"A fold change above 0 means higher than in {result.params['reference']}."
    if len(rows) < len(genes):
        hint += " The table has each group's most significant genes; the analyst has all."
    options = {"top": TOP, "absent": "Not among any group's top genes"}
    return [*blocks, Text(hint), Table("genes by condition", columns, options)]
