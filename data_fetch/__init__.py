"""Public data sets, downloaded and written as labelled .h5ad: `python -m data_fetch --list`."""

from .catalogue import CATALOGUE, TABLE_1, Dataset
from .store import FetchError, data_folder, fetch, mismatch

__all__ = ["CATALOGUE", "TABLE_1", "Dataset", "FetchError", "data_folder", "fetch", "mismatch"]
