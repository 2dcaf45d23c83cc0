"""Writing the command line's results: all files or none, and never over an input."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from .._adata import keys as _keys
from .on_disk import write_h5ad

_FIGURES = ("map", "evidence", "confidence", "pseudotime")
_FORMULA = r"^(?=\s*[=+\-@]|[\t\r\n'])"


def _beside(output: Path, ending: str) -> Path:
    return output.with_name(f"{output.stem}_{ending}")


def _all_outputs(output: Path) -> list[Path]:
    return [output, _beside(output, "cells.csv"), *(_beside(output, f"{n}.png") for n in _FIGURES)]


def check_outputs(output: Path, inputs: list[Path], force: bool) -> None:
    if output.suffix.lower() != ".h5ad":
        raise ValueError(f"--output must name an .h5ad file, such as {output / 'result.h5ad'}.")
    for path in _all_outputs(output):
        for source in filter(Path.exists, inputs):
            inside = source.suffix == ".zarr" and path.resolve().is_relative_to(source.resolve())
            if inside or (path.exists() and path.samefile(source)):
                raise ValueError(
                    f"{path} would overwrite the input {source}. Choose another --output."
                )
        if path.is_dir() or (path.exists() and not force):
            remedy = "." if path.is_dir() else ", or pass --force."
            raise FileExistsError(f"{path} exists. Choose another --output{remedy}")


def cell_table(adata: AnnData) -> pd.DataFrame:
    """`obs` and the map. Text that a spreadsheet would run as a formula gets an apostrophe."""

    def as_text(values: pd.Series) -> pd.Series:
        if values.dtype.kind in "biufMm":
            return values
        codes, names = pd.factorize(values)
        names = pd.Series(names.map(str), dtype=object).replace(_FORMULA, "'", regex=True)
        return names.reindex(codes)

    table = adata.obs.copy()
    if (key := _keys.obsm(_keys.LAYOUT)) in adata.obsm:
        table[[f"{_keys.LAYOUT}_x", f"{_keys.LAYOUT}_y"]] = adata.obsm[key]
    table = pd.DataFrame({name: as_text(table[name]).to_numpy() for name in table.columns})
    table.columns = as_text(pd.Series(table.columns, dtype=object))
    return table.set_axis(as_text(adata.obs_names.to_series()).to_numpy()).rename_axis("cell")


def write_outputs(
    adata: AnnData, output: Path, figures: Mapping[str, Callable[..., Any]]
) -> list[Path]:
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".scdha") as folder:
        draft = Path(folder, output.name)
        cell_table(adata).to_csv(_beside(draft, "cells.csv"), encoding="utf-8-sig")
        for name, draw in figures.items():
            import matplotlib.pyplot as plt

            figure = draw(adata=adata, return_fig=True)
            figure.savefig(_beside(draft, f"{name}.png"), dpi=150, bbox_inches="tight")
            plt.close(figure)
        write_h5ad(adata, draft)
        written = [path for path in _all_outputs(output) if Path(folder, path.name).exists()]
        for path in reversed(_all_outputs(output)):
            if path in written:
                Path(folder, path.name).replace(path)
            else:
                path.unlink(missing_ok=True)  # an earlier run's figure would pass for this one's
    return written
