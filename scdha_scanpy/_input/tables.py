"""Finding the table in a CSV or TSV file, as people really save them."""

import csv
import gzip
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pandas as pd

_HEAD_LINES, _CHUNK_VALUES = 50, 2**24
_CHUNK_ROWS = 500  # at least, since pandas spends time on every column of every chunk
MISSING = ["", "NA", "N/A", "NaN", "nan", "#N/A"]
_MARKED_NUMBER = re.compile(r"[-+\d ]*[.,][\d.,]+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped: int  # lines down to and including the header
    header: list[str]  # one name for each field of a row
    decimal: str
    margin: int  # empty columns left of the names
    grouped: bool  # whether the first rows' marks could all be thousands separators


def open_text(path: Path) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig")


def find_layout(path: Path) -> Layout:
    """Find the separator and the header, below any title or empty rows."""
    try:
        with open_text(path) as file:
            lines = list(itertools.islice(file, _HEAD_LINES))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error

    def filled(row: list[str]) -> int:
        return len(list(filter(str.strip, row)))

    def width(rows: list[list[str]]) -> int:
        return max(
            Counter(len(row) for row in rows if filled(row) > 1).items(),
            key=lambda p: p[::-1],
            default=(0, 0),
        )[0]

    # A comma may be a decimal mark and a space part of a name, so those two are tried last.
    for separator in "\t;|, ":
        try:
            rows = [
                next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                for line in lines
            ]
        except csv.Error:  # a long line without this separator is too large a field
            continue
        fields = width(rows)
        # R leaves out the corner of the header.
        table = [
            i
            for i, row in enumerate(rows)
            if len(row) >= fields - 1 and filled(row) >= max(1, fields // 2 + (fields > 2))
        ]
        if (
            fields > 1
            and len(table) > 1
            and 2 * sum(len(r) == fields for r in rows) >= sum(map(bool, map(filled, rows)))
        ):
            header = [name.strip() for name in rows[table[0]]]
            header = [""] * (fields - len(header)) + header[:fields]
            margin = next(c for c in range(fields) if any(rows[i][c].strip() for i in table[1:]))
            values = map(str.strip, set().union(*(rows[i][margin + 1 :] for i in table[1:])))
            marked = [v for v in values if not v.isdigit() and _MARKED_NUMBER.fullmatch(v)]
            commas = separator != "," and any("," in number for number in marked)
            grouped = bool(marked) and all(map(_THOUSANDS.fullmatch, marked))
            return Layout(separator, table[0] + 1, header, "," if commas else ".", margin, grouped)
    raise ValueError(f"{path} has no table. It needs a header row, and names in the first column.")


def read_chunks(path: Path, layout: Layout, as_text: bool) -> "pd.io.parsers.TextFileReader":
    values = range(layout.margin + 1, len(layout.header))
    return pd.read_csv(
        path,
        sep=layout.separator,
        decimal=layout.decimal,
        skiprows=layout.skipped,
        header=None,
        names=range(len(layout.header)),
        dtype=str if as_text else None,
        converters=None if as_text else {layout.margin: str},  # a dict of types is twice as slow
        keep_default_na=False,
        na_values=None if as_text else dict.fromkeys(values, MISSING),
        skipinitialspace=True,
        low_memory=False,
        chunksize=max(_CHUNK_ROWS, _CHUNK_VALUES // len(layout.header)),
    )
