"""The user's marker lists, from a dict, a table or a .gmt file."""

import csv
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

Markers: TypeAlias = Mapping[Any, Any] | pd.DataFrame | str | os.PathLike[str]
Row: TypeAlias = tuple[int, list[str]]  # a line's number and its fields

UNKNOWN = "Unknown"
MAX_LISTS, MAX_LIST_GENES, MAX_FILE_BYTES = 5_000, 2_000, 2**26
# Headers without spaces or punctuation, best first. They cover the tables of Seurat, Scanpy,
# PanglaoDB, CellMarker and ScType.
_TYPE_HEADERS = (
    r"celltypes?(name)?", "cellname", "types?", "label|annotation|identity|population",
    "cluster|group|class|cell|name",
)  # fmt: skip
_GENE_HEADERS = (
    r"(official)?(gene)?symbols?(more1)?", r"(marker)?genes?(names?|ids?)?", "markers?",
    "features?|names",
)  # fmt: skip
_FOLD_HEADERS = (r"(avg)?log2?(fc|foldchanges?)",)
_EMPTY = {"", "NA", "N/A", "#N/A", "NaN", "nan", "None", "NULL", "-"}
LAYOUTS = (
    "A marker table needs a header: either 'type' and 'gene', with one row for each marker, or "
    "the types' names, each over a column of genes."
)


def read_marker_lists(markers: Markers) -> dict[str, list[str]]:
    """Each type's genes, in the order given and without repeats."""
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(markers, Mapping | pd.Series):
        pairs, origin = markers.items(), "`markers`"
    elif isinstance(markers, pd.DataFrame):
        table = markers.reset_index(drop=markers.index.name is None, allow_duplicates=True)
        rows = [table.columns, *table.itertuples(index=False)]
        origin = "`markers`"
        pairs = _from_table(_filled(map(_joined, row) for row in rows), origin)
    elif isinstance(markers, str | os.PathLike):
        pairs, origin = _from_file(Path(markers).expanduser()), os.fspath(markers)
    else:
        raise TypeError(
            "`markers` must be a dict such as {'B': ['CD79A', 'MS4A1']}, a DataFrame, or the path "
            f"of a table or .gmt file, not {type(markers).__name__}."
        )
    return _checked(pairs, origin)


def _clean(text: object) -> str:
    """With single spaces, and no control characters: a file cannot store a name with a NUL."""
    return " ".join(re.sub(r"[\x00-\x1f\u200b]", " ", str(text)).split())


def _joined(value: Any) -> str:
    """A gene, or a collection of them, as one text."""
    if pd.api.types.is_list_like(value):
        return ",".join(map(_joined, sorted(value) if isinstance(value, set) else value))
    return "" if pd.isna(value) else str(value)


def _filled(rows: Iterable[Iterable[str]]) -> list[Row]:
    cleaned = ([_clean(field) for field in row] for row in rows)
    return [(line, row) for line, row in enumerate(cleaned, 1) if any(row)]


def _from_file(path: Path) -> list[tuple[str, str]]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large for marker lists.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        if path.suffix.lower() == ".gmt":
            return _from_gmt(_filled(csv.reader(lines, delimiter="\t")), path)
        tables = [
            _filled(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in "\t;,|"
        ]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not a table in UTF-8. Save it as 'CSV UTF-8'.") from error
    # The separator is the one that splits most rows: the others join genes within a field.
    return _from_table(max(tables, key=lambda rows: sum(len(r) > 1 for _, r in rows)), str(path))


def _from_gmt(rows: list[Row], path: Path) -> list[tuple[str, str]]:
    rows = [(line, row) for line, row in rows if not row[0].startswith("#")]
    for line, row in rows:
        if not (row[0] and any(row[2:])):
            raise ValueError(
                f"Line {line} of {path} is not a gene set. Each line of a .gmt file has a name, a "
                "description and then the genes, all separated by tabs."
            )
    return [(row[0], ",".join(row[2:])) for _, row in rows]


def _column(header: Sequence[str], patterns: Sequence[str]) -> int | None:
    plain = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in header]
    hits = (
        i for pattern in patterns for i, name in enumerate(plain) if re.fullmatch(pattern, name)
    )
    return next(hits, None)


def _from_table(rows: list[Row], origin: str) -> list[tuple[str, str]]:
    for start, (_, header) in enumerate(rows):
        kind, gene = _column(header, _TYPE_HEADERS), _column(header, _GENE_HEADERS)
        if kind is not None and gene is not None:
            return _from_rows(header, rows[start + 1 :], kind, gene, origin)
    return _from_columns(rows, origin)


def _from_rows(
    header: list[str], rows: list[Row], kind: int, gene: int, origin: str
) -> list[tuple[str, str]]:
    """A table with a column of types and a column of genes."""
    fold, pairs = _column(header, _FOLD_HEADERS), []
    # R's write.table numbers the rows, and gives that column no header.
    shift = all(len(row) == len(header) + 1 and row[0].isdigit() for _, row in rows)
    last_named = max(i for i, name in enumerate(header) if name)
    for line, row in rows:
        row = row[shift:] + [""] * len(header)
        if any(row[last_named + 1 :]) and gene != last_named:
            raise ValueError(f"Row {line} of {origin} is longer than its header. Check its quotes.")
        genes = ",".join(row[gene:]) if gene == last_named else row[gene]
        lower = fold is not None and row[fold].startswith(("-", "\N{MINUS SIGN}"))
        if row[gene] in _EMPTY or row[gene] == header[gene] or lower:
            continue
        if row[kind] in _EMPTY:
            raise ValueError(f"Row {line} of {origin} gives {row[gene]!r} no type. Fill it in.")
        pairs.append((row[kind], genes))
    return pairs


def _from_columns(rows: list[Row], origin: str) -> list[tuple[str, str]]:
    """A table with one column of genes for each type, perhaps under a title."""
    start = next((i for i, (_, row) in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    table = pd.DataFrame([row for _, row in rows[start:]], dtype=object).fillna("")
    pairs = []
    for _, column in table.items():
        name, genes = column.iloc[0], column.iloc[1:][lambda genes: ~genes.isin(_EMPTY)]
        if not name and all(gene.isdigit() for gene in genes):
            continue  # row numbers, or nothing
        if not name or name in list(genes) or _column([name], _TYPE_HEADERS + _GENE_HEADERS) == 0:
            raise ValueError(f"The columns of {origin} could not be told apart. {LAYOUTS}")
        pairs.append((name, ",".join(genes)))
    return pairs


def _checked(pairs: Iterable[tuple[Any, Any]], origin: str) -> dict[str, list[str]]:
    lists: dict[str, dict[str, str]] = {}
    spellings: dict[str, str] = {}
    for given, genes in pairs:
        name = _clean(given)
        if name.casefold() in ("", UNKNOWN.casefold()):
            raise ValueError(f"{origin} has a list named {name!r}. Give it a type's name.")
        if isinstance(genes, Mapping):
            raise TypeError(f"The markers of {name!r} are a dict. Pass a list of genes.")
        if (first := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            raise ValueError(
                f"{origin} has both {first!r} and {name!r}. Spell them alike if they are one "
                "type, or rename one if they are two."
            )
        found = lists.setdefault(name, {})
        for gene in re.split(r"[,;\s]+", _joined(genes)):
            if gene not in _EMPTY:
                found.setdefault(gene.upper(), gene)
    if not 1 <= len(lists) <= MAX_LISTS:
        raise ValueError(
            f"{origin} has {len(lists):,} marker lists. Pass 1 to {MAX_LISTS:,}: those of the "
            "types that your tissue may have."
        )
    for name, found in lists.items():
        if not 1 <= len(found) <= MAX_LIST_GENES:
            raise ValueError(
                f"{origin} has {len(found):,} genes for {name!r}. Give each type its best "
                f"markers, from 1 to {MAX_LIST_GENES:,}; about 10 work well."
            )
    return {name: list(found.values()) for name, found in lists.items()}
