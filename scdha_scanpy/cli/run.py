"""One run of the command: check, read, compute, write and sum up."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from anndata import AnnData

from .._core.compute import runtime
from .._report.results import read_results
from .._results.provenance import results
from .._results.registry import TOOLS
from .commands import COMMANDS, reading
from .empty import filled_rows, put_back, some_cells
from .files import read
from .outputs import SUBTYPE_MARKERS, check_outputs, check_room, draft_outputs
from .savable import make_savable

_HERE = Path(__file__).parent


def run(options: Namespace) -> None:
    inputs = [options.input, options.obs, options.reference, options.reference_obs, options.markers]
    work, names = COMMANDS[options.command]
    tools = [TOOLS[name] for name in names] + [SUBTYPE_MARKERS] * (options.command == "cluster")
    check_outputs(options.output, tools, [path for path in inputs if path], options.force)
    with runtime.options(threads=options.threads, bars=not options.quiet, messages=False):
        notes: list[str] = []
        whole = _read_input(options, notes)
        rows = filled_rows(whole, **reading(options))
        empty = whole.n_obs - len(rows)
        adata = some_cells(whole, rows) if empty else whole
        for name in [*options.root, *(options.terminals or ())] if empty else ():
            if name in whole.obs_names and name not in adata.obs_names:
                raise ValueError(f"The cell {name!r} is empty, so it has no place. Name another.")
        earlier = dict(adata.uns)
        with _noting_warnings(notes):
            summary = work(adata, options)
        new = [name for name in results(adata) if adata.uns[name] is not earlier.get(name)]
        notes = _record(adata, new, notes, empty)

        with draft_outputs(options.output, tools, options.force) as draft:
            for tool in (tool for tool in tools if tool.key in new):
                draft.add_tables(adata, tool)
                if not options.no_figures:
                    draft.add_figures(adata, tool)
            if not options.no_report:
                draft.add_report(_reportable(adata, new), title=options.input.resolve().name)
            if empty:
                put_back(whole, adata, rows, new)
            draft.add_cells(whole)
    print(*draft.written, sep="\n")
    for line in () if options.quiet else (f"{len(rows):,} cells {summary}.", *notes):
        print("scdha:", *line.split(), file=sys.stderr)


def _read_input(options: Namespace, notes: list[str]) -> AnnData:
    """The input, known to be savable. Options that name a renamed column follow it."""
    keys = [*options.batch_key, options.groupby]
    adata = read(options.input, options.genes_in, options.obs, keys, notes=notes)
    renamed = make_savable(adata, notes)
    options.batch_key = [renamed.get(key, key) for key in options.batch_key]
    options.groupby = renamed.get(options.groupby, options.groupby)
    check_room(options.output, adata)
    return adata


@contextmanager
def _noting_warnings(notes: list[str]) -> Iterator[None]:
    """Our tools' warnings point at their caller. Those of the libraries are not for this user."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    notes += [str(one.message) for one in caught if Path(one.filename).parent == _HERE]


def _reportable(adata: AnnData, new: list[str]) -> AnnData:
    """With the input's earlier results too, unless the `new` ones have outdated any of them."""
    with suppress(ValueError):
        read_results(adata)
        return adata
    fields = {field for name in new for field in results(adata)[name]["fields"]}
    part = some_cells(adata, np.arange(adata.n_obs))
    for slot in ("obs", "obsm", "uns"):
        for name in list(getattr(part, slot).keys()):
            ours = name.startswith(("dha", "X_dha")) or (slot == "uns" and name in results(adata))
            if ours and f"{slot}/{name}" not in fields:
                del getattr(part, slot)[name]
    return part


def _record(adata: AnnData, new: list[str], notes: list[str], empty: int) -> list[str]:
    """Add the command's own notes to the records of this run, and return all their notes."""
    if empty:
        notes = [*notes, f"Left {empty:,} empty cell(s) unassigned: no gene tells their type."]
    said = list(notes)
    for params in (adata.uns[name].get("params", {}) for name in new):
        said += params.get("notes", [])
        if "unit" in params and notes:  # it read the matrix
            params["notes"] = [*notes, *params.get("notes", [])]
        if "unit" in params and empty:
            params["left_out"] = {**params.get("left_out", {}), "empty_cells": empty}
    return list(dict.fromkeys(said))
