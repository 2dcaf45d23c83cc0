"""One run of the command: check, read, compute, write and sum up."""

import sys
from argparse import Namespace

from anndata import AnnData

from .._adata.provenance import results
from .._core.compute import runtime
from .commands import COMMANDS, reading
from .empty import filled_rows, put_back, some_cells
from .files import read
from .outputs import check_outputs, check_room, draft_outputs
from .savable import make_savable


def run(options: Namespace) -> None:
    inputs = [options.input, options.obs, options.reference, options.reference_obs, options.markers]
    check_outputs(options.output, [path for path in inputs if path], options.force)
    with runtime.options(threads=options.threads, bars=not options.quiet, messages=False):
        notes: list[str] = []
        keys = [*options.batch_key, options.groupby]
        whole = read(options.input, options.genes_in, options.obs, keys, notes=notes)
        renamed = make_savable(whole, notes)
        options.batch_key = [renamed.get(key, key) for key in options.batch_key]
        options.groupby = renamed.get(options.groupby, options.groupby)
        check_room(options.output, whole)

        rows = filled_rows(whole, **reading(options))
        empty = whole.n_obs - len(rows)
        adata = some_cells(whole, rows) if empty else whole
        earlier = dict(adata.uns)
        findings = COMMANDS[options.command](adata, options)
        new = [name for name in results(adata) if adata.uns[name] is not earlier.get(name)]
        notes = _record(adata, new, notes, empty)

        with draft_outputs(options.output) as draft:
            draft.add_figures(adata, {} if options.no_figures else findings.figures)
            draft.add_tables(findings.tables)
            if empty:
                put_back(whole, adata, rows, new)
            draft.add_cells(whole)
    print(*draft.written, sep="\n")
    for line in () if options.quiet else (f"{len(rows):,} cells {findings.summary}.", *notes):
        print("scdha:", line, file=sys.stderr)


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
