"""The one reader of tables: CSV, TSV or .xlsx, gzipped or not, as people really save them."""

import csv
import gzip
import io
import itertools
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

MISSING = ["", "NA", "N/A", "NaN", "nan", "#N/A"]
ENDINGS = (".csv", ".tsv", ".txt", ".tab", ".xlsx")
SEPARATORS = "\t;|, "  # a comma may be a decimal mark and a space part of a name, so they are last
IsHeader = Callable[[list[str]], bool]

_HEAD_LINES, _CHUNK_VALUES = 50, 2**24
_CHUNK_ROWS = 500  # at least, since pandas spends time on every column of every chunk
_MAX_WORKBOOK_BYTES = 2**28  # unzipped; openpyxl reads about 5 MB a second
_MAX_RAGGED_VALUES = 2**26  # rows times the longest row
_MAX_TITLE_FIELDS = 4
_CORNER = re.compile(r"(?i)|(gene|feature|cell)?[ _.]?(id|name|symbol|barcode)?s?")
_MARKED_NUMBER = re.compile(r"[-+\d ]*[.,][\d.,]+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_INVISIBLE = re.compile(r"[\x00-\x1f\u200b\ufeff]")


def read_table(
    path: Path,
    is_header: IsHeader | None = None,
    *,
    ragged: bool = False,
    max_bytes: int | None = None,
) -> pd.DataFrame:
    """The rows under the header as tidy text, indexed by their row number in the file.

    The header is the first row that `is_header` accepts, or else the first below any titles. An
    empty value is "", and so is the name of a column with none, such as R's row names. Empty rows,
    unnamed empty columns and repeats of the header are left out. With `ragged`, a row may run
    past the header, into columns with no name.
    """
    layout = find_layout(path, is_header, ragged=ragged, max_bytes=max_bytes)
    table = _text(layout, layout.skipped, None if ragged else len(layout.header))
    header = layout.header + [""] * (table.shape[1] - len(layout.header))
    table = table[(table != header).any(axis=1)]
    kept = [at for at, name in enumerate(header) if name or (table[at] != "").any()]
    return table[kept].set_axis(pd.Index([header[at] for at in kept], dtype=object), axis=1)


def read_rows(
    path: Path, separators: str = SEPARATORS, *, max_bytes: int | None = None
) -> pd.DataFrame:
    """As `read_table`, for a file with no header: every row, in columns numbered from 0."""
    return _text(_sniff(path, separators, max_bytes)[0], 0, None)


def tidy(text: object) -> str:
    """With single spaces, one form of each accent, and no control characters such as NUL."""
    return " ".join(_INVISIBLE.sub(" ", unicodedata.normalize("NFC", str(text))).split())


def is_row_numbers(values: Iterable[Any]) -> bool:
    """Whether these are distinct whole numbers, as R and pandas put before each row."""
    text = [str(value) for value in values]
    return all(map(str.isdecimal, text)) and len(set(text)) == len(text)


@dataclass(frozen=True)
class _File:
    path: Path
    separator: str
    sheet: str | None  # a workbook's cells, as tab-separated text

    @contextmanager
    def open(self, skipped: int = 0) -> Iterator[TextIO]:
        """The text below the first `skipped` rows."""
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        with _explaining(self.path):
            if self.sheet is None:
                file = opener(self.path, "rt", encoding="utf-8-sig")
            else:
                file = io.StringIO(self.sheet)
            with file:
                list(itertools.islice(_split(file, self.separator), skipped))
                yield file


@dataclass(frozen=True)
class Layout(_File):
    skipped: int  # rows down to and including the header
    header: list[str]  # one name for each field of a row
    decimal: str
    margin: int  # empty columns left of the names
    grouped: bool  # whether the first rows' marks could all be thousands separators


def find_layout(
    path: Path,
    is_header: IsHeader | None = None,
    *,
    ragged: bool = False,
    max_bytes: int | None = None,
) -> Layout:
    """Find the separator and the header, below any title or empty rows."""
    file, rows = _sniff(path, SEPARATORS, max_bytes)
    if not any(map(any, rows)):
        raise ValueError(f"{path} has no table. It needs a header row, and values under it.")
    named = (at for at, row in enumerate(rows) if is_header and is_header(list(map(tidy, row))))
    at = next(named, None)
    at = _below_titles(rows) if at is None else at
    header, body = list(map(tidy, rows[at])), [row for row in rows[at + 1 :] if any(row)]
    if _lacks_corner(header, body, ragged and file.separator == ","):
        header.insert(0, "")
    if not ragged:
        header += [""] * (max(map(len, body), default=0) - len(header))
    margin = min((next(c for c, value in enumerate(row) if value) for row in body), default=0)
    values = set().union(*(row[margin + 1 :] for row in body))
    marked = [v for v in values if not v.isdigit() and _MARKED_NUMBER.fullmatch(v)]
    commas = file.separator != "," and any("," in number for number in marked)
    grouped = bool(marked) and all(map(_THOUSANDS.fullmatch, marked)) and file.sheet is None
    decimal = "," if commas else "."
    return Layout(path, file.separator, file.sheet, at + 1, header, decimal, margin, grouped)


def read_numbers(layout: Layout) -> Iterator[pd.DataFrame]:
    """The rows under the header, in chunks. Only the first column is kept as text."""
    width = len(layout.header)
    with layout.open(layout.skipped) as file:
        yield from _parse(
            file,
            layout,
            width,
            decimal=layout.decimal,
            converters={layout.margin: str},  # a dict of types is twice as slow
            na_values=dict.fromkeys(range(layout.margin + 1, width), MISSING),
        )


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(
            f"{path} has a row that is longer than its header, or a quote that is never closed. "
            "Check its quoting."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be unzipped ({error}). Save or fetch it again.") from error


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _sniff(path: Path, separators: str, max_bytes: int | None) -> tuple[_File, list[list[str]]]:
    """The file with its separator, and its first rows."""
    sheet = _sheet(path) if path.suffix.lower() == ".xlsx" else None
    with _File(path, "\t", sheet).open() as text:
        if max_bytes and len(text.read(max_bytes + 1)) > max_bytes:
            raise ValueError(f"{path} is over {max_bytes >> 20} MiB, too large for this table.")
        text.seek(0)
        lines = list(itertools.islice(text, _HEAD_LINES))
    heads = {}
    for separator in "\t" if sheet is not None else separators:
        try:
            heads[separator] = [[v.strip() for v in row] for row in _split(lines, separator)]
        except csv.Error:  # a long line without this separator is too large a field
            continue
    separator = _separator(heads)
    return _File(path, separator, sheet), heads.get(separator, [])


def _separator(heads: dict[str, list[list[str]]]) -> str:
    """The mark that splits the longest run of rows: the others are not in the header.

    Names often hold spaces and seldom tabs, so a space is the last resort and a tab the first.
    """
    runs = {}
    for mark, rows in heads.items():
        split = [len(row) > 1 for row in rows if any(row)]
        # Titles are few, and columns of lists end where their genes do.
        if 2 * sum(split) >= len(split) > 0 or (split[:2] == [True] * 2 and mark != " "):
            runs[mark] = max(
                len(list(run)) for is_split, run in itertools.groupby(split) if is_split
            )
    if "\t" in runs or not runs:
        return "\t"
    return max(runs, key=lambda mark: (mark != " ", runs[mark]))


def _below_titles(rows: list[list[str]]) -> int:
    """The header is the first row that fills most of the table's width, unless it is a title."""
    filled = [sum(map(bool, row)) for row in rows]
    widths = Counter(n for n in filled if n > 1) or Counter([1])
    width = max(widths, key=lambda n: (widths[n], n))
    full = [at for at, n in enumerate(filled) if n > (width - 1) // 2]

    def is_title(at: int, below: int) -> bool:
        row, after = rows[at], rows[below]
        if width == 1 or not row[0] or filled[at] > min(_MAX_TITLE_FIELDS, filled[below]):
            return False
        if _CORNER.fullmatch(after[0]) and not _CORNER.fullmatch(row[0]):
            return True
        # A short row is R's header, which lacks its corner, only if values follow right under it.
        return below > at + 1 if len(row) < len(after) else filled[at] == 1

    return next((at for at, below in itertools.pairwise(full) if not is_title(at, below)), full[-1])


def _lacks_corner(header: list[str], body: list[list[str]], may_list: bool) -> bool:
    """R's write.table puts a name before each row, and nothing above those names.

    With `may_list`, a further field may instead continue a list that was typed without quotes.
    """
    widths = Counter(map(len, body))
    longer = 2 * widths[len(header) + 1] > len(body) and any(
        row[-1] for row in body if len(row) > len(header)
    )
    if not (longer and may_list):
        return longer
    # Row names are numbers, or repeat a column, as the genes of Seurat's markers do.
    return is_row_numbers(row[0] for row in body) or body[0][0] in body[0][1:]


def _sheet(path: Path) -> str:
    with _explaining(path), zipfile.ZipFile(path) as parts:
        if sum(part.file_size for part in parts.infolist()) > _MAX_WORKBOOK_BYTES:
            raise ValueError(f"{path} is too large a workbook. Save it as 'CSV UTF-8'.")
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
    )
    filled = {name: sheet for name, sheet in sheets.items() if sheet.size}
    if len(filled) > 1:
        raise ValueError(
            f"{path} has {len(filled)} sheets ({', '.join(map(repr, list(filled)[:5]))}). Save "
            "the one that you mean as a file of its own."
        )
    options: dict[str, Any] = {"sep": "\t", "header": False, "index": False, "lineterminator": "\n"}
    return "".join(sheet.to_csv(**options) for sheet in filled.values())


def _parse(text: TextIO, file: _File, width: int, **options: Any) -> Iterator[pd.DataFrame]:
    with pd.read_csv(
        text,
        sep=file.separator,
        header=None,
        names=range(width),
        keep_default_na=False,
        skipinitialspace=True,
        low_memory=False,
        chunksize=max(_CHUNK_ROWS, _CHUNK_VALUES // width),
        **options,
    ) as chunks:
        for chunk in chunks:
            if not isinstance(chunk.index, pd.RangeIndex):  # pandas took the surplus for names
                raise pd.errors.ParserError
            yield chunk


def _text(file: _File, skipped: int, width: int | None) -> pd.DataFrame:
    """The filled rows below the first `skipped`. With no `width`, as wide as the widest."""
    with file.open(skipped) as text:
        chunks = list(
            _parse(text, file, width or _widest(file), dtype=object, skip_blank_lines=False)
        )
    table = pd.concat(chunks).fillna("")
    for at, column in table.items():
        # One look at a whole column spares the work on each of a million barcodes.
        joined = "|".join(["", *column.to_numpy(), ""])
        plain = joined.isascii() and joined.isprintable()
        if not plain or any(gap in joined for gap in ("  ", "| ", " |")):
            table[at] = column.map(cache(tidy))
    table.index += skipped + 1
    return table[(table.to_numpy() != "").any(axis=1)]


def _widest(file: _File) -> int:
    with file.open() as text:
        widths = Counter(map(len, _split(text, file.separator)))
    width, rows = max([1, *widths]), widths.total()
    if width * rows > _MAX_RAGGED_VALUES:
        raise ValueError(
            f"{file.path} has {rows:,} rows of up to {width:,} values, too many for this table. "
            "Check that it is the right file."
        )
    return width
