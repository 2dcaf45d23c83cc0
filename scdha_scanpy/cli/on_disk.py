"""Reading and writing a large .h5ad or .zarr with none of its matrices in memory.

anndata's backed mode loads every layer, and writes a matrix by loading it.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import zarr

from .._core.compute.runtime import progress, spans

_ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")
_SLAB_VALUES = 2**24


def open_on_disk(path: Path) -> ad.AnnData:
    """`X`, `raw.X` and the layers stay in the file; the rest is read."""

    def matrix(element: Any) -> Any:
        return element if hasattr(element, "shape") else ad.io.sparse_dataset(element)

    def parts(group: Any) -> dict[str, Any]:
        found = {name: ad.io.read_elem(group[name]) for name in _ANNOTATIONS if name in group}
        return {**found, "X": matrix(group["X"])} if "X" in group else found

    root: Any = zarr.open_group(path, mode="r") if path.is_dir() else h5py.File(path)
    layers = {name: matrix(root["layers"][name]) for name in root.get("layers") or ()}
    raw = parts(root["raw"]) if "raw/X" in root else None
    return ad.AnnData(**parts(root), layers=layers, raw=raw)


def write_h5ad(adata: ad.AnnData, path: Path) -> None:
    """As `adata.write_h5ad`, but matrices that are on disk are copied a slab at a time."""

    def write(
        usual: Callable[..., None], group: Any, name: str, element: Any, **options: Any
    ) -> None:
        if isinstance(element, ad.abc.CSRDataset | ad.abc.CSCDataset):
            _copy(element.group, group, name)
        elif isinstance(element, h5py.Dataset | zarr.Array):
            _copy(element, group, name)
        else:
            usual(group, name, element, dataset_kwargs=options["dataset_kwargs"])

    adata.strings_to_categoricals()
    with h5py.File(path, "w") as file:
        ad.experimental.write_dispatched(file, "/", adata, write)


def _copy(source: Any, group: h5py.Group, name: str) -> None:
    if hasattr(source, "shape"):
        target = group.create_dataset(name, source.shape, source.dtype)
        height = _SLAB_VALUES // math.prod(source.shape[1:])
        for rows in progress(spans(source.shape[0], height), "Writing"):
            target[rows] = source[rows]
    else:
        target = group.create_group(name)
        for part in source:
            _copy(source[part], target, part)
    target.attrs.update(source.attrs)
