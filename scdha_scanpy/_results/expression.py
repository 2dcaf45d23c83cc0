"""Opening the matrix from which genes are reported: as markers, in names and in plots."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from .._core.expression.gene_stats import GroupStats, group_stats, log_values
from .._core.expression.normalize import Scaling
from .._core.neighbors.graph import indicator
from .._input.batches import recorded_batch_keys
from .._input.source import Source, open_source
from . import keys as _keys
from .provenance import provenance_of, results

_UNIT_SAMPLE = 1_000  # cells; enough to tell the unit and the median depth


@dataclass(frozen=True)
class Summed:
    """The statistics of all genes' logs in groups of cells."""

    codes: np.ndarray  # each cell's group, or -1 if it was left out
    stats: GroupStats
    scaling: Scaling


@dataclass
class _Shared:
    sources: list[tuple[AnnData, dict[str, Any], Source]] = field(default_factory=list)
    passes: dict[Any, Summed] = field(default_factory=dict)


_shared: ContextVar[_Shared | None] = ContextVar("shared", default=None)


@contextmanager
def shared_statistics() -> Iterator[None]:
    """Let the calls inside share one sample and one pass of a matrix, which must not change."""
    token = _shared.set(_Shared())
    try:
        yield
    finally:
        _shared.reset(token)


def widen_statistics(is_read: np.ndarray) -> None:
    """From here on the shared matrix has more cells. `is_read` marks those that it had."""
    shared = _shared.get() or _Shared()
    shared.sources.clear()
    for key, summed in shared.passes.items():
        codes = np.full(len(is_read), -1)
        codes[is_read] = summed.codes
        shared.passes[key] = replace(summed, codes=codes)


def summed_before(source: Source, codes: np.ndarray, count: int) -> Summed | None:
    """What a shared pass knows of these `count` groups, if they are unions of its own.

    It may have left out more cells, and have scaled the rest to a slightly different depth.
    """
    known = (_shared.get() or _Shared()).passes.get(_pass_key(source))
    if known is None or len(known.codes) != len(codes):
        return None
    codes, parents = np.where(known.codes < 0, -1, codes), np.full(len(known.stats.sizes) + 1, -1)
    parents[known.codes] = codes
    if not np.array_equal(parents[known.codes], codes):
        return None
    stats = known.stats.merged(indicator(parents[:-1] + 1, count + 1)[1:])
    return Summed(codes, stats, known.scaling)


def log_stats(source: Source, codes: np.ndarray, count: int) -> GroupStats:
    """The statistics of all genes' logs in `count` groups. Cells with the code -1 are left out."""
    known, scaling = summed_before(source, codes, count), source.cells.read.scaling
    if known and known.scaling == scaling and np.array_equal(known.codes, codes):
        return known.stats
    stats = group_stats(source.matrix, partial(log_values, scaling=scaling), codes, count)
    (_shared.get() or _Shared()).passes[_pass_key(source)] = Summed(codes, stats, scaling)
    return stats


def _pass_key(source: Source) -> tuple[Any, ...]:
    read = source.cells.read
    return source.matrix.name, source.params["unit"], np.sort(read.columns).tobytes()


def open_expression(
    adata: AnnData,
    layer: str | None,
    use_raw: bool | None,
    transform: str = "auto",
    *,
    asked: Collection[str] = (),
    quiet: bool = False,
) -> Source:
    """The source, with the embedding's batches. `.raw` is taken if it has more genes than `X`.

    Columns in `asked` are kept even if they are not genes. Notes on the input are not printed
    if `quiet`, or if the embedding has printed them.
    """
    if layer is not None and f"layers/{layer}" in _model_layers(adata):
        raise ValueError(
            f"layers[{layer!r}] holds the values that the model saw, not expression. Pass the "
            "`layer` with counts or log-normalised values, or none."
        )
    if use_raw is None and layer is None and adata.raw is not None:
        use_raw = adata.raw.shape[1] > adata.n_vars or None
    embedded = provenance_of(adata, _keys.EMBED).get("tool") == "tl.dha_embed"
    batch_key = recorded_batch_keys(adata, adata.uns[_keys.EMBED]["params"]) if embedded else []
    reading: dict[str, Any] = {"layer": layer, "use_raw": use_raw, "transform": transform}
    reading |= {"batch_key": batch_key or None, "asked": list(asked), "quiet": quiet or embedded}
    opened = (_shared.get() or _Shared()).sources
    for cells, how, source in opened:
        if cells is adata and how == reading:
            return source
    source = open_source(adata, size=_UNIT_SAMPLE, seed=0, **reading)
    opened.append((adata, reading, source))
    return source


def _model_layers(adata: AnnData) -> set[str]:
    written = results(adata).values()
    return {str(name) for found in written for name in found.get("fields", ())}
