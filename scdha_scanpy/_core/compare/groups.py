"""Comparing conditions: the groups' abundance, and the genes within one group."""

from dataclasses import dataclass, replace

import numpy as np

from ..expression.gene_stats import GroupStats
from .design import Design, Samples, make_design
from .libraries import library_sizes
from .moderation import Effects, moderated_t
from .quasi import quasi_f_test

FDR = 0.05  # for counting and drawing changes; the tables hold every adjusted p-value
# The model weighs small pseudobulks down, and leaving them out would cost replicates.
MIN_SAMPLE_CELLS = 3
MIN_SIDE_CELLS = 10  # of a group, in each of the two conditions
_MIN_COUNTS, _MIN_DETECTED = 20, 5  # of a tested gene in a group: its sum, and cells that have it
_HALF_CELL = 0.5  # keeps the logit of an absent group finite

FEW_CELLS = (
    f"too few cells: each condition needs {MIN_SIDE_CELLS}, in samples that have at least "
    f"{MIN_SAMPLE_CELLS}"
)
FEW_COUNTS = f"too few counts: no gene has {_MIN_COUNTS}"
CONFOUNDED = "in the samples that have these cells, a covariate is confounded with the condition"
NO_REPLICATES = "no replicates: a p-value needs these cells in two samples of each condition"
NO_RESIDUAL = "no replicates are left once the covariates are fitted"


@dataclass(frozen=True)
class Outcome:
    """One condition against the reference."""

    n_samples: int
    n_reference: int
    effects: Effects | None
    note: str = ""  # why there are no effects, or no p-values


@dataclass(frozen=True)
class GroupGenes:
    columns: np.ndarray  # the genes that were tested
    level: np.ndarray  # their mean over samples, as log2 of counts per million
    outcomes: list[Outcome]  # for each condition after the reference


def compare_abundance(cells: np.ndarray, samples: Samples, n_conditions: int) -> list[Outcome]:
    """Propeller's test (Phipson et al. 2022): a moderated t on the logits of the proportions.

    `cells` is samples by groups. The effect is a change in log2 odds, which is a group's own
    fold change if the others stay as they are.
    """
    totals = cells.sum(axis=1, keepdims=True)
    rows = _usable(totals[:, 0], samples)
    cells, totals, samples = cells[rows], totals[rows], samples.take(rows)
    if not len(rows):
        return _outcomes(samples, n_conditions, None, {})
    design = make_design(samples)
    logits = np.log2((cells + _HALF_CELL) / (totals - cells + _HALF_CELL))
    # Samples cannot agree better than binomial sampling of their cells allows, except by luck.
    pooled = (cells.sum(axis=0) + _HALF_CELL) / (totals.sum() + 2 * _HALF_CELL)
    binomial = (1 / totals).mean() / (pooled * (1 - pooled) * np.log(2) ** 2)
    # With two groups, one's logit is the other's negative: there is nothing to borrow.
    found = moderated_t(logits, design, borrow=cells.shape[1] > 2, least=binomial)
    for condition, effects in found.items():
        sides = samples.conditions == 0, samples.conditions == condition
        share = np.max([cells[side].sum(axis=0) / totals[side].sum() for side in sides], axis=0)
        # Where a sample would not hold one such cell, its logit only reflects its size.
        rare = share * min(np.median(totals[side]) for side in sides) < 1
        found[condition] = replace(effects, pvalue=np.where(rare, np.nan, effects.pvalue))
    return _outcomes(samples, n_conditions, design, found)


def compare_genes(
    stats: GroupStats, samples: Samples, n_conditions: int, counted: bool
) -> GroupGenes:
    """`stats` has a row for each of `samples`: one group's sums, of logs unless `counted`."""
    rows = _usable(stats.sizes, samples)
    samples, sums = samples.take(rows), stats.sums[rows]
    columns = np.flatnonzero(np.abs(sums).sum(axis=0) > 0)
    if counted:
        detected = stats.detected[rows].sum(axis=0)
        columns = np.flatnonzero((sums.sum(axis=0) >= _MIN_COUNTS) & (detected >= _MIN_DETECTED))
    values = sums[:, columns].astype(np.float64)
    if not len(columns):
        outcomes = _outcomes(samples, n_conditions, None, {})
        return GroupGenes(columns, np.empty(0), outcomes)
    filled = values.any(axis=1)
    values, samples = values[filled], samples.take(filled)
    design = make_design(samples)
    if counted:
        sizes = library_sizes(values)
        level = np.log2(1e6 * (values / sizes[:, None]).mean(axis=0))
        found = quasi_f_test(values, sizes, design) if design.estimable else {}
    else:
        values /= stats.sizes[rows][filled, None]
        level, found = values.mean(axis=0), moderated_t(values, design)
    return GroupGenes(columns, level, _outcomes(samples, n_conditions, design, found))


def _usable(cells: np.ndarray, samples: Samples) -> np.ndarray:
    """The samples with enough cells, of conditions with enough cells."""
    enough = cells >= MIN_SAMPLE_CELLS
    by_condition = np.bincount(samples.conditions, cells * enough)
    return np.flatnonzero(enough & (by_condition[samples.conditions] >= MIN_SIDE_CELLS))


def _outcomes(
    samples: Samples, n_conditions: int, design: Design | None, found: dict[int, Effects]
) -> list[Outcome]:
    counts = np.bincount(samples.conditions, minlength=n_conditions)
    outcomes = []
    for condition in range(1, n_conditions):
        fewest, effects, note = counts[[0, condition]].min(), found.get(condition), ""
        if not fewest:
            effects, note = None, FEW_CELLS
        elif design is None:
            note = FEW_COUNTS
        elif effects is None:
            note = CONFOUNDED
        elif fewest < 2 or design.residual_df < 1:
            note = NO_REPLICATES if fewest < 2 else NO_RESIDUAL
            effects = replace(effects, pvalue=np.full(len(effects.pvalue), np.nan))
        outcomes.append(Outcome(int(counts[condition]), int(counts[0]), effects, note))
    return outcomes
