"""Running the classifier on every cell of a query, from a reference's matrix or kept cells."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._core.transfer.classifier import Classifier, Reference, fit_classifier
from ..._core.transfer.profiles import DEPTH_FACTOR, Profiler
from ..._core.transfer.unknown import UnknownType, unknown_types
from ..._input.source import Source
from .common_genes import Genes, at_one_depth, shared_genes
from .reference import Known, reading_of

NOVEL = 0.5  # the probability of a new type above which a cell is unknown
_LEAST_BATCH = 100  # sampled cells; smaller batches are too few to judge apart, and are pooled


@dataclass(frozen=True)
class Labelling:
    probabilities: np.ndarray  # cells by classes, given that a cell's type is known
    novelty: np.ndarray  # the probability that it is not
    empty: np.ndarray  # cells with none of the common genes
    types: np.ndarray  # each unknown cell's row of `table`, or -1
    table: pd.DataFrame
    params: dict[str, Any]


def label_cells(
    query: Source, known: Known, labels: pd.Categorical, seed: int, remedy: str
) -> Labelling:
    """`labels` are those of all the reference's rows. Each large batch gets its own classifier."""
    cells = query.cells
    ours, theirs = shared_genes(Genes.of(query), known.genes, remedy)
    sides = (
        (cells.sample, reading_of(query), ours.columns),
        (known.values, known.scaling, theirs.columns),
    )
    scalings = at_one_depth(*sides, factor=DEPTH_FACTOR)
    read = Profiler(scalings[0], ours.columns)
    sample, sampled = _expressing(read(cells.sample), cells.index)
    values, rows = _expressing(Profiler(scalings[1], theirs.columns)(known.values), known.rows)
    if len(rows) < 2 or not len(sampled):
        raise ValueError(
            "The genes that both data sets have are not expressed. Check the matrices."
        )
    classes, codes = np.unique(labels.codes[rows], return_inverse=True)
    reference = Reference.of(values, codes)

    parts = _parts(cells.batches, sampled)
    models = [
        fit_classifier(reference, sample[parts[sampled] == part] if parts.any() else sample, seed)
        for part in range(parts.max() + 1)
    ]
    n = query.matrix.shape[0]
    probabilities, groups = np.zeros((n, len(labels.categories)), np.float32), np.empty(n, np.int32)
    work = partial(_label_block, read, models, parts)
    for span, found in query.matrix.map(work, "Labelling cells"):
        probabilities[span, classes], groups[span] = found

    chances = np.concatenate([model.novelty for model in models]).astype(np.float32)
    closest = np.concatenate([model.evidence.classes for model in models])
    unknown = unknown_types(
        sample, groups[sampled], chances > NOVEL, closest, reference.classes, models[0].genes
    )
    names = labels.categories[classes].astype(str)
    types, table = _describe(unknown, groups, len(chances), names, ours.readable())
    novelty = np.append(chances, np.float32(1))[groups]
    params = {"n_common_genes": len(ours.columns)}
    return Labelling(probabilities, novelty, groups < 0, types, table, params)


def _describe(
    unknown: list[UnknownType],
    groups: np.ndarray,
    n_groups: int,
    labels: pd.Index,
    genes: np.ndarray,
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each cell's unknown type, numbered from the largest, and a row for each type."""
    sizes = np.bincount(groups[groups >= 0], minlength=n_groups)
    types, rows = np.full(n_groups + 1, -1, np.int32), []
    for code, kind in enumerate(sorted(unknown, key=lambda kind: -sizes[kind.groups].sum())):
        types[kind.groups] = code
        higher, lower = ", ".join(genes[kind.higher]), ", ".join(genes[kind.lower])
        rows.append((sizes[kind.groups].sum(), labels[kind.closest], higher, lower))
    return types[groups], _table(rows)


def with_votes(
    found: Labelling | None, votes: np.ndarray, flat: np.ndarray, params: dict[str, Any]
) -> Labelling:
    """With `votes` for probabilities. If nothing was `found` on the genes, no cell is novel."""
    if found is None:
        nothing = np.full(len(flat), -1), _table([])
        return Labelling(votes, flat.astype(np.float32), flat, *nothing, params)
    return replace(found, probabilities=votes, params=params)


def _table(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    """Text is categorical, which anndata can write even with no rows."""
    sizes, *texts = np.array(rows, dtype=object).reshape(-1, 4).T
    columns = dict(zip(("closest", "higher", "lower"), map(pd.Categorical, texts), strict=True))
    index = [str(i) for i in range(len(rows))]
    return pd.DataFrame({"n_cells": sizes.astype(np.int64), **columns}, index)


def _expressing(values: sparse.csr_array, rows: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    filled = _filled(values)
    return (values, rows) if filled.all() else (values[filled], rows[filled])


def _filled(values: sparse.csr_array) -> np.ndarray:
    values.eliminate_zeros()
    return np.diff(values.indptr) > 0


def _parts(batches: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """Which classifier each cell gets. A batch with no sampled cell takes the first."""
    sizes = np.bincount(batches[sampled], minlength=batches.max() + 1)
    part = np.where(sizes >= _LEAST_BATCH, np.arange(len(sizes)), -1)
    used = np.unique(part[sizes > 0])
    return np.searchsorted(used, part).astype(np.int16)[batches]


def _label_block(
    read: Profiler,
    models: list[Classifier],
    parts: np.ndarray,
    block: sparse.csr_array,
    rows: slice,
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities, and groups numbered through all classifiers. An empty cell's group is -1."""
    values, parts = read(block), parts[rows]
    starts = np.cumsum([0, *(len(model.novelty) for model in models)])
    probabilities = np.empty((len(parts), len(models[0].classes.intercepts)), np.float32)
    groups = np.empty(len(parts), np.int32)
    for part in np.unique(parts):
        inside = parts == part
        probabilities[inside], found = models[part](values if inside.all() else values[inside])
        groups[inside] = found + starts[part]
    return probabilities, np.where(_filled(values), groups, -1)
