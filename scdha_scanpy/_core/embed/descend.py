"""Giving each part that needs it its own genes and model, level by level."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np
from scipy import sparse

from ..cluster.assign import Mixture
from ..compute.gather import map_sets
from ..compute.sampling import stratified
from ..compute.stacking import slice_rows
from ..compute.subset import Subset
from ..expression.cells import Cells, Reader
from ..expression.selection import select_genes
from ..expression.units import median_depth
from ..neighbors.landmarks import choose_landmarks
from .align import mixed_cells
from .crowding import FEWEST_CELLS, LOOK_CELLS, Candidate, find_parts, holds_types
from .ignored import unwanted_in
from .model import Encode, Model, encode_all, fit_inputs, fit_model
from .parts import Part, Place
from .settings import Settings

_LEVELS = 3  # each costs a pass over the matrix; 30 parts to a level would make 800,000 types
_POOL = 4_000  # cells on which a part's model is fitted
_KEPT_LANDMARKS = 1_000  # of a part's model, onto which new batches are moved
_DEPTH_CELLS = 500
_TALLEST = 12  # times the usual block: each part in a block costs as much as a hundred of its cells

Found = tuple[Mixture | None, list[Candidate]]
_Done = TypeVar("_Done")


@dataclass(frozen=True)
class Recipe:
    """How the whole was fitted, and so how its parts are."""

    settings: Settings
    allowed: np.ndarray  # the genes to choose from
    n_genes: int
    seed: int
    device: str


@dataclass(frozen=True)
class _Fitted:
    genes: np.ndarray
    depth: float  # over that of the whole
    model: Model
    cells: Cells  # the sample that it was fitted on, as it reads them
    latents: np.ndarray  # of that sample


@dataclass(frozen=True)
class _Plan:
    """A part before it has a model."""

    parent: int
    router: Mixture
    candidate: Candidate
    place: Place
    rows: np.ndarray


def _fit_alone(
    cells: Cells,
    recipe: Recipe,
    rng: np.random.Generator,
    movable: np.ndarray | slice = slice(None),
) -> _Fitted:
    """Genes and a model for the sample of `cells`, as if the matrix had no others."""
    scaling, settings, depth = cells.read.scaling, recipe.settings, 1.0
    if scaling.depth and np.ptp(cells.batches[cells.index]) == 0:  # batches keep their common depth
        own = median_depth(cells.first(_DEPTH_CELLS).sample, scaling.base)
        depth = own / scaling.depth or 1.0
    cells = replace(
        cells, read=replace(cells.read, scaling=replace(scaling, depth=scaling.depth * depth))
    )
    scores, best = select_genes(cells, recipe.allowed, recipe.n_genes, settings, rng, recipe.device)
    genes = recipe.allowed[best]
    values, batches = cells.pool(genes)
    inputs = fit_inputs(
        values, batches, scores.weight[best], settings, rng, None, unwanted_in(cells), movable
    )
    model, _ = fit_model(inputs, settings, rng, recipe.device)
    model = replace(model, landmarks=model.landmarks[:_KEPT_LANDMARKS].copy())
    return _Fitted(genes, depth, model, cells, model.encoder(inputs.data, recipe.device))


def embed_alone(
    cells: Cells, rows: np.ndarray, order: np.ndarray, recipe: Recipe
) -> tuple[Cells, np.ndarray, np.ndarray, list[Part]]:
    """The ascending `rows` as if they were all: their cells, genes, latents and parts.

    `order` is their random order.
    """
    matrix, batches = Subset(cells.matrix, rows), cells.batches[rows]
    index = stratified(order, batches, recipe.settings.pool)
    ignored = cells.ignored and replace(cells.ignored, covariates=cells.ignored.covariates[rows])
    alone = Cells(matrix, cells.read, batches, index, matrix.rows(index), ignored)
    own = _fit_alone(alone, recipe, np.random.default_rng([recipe.seed, 4]))
    if len(index) == len(rows):
        latent = own.latents[np.argsort(index)]
    else:
        latent, _ = encode_all(
            matrix, Encode(own.model, own.cells.read, own.genes, batches, recipe.device)
        )
    found = look(own.cells, own.latents, len(rows), recipe)
    return own.cells, own.genes, latent, descend(own.cells, latent, found, lambda: order, recipe)


def _sample_of(rows: np.ndarray, batches: np.ndarray, latent: np.ndarray) -> np.ndarray:
    """Up to `_POOL` of the shuffled `rows`. Remote cells, often rare, are favoured among many."""
    if len(rows) <= 4 * _POOL:
        return stratified(rows, batches, _POOL)
    rows = stratified(rows, batches, 16 * _POOL)
    return rows[choose_landmarks(latent[rows], np.arange(len(rows)), _POOL).index]


def descend(
    cells: Cells,
    latent: np.ndarray,
    found: Found,
    order: Callable[[], np.ndarray],
    recipe: Recipe,
) -> list[Part]:
    """The parts, parents first, from those that `look` has `found` in the whole.

    `latent` has every cell under the model of the whole, and the parts' rows of it are replaced.
    `order()` is the cells' random order. The sample of `cells` is not read.
    """
    parts: list[Part] = []
    if not found[1]:
        return parts
    place = Place.whole(recipe.settings.models, latent.shape[1] // recipe.settings.models)
    plans = _plan(0, place, *found, order(), latent, recipe.seed)
    for level in range(1, _LEVELS + 1):
        settings = replace(recipe.settings, latent=recipe.settings.latent - level)
        work = partial(_fit_part, replace(recipe, settings=settings), latent, level < _LEVELS)
        if not (plans := _confirmed(plans, cells, recipe)):
            break
        samples = [_sample_of(plan.rows, cells.batches, latent) for plan in plans]
        fitted = list(_each_sample(work, plans, samples, cells))
        _encode_parts(cells, [(part, rows) for part, rows, _ in fitted], latent, recipe.device)
        plans = []
        for part, rows, found in fitted:
            parts.append(part)
            plans += _plan(len(parts), part.place, *found, rows, latent, recipe.seed)
    return parts


def look(cells: Cells, latents: np.ndarray, n_cells: int, recipe: Recipe) -> Found:
    """The candidates for parts among `n_cells`. `latents` are those of the sample of `cells`."""
    if n_cells < 4 * FEWEST_CELLS:
        return None, []
    return find_parts(cells, latents, recipe.settings.models, n_cells, recipe.seed, recipe.device)


def _plan(
    parent: int,
    place: Place,
    router: Mixture | None,
    candidates: list[Candidate],
    rows: np.ndarray,
    latent: np.ndarray,
    seed: int,
) -> list[_Plan]:
    """Deal the parent's `rows` to the candidates."""
    if router is None or not candidates:
        return []
    leaves, rng = router.leaves(latent, rows), np.random.default_rng([seed, 3, parent])
    plans = [
        _Plan(parent, router, one, place.around(one.centre, rng), rows[one.leaves[leaves]])
        for one in candidates
    ]
    return [plan for plan in plans if len(plan.rows) >= FEWEST_CELLS]


def _each_sample(
    work: Callable[[_Plan, Cells], _Done],
    plans: list[_Plan],
    samples: list[np.ndarray],
    cells: Cells,
) -> Iterator[_Done]:
    """`work` on each plan and the cells at its sample of rows."""

    def one(i: int, block: sparse.csr_array) -> _Done:
        return work(plans[i], replace(cells, index=samples[i], sample=block))

    return map_sets(one, cells.matrix, samples, "Embedding parts")


def _confirmed(plans: list[_Plan], cells: Cells, recipe: Recipe) -> list[_Plan]:
    """Those that were certain, and those in which more of their own cells now show types."""

    def check(plan: _Plan, own: Cells) -> bool:
        return holds_types(own, np.arange(len(own.index)), recipe.seed, recipe.device)

    doubtful = [plan for plan in plans if not plan.candidate.certain]
    found = _each_sample(check, doubtful, [plan.rows[:LOOK_CELLS] for plan in doubtful], cells)
    return [plan for plan in plans if plan.candidate.certain] + list(compress(doubtful, found))


def _fit_part(
    recipe: Recipe, latent: np.ndarray, look_inside: bool, plan: _Plan, cells: Cells
) -> tuple[Part, np.ndarray, Found]:
    movable = mixed_cells(latent[cells.index], cells.batches[cells.index])
    own = _fit_alone(cells, recipe, np.random.default_rng([recipe.seed, 4]), movable)
    leaves = plan.candidate.leaves
    part = Part(plan.parent, plan.router, leaves, own.genes, own.depth, own.model, plan.place)
    inside = len(plan.rows) * look_inside
    return part, plan.rows, look(own.cells, plan.place(own.latents), inside, recipe)


def _encode_parts(
    cells: Cells, parts: list[tuple[Part, np.ndarray]], latent: np.ndarray, device: str
) -> None:
    """One pass, in which each part's rows of `latent` are replaced."""
    homes = np.full(len(latent), -1, np.int32)
    for number, (_, rows) in enumerate(parts):
        homes[rows] = number
    models = [part for part, _ in parts]
    work = partial(_encode_block, models, homes, cells.read, cells.batches, device)
    matrix = cells.matrix.taller(min(_TALLEST, len(parts)))
    for block, found in matrix.map(work, "Embedding the cells of parts"):
        for own, latents in found:
            latent[block.start + own] = latents


def _encode_block(
    parts: list[Part],
    homes: np.ndarray,
    read: Reader,
    batches: np.ndarray,
    device: str,
    block: sparse.csr_array,
    rows: slice,
) -> list[tuple[np.ndarray, np.ndarray]]:
    own = np.flatnonzero(homes[rows] >= 0)
    own = own[np.argsort(homes[rows][own], kind="stable")]
    block, batches, found = block[own], batches[rows][own], []
    numbers, starts = np.unique(homes[rows][own], return_index=True)
    for number, some in zip(numbers, map(slice, starts, [*starts[1:], len(own)]), strict=True):
        latents = parts[number].latents(slice_rows(block, some), read, batches[some], device)
        found.append((own[some], latents))
    return found
