"""All that is learnt from the sample of the whole data, so that the sample can then be dropped."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..compute.runtime import meanwhile
from ..expression.cells import Cells
from ..transfer.keep import keep_cells
from .descend import Found, Recipe, look
from .ignored import unwanted_in
from .model import Model, fit_inputs, fit_model


@dataclass(frozen=True)
class Whole:
    model: Model
    losses: np.ndarray
    kept: tuple[np.ndarray, dict[str, Any]]  # as from `keep_cells`
    found: Found  # the candidates for parts


def fit_whole(cells: Cells, genes: np.ndarray, weights: np.ndarray, recipe: Recipe) -> Whole:
    settings, rng = recipe.settings, np.random.default_rng([recipe.seed, 2])
    inputs = fit_inputs(*cells.pool(genes), weights, settings, rng, None, unwanted_in(cells))
    with meanwhile(partial(keep_cells, cells, inputs.data)) as kept:
        model, losses = fit_model(inputs, settings, rng, recipe.device)
    found: Found = None, []
    # The paper has one model for all cells. And a sample that has lost a flat cell will be refused.
    if settings.components and len(inputs.data) == len(cells.index):
        latents = model.encoder(inputs.data, recipe.device)
        found = look(cells, latents, cells.matrix.shape[0], recipe)
    return Whole(model, losses, kept(), found)
