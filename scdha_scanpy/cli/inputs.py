"""From the command's inputs to one checked AnnData, with its samples' and cells' columns."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import pp
from .._core.compute.runtime import meanwhile, progress
from .._input.fields import read_column
from .._results import keys as _keys
from .._results.provenance import results
from .design import check_design, needed_columns
from .earlier import keep_clusters
from .files import add_annotations, read
from .join import join_samples
from .outputs import check_room
from .quality import called, forget_check, join_checks
from .samples import Sample
from .savable import make_savable
from .sheet import read_sheet, spellings, with_quantities
from .subsets import some_cells

_SAMPLE, _INPUT = "sample", "input"  # the second, where the inputs' own samples are asked for
_SHOWN_COLUMNS = 8  # of a sheet, by which the report's map can be coloured
# Each empty row of the output takes 0.6 kB of missing values, and a raw matrix has millions.
_MAX_EMPTY_ROWS = 200_000


def read_inputs(samples: Sequence[Sample], options: Namespace, notes: list[str]) -> AnnData:
    """Known to be savable. `options` gets the columns that name the samples and the batches."""
    if len(samples) > 1:
        return _read_several(samples, options, notes)
    (sample,), keys = samples, needed_columns(options)
    if sample.path != sample.asked:
        notes.append(f"Read {sample.path}.")
    adata = read(sample.path, options.genes_in, None, notes=notes)
    keep_clusters(adata, options, notes)
    # A table of cells need not list the empty barcodes, unless it tells their samples.
    grouped = bool(options.sample_key or options.batch_key or options.samples)
    if options.obs and grouped:
        add_annotations(adata, options.obs, keys)
    if options.samples:
        _add_sheet_by_column(adata, sample, options, notes)
    elif not options.sample_key and len(options.batch_key) == 1:
        options.sample_key = options.batch_key[0]
    _prepare(adata, options, notes)
    check_design(adata.obs, options, options.sample_key)
    if not options.kept:
        _check(adata, options, options.sample_key or options.batch_key or None)
    if options.obs and not grouped:
        add_annotations(adata, options.obs, keys, ~called(adata, "empty"))
        _prepare(adata, options, notes)
    if called(adata, "empty").sum() <= _MAX_EMPTY_ROWS:
        return adata
    notes.append(_dropped(called(adata, "empty").sum()))
    return _without_empty(adata)


def _read_several(samples: Sequence[Sample], options: Namespace, notes: list[str]) -> AnnData:
    sheet = None
    if options.samples:
        sheet = _sheet({sample.name: spellings(sample) for sample in samples}, options, notes)
        design = sheet if _SAMPLE in sheet else sheet.assign(**{_SAMPLE: sheet.index})
        if set(design.columns).issuperset(needed_columns(options)):
            check_design(design, options, options.sample_key or _SAMPLE)
    parts, empty = {}, 0
    for sample, part in zip(samples, _read_ahead(samples, options, notes), strict=True):
        if sample.path != sample.asked and _keys.EMBED in results(part):
            raise ValueError(
                f"{sample.path} holds results, so it may not be a sample. Move it out of "
                f"{sample.asked}, or name the samples one by one."
            )
        try:
            _check(part, options, None)
        except (KeyError, ValueError) as error:
            raise ValueError(f"In {sample.path}: {error.args[0]}") from error
        parts[sample.name] = part
        if (empty := empty + called(part, "empty").sum()) > _MAX_EMPTY_ROWS:
            parts = {name: _without_empty(part) for name, part in parts.items()}
    if empty > _MAX_EMPTY_ROWS:
        notes.append(_dropped(empty))
    own = options.sample_key == _SAMPLE and all(_SAMPLE in part.obs for part in parts.values())
    key, options.sample_key = _INPUT if own else _SAMPLE, options.sample_key or _SAMPLE
    adata = join_samples(parts, key, notes)
    if not options.keep_all:
        join_checks(adata, parts, key)
    if options.obs:
        add_annotations(adata, options.obs, needed_columns(options), ~called(adata, "empty"))
    if sheet is not None:
        _add_sheet(adata, sheet, adata.obs[key])
    _prepare(adata, options, notes)
    check_design(adata.obs[~called(adata, "empty")], options, options.sample_key)
    return adata


def _read_ahead(
    samples: Sequence[Sample], options: Namespace, notes: list[str]
) -> Iterator[AnnData]:
    """Each sample is read while the one before it is checked."""
    reads = [
        partial(read, s.path, options.genes_in, None, notes=notes, lazy=False) for s in samples
    ]
    part = reads[0]()
    for following in progress(reads[1:], "Reading samples"):
        with meanwhile(following) as result:
            yield part
            part = result()
    yield part


def _check(adata: AnnData, options: Namespace, sample_key: str | list[str] | None) -> None:
    if options.keep_all:
        forget_check(adata)
    else:
        pp.dha_quality(adata, sample_key=sample_key, layer=options.layer, rng=options.seed)


def _without_empty(adata: AnnData) -> AnnData:
    if len(rows := np.flatnonzero(~called(adata, "empty"))) == adata.n_obs:
        return adata
    cells = some_cells(adata, rows, copy=True)
    cells.varm, cells.varp = dict(adata.varm), dict(adata.varp)
    cells.obsp = {name: graph[rows][:, rows] for name, graph in adata.obsp.items()}
    return cells


def _dropped(count: int) -> str:
    return f"The {count:,} empty barcodes are too many to keep rows in the output."


def _sheet(samples: dict[str, set[str]], options: Namespace, notes: list[str]) -> pd.DataFrame:
    sheet = read_sheet(options.samples, samples, needed_columns(options))
    options.sheet_columns = [name for name in sheet if sheet[name].nunique() > 1][:_SHOWN_COLUMNS]
    return with_quantities(sheet, options.covariates, notes)


def _add_sheet_by_column(
    adata: AnnData, sample: Sample, options: Namespace, notes: list[str]
) -> None:
    """One input: the sheet lists the samples of one of its columns, or else the input itself."""
    if not options.sample_key and len(options.batch_key) == 1 and options.batch_key[0] in adata.obs:
        options.sample_key = options.batch_key[0]
    if not options.sample_key and _SAMPLE not in adata.obs:
        adata.obs[_SAMPLE] = pd.Categorical.from_codes(np.zeros(adata.n_obs, int), [sample.name])
    options.sample_key = options.sample_key or _SAMPLE
    column = read_column(adata, options.sample_key).astype("category")
    column = column.cat.remove_unused_categories().cat.rename_categories(str)
    names = {
        name: spellings(sample) if name == sample.name else {name} for name in column.cat.categories
    }
    _add_sheet(adata, _sheet(names, options, notes), column)


def _add_sheet(adata: AnnData, sheet: pd.DataFrame, samples: pd.Series) -> None:
    rows = sheet.loc[samples.cat.categories].reset_index(drop=True).reindex(samples.cat.codes)
    for name, column in rows.items():
        adata.obs[name] = column.values


def _prepare(adata: AnnData, options: Namespace, notes: list[str]) -> None:
    """Options that name a column follow it, if it must be renamed to be saved."""
    renamed = make_savable(adata, notes)
    if options.sample_key and not (options.batch_key or options.no_batches):
        options.batch_key = [options.sample_key]
    for option in ("batch_key", "covariates", "sheet_columns"):
        setattr(options, option, [renamed.get(key, key) for key in getattr(options, option)])
    for option in ("groupby", "sample_key", "compare"):
        setattr(options, option, renamed.get(key := getattr(options, option), key))
    check_room(options.output, adata)
