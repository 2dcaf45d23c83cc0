import os
from dataclasses import replace
from pathlib import Path

import anndata as ad
import pytest
from planted import counts

import scdha_scanpy as sd
from scdha_scanpy._core.embed import settings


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


@pytest.fixture(scope="session")
def _embedded():
    adata = counts()
    sd.tl.dha_embed(adata)
    return adata


@pytest.fixture
def embedded(_embedded):
    """Three planted types, after `dha_embed`."""
    return _embedded.copy()


@pytest.fixture
def brief_training(monkeypatch):
    """For tests of plumbing, where the quality of the model plays no part."""
    brief = replace(settings.DEFAULT, filter_steps=10, steps=30)
    monkeypatch.setattr(settings, "DEFAULT", brief)
