"""From the catalogue to the data folder: download, label, check and write."""

import os
import sys
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pooch
from anndata import AnnData

from scdha_scanpy._core.compute.memory import require_memory
from scdha_scanpy._input.source import DECLARED_TRANSFORM

from .catalogue import CATALOGUE, Dataset

# What parsers raise on a file that is cut short, or is not what its name says.
_UNREADABLE = (ValueError, LookupError, EOFError, OSError, NotImplementedError, zlib.error)


class FetchError(Exception):
    """A set could not be fetched. The message gives the cause and the remedy."""


def data_folder(folder: str | Path | None = None) -> Path:
    """`folder`, else `$SCDHA_DATA`, else `./data`."""
    return Path(folder or os.environ.get("SCDHA_DATA") or "data").expanduser()


def fetch(
    name: str, folder: str | Path | None = None, *, mirror: str | None = None, force: bool = False
) -> Path:
    """The path of `<folder>/<name>.h5ad`, which is built unless it exists and `force` is off.

    Published files are kept under `<folder>/raw`. `mirror` is the address of a copy of that
    folder, used in place of the publishers.
    """
    if name not in CATALOGUE:
        raise FetchError(f"No set is called {name!r}. `python -m data_fetch --list` names them.")
    entry, folder = CATALOGUE[name], data_folder(folder)
    target = folder / f"{name}.h5ad"
    if target.exists() and not force:
        return target
    require_memory(entry.memory, f"Reading {name}", "Fetch it on a larger machine, and copy it.")
    paths = [
        _download([f"{mirror.rstrip('/')}/{file}"] if mirror else addresses, folder / "raw" / file)
        for file, addresses in entry.files.items()
    ]
    try:
        adata = _annotate(entry.read(paths), entry)
    except _UNREADABLE as error:
        raise FetchError(
            f"Could not read {os.path.commonpath(paths)}: {error}. Delete it to download it again."
        ) from error
    with tempfile.TemporaryDirectory(prefix=".partial", dir=folder) as scratch:
        adata.write_h5ad(Path(scratch, target.name), compression="gzip")
        Path(scratch, target.name).replace(target)
    return target


def mismatch(entry: Dataset, labels: pd.Series) -> str | None:
    """How these labels differ from the published numbers of cells and classes, if they do."""
    if (len(labels), labels.nunique()) == (entry.cells, entry.classes):
        return None
    return (
        f"found {len(labels):,} cells in {labels.nunique()} classes, "
        f"but {entry.cells:,} cells in {entry.classes} classes were published"
    )


def _download(addresses: Sequence[str], path: Path) -> Path:
    # pooch streams to a temporary name, and renames only a whole file.
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**16)
    failures = []
    for address in addresses:
        try:
            pooch.retrieve(address, None, path.name, path.parent, downloader=downloader)
        except OSError as error:  # which the errors of requests are too
            failures.append(f"{address} ({error})")
        else:
            return path
    raise FetchError(
        f"Could not download {' or '.join(failures)}. Check the connection and that the folder "
        f"can be written, then try again; or save the file yourself as {path}."
    )


def _annotate(adata: AnnData, entry: Dataset) -> AnnData:
    adata = adata[~adata.obs["label"].isin(entry.dropped)].copy()
    obs = adata.obs
    obs["label"] = obs["label"].astype(object).map(str, na_action="ignore").astype("category")
    if entry.stages:
        ranks = {stage: rank for rank, stage in enumerate(entry.stages)}
        obs["stage"] = obs["label"].astype(object).map(ranks)
    if entry.donor_in_name or entry.donor in obs:
        donors = obs.get(entry.donor, obs.index.str.extract(r"^([^-._]+)", expand=False))
        obs = obs.rename(columns={"batch": "published_batch"})
        adata.obs = obs.assign(batch=pd.Categorical(donors))
    adata.uns["source"] = f"{entry.study}, {entry.accession}"
    adata.uns["addresses"] = [address for some in entry.files.values() for address in some]
    if adata.uns.get("assay") and adata.X.min() < 0:
        adata.uns[DECLARED_TRANSFORM] = "none"  # Patel published only logs, centred for each gene
    return adata
