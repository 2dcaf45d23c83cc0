"""Reading a table of cells, such as their batches, stages or labels."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from .._input.tables import MISSING, is_row_numbers, read_table, tidy


def read_annotations(
    path: Path, cells: pd.Index, keys: Iterable[str] = (), needed: pd.Index | None = None
) -> pd.DataFrame:
    """The table's columns as text categories, in the order of `cells`.

    `keys` are the columns that the job will group by. Their letter case need not match. The table
    must list the `needed` cells, by default all.
    """
    keys = list(keys)
    table = read_keyed(path, keys)
    header, table = table.columns, table.set_axis(range(table.shape[1]), axis=1)
    cells = pd.Index(list(map(tidy, cells)), dtype=object)
    column = max(table.columns, key=lambda column: cells.isin(table[column]).sum())
    table = table[table[column].isin(cells)].set_index(column)
    if table.index.has_duplicates:
        twice = table.index[table.index.duplicated()][0]
        raise ValueError(f"{path} lists the cell {twice!r} twice. Keep one.")
    if len(absent := (cells if needed is None else needed.map(tidy)).difference(table.index)):
        raise ValueError(
            f"{path} has no row for {len(absent)} cell(s), such as {absent[0]!r}. One column must "
            "name every cell, under a header row; leave a value empty where it is not known."
        )
    return as_annotations(table.set_axis(header.delete(int(column)), axis=1), keys, path).reindex(
        cells
    )


def read_keyed(path: Path, keys: Sequence[str], max_bytes: int | None = None) -> pd.DataFrame:
    """A table whose header may be known by the `keys` in it."""
    wanted = {key.casefold() for key in keys}

    def is_header(row: list[str]) -> bool:
        return sum(map(bool, row)) > 1 and not wanted.isdisjoint(map(str.casefold, row))

    return read_table(path, is_header, max_bytes=max_bytes)


def as_annotations(table: pd.DataFrame, keys: Sequence[str], path: Path) -> pd.DataFrame:
    """Named columns of categories. Those of `keys` get the keys' letter case."""
    unnamed = (column for name, column in table.items() if not name)
    if any((column != "").any() and not is_row_numbers(column) for column in unnamed):
        raise ValueError(f"{path} has values in a column with no name. Name or remove it.")
    table = table.loc[:, table.columns != ""]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{path} lists the column {twice!r} twice. Keep one.")
    table = table.astype(object).mask(table.isin(MISSING)).astype("category")
    for key in keys:
        alike = [name for name in table.columns if name.casefold() == key.casefold()]
        if len(alike) == 1:
            table = table.rename(columns={alike[0]: key})
        if key in table:
            _refuse_two_spellings(table[key], path)
    return table


def _refuse_two_spellings(column: pd.Series, path: Path) -> None:
    """A name in another letter case may be a slip, or may be another group."""
    names = pd.Series(column.cat.categories, dtype=object)
    plain = names.str.normalize("NFKC").str.casefold().str.rstrip(".").str.split().str.join(" ")
    if plain.duplicated().any():
        first, second, *_ = names[plain == plain[plain.duplicated()].iloc[0]]
        raise ValueError(
            f"{path} has both {first!r} and {second!r} in the column {column.name!r}. Spell them "
            "alike if they are one group, or rename one if they are two."
        )
