"""Finding the parts of a sample that its model has no room for.

A part is always an island of the neighbour graph, or several, so no continuum is ever cut. It is
either another tissue than the rest, or a tight group in which its own genes show distinct types.
"""

from dataclasses import dataclass

import numpy as np

from ..cluster.assign import Mixture
from ..cluster.grow import survey
from ..cluster.hierarchy import Leaves, Rule, Tree, build_tree
from ..cluster.marked import SWITCH
from ..cluster.network import LANDMARKS, connect
from ..compute.pca import principal_axes
from ..compute.runtime import parallel
from ..expression.cells import Cells
from ..expression.gene_stats import (
    MEAN_FLOOR,
    GroupStats,
    add_up,
    block_sums,
    excess_variance,
    gene_stats,
    top_genes,
)
from ..expression.markers import VARIANCE_FLOOR, Moments, contrast, others
from ..expression.normalize import take_columns
from ..neighbors.graph import indicator, leiden, unit_rows
from .tissues import find_tissues, foreign, island_profiles

FEWEST_CELLS = 100  # of a part; fewer cannot train a model
_LEAST_LANDMARKS, _CELLS_PER_LANDMARK = 1_000, 10
_ISLAND = 0.01  # the largest share of its edges that an island sends to another group
_SEALED = 0.0015  # the same for a tissue, which shares no continuum with another
_BY_EDGES = Rule(power=1, floor=1e-6)  # ranks groups by their edges, if all distances are 1
_MOST_CELLS = 0.9  # a tissue with a larger share of the cells already has the model to itself
_MARGIN = 0.75  # of the types' level; a tissue's own model finds more than a change of scale does
# A group's spread over that of all cells: that of a family, and that of a single type.
_TIGHT, _POINT = 0.55, 0.25
_ROOM = 24  # islands; a member's 32 dimensions then have little left for what lies within them
_DISTINCT = 0.9  # the share of edges that stay in their leaf, if leaves are types and not slices
LOOK_CELLS, _LOOK_GENES, _LOOK_COMPONENTS = 500, 300, 20
_GLANCE_CELLS = 250  # enough to show a dozen types
_FEWEST_IN_TYPE = 15  # cells; fewer can be an island by chance
_SWITCHED_GENES = 5  # whose mean contrast must be a switch; donors and states seldom have so many


@dataclass(frozen=True)
class Candidate:
    leaves: np.ndarray  # a mask over the router's
    centre: np.ndarray
    certain: bool  # else the sample had too few of its cells to tell


@dataclass(frozen=True)
class _Scatter:
    """Sums over each leaf's centred latents, from which any group's spread follows."""

    sizes: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, latents: np.ndarray, homes: np.ndarray, n_leaves: int) -> "_Scatter":
        centred, join = latents - latents.mean(axis=0), indicator(homes, n_leaves)
        return cls(join.sum(axis=1), join @ centred, join @ np.square(centred).sum(axis=1))

    def spread(self, groups: np.ndarray) -> np.ndarray:
        """The SD of each of `groups` by leaves, over that of all cells."""
        weights = groups / (groups @ self.sizes).clip(1)[:, None]
        variances = weights @ self.squares - np.square(weights @ self.sums).sum(axis=1)
        return np.sqrt(variances.clip(0) * self.sizes.sum() / (self.squares.sum() + 1e-12))


def find_parts(
    cells: Cells, latents: np.ndarray, n_members: int, n_cells: int, seed: int, device: str
) -> tuple[Mixture, list[Candidate]]:
    """`latents` are those of the sample of `cells`, which stands for `n_cells`."""
    count = int(np.clip(n_cells // _CELLS_PER_LANDMARK, _LEAST_LANDMARKS, LANDMARKS))
    seen = latents if n_cells > 2 * len(latents) else latents[:count]  # else none is very rare
    leaves, router, _ = survey(seen, n_members, np.arange(len(seen)), seed, device, count)
    islands = _islands(leaves.edges)
    if not islands.any():
        return router, []
    homes = router.leaves(latents)
    scatter = _Scatter.of(latents, homes, len(islands))
    totals = scatter.sizes * n_cells / len(homes)

    tree, full = build_tree(leaves, Rule()), islands.max() >= _ROOM
    profiles = island_profiles(cells, islands[homes[:count]], islands.max() + 1)
    tissues = _crowded_tissues(profiles, islands, leaves.edges, tree, scatter, totals)
    tight = _tight_branches(leaves.edges, tree, scatter, full)
    if full:
        tight = np.vstack([tight, indicator(islands).toarray() > 0])

    def candidate(group: np.ndarray, certain: bool) -> Candidate:
        return Candidate(group, latents[group[homes]].mean(axis=0), certain)

    def examined(group: np.ndarray) -> list[Candidate]:
        rows = np.flatnonzero(group[homes])
        if len(rows) < min(_GLANCE_CELLS, group @ totals / 2):
            return [candidate(group, False)]
        # A model with any room for a group's types shows their gaps, which is quicker to check.
        blind = full or scatter.spread(group[None])[0] < _POINT
        gaps = blind or _islands_among(latents[rows[:_GLANCE_CELLS]], seed, device).any()
        return [candidate(group, True)] if gaps and holds_types(cells, rows, seed, device) else []

    free, taken = [], tissues.any(axis=0)
    for group in tight[tight @ totals >= FEWEST_CELLS]:
        if not (group & taken).any():
            free.append(group)
            taken = taken | group
    found = [candidate(group, True) for group in tissues]
    return router, found + [one for some in parallel(examined, free) for one in some]


def _crowded_tissues(
    profiles: GroupStats,
    islands: np.ndarray,
    edges: np.ndarray,
    tree: Tree,
    scatter: _Scatter,
    totals: np.ndarray,
) -> np.ndarray:
    """Tissues by leaves, if they need their own models. `totals` are the leaves' cells.

    They do if one is beyond doubt, and if the tree lumps types that one would have alone.
    """
    members = find_tissues(profiles)
    tissues = members[:, islands]
    sizes, spread, links = tissues @ totals, scatter.spread(tissues), tissues @ edges @ tissues.T
    varied, largest = (sizes >= 2 * FEWEST_CELLS) & (spread > _POINT), sizes.argmax()
    sealed = links[:, largest] < _SEALED * links.sum(axis=1)
    clear = varied & sealed & foreign(profiles.merged(members))[largest]
    inside = ~(~tissues @ tree.below[tree.n_leaves :, : tree.n_leaves].T)  # tissues by merges
    heights = tree.heights / Rule().type_level
    lumped = varied & (inside & (heights <= 1) & (heights > _MARGIN * spread[:, None])).any(axis=1)
    wanted = (sizes >= FEWEST_CELLS) & (sizes <= _MOST_CELLS * sizes.sum())
    return tissues[wanted & clear.any() & lumped.any()]


def _islands(edges: np.ndarray) -> np.ndarray:
    """The island of each of the groups between which `edges` run.

    The most tightly linked merge first, so that a few stray cells cannot join two large islands.
    """
    ones = np.ones(len(edges))
    tree = build_tree(Leaves(ones, np.ones_like(edges), edges, ones), _BY_EDGES)
    return tree.cut(tree.heights > 1 / (_ISLAND + _BY_EDGES.floor))


def _islands_among(points: np.ndarray, seed: int, device: str) -> np.ndarray:
    """Each point's island."""
    graph = connect(points, device)
    join = indicator(communities := leiden(graph, 1.0, seed))
    return _islands((join @ graph @ join.T).toarray())[communities]


def _tight_branches(edges: np.ndarray, tree: Tree, scatter: _Scatter, full: bool) -> np.ndarray:
    """The largest branches of the tree that are islands, and to which the model gives little room.

    Unless the model is `full`, one that it spreads out as a continuum is left alone.
    """
    held = tree.below[:, : tree.n_leaves].astype(np.float32)
    volumes = held @ edges.sum(axis=1)
    closed = (held @ edges * held).sum(axis=1) > (1 - _ISLAND) * volumes
    distinct = held @ edges.diagonal() > _DISTINCT * volumes
    tight = closed & (scatter.spread(held) < np.where(distinct | full, _TIGHT, _POINT))
    return held[tight & (tree.below[tight].sum(axis=0) == 1)] > 0


def holds_types(cells: Cells, rows: np.ndarray, seed: int, device: str) -> bool:
    """Whether these `rows` of the sample, on their own genes, form islands with markers."""
    rows = rows[:LOOK_CELLS]
    values, _ = cells.read(cells.sample[rows])
    batches = np.unique(cells.batches[cells.index[rows]], return_inverse=True)[1]
    stats = gene_stats([block_sums(values, batches, batches.max() + 1)])
    merit = excess_variance(stats.mean, stats.variance) / np.sqrt(abs(stats.mean) + MEAN_FLOOR)
    genes = top_genes(merit, _LOOK_GENES)
    values = take_columns(values, genes)
    data = values.toarray() - stats.centres[:, genes][batches]
    scaled = data / np.sqrt(stats.variance[genes] + VARIANCE_FLOOR)
    points = unit_rows(scaled @ principal_axes(scaled, _LOOK_COMPONENTS)[0])
    groups = _islands_among(points, seed, device)
    found = add_up([block_sums(values, groups, groups.max() + 1)])
    effects = np.sort(contrast(Moments.of(found), Moments.of(others(found))), axis=1)
    large = np.minimum(found.sizes, len(rows) - found.sizes) >= _FEWEST_IN_TYPE
    return bool((effects[large, -_SWITCHED_GENES:].mean(axis=1) > SWITCH).any())
