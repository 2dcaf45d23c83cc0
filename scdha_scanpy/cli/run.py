"""One run of the command: check, read, compute, write and sum up."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from .._core.compute import runtime
from .._report.genes import read_gene_names
from .._report.results import OutOfDate
from .._results import keys as _keys
from .._results.expression import shared_statistics, widen_statistics
from .._results.provenance import results
from .alongside import alongside
from .commands import COMMANDS, common, compare, reading
from .earlier import placed_rows
from .inputs import read_inputs
from .options import as_options
from .outputs import Draft, check_outputs, copying_matrices, draft_outputs
from .quality import called, is_checked, quality_summary
from .samples import find_samples
from .set_aside import extend_results
from .subsets import filled_rows, put_back, some_cells
from .summaries import batches

_HERE = Path(__file__).parent


@shared_statistics()  # the names, the markers and the report then sum the genes once
def run(options: Namespace) -> None:
    command, samples = COMMANDS[options.command], find_samples(options.input, options.output)
    tools = [tool for tool in command.tools if options.compare or tool.key != _keys.COMPARE]
    tables = [options.obs, options.samples, options.markers, options.names, options.reference_obs]
    inputs = [*(sample.path for sample in samples), options.reference, *tables]
    check_outputs(options.output, tools, list(filter(None, inputs)), options.force)
    settings = runtime.options(threads=options.threads, bars=not options.quiet, messages=False)
    with settings, ExitStack() as stack:
        notes: list[str] = []
        whole = read_inputs(samples, options, notes)
        if isinstance(genes := _report_genes(options), list):
            read_gene_names(whole, None).require(genes, "in --report-genes, but is not a gene")
        copied = stack.enter_context(copying_matrices(whole, options.output))
        with _noting_warnings(notes):
            adata, rows, new = _analyse_cells(whole, options, notes)
        empty = whole.n_obs - len(rows)
        checked = [_keys.QUALITY] * is_checked(adata)
        first, *lines = command.summary(adata, new)
        among = f" of {len(samples):,} samples" * (len(samples) > 1)
        lines = [
            f"{len(rows):,} cells{among} {first}",
            *quality_summary(adata),
            *batches(adata, new),
            *lines,
        ]
        lines += _record(adata, [*checked, *new], notes, empty)

        ran = [tool for tool in tools if tool.key in (*checked, *new)]
        with draft_outputs(options.output, tools, options.force) as draft:
            figures = draft.figures(adata, [] if options.no_figures else ran)
            cell_table = partial(draft.add_cell_table, whole)
            with alongside(*figures, *[cell_table] * (not empty)):
                for tool in ran:
                    draft.add_tables(adata, tool)
                if not options.no_report:
                    title = (options.output if among else options.input[0].resolve()).name
                    page = {"title": title, "color": options.sheet_columns, "genes": genes}
                    _add_report(draft, adata, [*checked, *new], page)
                if not empty:
                    draft.add_cells(whole, copied)
            if empty:  # only now, since this may take arrays that the figures need
                put_back(whole, adata, rows, new)
                with alongside(cell_table):
                    draft.add_cells(whole, copied)
    print(*draft.written, sep="\n")
    for line in () if options.quiet else lines:
        print("scdha:", *as_options(line).split(), file=sys.stderr)


def _analyse_cells(
    whole: AnnData, options: Namespace, notes: list[str]
) -> tuple[AnnData, np.ndarray, list[str]]:
    """The barcodes that are cells, their rows, and the names of their new results."""
    if options.kept:
        return _analyse(whole, np.flatnonzero(placed_rows(whole)), options, notes)
    rows = np.flatnonzero(~called(whole, "empty"))
    if not called(whole, "ok").any():
        raise ValueError(
            f"No usable cell was found. {' '.join(quality_summary(whole)[:1])} Check the input "
            "and `layer`, or pass --keep-all."
        )
    if is_checked(whole):
        try:
            return _analyse(whole, rows, options, notes)
        except ValueError:
            # The tools refuse constant cells. They are too rare to search every matrix for.
            filled = np.intersect1d(rows, filled_rows(whole, **reading(options)))
            if len(filled) == len(rows):
                raise
    else:
        filled = filled_rows(whole, **reading(options))
    return _analyse(whole, filled, options, notes)


def _analyse(
    whole: AnnData, rows: np.ndarray, options: Namespace, notes: list[str]
) -> tuple[AnnData, np.ndarray, list[str]]:
    command = COMMANDS[options.command]
    cells = whole if len(rows) == whole.n_obs else some_cells(whole, rows)
    is_good = called(cells, "ok") if command.embeds else np.ones(len(rows), bool)
    for name in [*options.root, *(options.terminals or ())]:
        if name in whole.obs_names and name not in cells.obs_names:
            raise ValueError(f"The cell {name!r} is empty, so it has no place. Name another.")
        named = np.asarray(cells.obs_names == name)
        if options.groupby in cells.obs:
            named = named | np.asarray(cells.obs[options.groupby].astype(str) == name)
        if not is_good[named].any():  # what the user names takes part, whatever its call
            is_good = is_good | named
    good = cells if is_good.all() else some_cells(cells, np.flatnonzero(is_good))
    earlier = {name: value for name, value in good.uns.items() if name not in options.kept}

    def new(adata: AnnData) -> list[str]:
        return [name for name in results(adata) if adata.uns[name] is not earlier.get(name)]

    command.work(good, options, notes)
    if good is not cells:
        widen_statistics(is_good)
        extend_results(cells, good, is_good, new(good), **reading(options), **common(options))
        notes.append(
            f"{np.sum(~is_good):,} damaged cell(s) and doublet(s) shaped neither the model nor the "
            "genes, and took their results from their neighbours."
        )
    del good
    compare(cells, options, new(cells))
    return cells, rows, new(cells)


def _report_genes(options: Namespace) -> str | list[str] | None:
    genes = [gene for words in options.report_genes for gene in words.replace(",", " ").split()]
    return {(): None, ("markers",): "markers", ("none",): []}.get(tuple(genes), genes)


@contextmanager
def _noting_warnings(notes: list[str]) -> Iterator[None]:
    """Our tools' warnings point at their caller. Those of the libraries are not for this user."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    notes += [str(one.message) for one in caught if Path(one.filename).parent == _HERE]


def _add_report(draft: Draft, adata: AnnData, new: list[str], page: dict[str, Any]) -> None:
    """With the input's earlier results too, unless the `new` ones have outdated any of them."""
    with suppress(OutOfDate):
        return draft.add_report(adata, **page)
    fields = {field for name in new for field in results(adata)[name]["fields"]}
    part = some_cells(adata, np.arange(adata.n_obs))
    for slot in ("obs", "obsm", "uns"):
        for name in list(getattr(part, slot).keys()):
            ours = name.startswith(("dha", "X_dha")) or (slot == "uns" and name in results(adata))
            if ours and f"{slot}/{name}" not in fields:
                del getattr(part, slot)[name]
    draft.add_report(part, **page)


def _record(adata: AnnData, new: list[str], notes: list[str], empty: int) -> list[str]:
    """Add the command's own notes to the records of this run, and return all their notes."""
    if empty:
        notes = [*notes, f"Left {empty:,} empty cell(s) unassigned."]
    said = list(notes)
    for params in (adata.uns[name].get("params", {}) for name in new):
        said.extend(params.get("notes", []))
        if "unit" in params and notes:  # it read the matrix
            params["notes"] = list(dict.fromkeys([*notes, *params.get("notes", [])]))
        if "unit" in params and empty:
            params["left_out"] = {**params.get("left_out", {}), "empty_cells": empty}
    return list(dict.fromkeys(said))
