"""Groups that hold two types: cutting them into parts, or telling so from a few of their cells."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from ..compute.rows import Rows
from ..compute.stacking import stack_rows
from ..expression.gene_stats import GroupStats, Sums, add_up, block_sums
from .tree import TypeTree

MINORITY = 0.15  # of a group's cells: as many of a second type make it mixed
_HALVINGS = 2
_MAX_PARTS = 1_000  # each has a row of sums for every gene
_PART_CELLS = 8  # at least; fewer cannot show their genes
_FITTED_CELLS, _STEPS = 500, 5  # for a cut
_SAMPLED_CELLS, _FEWEST_SAMPLED = 100, 20  # of a group
_CANDIDATES = 4  # types that are tried as a group's halves
_EXCLUSIVE = -0.6  # the correlation of two types' genes among cells. Dropouts alone give 0
# A gradient is no mixture: at most this share of cells have both signals, from 0 to 1, so close.
_BETWEEN, _UNDECIDED = 0.1, 0.3


def cut_into_parts(latent: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bisecting k-means within each group: each cell's part, or -1, and each part's group.

    Markers play no role in it, so the parts of a pure group show the same genes.
    """
    members = pd.Series(groups).groupby(groups).indices
    parts = [(group, rows) for group, rows in members.items() if group >= 0]
    for _ in range(_HALVINGS):
        if 2 * len(parts) <= _MAX_PARTS:
            parts = [(group, half) for group, rows in parts for half in _halves(latent, rows)]
    codes = np.full(len(groups), -1)
    for part, (_, rows) in enumerate(parts):
        codes[rows] = part
    return codes, np.array([group for group, _ in parts])


def _halves(latent: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    from scipy.cluster.vq import kmeans2

    if len(rows) < 2 * _PART_CELLS:
        return [rows]
    fitted = latent[rows[:: len(rows) // _FITTED_CELLS + 1]]
    centred = fitted - fitted.mean(axis=0)
    axis = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_STEPS):  # the power method, towards the first principal component
        axis = centred @ (axis / (np.linalg.norm(axis) + 1e-12)) @ centred
    if not 0 < (side := centred @ axis > 0).sum() < len(side):
        return [rows]
    start = np.stack([fitted[side].mean(axis=0), fitted[~side].mean(axis=0)])
    first, second = kmeans2(fitted, start, _STEPS, minit="matrix", check_finite=False)[0]
    side = latent[rows] @ (first - second) > (first @ first - second @ second) / 2
    halves = [rows[side], rows[~side]]
    return halves if min(map(len, halves)) >= _PART_CELLS else [rows]


def is_mixed(kinds: np.ndarray, sizes: np.ndarray, tree: TypeTree) -> bool:
    """Whether enough of the cells of these parts are of another type than the commonest."""
    kinds, named = kinds[kinds >= 0], sizes[kinds >= 0]
    if len(set(kinds)) < 2:
        return False
    strangers = ~tree.related(int(np.bincount(kinds, named).argmax()))[kinds]
    return bool(named[strangers].sum() >= MINORITY * sizes.sum())


def stats_and_cells(
    matrix: Rows,
    read: Callable[[sparse.csr_array], sparse.csr_array],
    groups: np.ndarray,
    order: np.ndarray,
    columns: np.ndarray,
) -> tuple[GroupStats, sparse.csr_array, np.ndarray]:
    """In one pass: the statistics, and `columns` of each group's first cells in the random `order`.

    The last result has those cells' groups.
    """
    sampled = np.zeros(len(groups), bool)
    sampled[order] = pd.Series(order).groupby(groups[order]).cumcount() < _SAMPLED_CELLS
    work = partial(_sum_and_keep, read, groups, int(groups.max()) + 1, sampled, columns)
    kept: dict[int, sparse.csr_array] = {}

    def sums(rows: slice, found: tuple[Sums, sparse.csr_array]) -> Sums:
        kept[rows.start] = found[1]
        return found[0]

    stats = add_up(itertools.starmap(sums, matrix.map(work, "Summing genes")))
    cells = stack_rows((kept[start] for start in sorted(kept)), int(sampled.sum()))
    return stats, cells, groups[sampled]


def _sum_and_keep(
    read: Callable[[sparse.csr_array], sparse.csr_array],
    groups: np.ndarray,
    count: int,
    sampled: np.ndarray,
    columns: np.ndarray,
    block: sparse.csr_array,
    rows: slice,
) -> tuple[Sums, sparse.csr_array]:
    values = read(block)
    return block_sums(values, groups[rows], count), values[sampled[rows]][:, columns]


def two_types(
    cells: np.ndarray, levels: np.ndarray, strength: np.ndarray, tree: TypeTree, min_score: float
) -> tuple[int, int] | None:
    """The two types, commoner first, whose genes are on in different `cells` of one group."""
    likely = [k for k in np.argsort(-strength)[:_CANDIDATES] if strength[k] >= min_score / 2]
    found = []
    for pair in itertools.combinations(likely if len(cells) >= _FEWEST_SAMPLED else [], 2):
        if not tree.related(likely[0])[list(pair)].any():
            continue
        genes = [np.setdiff1d(tree.on[own], tree.on[other]) for own, other in (pair, pair[::-1])]
        signals = np.array([cells[:, columns] @ levels[columns] for columns in genes])
        if tree.related(pair[0])[pair[1]] or not signals.std(axis=1).all():
            continue
        low, high = np.quantile(signals, [MINORITY / 2, 1 - MINORITY / 2], axis=1)[..., None]
        first, second = (signals - low) / (high - low).clip(1e-6)
        share, between = (first > second).mean(), (abs(first - second) < _UNDECIDED).mean()
        r = np.corrcoef(signals)[0, 1]
        if r <= _EXCLUSIVE and between <= _BETWEEN and MINORITY <= share <= 1 - MINORITY:
            found.append((r, pair if share >= 0.5 else pair[::-1]))
    return min(found)[1] if found else None
