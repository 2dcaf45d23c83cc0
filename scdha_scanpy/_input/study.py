"""The design of a study, from columns of `obs`: its samples, their conditions and covariates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.compare.design import Samples, make_design
from .batches import MAX_BATCHES
from .fields import read_column, suggest
from .groups import Groups, read_grouping

MAX_CONDITIONS = 50
MAX_TERMS = 100  # of the covariates, apart from the one with most levels


@dataclass(frozen=True)
class Study:
    cells: Groups  # each cell's sample, or -1 where it takes no part
    samples: Samples
    conditions: np.ndarray  # their names, the reference first
    covariates: list[str]
    notes: list[str]

    @property
    def contrasts(self) -> list[str]:
        return [f"{name} vs {self.conditions[0]}" for name in self.conditions[1:]]


def read_samples(adata: AnnData, sample_key: str, kept: np.ndarray) -> Groups:
    """The samples of the `kept` cells."""
    samples = among(read_grouping(adata, sample_key), kept)
    if not 1 <= len(samples.names) <= MAX_BATCHES:
        raise ValueError(
            f"adata.obs[{sample_key!r}] has {len(samples.names):,} different values among the "
            f"usable cells, and there can be 1 to {MAX_BATCHES:,} samples. Pass the column that "
            "names each cell's sample."
        )
    return samples


def among(groups: Groups, kept: np.ndarray) -> Groups:
    """The groups of the `kept` cells alone, in the same order."""
    present = np.flatnonzero(np.bincount(groups.codes[kept] + 1)[1:])
    places = np.full(len(groups.names) + 1, -1)
    places[present] = np.arange(len(present))
    return Groups(np.where(kept, places[groups.codes], -1), groups.names[present])


def sample_values(cells: Groups, column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Each sample's first value in `column`, and the samples that hold more than one."""
    rows = np.flatnonzero(cells.codes >= 0)
    codes, own = pd.factorize(column)[0], cells.codes[rows]
    first = rows[np.unique(own, return_index=True)[1]]
    return column.iloc[first].set_axis(cells.names), np.unique(
        own[codes[rows] != codes[first][own]]
    )


def read_study(
    adata: AnnData,
    condition_key: str,
    sample_key: str,
    reference: object = None,
    covariates: str | Sequence[str] | None = (),
    kept: np.ndarray | None = None,
) -> Study:
    """The study of the `kept` cells. A design that cannot be tested is refused, with its cause."""
    kept = np.ones(adata.n_obs, bool) if kept is None else kept
    conditions = read_grouping(adata, condition_key)
    cells = read_samples(adata, sample_key, kept & (conditions.codes >= 0))
    notes = []
    if missing := int((kept & (cells.codes < 0)).sum()):
        notes.append(f"Left out {missing:,} cell(s) with no {sample_key} or no {condition_key}.")
    conditions = among(conditions, cells.codes >= 0)
    if not 2 <= len(conditions.names) <= MAX_CONDITIONS:
        raise ValueError(
            f"adata.obs[{condition_key!r}] has {len(conditions.names):,} condition(s), and 2 to "
            f"{MAX_CONDITIONS} can be compared. Pass a column such as treated and control."
        )
    codes, mixed = sample_values(cells, pd.Series(conditions.codes))
    if len(mixed):
        both = conditions.names[np.unique(conditions.codes[cells.codes == mixed[0]])]
        raise ValueError(
            f"Sample {cells.names[mixed[0]]!r} of adata.obs[{sample_key!r}] has cells in more "
            f"than one condition ({', '.join(both[:5])}). If these are paired samples of one "
            f"donor, pass as `sample_key` a column that joins {sample_key!r} and "
            f"{condition_key!r}, and covariates=[{sample_key!r}]."
        )
    first = _reference_of(conditions.names, reference, condition_key)
    order = np.r_[first, np.delete(np.arange(len(conditions.names)), first)]
    samples = Samples(np.argsort(order)[codes.to_numpy()])
    names = (
        [covariates] if isinstance(covariates, str) else [] if covariates is None else covariates
    )
    names = list(dict.fromkeys(names))
    for name in names:
        samples = _with_covariate(samples, _covariate(adata, cells, name), notes)
        _require_estimable(samples, name, conditions.names[order])
    return Study(cells, samples, conditions.names[order], names, notes)


def _reference_of(conditions: np.ndarray, reference: object, key: str) -> int:
    if reference is None:
        return 0
    for place, name in enumerate(conditions):
        if name in (str(reference), f"{reference}.0"):  # a dose of 0 in a column of floats
            return place
    raise KeyError(
        f"`reference` is {reference!r}, which is not in adata.obs[{key!r}]. "
        f"{suggest(reference, conditions)}"
    )


def _covariate(adata: AnnData, cells: Groups, name: str) -> pd.Series:
    values, mixed = sample_values(cells, read_column(adata, name))
    if len(mixed):
        raise ValueError(
            f"The covariate {name!r} differs between the cells of sample "
            f"{cells.names[mixed[0]]!r}. A covariate describes whole samples, as donor, sex or "
            "age do."
        )
    if (unknown := values.isna() | values.isin([np.inf, -np.inf])).any():
        raise ValueError(
            f"The covariate {name!r} has no value for sample {unknown.idxmax()!r}. Fill it in, or "
            "leave out the covariate or the sample."
        )
    return values


def _with_covariate(samples: Samples, values: pd.Series, notes: list[str]) -> Samples:
    """Numbers have a linear effect, unless they pair the samples, as numbered donors do.

    Levels are right for an age too, and cost only some power. A line through donors is wrong.
    """
    codes = pd.factorize(values)[0]
    if values.dtype.kind in "iuf" and codes.max() > 1:
        shared = pd.Series(samples.conditions).groupby(codes).transform("nunique") > 1
        linear = shared.mean() <= 0.5
        how = "a number with a linear effect" if linear else "levels, since it pairs the samples"
        notes.append(f"The covariate {values.name!r} was read as {how}.")
        if linear:
            numbers = (*samples.numbers, values.to_numpy(float))
            return Samples(samples.conditions, samples.factors, numbers)
    return Samples(samples.conditions, (*samples.factors, codes), samples.numbers)


def _require_estimable(samples: Samples, covariate: str, conditions: np.ndarray) -> None:
    levels = sorted(int(codes.max()) for codes in samples.factors)
    if (terms := sum(levels[:-1]) + len(samples.numbers)) > MAX_TERMS:
        raise ValueError(
            f"With {covariate!r}, the covariates have {terms:,} terms besides the largest one's, "
            f"and the limit is {MAX_TERMS}. Use fewer, or pass `get.pseudobulk` to edgeR."
        )
    if lost := sorted(set(range(1, len(conditions))) - make_design(samples).estimable):
        raise ValueError(
            f"The covariate {covariate!r} is confounded with the condition: its effect cannot be "
            f"told from that of {conditions[lost[0]]!r} against {conditions[0]!r}. Leave it out. "
            "If it names donors who are each in one condition, pass it as `sample_key`; if it is "
            "a measurement such as age, store it as numbers."
        )
