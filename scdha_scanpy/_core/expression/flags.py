"""Telling when a group of cells is set apart by something other than its type.

Everything is read from the groups' gene statistics, so it costs no pass over the matrix.
docs/markers.md states each rule.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from .gene_stats import GroupStats
from .markers import Moments, contrast, effect_size
from .programmes import PROGRAMMES, in_programme, is_mitochondrial

ARTEFACTS = ("damaged", "doublets")  # groups that are no cell type at all
FLAG_WORDS = {
    "damaged": "damaged cells",
    "doublets": "doublets",
    "cell_cycle": "cycling",
    "stress": "stressed",
    "interferon": "interferon",
    "sex": "sex genes",
    "one_sample": "one sample",
}
_PROGRAMME_WORDS = {
    "cell_cycle": "the cell cycle",
    "stress": "the stress response",
    "interferon": "the interferon response",
    "sex": "the sex chromosomes",
}

_FEWEST_CELLS = 5  # a smaller group's means are mostly chance
_SEEN = 0.1  # of a group's cells: a gene below this in every group plays no part
_PROFILE_GENES = 1_000  # that differ most between the groups, on which relatives are found
_RELATIVES = 3  # nearest groups that a group is compared with
# A gene is switched on if it is this many times higher, in at least this share of the cells.
_SWITCH_FOLD, _SWITCH_SHARE = 4, 0.25
_OWN_GENES = 3  # switched on against every rival: as many make a type, however odd its depth
_OWN_EFFECT = 0.5  # in SDs, for each of those
_SHALLOW, _MITOCHONDRIAL_FOLD = 0.5, 2  # of the relative's genes, and times its mitochondrial share
_MITOCHONDRIAL_RISE = 0.05  # of the RNA; a doubling of next to nothing is no sign of damage
_PARENTS, _PARENT_GENES = 6, 30  # candidates for a doublet's two cells, and genes to know each by
_EXCLUSIVE_FOLD, _FEWEST_EXCLUSIVE = 8, 10  # parents differ in at least so many genes, by so much
# The log of the upper over the lower quartile of those genes' dilutions: this much, and by chance
# this much more over the root of the group's size.
_UNEVEN, _UNEVEN_BY_CHANCE = 0.45, 2.5
_MORE_GENES = 1.15  # times the parents' mean; a whole sum has about 1.5, a stage between them 1
_STRAY_GENES = 0.02  # of the genes that part the parents: so many may pass for a doublet's own
_LEAST_PART = 0.1  # of a doublet's RNA, from either parent
_TOP, _PROGRAMME_GENES, _TOP_SEX = 20, 5, 5  # a programme has 5 of the top 20 genes; sex, 1 of 5
_CLEAR_EFFECT, _CLEAR_FOLD = 0.4, 1.5  # for a gene to count among those: in SDs, and as a ratio
_ONE_SAMPLE, _USUAL_SHARE = 0.9, 0.6  # one sample's share of the group, and at most of all others


@dataclass(frozen=True)
class _Profiles:
    """Groups by the genes that are seen at all."""

    names: np.ndarray
    symbols: np.ndarray
    sizes: np.ndarray
    moments: Moments
    share: np.ndarray
    level: np.ndarray  # the mean with the log undone, which does not depend on a group's depth
    floor: np.ndarray  # for each group: about the level of a gene with a count in `_SEEN` of it
    n_genes: np.ndarray  # detected in the average cell
    mitochondrial: np.ndarray  # share of each group's RNA
    nuclear: np.ndarray  # which genes are not mitochondrial

    def switched_on(
        self, group: int, against: np.ndarray, fold: float = _SWITCH_FOLD
    ) -> np.ndarray:
        """The genes that are on in `group`, and far lower in the levels `against`."""
        high = self.level[group] > fold * against
        return high & (self.share[group] >= _SWITCH_SHARE) & self.nuclear


def find_flags(
    stats: GroupStats, symbols: np.ndarray, names: np.ndarray, samples: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row for each `group`, `flag` and its `evidence`. `stats` are of all genes' logs.

    `samples` has the cells of each group in a row, with a column for each sample.
    """
    rows: list[tuple[int, str, str]] = []
    judged = np.flatnonzero(stats.sizes >= _FEWEST_CELLS)
    if len(judged) > 1 and (profiles := _profiles(stats, symbols, names, judged)) is not None:
        rows += [(judged[group], *found) for group, *found in _by_genes(profiles)]  # type: ignore[misc]
    if samples is not None:
        rows += _from_one_sample(samples)
    groups, flags, evidence = np.array(sorted(rows), dtype=object).reshape(-1, 3).T
    columns = {"group": np.asarray(names)[groups.astype(int)], "flag": flags, "evidence": evidence}
    # Text is categorical, which anndata can write even with no rows.
    return pd.DataFrame({name: pd.Categorical(values) for name, values in columns.items()})


def _profiles(
    stats: GroupStats, symbols: np.ndarray, names: np.ndarray, judged: np.ndarray
) -> _Profiles | None:
    if len(judged) < len(stats.sizes):
        stats = GroupStats(*(table[judged] for table in vars(stats).values()))
    share = stats.share
    seen = np.flatnonzero(share.max(axis=0) >= _SEEN)
    if len(seen) < 2 * _TOP:
        return None
    n_genes, stats, symbols = share.sum(axis=1), stats.genes(seen), np.asarray(symbols)[seen]
    # Among the cells that express a gene, its values are about log-normal.
    mean, square = (table / stats.detected.clip(1) for table in (stats.sums, stats.squares))
    level = stats.share * np.expm1((mean + (square - mean**2).clip(0) / 2).clip(0, 30))
    nuclear = ~is_mitochondrial(symbols)
    totals = level.sum(axis=1).clip(1e-9)
    mitochondrial = level[:, ~nuclear].sum(axis=1) / totals
    level = level * (np.median(totals) / level[:, nuclear].sum(axis=1).clip(1e-9))[:, None]
    floor = _SEEN * np.median(totals) / n_genes.clip(1) / 2
    parts = stats.share, level.astype(np.float32), floor, n_genes, mitochondrial, nuclear
    return _Profiles(np.asarray(names)[judged], symbols, stats.sizes, Moments.of(stats), *parts)


def _by_genes(profiles: _Profiles) -> Iterator[tuple[int, str, str]]:
    members = {name: in_programme(profiles.symbols, name) for name in PROGRAMMES}
    neutral = profiles.nuclear & ~np.any(list(members.values()), axis=0)
    logs = np.log(profiles.level[:, neutral] + np.median(profiles.floor) * _SWITCH_FOLD)
    logs = logs[:, np.argsort(-logs.var(axis=0), kind="stable")[:_PROFILE_GENES]]
    relatives = np.argsort(cdist(logs, logs) - np.eye(len(logs)), axis=1, kind="stable")[:, 1:]
    typical = float(
        np.quantile(profiles.n_genes, 0.5, method="inverted_cdf", weights=profiles.sizes)
    )
    carried = _carried(profiles)
    for group, others in enumerate(relatives):
        if evidence := _damage(profiles, group, others, typical):
            yield group, "damaged", evidence
        elif evidence := _doublets(profiles, group, carried[group]):
            yield group, "doublets", evidence
        else:
            for name, evidence in _programmes(profiles, group, others[:_RELATIVES], members):
                yield group, name, evidence


def _damage(p: _Profiles, group: int, relatives: np.ndarray, typical: float) -> str | None:
    """A group with no genes of its own, which is a poorer copy of a healthy relative."""
    rich = p.mitochondrial[group] > np.maximum(
        _MITOCHONDRIAL_FOLD * p.mitochondrial, p.mitochondrial + _MITOCHONDRIAL_RISE
    )
    shallow = p.n_genes[group] < _SHALLOW * np.minimum(p.n_genes, typical)
    deeper = relatives[(p.n_genes > p.n_genes[group])[relatives]]
    if not len(deeper):
        return None
    healthier = deeper[(rich | shallow)[deeper]]
    # Several groups may be damaged alike, so the nearest deeper one need not be healthy itself.
    if not len(healthier) or _count_own(p, group, healthier) >= _OWN_GENES:
        return None
    other = healthier[0]
    signs = [f"{p.n_genes[group]:,.0f} genes a cell against {p.n_genes[other]:,.0f}"]
    if rich[other]:
        shares = p.mitochondrial[[group, other]]
        signs.append(f"about {shares[0]:.0%} mitochondrial RNA against {shares[1]:.0%}")
    return f"Has {' and '.join(signs)} in {p.names[other]}, and no genes of its own."


def _count_own(p: _Profiles, group: int, rivals: np.ndarray) -> int:
    """The genes that are switched on against every rival, by more than chance."""
    genes = np.flatnonzero(p.switched_on(group, p.level[rivals].max(axis=0)))
    effects = effect_size(p.moments[group, genes], p.moments[np.ix_(rivals, genes)])
    return int((effects.min(axis=0) >= _OWN_EFFECT).sum())


def _carried(p: _Profiles) -> np.ndarray:
    """Groups by groups: how far the first has the second's markers, from the usual level 0 to 1."""
    usual = np.sort(p.level, axis=0)[(len(p.level) - 1) // 2]
    specific = p.share * np.log((p.level + 1e-9) / (usual + p.floor[:, None])) * p.nuclear
    markers = np.argpartition(-specific, _PARENT_GENES, axis=1)[:, :_PARENT_GENES]
    rises = (p.level[:, own] - p.level[:, own].min(axis=0) for own in markers)
    return np.column_stack(
        [np.median(rise / rise[i].clip(1e-9), axis=1) for i, rise in enumerate(rises)]
    )


def _doublets(p: _Profiles, group: int, carried: np.ndarray) -> str | None:
    """A small group that is the sum of two unlike ones, with no genes of its own.

    A stage between two types has genes of its own, switches theirs at different times, and does
    not have more genes than they do.
    """
    larger = np.flatnonzero((p.sizes > p.sizes[group]) & (carried >= _LEAST_PART / 2))
    candidates = larger[np.argsort(-carried[larger], kind="stable")[:_PARENTS]]
    found = []
    for pair in map(np.array, itertools.combinations(candidates, 2)):
        if p.n_genes[group] < _MORE_GENES * p.n_genes[pair].mean():
            continue
        genes = [_exclusive(p, *order) for order in (pair, pair[::-1])]
        if min(map(len, genes)) < _FEWEST_EXCLUSIVE:
            continue
        parts = np.array([_part(p, group, genes[0], *pair), _part(p, group, genes[1], *pair[::-1])])
        allowed = max(_OWN_GENES, _STRAY_GENES * sum(map(len, genes)))
        if parts.min() >= _LEAST_PART and _count_own(p, group, pair) < allowed:
            ratio = (parts @ p.level[pair] + p.floor[group]) / (p.level[group] + p.floor[group])
            examples = [", ".join(p.symbols[own[:2]]) for own in genes]
            found.append((np.abs(np.log(ratio)) @ p.share[group], pair.tolist(), examples))
    if not found:
        return None
    _, (first, second), (ours, theirs) = min(found)
    return (
        f"Has the genes of both {p.names[first]} ({ours}) and {p.names[second]} ({theirs}), next "
        f"to none of its own, and {p.n_genes[group]:,.0f} genes a cell against their "
        f"{p.n_genes[first]:,.0f} and {p.n_genes[second]:,.0f}."
    )


def _exclusive(p: _Profiles, parent: int, other: int) -> np.ndarray:
    """The genes of `parent` that `other` lacks, highest first."""
    genes = np.flatnonzero(p.switched_on(parent, p.level[other], _EXCLUSIVE_FOLD))
    return genes[np.argsort(-p.level[parent, genes], kind="stable")]


def _part(p: _Profiles, group: int, exclusive: np.ndarray, parent: int, other: int) -> float:
    """The parent's share of the group's RNA; 0 unless its genes are diluted alike, as in a sum."""
    own, high, low = (p.level[row, exclusive[:_PARENT_GENES]] for row in (group, parent, other))
    shares = np.sort((own - low) / (high - low))
    lower, middle, upper = shares[len(shares) * np.arange(1, 4) // 4]
    spread = np.exp(_UNEVEN + _UNEVEN_BY_CHANCE / np.sqrt(p.sizes[group]))
    return float(middle) if upper < spread * lower else 0.0


def _programmes(
    p: _Profiles, group: int, relatives: np.ndarray, members: dict[str, np.ndarray]
) -> Iterator[tuple[str, str]]:
    """The programmes whose genes lead those that are higher in the group than in a relative."""
    higher = p.level[group] >= _CLEAR_FOLD * p.level[relatives]
    genes = np.flatnonzero(higher.any(axis=0) & (p.share[group] >= _SEEN))
    effects = contrast(p.moments[group, genes], p.moments[np.ix_(relatives, genes)])
    effects *= higher[:, genes]
    order = np.argsort(-effects, axis=1)[:, :_TOP]
    ranked, clear = genes[order], np.take_along_axis(effects, order, axis=1) >= _CLEAR_EFFECT
    for name, member in members.items():
        hits, top, least = member[ranked] & clear, _TOP, _PROGRAMME_GENES
        if name == "sex":  # a handful of genes, which are either on or off
            hits &= np.take_along_axis(p.switched_on(group, p.level[relatives]), ranked, axis=1)
            top, least = _TOP_SEX, 1
        counts = hits[:, :top].sum(axis=1)
        if counts.max() >= least:
            best = int(counts.argmax())
            examples = ", ".join(p.symbols[ranked[best, hits[best]]][:3])
            yield (
                name,
                (
                    f"{counts[best]} of the {top} genes that best set it apart from "
                    f"{p.names[relatives[best]]} are of {_PROGRAMME_WORDS[name]}, "
                    f"such as {examples}."
                ),
            )


def _from_one_sample(samples: pd.DataFrame) -> list[tuple[int, str, str]]:
    cells = samples.to_numpy()
    sizes, main = cells.sum(axis=1), cells.argmax(axis=1)
    held = cells.max(axis=1)
    own, usual = (
        held / sizes.clip(1),
        (cells.sum(axis=0)[main] - held) / (sizes.sum() - sizes).clip(1),
    )
    odd = (own >= _ONE_SAMPLE) & (usual <= _USUAL_SHARE) & (sizes >= 2 * _FEWEST_CELLS)
    return [
        (
            group,
            "one_sample",
            f"{own[group]:.0%} of its cells are from {samples.columns[main[group]]}, which has "
            f"{usual[group]:.0%} of the other cells.",
        )
        for group in np.flatnonzero(odd).tolist()
    ]
