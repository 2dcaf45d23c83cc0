"""Download public data sets and write each as a labelled .h5ad."""

import argparse
import sys
from collections.abc import Sequence

import anndata as ad
import h5py
import pandas as pd
import pooch

from . import CATALOGUE, FetchError, data_folder, fetch, mismatch


def main(argv: Sequence[str] | None = None) -> int:
    """Return 1 if a set failed or differs from its published size, and otherwise 0."""
    parser = argparse.ArgumentParser(prog="python -m data_fetch", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="sets to fetch")
    parser.add_argument("--list", action="store_true", help="show the catalogue")
    parser.add_argument("--folder", help="the data folder (default: $SCDHA_DATA, else ./data)")
    parser.add_argument("--mirror", metavar="URL", help="address of a copy of a raw/ folder")
    parser.add_argument("--force", action="store_true", help="rebuild an .h5ad that exists")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.names if name not in CATALOGUE]:
        parser.error(f"no set is called {unknown[0]!r}; choose from {', '.join(CATALOGUE)}")
    if options.list:
        print(_listing(options.folder))
    elif not options.names:
        parser.error("name a set, or pass --list to see them")

    pooch.get_logger().setLevel("WARNING")
    status = 0
    for name in options.names:
        try:
            path = fetch(name, options.folder, mirror=options.mirror, force=options.force)
            print(path)
            with h5py.File(path) as file:
                obs = ad.io.read_elem(file["obs"])
            if "label" not in obs:
                raise FetchError(f"{path} has no obs['label']. Rebuild it with --force.")
            problem = mismatch(CATALOGUE[name], obs["label"])
        except (FetchError, MemoryError) as error:
            problem = str(error) or "too little memory is free to read it"
        except OSError as error:
            problem = f"{error}. Choose another --folder, or rebuild a damaged file with --force."
        if problem:
            print(f"{name}: {problem}", file=sys.stderr)
            status = 1
    return status


def _listing(folder: str | None) -> str:
    columns = ["study", "tissue", "cells", "classes", "accession"]
    table = pd.DataFrame(map(vars, CATALOGUE.values()), list(CATALOGUE))[columns]
    here = [(data_folder(folder) / f"{name}.h5ad").exists() for name in CATALOGUE]
    return table.assign(fetched=["yes" if found else "no" for found in here]).to_string()


if __name__ == "__main__":
    sys.exit(main())
