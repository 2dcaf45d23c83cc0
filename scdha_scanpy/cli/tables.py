"""Reading expression from CSV and TSV, as people really save them."""

import csv
import gzip
import itertools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from .._core.compute.memory import require_memory

_HEAD_LINES, _CHUNK_VALUES = 50, 2**24
_CHUNK_ROWS = 500  # at least, since pandas spends time on every column of every chunk
MISSING = ["", "NA", "N/A", "NaN", "nan", "#N/A"]
# Genes that nearly every vertebrate matrix lists, and cell names that no gene has.
_GENE = (
    r"(?i)ENS[A-Z]*G\d{6,}.*|MT-(CO|ND|ATP|CYB).*|RP[LS]\d+[AL]?|ACTB|GAPDH|MALAT1|B2M|EEF1A1"
    r"|SLC\d+A\d+|(ZNF|ZFP|TMEM)\d+|gene[ _.-]?\d+"
)
_CELL = r"(?i).*[ACGT]{12,}.*|(GSM|SRR|ERR)\d+.*|cell[ _.-]?\d+"


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped: int  # lines down to and including the header
    header: list[str]  # one name for each field of a row
    decimal: str
    margin: int  # empty columns left of the names


def find_layout(path: Path) -> Layout:
    """Find the separator and the header, below any title or empty rows."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            lines = list(itertools.islice(file, _HEAD_LINES))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error

    def filled(row: list[str]) -> int:
        return sum(bool(field.strip()) for field in row)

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
            commas = any("," in field for i in table[1:] for field in rows[i][margin + 1 :])
            commas &= separator != ","
            return Layout(separator, table[0] + 1, header, "," if commas else ".", margin)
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
        dtype=str if as_text else {layout.margin: str},
        keep_default_na=False,
        na_values=None if as_text else dict.fromkeys(values, MISSING),
        skipinitialspace=True,
        low_memory=False,
        chunksize=max(_CHUNK_ROWS, _CHUNK_VALUES // len(layout.header)),
    )


def _named_rows(chunk: pd.DataFrame, layout: Layout, path: Path) -> pd.DataFrame:
    """The chunk by its first column, without empty rows and unnamed empty columns."""
    if not isinstance(chunk.index, pd.RangeIndex):
        raise ValueError(f"{path} has rows that are longer than its header. Check its quoting.")
    names, header = chunk[layout.margin].fillna("").str.strip(), layout.header[layout.margin + 1 :]
    chunk = chunk.iloc[:, layout.margin + 1 :].set_axis(names.to_numpy(dtype=object))
    empty = chunk.isna().to_numpy()
    named = np.array([bool(name) for name in header])
    if not empty[:, ~named].all() or not empty[chunk.index == ""].all():
        raise ValueError(f"{path} has values in a row or column with no name. Name or remove it.")
    return chunk.loc[chunk.index != "", named].set_axis([n for n in header if n], axis=1)


def read_expression(path: Path, genes_in: str | None, option: str) -> ad.AnnData:
    layout, blocks, names = find_layout(path), [], []
    if path.suffix.lower() != ".gz":
        require_memory(path.stat().st_size, f"Reading {path}", "Convert it to .h5ad.")
    with read_chunks(path, layout, as_text=False) as chunks:
        for chunk in chunks:
            table = _named_rows(chunk, layout, path)
            blocks.append(sparse.csr_matrix(_numbers(table, layout, path)))
            names.append(table.index)
    rows, columns = names[0].append(names[1:]), pd.Index(table.columns, dtype=object)
    numbers = pd.to_numeric(columns, errors="coerce")
    if numbers.notna().all() and numbers.has_duplicates:
        raise ValueError(f"The first row of {path} holds values. Add a header row with names.")
    if pd.to_numeric(rows, errors="coerce").notna().all() and rows.has_duplicates:
        raise ValueError(f"The first column of {path} holds values. Add a column with names.")
    matrix = sparse.vstack(blocks, format="csr")
    if _orientation(rows, columns, genes_in, path, option) == "rows":
        matrix, rows, columns = matrix.T.tocsr(), columns, rows
    if rows.has_duplicates:
        raise ValueError(
            f"{path} has the cell {rows[rows.duplicated()][0]!r} twice. Name cells uniquely."
        )
    if totals := [
        name
        for name in [*rows, *columns]
        if name.lower() in ("total", "totals", "sum", "grand total")
    ]:
        raise ValueError(f"{path} has a row or column named {totals[0]!r}. Remove it.")
    return ad.AnnData(matrix, obs=pd.DataFrame(index=rows), var=pd.DataFrame(index=columns))


def _numbers(table: pd.DataFrame, layout: Layout, path: Path) -> np.ndarray:
    def convert(column: pd.Series) -> pd.Series:
        if column.dtype.kind in "iuf":
            return column
        text = column.astype(str).str.strip()
        if layout.decimal == ",":  # "1.234" beside "1,5" is ambiguous, so it is made to fail
            text = text.str.replace(".", "?").str.replace(",", ".")
        return pd.to_numeric(text, errors="coerce")

    plain = all(kind.kind in "iuf" for kind in table.dtypes)
    values = (table if plain else table.apply(convert)).to_numpy(dtype=np.float32)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        value = table.iloc[row, column]
        found = "nothing" if pd.isna(value) else repr(str(value))
        raise ValueError(
            f"{path} has {found} in row {table.index[row]!r}, "
            f"column {table.columns[column]!r}. Every value must be a plain number, with 0 for not "
            "detected; give annotations with --obs."
        )
    fractions = values[values != np.rint(values)]
    if 0 < len(fractions) < np.count_nonzero(values) / 5 and fractions.min() >= 1:
        example = f"{fractions[0]:.3f}".replace(".", layout.decimal)
        thousandths = np.abs(fractions * 1000.0 - np.rint(fractions * 1000.0)).max() < 0.1
        if thousandths and values.max() < 1000 and (np.rint(fractions * 1000) % 10).any():
            raise ValueError(
                f"{path} has whole numbers up to 999 and a few like {example}, which may mean "
                "thousands. Save it without thousands separators."
            )
    return values


def _orientation(
    rows: pd.Index, columns: pd.Index, genes_in: str | None, path: Path, option: str
) -> str:
    """Where the genes are. Names must say so without contradiction, or the user must."""
    if genes_in is not None:
        return genes_in

    def has_genes(names: pd.Index) -> bool:
        return bool(names.str.fullmatch(_GENE).sum() >= 3)

    def has_cells(names: pd.Index) -> bool:
        return bool(names.str.fullmatch(_CELL).mean() > 0.5)

    in_rows, in_columns = (
        has_genes(rows) or has_cells(columns),
        has_genes(columns) or has_cells(rows),
    )
    if in_rows == in_columns:
        raise ValueError(
            f"The names in {path} do not tell whether genes are in rows ({rows[0]!r}, ...) or in "
            f"columns ({columns[0]!r}, ...). Pass `{option} rows` or `{option} columns`."
        )
    return "rows" if in_rows else "columns"
