"""The layouts of marker tables: as they are published, and as people type them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from .tables import MISSING, is_row_numbers, read_rows, read_table, tidy

MAX_FILE_BYTES = 2**26
EMPTY = {*MISSING, "None", "NULL", "-"}
LAYOUTS = (
    "A marker table needs a header: either 'type' and 'gene', with one row for each marker, or "
    "the types' names, each over a column of genes."
)
# For each role, headers without spaces or punctuation, best first. They cover the tables of
# Seurat, Scanpy, PanglaoDB, CellMarker (whose `cell_type` says normal or cancer), ScType and
# decoupler, and our own.
_HEADERS = {
    "type": (
        "cellname", r"celltypes?(name)?", "types?", "label|annotation|identity|population",
        "cluster|group|class|cell", "name|source",
    ),
    "on": (
        r"(official)?(gene)?symbols?(more1)?", r"on|pos(itive)?(marker|gene)s?|positive",
        r"(marker)?genes?(names?|ids?)?", "(cell)?markers?", "features?|names|target",
    ),
    "off": (r"off|neg(ative)?(marker|gene)s?|negative|genesymbolmore2",),
    "protein": ("marker",),
    "sign": (
        r"(avg)?log2?(fc|foldchanges?)|weight|mor",
        "sign|direction|regulation|polarity|expression|expressed|status|effect|markertype",
    ),
    "parent": (r"parent(type|name)?",),
    "id": (r"id|cl(id)?|(cell)?ontology(term)?(id)?",),
    "tissues": (r"tissues?(type)?|organs?",),
}  # fmt: skip
_ON = r"\+|pos(itive)?|up(regulated)?|on|high|hi|yes|true|present|expressed"
_OFF = r"[-\N{MINUS SIGN}\N{EN DASH}]|neg(ative)?|down(regulated)?|off|low?|no|false|absent"
_NUMBER = r"[-+\N{MINUS SIGN}]?(\d*[.,]?\d+(e[-+]?\d+)?|inf)"


@dataclass(frozen=True)
class Entry:
    """What one row or column says of a type. Genes are as typed, perhaps several in one text."""

    type: str
    on: str
    off: str = ""
    parent: str = ""
    id: str = ""
    tissues: str = ""


def as_text(value: Any) -> str:
    """A gene, or a collection of them, as one text."""
    if pd.api.types.is_list_like(value):
        return ",".join(map(as_text, sorted(value) if isinstance(value, set) else value))
    return "" if pd.isna(value) else tidy(value)


def from_file(path: Path) -> tuple[list[Entry], bool]:
    """The entries, and whether each column was taken for a type, which no header can confirm."""
    if ".gmt" in (suffix.lower() for suffix in path.suffixes[-2:]):
        return _from_gmt(read_rows(path, "\t", max_bytes=MAX_FILE_BYTES), path), False
    table = read_table(path, _is_long, ragged=True, max_bytes=MAX_FILE_BYTES)
    return _from_table(table, str(path))


def from_frame(frame: pd.DataFrame) -> tuple[list[Entry], bool]:
    """As `from_file`."""
    frame = frame.reset_index(drop=frame.index.name is None, allow_duplicates=True)
    table = frame.astype(object).map(as_text).set_axis(frame.index + 1)
    return _from_table(table.set_axis(list(map(as_text, frame.columns)), axis=1), "`markers`")


def _from_gmt(rows: pd.DataFrame, path: Path) -> list[Entry]:
    entries = []
    for line, name, *rest in rows.itertuples():
        if name.startswith("#"):
            continue
        if not (name and any(rest[1:])):
            raise ValueError(
                f"Line {line} of {path} is not a gene set. Each line of a .gmt file has a name, a "
                "description and then the genes, all separated by tabs."
            )
        entries.append(Entry(name, ",".join(rest[1:])))
    return entries


def _roles(header: Sequence[str]) -> dict[str, int]:
    """The column of each role that the header names."""
    plain = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in header]
    found: dict[str, int] = {}
    for role, patterns in _HEADERS.items():
        for pattern in patterns:
            for at, name in enumerate(plain):
                if re.fullmatch(pattern, name) and at not in found.values():
                    found.setdefault(role, at)
    return found


def _is_long(header: list[str]) -> bool:
    return {"type", "on"} <= set(_roles(header))


def _from_table(table: pd.DataFrame, origin: str) -> tuple[list[Entry], bool]:
    if _is_long(list(table.columns)):
        return _from_rows(table, origin), False
    return _from_columns(table, origin), True


def _from_rows(table: pd.DataFrame, origin: str) -> list[Entry]:
    """A table with a column of types and a column of genes."""
    header, roles = list(table.columns), _roles(list(table.columns))
    fields = pd.DataFrame({role: table.iloc[:, at] for role, at in roles.items()})
    fields = fields.mask(fields.isin(EMPTY), "")
    last = max(at for at, name in enumerate(header) if name)
    surplus = table.iloc[:, last + 1 :]
    if (longer := (surplus != "").any(axis=1)).any():
        if roles["on"] != last:
            raise ValueError(
                f"Row {longer.idxmax()} of {origin} is longer than its header. Check its quotes."
            )
        fields["on"] = table.iloc[:, last:].agg(",".join, axis=1)  # a list typed without quotes
    if "protein" in fields:  # CellMarker leaves `Symbol` empty where it knows only the protein
        fields["on"] = fields["on"].where(fields["on"] != "", fields.pop("protein"))
    if (untyped := (fields["type"] == "") & (fields["on"] != "")).any():
        line = untyped.idxmax()
        raise ValueError(
            f"Row {line} of {origin} gives {fields.at[line, 'on']!r} no type. Fill it in."
        )
    if "sign" in fields:
        fields = _signed(fields.drop(columns="sign"), table.iloc[:, roles["sign"]], origin)
    else:
        _refuse_unread_signs(table, roles, origin)
    # Only in a tree may a type have no genes: it is then the parent of others.
    has_genes = fields.filter(["on", "off"]).map(lambda text: text.strip(",")).any(axis=1)
    fields = fields[(fields["type"] != "") & (has_genes | ("parent" in fields))]
    return [Entry(**row) for row in fields.to_dict("records")]


def _signed(fields: pd.DataFrame, signs: pd.Series, origin: str) -> pd.DataFrame:
    """Move the negative markers to `off`. A fold change below 0 is only lower, and is left out."""
    text = signs.str.lower()
    off, number = text.str.fullmatch(_OFF), text.str.fullmatch(_NUMBER)
    if not (known := off | number | text.str.fullmatch(_ON) | signs.isin(EMPTY)).all():
        line = known.idxmin()
        raise ValueError(
            f"Row {line} of {origin} has {signs[line]!r} under {signs.name!r}. Write 'positive' or "
            "'negative' there, or delete that column."
        )
    if text[number].isin(["1", "+1", "-1", "0", "1.0", "-1.0", "0.0"]).all():
        off |= number & ~text.isin(["1", "+1", "1.0"])
    lower = number & ~off & text.str.startswith(("-", "\N{MINUS SIGN}"))
    moved = fields.get("off", "") + ("," + fields["on"]).where(off, "")
    return fields.assign(on=fields["on"].mask(off, ""), off=moved)[~lower]


def _refuse_unread_signs(table: pd.DataFrame, roles: dict[str, int], origin: str) -> None:
    """A column that calls markers negative must not be passed over for its header."""
    for at, (name, column) in enumerate(table.items()):
        words = {value.lower() for value in column.unique()}
        if at not in roles.values() and words & {"negative", "neg", "down"} and len(words) <= 3:
            raise ValueError(
                f"The column {name!r} of {origin} seems to mark negative markers. Call it 'sign' "
                "if it does, or else delete it."
            )


def _from_columns(table: pd.DataFrame, origin: str) -> list[Entry]:
    """A table with one column of genes for each type."""
    entries = []
    for name, column in table.items():
        genes = column[~column.isin(EMPTY)]
        if not name and is_row_numbers(genes):
            continue
        is_role = {"type", "on"} & set(_roles([name]))
        # Whole numbers of three digits may be Entrez IDs; other numbers are measurements.
        measured = (
            genes.str.fullmatch(_NUMBER).mean() > 0.5 and not genes.str.fullmatch(r"\d{3,}").all()
        )
        if not name or is_role or measured or name in list(genes):
            raise ValueError(unrecognised(origin, list(table.columns)))
        entries.append(Entry(name, ",".join(genes)))
    return entries


def unrecognised(origin: str, header: Sequence[str]) -> str:
    shown = ", ".join(map(repr, header[:12])) + ", …" * (len(header) > 12)
    return f"The layout of {origin} is not recognised. Its headers are {shown}. {LAYOUTS}"
