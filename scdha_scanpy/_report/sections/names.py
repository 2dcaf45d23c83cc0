"""Why each group has its name, and the reader's corrections."""

import numpy as np
import pandas as pd

from ..._core.expression.flags import FLAG_WORDS
from ..._results.tool import Result
from ..._results.tools.words import text
from ..analysis import Analysis
from ..blocks import Block, Column, Piece, Section, Table, Text, numbers, texts
from ..results import ANNOTATE

_MISSING_SHOWN = 40
_IF_ANY = ("Flags", "Best fit", "Remark", "Cell Ontology")  # columns that may be left out


def section(analysis: Analysis) -> Section:
    blocks: list[Block] = []
    for result in analysis.found.of(ANNOTATE):
        if str(result.params["groupby"]) in analysis.columns:
            blocks += [Text(_hint(result)), _evidence(analysis, result), *_missing(result)]
    if analysis.naming:
        blocks = blocks or [Text("The analysis did not name the groups.")]
        blocks.append(Piece("corrections.html"))
    return Section("names", "Names", blocks)


def _hint(result: Result) -> str:
    source = "the analyst's lists of markers, so a name is only as good as its list"
    if result.params["built_in"]:
        tissue = text(result.params["tissue"])
        source = "a built-in tree of cell types" + f" (tissue: {tissue})" * bool(tissue)
        source += ". The names are suggestions: check their genes"
    return (
        f"Each group was scored from 0 to 1 against {source}. “Against” has genes that should be "
        "off in this type and are on; “Lacking” has genes of the type that other groups show and "
        "this one does not."
    )


def _evidence(analysis: Analysis, result: Result) -> Table:
    """A row for each name within each group."""
    key, rows = str(result.params["groupby"]), result.record["parts"]
    rows = rows[rows["cluster"].astype(str).isin(analysis.columns.labels(key).names)]
    rows = rows.iloc[np.lexsort((-rows["n_cells"], pd.factorize(rows["cluster"])[0]))]
    rows = rows.astype(dict.fromkeys(("cluster", "type", "best", "verdict", "reason"), str))
    groups = analysis.columns.numbers(key, rows["cluster"])
    types = texts("Cell type", rows["type"])
    if analysis.naming and analysis.naming.type == result.key:
        shared = rows["cluster"].duplicated().any()
        types = Column("Cell type", "type", groups, {"only": types.values} if shared else {})
    flags = [[FLAG_WORDS[flag] for flag in row.split(", ") if flag] for row in rows["flags"]]
    # Version 0.3.0 gave only a verdict. The reason for a plain name is in the other columns.
    reasons = rows["reason"].where(rows["reason"] != "", rows["verdict"])
    columns = [
        Column(analysis.title(key), "name", groups),
        types,
        Column("Flags", "flags", flags),
        texts("Best fit", rows["best"].where(rows["best"] != rows["type"]), "words"),
        numbers("Score", rows["score"], decimals=2),
        analysis.listed("For", rows["genes"]),
        analysis.listed("Against", rows["against"]),
        analysis.listed("Lacking", rows["lacking"]),
        texts("Runner-up", rows["runner_up"], "words"),
        numbers("Its score", rows["runner_up_score"], decimals=2),
        texts("Remark", reasons.where(rows["verdict"] != "named"), "words", below=True),
        texts("Cell Ontology", rows["id"], hidden=True),
    ]
    return Table("names", [c for c in columns if c.heading not in _IF_ANY or any(c.values)])


def _missing(result: Result) -> list[Text]:
    genes = result.record["missing"]["gene"].astype(str).unique().tolist()
    more = len(genes) - _MISSING_SHOWN
    listing = ", ".join(genes[:_MISSING_SHOWN]) + f" and {more:,} more" * (more > 0)
    return [Text(f"Listed, but not in the data: {listing}.")] if genes else []
