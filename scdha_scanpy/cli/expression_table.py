"""Reading a table of expression: its values, its annotations, and which way round it is."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from .._core.compute.memory import require_memory
from .._input.tables import Layout, find_layout, is_row_numbers, read_numbers

# Genes that nearly every vertebrate matrix lists, and cell names that no gene has.
_GENE = (
    r"(?i)ENS[A-Z]*G\d{6,}.*|MT-(CO|ND|ATP|CYB).*|RP[LS]\d+[AL]?|ACTB|GAPDH|MALAT1|B2M|EEF1A1"
    r"|SLC\d+A\d+|(ZNF|ZFP|TMEM)\d+|gene[ _.-]?\d+"
)
_CELL = r"(?i).*[ACGT]{12,}.*|(GSM|SRR|ERR)\d+.*|cell[ _.-]?\d+"
# What counting tools write about each gene, and what analysis tools write about each cell.
_ABOUT_GENES = (
    r"(?i)chr(om(osome)?)?(_name)?|seqnames?|(gene[ _.]?)?(start|end|stop)(_position)?|strand|width"
    r"|((gene|exon|effective|transcript)[ _.]?)?length|gc[ _.]?(content|percent)|description"
    r"|(gene|transcript|feature)[ _.]?(id|name|symbol|type|biotype)(\(?s\)?)?|symbol|biotype"
    r"|(entrez|ensembl|hgnc|mgi)([ _.]?(gene|id|symbol).*)?"
)
_ABOUT_CELLS = (
    r"(?i)n(Count|Feature)_\w+|(log1p_)?(n_?(genes?|umis?|counts?|reads)|total_(counts|features)).*"
    r"|(percent|pct)[ _.].*|orig\.ident|.*[ _.](score|clusters?)|.*_snn_res\..*|leiden|louvain"
    r"|cluster|batch|sample|donor|plate|stage|label|cell[ _.]?type|size[ _.]?factors?"
    r"|(umap|t.?sne)[ _.]?\d|pc_\d+|[xy]_centroid|cent(er|re|roid)_[xy]"
)
_ABOUT_EITHER = r"(?i)(log1p_)?((total|mean|n)_counts|n_cells.*|pct_dropout.*)"
_MOST_ZEROS = 0.1  # share, in a gene's length or position; a cell's counts have more
_ANNOTATION = "(?i)" + "|".join(
    form.removeprefix("(?i)") for form in (_ABOUT_GENES, _ABOUT_CELLS, _ABOUT_EITHER)
)
_WORD = re.compile(
    r"(?![-+ ]*([.,]?\d[\d.,eE+\-% ']*|(?i:inf|nan))$).*\S"
)  # not a number, however spelt
_TOLD_BY = 20  # values: a row that starts with so many words is an annotation


def _named_rows(chunk: pd.DataFrame, layout: Layout, path: Path) -> pd.DataFrame:
    """The chunk by its first column, without empty rows and unnamed empty columns."""
    names = [chunk.pop(column) for column in range(layout.margin + 1)][-1]
    chunk.index = pd.Index(names.fillna("").str.strip().to_numpy(dtype=object))
    chunk.columns = pd.Index(layout.header[layout.margin + 1 :], dtype=object)
    for axis in (0, 1):
        chunk, unnamed = _set_aside(chunk, np.asarray(chunk.axes[axis] == ""), axis)
        if unnamed.notna().to_numpy().any():
            raise ValueError(
                f"{path} has values in a row or column with no name. Name or remove it."
            )
    return chunk


def _set_aside(
    table: pd.DataFrame, chosen: np.ndarray, axis: Literal[0, 1]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The other rows or columns, and the `chosen` ones. pandas is slow to cut a wide table."""
    if chosen.any():
        return table.take(np.flatnonzero(~chosen), axis), table.take(np.flatnonzero(chosen), axis)
    axes = [names[:0] if at == axis else names for at, names in enumerate(table.axes)]
    return table, pd.DataFrame(np.empty(tuple(map(len, axes))), *axes)


def _annotating(table: pd.DataFrame, values_in: Collection[str]) -> np.ndarray:
    """The columns that are named as annotations are, or that hold words and no number."""
    found = np.array(table.columns.astype(object).str.fullmatch(_ANNOTATION), dtype=bool)
    found &= ~table.columns.isin(values_in)
    for column in np.flatnonzero([kind.kind not in "iuf" for kind in table.dtypes]):
        values = table.iloc[:, column]
        # Most are ruled out by their first values, which matters in a table of 50,000 columns.
        found[column] |= all(map(_only_words, (values.iloc[:3], values))) and values.notna().any()
    return found


def _only_words(values: pd.Series) -> bool:
    return all(isinstance(value, bool) or _WORD.match(str(value)) for value in values.dropna())


def _split(
    path: Path, layout: Layout, rows: Collection[str] = (), columns: Collection[str] = ()
) -> tuple[sparse.csr_matrix, pd.DataFrame, pd.DataFrame]:
    """The values, and the annotations of their rows and of their columns.

    `rows` and `columns` hold values, though they are named as annotations are.
    """
    blocks, about_rows, about_columns, beside = [], [], [], None
    for chunk in read_numbers(layout):
        table = _named_rows(chunk, layout, path)
        beside = _annotating(table, columns) if beside is None else beside
        values, margin = _set_aside(table, beside, 1)
        above = _annotating(values.iloc[:, :_TOLD_BY].T, rows)
        values, top = _set_aside(values, above, 0)
        about_rows.append(margin[~above])
        about_columns.append(top.T)
        blocks.append(_numbers(values, layout, path))
    matrix = sparse.vstack(blocks, format="csr")
    return matrix, _typed(pd.concat(about_rows)), _typed(pd.concat(about_columns, axis=1))


def _typed(annotations: pd.DataFrame) -> pd.DataFrame:
    """Each column as numbers if it is all numbers, else as text."""

    def convert(column: pd.Series) -> pd.Series:
        numbers = pd.to_numeric(column, errors="coerce")
        if numbers.count() == column.count():
            return numbers
        return column.map(lambda value: str(value).strip(), na_action="ignore").astype("category")

    annotations = annotations.loc[:, ~annotations.columns.duplicated()]
    columns = {name: convert(annotations[name]).array for name in annotations.columns}
    return pd.DataFrame(columns, index=pd.Index(annotations.index, dtype=object))


def read_expression_table(
    path: Path, genes_in: str | None, option: str, notes: list[str]
) -> ad.AnnData:
    if path.suffix.lower() != ".gz":
        require_memory(path.stat().st_size, f"Reading {path}", "Convert it to .h5ad.")
    layout = find_layout(path)
    matrix, obs, var = _split(path, layout)
    if not (len(obs) or len(var.select_dtypes("number").columns)) or not (
        len(var) or len(obs.select_dtypes("number").columns)
    ):
        raise _no_numbers(path)
    obs = _by_name(obs)
    rows, columns = obs.index, var.index
    numbers = pd.to_numeric(columns, errors="coerce")
    if numbers.notna().all() and numbers.has_duplicates:
        raise ValueError(f"The first row of {path} holds values. Add a header row with names.")
    if pd.to_numeric(rows, errors="coerce").notna().all() and rows.has_duplicates:
        raise ValueError(f"The first column of {path} holds values. Add a column with names.")
    in_rows = (genes_in or _orientation(obs, var, path, option)) == "rows"
    value_rows, value_columns = _misnamed(var, not in_rows), _misnamed(obs, in_rows)
    if value_rows or value_columns:
        matrix, obs, var = _split(path, layout, value_rows, value_columns)
        obs = _by_name(obs)
    if not min(matrix.shape):
        raise _no_numbers(path)
    if aside := [*obs.columns, *var.columns]:
        notes.append(f"Read as annotations in {path.name}: {', '.join(map(repr, aside))}.")
    if in_rows:
        matrix, obs, var = matrix.T.tocsr(), var, obs
    rows, columns = obs.index, var.index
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
    return ad.AnnData(matrix, obs=obs, var=var)


def _no_numbers(path: Path) -> ValueError:
    return ValueError(f"{path} has no numbers. Pass the table of counts; give this with --obs.")


def _by_name(rows: pd.DataFrame) -> pd.DataFrame:
    """Where R or pandas has numbered the rows, their names are in the next column."""
    text = rows.select_dtypes("category")
    names = [name for name in text if rows[name].nunique() > len(rows) / 2]
    if not (names and is_row_numbers(rows.index)):
        return rows
    index = pd.Index(rows[names[0]].astype(str), dtype=object).rename(None)
    numbered = (np.diff(rows.index.astype(float)) == 1).all()
    kept = rows.drop(columns=names[0])
    return (kept if numbered else kept.assign(row_id=rows.index)).set_axis(index)


def _misnamed(annotations: pd.DataFrame, of_genes: bool) -> list[str]:
    """Numbers that were set aside for their name, but cannot describe this side of the table.

    PC_3 describes cells where it stands among genes. Among cells, it is a cell.
    """

    def describes(name: str, values: pd.Series) -> bool:
        if not of_genes:
            return bool(re.fullmatch(_ABOUT_CELLS, name))
        return bool(re.fullmatch(_ABOUT_GENES, name)) and (values == 0).mean() < _MOST_ZEROS

    return [
        name
        for name, values in annotations.select_dtypes("number").items()
        if not (re.fullmatch(_ABOUT_EITHER, name) or describes(name, values))
    ]


def _numbers(table: pd.DataFrame, layout: Layout, path: Path) -> sparse.csr_matrix:
    def convert(column: pd.Series) -> pd.Series:
        if column.dtype.kind in "iuf":
            return column
        text = column.astype(str).str.strip()
        if layout.decimal == ",":  # "1.234" beside "1,5" is ambiguous, so it is made to fail
            text = text.str.replace(".", "?").str.replace(",", ".")
        return pd.to_numeric(text, errors="coerce")

    plain = all(kind.kind in "iuf" for kind in table.dtypes)
    values = (table if plain else table.apply(convert)).to_numpy(dtype=np.float32)
    # pandas stores by column, and SciPy's own search for the values is five times slower.
    columns, rows = np.divmod(np.flatnonzero(values.T != 0), max(1, len(values)))
    stored = values[rows, columns]
    if not np.isfinite(stored).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        value = table.iloc[row, column]
        found = "nothing" if pd.isna(value) else repr(str(value))
        raise ValueError(
            f"{path} has {found} in row {table.index[row]!r}, "
            f"column {table.columns[column]!r}. Every value must be a plain number, with 0 for not "
            "detected."
        )
    fractions = stored[stored != np.rint(stored)]
    # Deep counts are often over 999. Logs, which can look the same, are never over 100.
    share = 1 / 2 if stored.max(initial=0) > 100 else 1 / 5
    if 0 < len(fractions) < share * len(stored) and fractions.min() >= 1:
        example = f"{fractions[0]:.3f}".replace(".", layout.decimal)
        thousandths = np.abs(fractions * 1000.0 - np.rint(fractions * 1000.0)).max() < 0.1
        three_digits = layout.grouped or (np.rint(fractions * 1000) % 10).any()
        if thousandths and three_digits and stored.max() < 1000:
            raise ValueError(
                f"{path} has whole numbers up to 999 and some like {example}, which may mean "
                "thousands. Save it without thousands separators."
            )
    return sparse.csr_matrix((stored, (rows, columns)), values.shape)


def _orientation(rows: pd.DataFrame, columns: pd.DataFrame, path: Path, option: str) -> str:
    """Where the genes are. Names must say so without contradiction, or the user must."""

    def has_genes(side: pd.DataFrame) -> bool:
        described = pd.Index(side.columns, dtype=object).str.fullmatch(_ABOUT_GENES).sum() >= 2
        return bool(described or side.index.str.fullmatch(_GENE).sum() >= 3)

    def has_cells(side: pd.DataFrame) -> bool:
        return bool(side.index.str.fullmatch(_CELL).mean() > 0.5)

    def first(side: pd.DataFrame, other: pd.DataFrame) -> str:
        return next(iter([*side.index[:1], *other.columns]))

    in_rows = has_genes(rows) or has_cells(columns)
    in_columns = has_genes(columns) or has_cells(rows)
    if in_rows == in_columns:
        raise ValueError(
            f"The names in {path} do not tell whether genes are in rows ({first(rows, columns)!r}, "
            f"...) or in columns ({first(columns, rows)!r}, ...). "
            f"Pass `{option} rows` or `{option} columns`."
        )
    return "rows" if in_rows else "columns"
