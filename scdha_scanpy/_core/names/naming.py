"""Naming nested groups: types hold subtypes, which hold parts, and each inherits from the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from ..expression.flags import ARTEFACTS, find_flags
from ..expression.gene_stats import GroupStats
from ..neighbors.graph import indicator
from .evidence import Caution
from .mixtures import is_mixed, two_types
from .rule import Scores, descend, score_types
from .tree import UNKNOWN, TypeTree

_BACKGROUND = 1_000  # genes besides the markers, which show what a random list would score


@dataclass(frozen=True)
class Nesting:
    """The rows of all tables are the groups, then the types that hold them, then their parts."""

    group_of: np.ndarray  # each part's group; a group that is not cut is its own part
    type_of: np.ndarray  # each group's type; with no types, each group is its own

    @property
    def groups(self) -> np.ndarray:
        return np.arange(len(self.type_of))

    @property
    def types(self) -> np.ndarray:
        return len(self.type_of) + np.arange(self.type_of.max() + 1)

    @property
    def parts(self) -> np.ndarray:
        return self.types[-1] + 1 + np.arange(len(self.group_of))


@dataclass(frozen=True)
class Naming:
    tree: TypeTree  # whose columns are those of `stats`
    columns: np.ndarray  # of the matrix
    stats: GroupStats
    scores: Scores
    # For each row: its type in the tree or -1, its name, and the verdict.
    kinds: np.ndarray
    names: np.ndarray
    verdicts: np.ndarray


def marker_columns(tree: TypeTree) -> np.ndarray:
    return np.setdiff1d(tree.markers["column"], [-1])


def flags_of(
    stats: GroupStats, symbols: np.ndarray, names: np.ndarray, is_expression: bool
) -> pd.DataFrame:
    """The groups' flags, as text. Values that were taken as they are cannot show any."""
    if not is_expression:
        return pd.DataFrame(columns=["group", "flag", "evidence"], dtype=object)
    return find_flags(stats, symbols, names).astype(object)


def artefact_names(flags: pd.DataFrame, names: np.ndarray) -> np.ndarray:
    """For each group "Damaged" or "Doublets", if it is flagged as such; or else no text."""
    found = {
        row.group: row.flag.capitalize() for row in flags.itertuples() if row.flag in ARTEFACTS
    }
    return np.array([found.get(name, "") for name in names], dtype=object)


def name_groups(
    stats: GroupStats,
    genes: np.ndarray,
    tree: TypeTree,
    nesting: Nesting,
    artefacts: np.ndarray,
    min_score: float,
    tissues: Sequence[str] = (),
) -> Naming:
    """From the `stats` of the parts. `genes` has the usable columns, in the order of their names.

    `artefacts` has for each group the name that it gets in place of a type's, or "".
    """
    markers = marker_columns(tree)
    others = genes[(stats.detected.max(axis=0) > 0)[genes] & ~np.isin(genes, markers)]
    columns = np.concatenate([markers, others[:: len(others) // _BACKGROUND + 1]])
    found = tree.markers["column"].to_numpy()
    places = np.where(found >= 0, np.searchsorted(markers, found), -1)
    tree = replace(tree, markers=tree.markers.assign(column=places))

    group_of, sound = nesting.group_of, artefacts == ""
    members = [
        indicator(group_of, len(nesting.groups)),
        indicator(nesting.type_of[group_of], len(nesting.types)).multiply(sound[group_of]),
        sparse.eye_array(len(group_of)),
    ]
    stats = stats.genes(columns).merged(sparse.vstack(members, format="csr"))
    reference = nesting.groups[sound] if sound.any() else nesting.groups
    scores = score_types(stats, reference, tree, min_score, tissues)

    types = descend(scores.branches[nesting.types], tree, min_score)
    groups = descend(scores.branches[nesting.groups], tree, min_score, types[0][nesting.type_of])
    parts = descend(
        scores.branches[nesting.parts],
        tree,
        min_score,
        groups[0][group_of],
        Caution.of(tree).part_lead,
    )
    sizes = stats.sizes[nesting.parts]
    for group, own in pd.Series(group_of).groupby(group_of).indices.items():
        if not is_mixed(parts[0][own], sizes[own], tree):
            parts[0][own], parts[1][own] = groups[0][group], groups[1][group]
    kinds, verdicts = map(np.concatenate, zip(groups, types, parts, strict=True))
    names = np.append(tree.names, UNKNOWN)[kinds]
    naming = Naming(tree, columns, stats, scores, kinds, names, verdicts)
    for group in np.flatnonzero(~sound).tolist():
        _rename(naming, nesting, group, -1, artefacts[group], "artefact")
    return naming


def mark_mixed(
    naming: Naming, nesting: Nesting, cells: sparse.csr_array, groups: np.ndarray, min_score: float
) -> None:
    """Call the groups mixed that hold two types. `cells` has the markers of some of their cells."""
    tree, scores = naming.tree, naming.scores
    for group in nesting.groups[naming.verdicts[nesting.groups] != "artefact"]:
        own = cells[groups == group].toarray()
        if pair := two_types(own, scores.levels[group], scores.strength[group], tree, min_score):
            name = "Mixed ({} + {})".format(*tree.names[list(pair)])
            _rename(naming, nesting, group, tree.common_parent(*pair), name, "mixed")


def _rename(
    naming: Naming, nesting: Nesting, group: int, kind: int, name: str, verdict: str
) -> None:
    rows = [group, *nesting.parts[nesting.group_of == group]]
    naming.kinds[rows], naming.names[rows], naming.verdicts[rows] = kind, name, verdict
