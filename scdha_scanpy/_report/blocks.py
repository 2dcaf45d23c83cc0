"""What a section is made of. page/scripts/tables.js draws the tables, searches and saves them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from markupsafe import Markup, escape

_PLAIN_ROWS = 100  # of each table, for a preview that runs no scripts
_DIGITS = 4  # significant ones, in the page's data and so in its CSV files


@dataclass(frozen=True)
class Column:
    """`kind` is one of those in page/scripts/cells.js, which says what its values are.

    `options` may put it `below` each row, give it a `menu` that filters the rows, or keep it
    `hidden` for the CSV file alone.
    """

    heading: str
    kind: str
    values: Sequence[Any]
    options: Mapping[str, Any] = field(default_factory=dict)


def texts(heading: str, values: Iterable[object], kind: str = "text", **options: Any) -> Column:
    return Column(heading, kind, [v if isinstance(v, str) else "" for v in values], options)


def numbers(heading: str, values: Any, kind: str = "number", **options: Any) -> Column:
    """`options` may give the `decimals` to show. A missing value stays blank."""
    values = np.asarray(values, float)
    whole = values == np.rint(values)
    with np.errstate(all="ignore"):
        scale = 10 ** (_DIGITS - 1 - np.floor(np.log10(abs(values))).clip(-300, _DIGITS - 1))
        values = np.where(whole, values, np.rint(values * scale) / scale)
    rounded = [
        int(v) if v.is_integer() else v if math.isfinite(v) else None for v in values.tolist()
    ]
    return Column(heading, kind, rounded, options)


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file
    columns: list[Column]
    # `parents`: each row's parent row, or -1. `top`: the rows of each menu's choice that are shown
    # until the reader searches or chooses. `first`: the rows in all that are shown at first.
    # `absent`: what to say of a gene that it lacks. `folded`: the words that open it.
    options: Mapping[str, Any] = field(default_factory=dict)
    kind = "table"

    @property
    def genes(self) -> list[str]:
        alone = [c.values for c in self.columns if c.kind == "gene"]
        lists = [genes for c in self.columns if c.kind == "genes" for genes in c.values]
        return [gene for genes in (*alone, *lists) for gene in genes]

    def data(self) -> dict[str, Any]:
        columns = [
            {"heading": c.heading, "kind": c.kind, "values": c.values, **c.options}
            for c in self.columns
        ]
        return {"name": self.name, "columns": columns, **self.options}

    def plain(
        self,
        group: Callable[[int], str],
        cell_type: Callable[[int], str | None],
        symbol: Callable[[str], str],
    ) -> Markup:
        """Its first rows as text alone."""

        def name(value: int | str) -> str:
            return value if isinstance(value, str) else group(value)

        written: dict[str, Callable[[Any], str]] = {
            **dict.fromkeys(("text", "words", "number"), str),
            "pvalue": "{:.2g}".format,
            **dict.fromkeys(("group", "name"), name),
            "type": lambda number: cell_type(number) or "",
            "share": "{:.1%}".format,
            "gene": symbol,
            "genes": lambda genes: " ".join(map(symbol, genes)),
            "flags": ", ".join,
        }
        shown = [column for column in self.columns if column.kind in written]
        cells = [
            ["" if v is None else escape(written[c.kind](v)) for v in c.values[:_PLAIN_ROWS]]
            for c in shown
        ]
        head = "".join(f"<th>{escape(column.heading)}</th>" for column in shown)
        rows = "".join(f"<tr><td>{'</td><td>'.join(r)}</td></tr>" for r in zip(*cells, strict=True))
        return Markup(f"<table><tr>{head}</tr>{rows}</table>")


@dataclass(frozen=True)
class Text:
    text: str
    kind: str = "hint"  # or "heading", "paragraph", or "note" for what the reader must not miss
    layer: str = ""  # a column that a link after the text shows on the map


@dataclass(frozen=True)
class Facts:
    pairs: Mapping[str, str]
    kind = "facts"


@dataclass(frozen=True)
class Piece:
    """A template of its own in page/, such as the map."""

    template: str
    values: Mapping[str, Any] = field(default_factory=dict)
    kind = "piece"


Block = Table | Text | Facts | Piece


@dataclass(frozen=True)
class Section:
    id: str
    heading: str
    blocks: list[Block]
    menu: str = ""  # what the menu calls it, if not by its `id`
