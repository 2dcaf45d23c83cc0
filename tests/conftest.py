import os
from pathlib import Path

import anndata as ad
import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("SCDHA_DATA")
    if not folder:
        pytest.skip("SCDHA_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def real(data_folder):
    """Open a real labelled set by name."""
    return lambda name: ad.read_h5ad(data_folder / f"{name}.h5ad")
