"""Labels from a reference, and the types that it lacks."""

from ..._results import keys as _keys
from ..._results.tool import Result
from ..analysis import Analysis
from ..blocks import Block, Section, Table, Text, numbers, texts
from ..results import CLASSIFY
from .groups import group_table

_HINT = (
    "Each cell has the label of the reference's cells that it most resembles. Confidence, from 0 "
    "to 1, is how likely the label is to be right."
)


def section(analysis: Analysis) -> Section:
    blocks: list[Block] = []
    for result in (r for r in analysis.found.of(CLASSIFY) if r.key in analysis.columns):
        hint, novel = _HINT, analysis.columns.groupings.get(_keys.novel(result.key))
        if novel and "True" in novel.names:
            hint += (
                " Cells unlike anything in the reference, and perhaps of a type that it lacks: "
                f"{novel.sizes[novel.names.index('True')]:,}."
            )
        measured = {_keys.confidence(result.key): "Mean confidence"}
        blocks += [Text(hint), group_table(analysis, "labels", result.key, measured)]
        blocks += _unknown_types(analysis, result)
    return Section("labels", "Labels from a reference", blocks)


def _unknown_types(analysis: Analysis, result: Result) -> list[Block]:
    """With the genes that part each from its closest label."""
    if (key := _keys.unknown(result.key)) not in analysis.columns:
        return []
    labels, table = analysis.columns.labels(key), result.record["unknown"]
    rows = table[table.index.isin(labels.names)]
    columns = [
        analysis.groups("Unknown type", key, rows.index),
        numbers("Cells", [labels.sizes[labels.names.index(name)] for name in rows.index]),
        texts("Closest label", rows["closest"]),
        analysis.listed("Higher than in it", rows["higher"]),
        analysis.listed("Lower than in it", rows["lower"]),
    ]
    blocks: list[Block] = [Text("Types that the reference lacks", "heading")]
    if "suggestion" in rows:  # since version 0.4.0
        columns.insert(2, texts("Suggested name", rows["suggestion"].astype(str)))
        blocks.append(
            Text("Names are suggested by a built-in tree of cell types: check the genes.")
        )
    return [*blocks, Table("unknown types", columns)]
