"""Running the classifier on every cell of a query, from a reference's matrix or kept cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._core.expression.cells import Reader
from ..._core.expression.gene_stats import add_up, block_sums, log_values
from ..._core.transfer.labeller import fit_labeller
from ..._input.marker_lists import UNKNOWN
from ..._input.source import Source
from ..._results.names import suggest_names
from .common_genes import Genes, shared_genes
from .reference import Known, reading_of

# Of the table of unknown types. Text is categorical, which anndata can write even with no rows.
_COLUMNS = {"n_cells": "int64", "suggestion": "category", "confidence": "float64"}
_COLUMNS |= dict.fromkeys(("closest", "higher", "lower"), "category")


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
    ours, theirs = shared_genes(Genes.of(query), known.genes, remedy)
    cells = replace(query.cells, read=Reader(reading_of(query), ours.columns))
    read_known = Reader(known.scaling, theirs.columns)
    fitted = fit_labeller(cells, known.values, read_known, labels.codes[known.rows], seed)
    n = query.matrix.shape[0]
    probabilities, groups = np.zeros((n, len(labels.categories)), np.float32), np.empty(n, np.int32)
    for span, found in query.matrix.map(fitted.labeller, "Labelling cells"):
        probabilities[span, fitted.classes], groups[span] = found

    unknown = fitted.unknown_types(groups)
    # An empty cell's group is -1, and so reads the last entry of both.
    novelty = np.append(fitted.labeller.novelty, np.float32(1))[groups]
    type_of = np.full(len(fitted.labeller.novelty) + 1, -1, np.int32)
    for code, kind in enumerate(unknown):
        type_of[kind.groups] = code
    types, genes, rows = type_of[groups], ours.readable(), []
    names = labels.categories.astype(str)
    suggestions = _suggestions(query, probabilities.argmax(axis=1), types) if unknown else []
    for code, (kind, suggestion) in enumerate(zip(unknown, suggestions, strict=True)):
        own, closest = novelty[types == code], names[fitted.classes[kind.closest]]
        higher, lower = ", ".join(genes[kind.higher]), ", ".join(genes[kind.lower])
        rows.append((len(own), suggestion, own.mean(), closest, higher, lower))
    params = {"n_common_genes": len(ours.columns)}
    return Labelling(probabilities, novelty, groups < 0, types, _table(rows), params)


def _suggestions(query: Source, labels: np.ndarray, types: np.ndarray) -> list[str]:
    """The built-in tree's name for each unknown type, from all the genes of the sampled cells."""
    count, cells = types.max() + 1, query.cells
    if query.params["unit"] == "none":
        return [UNKNOWN] * count
    # The known cells take part by label, since they show which genes are ambient.
    codes = np.where(types < 0, count + labels, types)
    present, groups = np.unique(codes[cells.index], return_inverse=True)
    stats = add_up([block_sums(log_values(cells.sample, reading_of(query)), groups, len(present))])
    names = dict(zip(present, suggest_names(stats, query.var, present.astype(str)), strict=True))
    return [names.get(code, UNKNOWN) for code in range(count)]


def with_votes(
    found: Labelling | None, votes: np.ndarray, flat: np.ndarray, params: dict[str, Any]
) -> Labelling:
    """With `votes` for probabilities. If nothing was `found` on the genes, no cell is novel."""
    if found is None:
        nothing = np.full(len(flat), -1), _table([])
        return Labelling(votes, flat.astype(np.float32), flat, *nothing, params)
    return replace(found, probabilities=votes, params=params)


def _table(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    index = [str(i) for i in range(len(rows))]
    return pd.DataFrame(rows, index, list(_COLUMNS)).astype(_COLUMNS)
