"""The sample sheet: a row for each sample, with its condition, its donor and so on."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd

from .._input.tables import tidy
from .annotations import as_annotations, read_keyed
from .samples import Sample

_MAX_BYTES = 2**26


def spellings(sample: Sample) -> set[str]:
    """The ways in which a sheet may name a sample."""
    paths = [sample.path, sample.asked]
    return {sample.name, *(form for p in paths for form in (p.as_posix(), p.name, p.stem))}


def read_sheet(
    path: Path, samples: Mapping[str, Collection[str]], keys: Sequence[str]
) -> pd.DataFrame:
    """Text categories in the sheet's order, with a row for each of `samples`, in their order.

    `samples` has each one's spellings. `keys` are the columns that the job needs.
    """
    table = read_keyed(path, keys, _MAX_BYTES)
    meanings = pd.Series({name: list(forms) for name, forms in samples.items()}).explode()
    meanings = meanings.map(_plain).reset_index().drop_duplicates().drop_duplicates(0, keep=False)
    named = dict(zip(meanings[0], meanings["index"], strict=True))
    named |= {_plain(name): name for name in samples}
    matches = [column.map(_plain).map(named) for _, column in table.items()]
    at = max(range(len(matches)), key=lambda at: matches[at].nunique())
    found, written = matches[at], table.iloc[:, at]
    if absent := [name for name in samples if name not in set(found)]:
        raise ValueError(
            f"{path} has no row for {len(absent)} of the {len(samples)} sample(s): "
            f"{_some(absent)}. Under a header row, one column must name every sample, by that "
            "name or by its path."
        )
    if found.isna().any():
        raise ValueError(
            f"{path} lists {_some(written[found.isna()])}, which the input lacks (from row "
            f"{found.isna().idxmax()}); it has {_some(samples)}. Add the sample, or remove its row."
        )
    if found.duplicated().any():
        raise ValueError(f"{path} lists {_some(found[found.duplicated()])} twice. Keep one row.")
    others = table.iloc[:, [column for column in range(table.shape[1]) if column != at]]
    sheet = as_annotations(others, keys, path).set_axis(found.to_numpy())
    for name, column in sheet.items():
        sheet[name] = column.cat.reorder_categories(list(column.dropna().unique()))
        if name in keys and column.isna().any():
            raise ValueError(
                f"{path} has no {name!r} for {_some(sheet.index[column.isna()])}. Fill it in."
            )
    return sheet.loc[list(samples)]


def with_quantities(
    sheet: pd.DataFrame, covariates: Sequence[str], notes: list[str]
) -> pd.DataFrame:
    """Covariates of numbers become quantities, such as age, unless they recur as donors' do."""
    for name in (name for name in covariates if name in sheet):
        numbers = pd.to_numeric(sheet[name].astype(str).str.replace(",", "."), errors="coerce")
        if 2 * numbers.count() <= len(numbers):
            continue
        if len(stray := sheet[name][numbers.isna() | numbers.abs().eq(float("inf"))]):
            raise ValueError(
                f"The sheet's {name!r} holds numbers, but {stray.iloc[0]!r} for "
                f"{stray.index[0]!r}. Give a number there, or put a letter before each if "
                "they name groups."
            )
        if (numbers % 1 == 0).all() and numbers.nunique() <= (len(numbers) + 1) // 2:
            notes.append(f"The covariate {name!r} was read as groups, since its numbers recur.")
        else:
            sheet = sheet.assign(**{name: numbers})
            notes.append(
                f"The covariate {name!r} was read as a quantity. If it names groups, put a letter "
                "before each number."
            )
    return sheet


def _plain(name: str) -> str:
    return tidy(name).replace("\\", "/").removeprefix("./").rstrip("/")


def _some(names: Collection[str]) -> str:
    return ", ".join(map(repr, list(names)[:5])) + ", ..." * (len(names) > 5)
