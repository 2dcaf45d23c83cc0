"""Everything that the page shows, gathered from an AnnData."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from markupsafe import Markup

from .._core.names.synonyms import PROTEINS
from .._results import keys as _keys
from .._results.embedding import as_names
from ..pl._figure import MISSING_COLOR
from . import cell_map
from .analysis import Analysis
from .blocks import Piece, Section, Table
from .columns import BATCH, Labels, Numbers, read_columns
from .corrections import correction_data
from .expression import DEPTH, DETECTED, Expression, read_expression
from .genes import read_gene_names
from .notes import top_notes
from .packing import SHADES
from .parts import cut_into_parts
from .results import read_results
from .sections import conditions, groups, labels, lineages, markers, methods, names, quality, tree

_MARKERS = "markers"  # as `genes`


@dataclass(frozen=True)
class Contents:
    tiles: dict[str, float]
    notes: list[str]
    sections: list[Section]
    plain: Callable[[Table], Markup]
    data: dict[str, Any]  # for page/scripts/data.js
    expression: Expression


def gather(
    adata: AnnData,
    color: Sequence[str],
    gene_symbols: str | None,
    genes: str | Sequence[str] | None,
) -> Contents:
    found, known = read_results(adata), read_gene_names(adata, gene_symbols)
    columns = read_columns(adata, found, [name for name in color if name in adata.obs.columns])
    analysis = Analysis(adata, found, columns, known)
    not_columns = [name for name in color if name not in adata.obs.columns]
    asked = known.require(not_columns, "neither a column of adata.obs nor a gene", [*adata.obs])
    wanted: list[str] | None = None if genes is None else []
    if isinstance(genes, str) and genes == _MARKERS:
        wanted = [gene for table in _tables(_results(analysis)) for gene in table.genes]
    elif genes is not None:
        asked += known.require(as_names(genes) if len(genes) else [], "not a gene of the data")

    layout, strata = cell_map.find_map(adata, found), cell_map.strata(adata.n_obs, columns)
    rows = cell_map.drawn_rows(strata) if layout else np.arange(0)
    parts = cut_into_parts(adata.n_obs, columns, analysis.naming.keys if analysis.naming else [])
    expression = read_expression(adata, found, known, asked, wanted, parts, rows, strata[rows])
    columns |= expression.columns

    top = {"kind": layout and layout[1], "n_drawn": len(rows), "n_cells": adata.n_obs}
    sections = [Section("map", "Map" if layout else "Genes", [Piece("map.html", top)])]
    sections = [*sections[: bool(layout or expression.genes)], *_results(analysis, expression)]
    sections += [methods.input_section(analysis, expression), methods.section(analysis)]
    data = {
        "n_cells": adata.n_obs,
        "map": layout and cell_map.places(layout[0][rows]),
        "layers": [cell_map.layer(key, column, rows) for key, column in columns.items()],
        "proteins": PROTEINS,
        "shades": SHADES,
        "missing": MISSING_COLOR,
        "parts": {
            "sizes": parts.sizes.tolist(),
            "groups": [[key, codes.tolist()] for key, codes in parts.groups.items()],
        },
        "naming": correction_data(analysis),
        "flags": [[group, list(flags.items())] for group, flags in analysis.flags.items()],
        "tables": [table.data() for table in _tables(sections)],
    }
    numbered = [name for column in columns.groupings.values() for name in column.names]
    types = groups.type_names(analysis)

    def plain(table: Table) -> Markup:
        return table.plain(numbered.__getitem__, types.get, known.symbol)

    return Contents(_tiles(analysis), top_notes(found), sections, plain, data, expression)


def _results(analysis: Analysis, expression: Expression | None = None) -> list[Section]:
    """The sections of the results that there are."""
    several = any(len(c.names) > 1 and c.named for c in analysis.columns.groupings.values())
    comparable = several and expression is not None and len(expression.genes) > 0
    sections = [
        groups.section(analysis),
        names.section(analysis),
        labels.section(analysis),
        conditions.section(analysis),
        lineages.section(analysis),
        markers.section(analysis),
        Section(
            "versus", "Two groups side by side", [Piece("versus.html")] * comparable, "Two groups"
        ),
        tree.section(analysis),
        quality.section(analysis),
    ]
    return [section for section in sections if section.blocks]


def _tables(sections: list[Section]) -> list[Table]:
    return [block for section in sections for block in section.blocks if isinstance(block, Table)]


def _tiles(analysis: Analysis) -> dict[str, float]:
    columns, main = analysis.columns, analysis.main
    tiles: dict[str, float] = {"cells": analysis.adata.n_obs, "genes": len(analysis.genes.known)}
    counted = {main: "clusters", _keys.fine(main or ""): "subtypes", BATCH: "batches"}
    for key, words in counted.items():
        if isinstance(column := columns.get(key or ""), Labels) and len(column.names) > 1:
            tiles[words] = len(column.names)
    for key, words in {DEPTH: "counts per cell", DETECTED: "genes per cell"}.items():
        if isinstance(column := columns.get(key), Numbers) and np.isfinite(column.values).any():
            tiles[f"{words} (median)"] = pd.Series(column.values).median()
    return tiles
