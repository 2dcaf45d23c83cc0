"""Reading the files that the command line takes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from .._core.compute.memory import require_memory
from .._input.hdf5 import Vector
from .._input.tables import ENDINGS
from .annotations import read_annotations
from .expression_table import read_expression_table
from .on_disk import JOIN_ON_DISK, open_on_disk
from .tenx import read_h5, read_matrix_market

_CONTAINERS = {".h5": "a 10x .h5 file", ".h5ad": "an .h5ad file", ".zarr": "an AnnData .zarr"}
_LAZY_BYTES = 2**29  # the matrices of larger files stay on disk


def read(
    path: Path,
    genes_in: str | None,
    obs: Path | None,
    keys: Iterable[str | None] = (),
    prefix: str = "",
    notes: list[str] | None = None,
    lazy: bool = True,
) -> ad.AnnData:
    """`keys` are the columns that the job needs; `prefix` starts the options named in errors.

    What the user should know about the reading is added to `notes`. If `lazy`, the matrices of
    a large file stay on disk.
    """
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    notes = [] if notes is None else notes
    adata = _read_matrix(path, genes_in, f"--{prefix}genes-in", notes, lazy)
    if obs is not None:
        add_annotations(adata, obs, filter(None, keys))
    return adata


def add_annotations(
    adata: ad.AnnData, path: Path, keys: Iterable[str], needed: np.ndarray | None = None
) -> None:
    """The table must list all cells, or those that are `needed`."""
    cells = pd.Index(adata.obs_names)
    table = read_annotations(path, cells, keys, None if needed is None else cells[needed])
    for name in table.columns:
        adata.obs[name] = table[name].array


def _read_matrix(
    path: Path, genes_in: str | None, option: str, notes: list[str], lazy: bool
) -> ad.AnnData:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in ENDINGS and path.is_file():
        return read_expression_table(path, genes_in, option, notes)
    if kind == ".mtx" or (path.is_dir() and kind != ".zarr"):
        return read_matrix_market(path)
    if kind not in _CONTAINERS:
        raise ValueError(
            f"{path} is not a known format. Use .h5ad, .zarr, 10x .h5 or folder, CSV, TSV or .xlsx."
        )
    try:
        if kind == ".h5":
            return read_h5(path)
        size = sum(part.stat().st_size for part in (path, *path.rglob("*")))
        if lazy and size > _LAZY_BYTES:
            return open_on_disk(path)
        require_memory(size, f"Reading {path}", JOIN_ON_DISK)
        return _read_h5ad(path) if kind == ".h5ad" else ad.read_zarr(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} cannot be read as {_CONTAINERS[kind]} ({error}). Export it again."
        ) from error


def _read_h5ad(path: Path) -> ad.AnnData:
    """As `anndata.read_h5ad`, but a gzipped file's sparse matrices are inflated on all cores."""

    def read(usual: Callable[..., Any], name: str, element: Any, *, iospec: Any) -> Any:
        if iospec.encoding_type not in ("csr_matrix", "csc_matrix"):
            return usual(element)
        parts = tuple(Vector(element[part]).whole() for part in ("data", "indices", "indptr"))
        return getattr(sparse, iospec.encoding_type)(parts, tuple(element.attrs["shape"]))

    with h5py.File(path) as file:
        is_gzipped = getattr(file.get("X/data"), "compression", None) == "gzip"
        if is_gzipped and "encoding-type" in file.attrs:  # older files need anndata's own care
            return ad.experimental.read_dispatched(file, read)
    return ad.read_h5ad(path)
