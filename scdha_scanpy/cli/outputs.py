"""Writing the command line's results: all files or none, and never over an input."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from anndata import AnnData

from .. import pl
from .._report import report
from .._results import keys as _keys
from .._results.registry import TOOLS
from .._results.tool import Figure, Tool
from .alongside import can_fork, forked
from .on_disk import copy_matrices, matrices_on_disk, stored_bytes, write_h5ad

Copied = Callable[[], Path | None]  # waits for a file from `copy_matrices`, if there is to be one

_REPORT = "report.html"
_TABLES_WRITTEN = "scdha_tables"  # an attribute of the .h5ad, so that --force removes just those
_FORMULA = r"^(?=\s*[=+\-@]|[\t\r\n'])"

SUBTYPE_MARKERS = replace(
    TOOLS["tl.dha_markers"],
    key=_keys.fine(_keys.MARKERS),
    figures={},
    tables={f"subtype_{name}": read for name, read in TOOLS["tl.dha_markers"].tables.items()},
)


def _beside(output: Path, ending: str) -> Path:
    return output.with_name(f"{output.stem}_{ending}")


def _all_outputs(output: Path, tools: Sequence[Tool]) -> list[Path]:
    """With an earlier run's tables and all figures, since they would pass for this run's."""
    endings = [_REPORT, "cells.csv", *(f"{name}.csv" for tool in tools for name in tool.tables)]
    endings += [f"{name}.png" for tool in TOOLS.values() for name in tool.figures]
    endings += _earlier_tables(output)
    return [output, *(_beside(output, ending) for ending in dict.fromkeys(endings))]


def _earlier_tables(output: Path) -> list[str]:
    """The endings of the tables that were written with the file now at `output`."""
    try:
        with h5py.File(output, locking=False) as file:
            listed, keys = file.attrs.get(_TABLES_WRITTEN), set(file.get("uns", ()))
    except OSError:
        return []
    return [
        f"{name}.csv"
        for tool in (*TOOLS.values(), SUBTYPE_MARKERS)
        for name in tool.tables
        if (tool.key in keys if listed is None else name in str(listed).split())  # 0.3.0 lists none
    ]


def check_outputs(output: Path, tools: Sequence[Tool], inputs: list[Path], force: bool) -> None:
    if output.suffix.lower() != ".h5ad":
        raise ValueError(f"--output must name an .h5ad file, such as {output / 'result.h5ad'}.")
    for path in _all_outputs(output, tools):
        for source in filter(Path.exists, inputs):
            inside = source.suffix == ".zarr" and path.resolve().is_relative_to(source.resolve())
            if inside or (path.exists() and path.samefile(source)):
                raise ValueError(
                    f"{path} would overwrite the input {source}. Choose another --output."
                )
        _check_free(path, force)
    try:
        tempfile.TemporaryFile(dir=_nearest_folder(output)).close()
    except OSError as error:
        raise _unwritten(output, error) from error


def _check_free(path: Path, force: bool) -> None:
    if path.is_dir() or (path.exists() and not force):
        remedy = "." if path.is_dir() else ", or pass --force."
        raise ValueError(f"{path} exists. Choose another --output{remedy}")


def check_room(output: Path, adata: AnnData) -> None:
    layers = [layer for name, layer in adata.layers.items() if name is not None]
    needed = sum(map(stored_bytes, [adata.X, adata.raw and adata.raw.X, *layers]))
    if needed > (free := shutil.disk_usage(_nearest_folder(output)).free):
        raise OSError(
            f"{output} needs over {needed / 2**20:,.0f} MiB, and its disk has {free / 2**20:,.0f} "
            "MiB free. Make room, or choose another --output."
        )


def _nearest_folder(output: Path) -> Path:
    return next(filter(Path.exists, output.absolute().parents))


def _unwritten(output: Path, error: OSError) -> OSError:
    cause = os.strerror(error.errno) if error.errno else error
    return OSError(
        f"{output} cannot be written ({cause}). Check the folder's permissions "
        "and free space, or choose another --output."
    )


def _as_text(values: pd.Series) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    if values.dtype.kind in "biufMm":
        return values.array
    codes, names = pd.factorize(values)
    names = pd.Series(names.map(str), dtype=object).replace(_FORMULA, "'", regex=True)
    return names.reindex(codes).to_numpy()


def _write_table(table: pd.DataFrame, path: Path) -> None:
    text = pd.DataFrame(dict(enumerate(_as_text(column) for _, column in table.items())))
    header = list(_as_text(pd.Series(table.columns, dtype=object)))
    text.to_csv(path, header=header, index=False, encoding="utf-8-sig")


def cell_table(adata: AnnData) -> pd.DataFrame:
    """The cells' names, `obs`, the map and the fates."""
    table = adata.obs.reset_index(drop=True)
    table.insert(0, "cell", adata.obs_names, allow_duplicates=True)
    if (key := _keys.obsm(_keys.LAYOUT)) in adata.obsm:
        table[[f"{_keys.LAYOUT}_x", f"{_keys.LAYOUT}_y"]] = adata.obsm[key]
    if (key := _keys.fates(_keys.PSEUDOTIME)) in adata.obsm:
        table[[f"{key}_{name}" for name in adata.obsm[key]]] = adata.obsm[key].to_numpy()
    return table


@dataclass(frozen=True)
class Draft:
    path: Path  # of the .h5ad, in a folder of its own
    written: list[Path] = field(default_factory=list)  # where the files went in the end
    tables: list[str] = field(default_factory=list)

    def figures(self, adata: AnnData, tools: Sequence[Tool]) -> list[Callable[[], None]]:
        """For each figure of `tools`, a function that adds it."""
        return [
            partial(self._add_figure, adata, name, wanted)
            for tool in tools
            for name, wanted in tool.figures.items()
            if wanted.when(adata.uns[tool.key])
        ]

    def _add_figure(self, adata: AnnData, name: str, wanted: Figure) -> None:
        import matplotlib.pyplot as plt

        figure = getattr(pl, wanted.plot)(adata, **wanted.options, return_fig=True)
        figure.savefig(_beside(self.path, f"{name}.png"), dpi=150, bbox_inches="tight")
        plt.close(figure)

    def add_report(self, adata: AnnData, **options: Any) -> None:
        report(adata, _beside(self.path, _REPORT), **options)

    def add_tables(self, adata: AnnData, tool: Tool) -> None:
        for name, read in tool.tables.items():
            if (table := read(adata.uns[tool.key])) is not None:
                _write_table(table, _beside(self.path, f"{name}.csv"))
                self.tables.append(name)

    def add_cell_table(self, adata: AnnData) -> None:
        _write_table(cell_table(adata), _beside(self.path, "cells.csv"))

    def add_cells(self, adata: AnnData, copied: Copied = lambda: None) -> None:
        if started := copied():
            started.replace(self.path)
        write_h5ad(adata, self.path, {_TABLES_WRITTEN: " ".join(self.tables)})


@contextmanager
def copying_matrices(adata: AnnData, output: Path) -> Iterator[Copied]:
    """Copy the matrices that are on disk while the body computes, which often leaves a core idle.

    If that fails, `Draft.add_cells` tries again, and reports the cause.
    """
    if not (matrices_on_disk(adata) and can_fork()):
        yield lambda: None
        return
    with tempfile.TemporaryDirectory(dir=_nearest_folder(output), prefix=".scdha") as folder:
        path = Path(folder, output.name)
        with forked(partial(copy_matrices, adata, path)) as succeeded:
            yield lambda: path if succeeded() else path.unlink(missing_ok=True)


@contextmanager
def draft_outputs(output: Path, tools: Sequence[Tool] = (), force: bool = False) -> Iterator[Draft]:
    """The files added to the draft are moved beside `output` once all of them are complete."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".scdha") as folder:
            yield (draft := Draft(Path(folder, output.name)))
            with _alone(output):
                paths = _all_outputs(output, tools)
                for path in paths:  # another run may have finished since they were checked
                    _check_free(path, force)
                for path in reversed(paths):
                    if Path(folder, path.name).exists():
                        draft.written.insert(0, Path(folder, path.name).replace(path))
                    else:
                        path.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritten(output, error) from error


@contextmanager
def _alone(output: Path) -> Iterator[None]:
    """Held only while files are moved, so that two runs' files never mix."""
    lock = output.with_name(f".{output.name}.lock")
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise ValueError(
            f"{lock} exists, so another run is writing {output}. Choose another --output, or "
            "delete that file if no run is."
        ) from None
    try:
        yield
    finally:
        lock.unlink()
