"""What to be wary of: bad barcodes, flagged groups, and batches that could not be matched."""

import numpy as np

from ..._results.tool import Result
from ..analysis import Analysis
from ..blocks import Block, Column, Section, Table, Text, numbers, texts
from ..results import EMBED, PROJECT, QUALITY

_SHORT = {"first": 12}  # rows, until the reader asks for every sample


def section(analysis: Analysis) -> Section:
    blocks = [block for result in analysis.found.of(QUALITY) for block in _barcodes(result)]
    return Section("quality", "Quality", [*blocks, *_flags(analysis), *_batches(analysis)])


def _barcodes(result: Result) -> list[Block]:
    rows = result.record["samples"]
    counts = {"n_barcodes": "Barcodes", "ok": "Good cells", "empty": "Empty"}
    counts |= {"damaged": "Damaged", "doublet": "Doublets"}
    medians = {"median_counts": "Median counts", "median_genes": "Median genes"}
    columns = [
        texts("Sample", rows["sample"]),
        *(numbers(heading, rows[name]) for name, heading in {**counts, **medians}.items()),
        numbers(
            "Median mitochondrial", rows["median_mitochondrial"], "share", bar=False, fine=True
        ),
    ]
    hint = (
        "Each sample's barcodes as they were checked, before any was removed. Empty ones hold only "
        "ambient RNA, damaged cells have lost much of theirs, and doublets are two cells under one "
        "barcode. The medians are those of the good cells."
    )
    if rows["ambient_counts"].notna().any():
        columns.insert(1, Column("Counts by rank", "curve", _curves(result)))
        hint += " The curves have log scales: good cells are blue, and the rest grey."
    filled = [column for column in columns if any(value is not None for value in column.values)]
    return [Text(hint), Table("quality by sample", filled, _SHORT)]


def _curves(result: Result) -> list[list[list[float]]]:
    """Each sample's barcodes from the largest down, as [x, y, good], in hundredths of one box."""
    dots = result.record["barcodes"].query("counts > 0")
    logs = np.log(dots[["rank", "counts"]].astype(float).clip(lower=1))
    dots = (
        (100 * logs / logs.max().clip(lower=1))
        .round()
        .astype(int)
        .assign(good=(dots["call"] == "ok").astype(int), sample=dots["sample"].astype(str))
    )
    dots = dots.drop_duplicates().sort_values("good", kind="stable")
    by_sample = {
        name: part.iloc[:, :3].to_numpy().tolist() for name, part in dots.groupby("sample")
    }
    return [by_sample.get(str(name), []) for name in result.record["samples"]["sample"]]


def _flags(analysis: Analysis) -> list[Block]:
    rows = [(group, *pair) for group, flags in analysis.flags.items() for pair in flags.items()]
    if not rows:
        return []
    groups, flags, evidence = zip(*rows, strict=True)
    columns = [
        Column("Group", "group", groups),
        Column("Flag", "flags", [[flag] for flag in flags]),
        texts("Evidence", evidence, "words"),
    ]
    hint = "What sets these groups apart may be an artefact or a passing state, not a cell type."
    return [Text("Flagged groups", "heading"), Text(hint), Table("flags", columns)]


def _batches(analysis: Analysis) -> list[Block]:
    embedding = analysis.found.first(EMBED) or analysis.found.first(PROJECT)
    rows = embedding.record.get("batches") if embedding else None
    if rows is None or len(rows) < 2:
        return []
    rows = rows.sort_values("matched", kind="stable")
    columns = [
        texts("Batch", map(str, rows["batch"])),
        numbers("Cells", rows["n_cells"]),
        numbers("Matched", rows["matched"], "share"),
    ]
    if any(alone := [["left alone"] * (share == 0) for share in rows["matched"]]):
        columns.append(Column("Remark", "flags", alone))
    hint = (
        "Batches are brought together through cells that have close partners in another batch. "
        "“Matched” is the share of a batch's cells that found some. A batch at 0% was left "
        "alone: its cells stand apart on the map, for technical or for biological reasons."
    )
    return [Text("Batches", "heading"), Text(hint), Table("batches", columns, _SHORT)]
