import os
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from distributed import Client, LocalCluster
from planted import counts

import scdha_scanpy as sd
from scdha_scanpy._core.compute.runtime import n_workers

pytestmark = pytest.mark.usefixtures("brief_training")


def test_workers_give_the_in_memory_result_even_if_one_dies(tmp_path):
    adata, path = counts((500, 300, 200)), tmp_path / "cells.h5ad"
    adata.write_h5ad(path)
    sd.tl.dha_embed(adata)
    lazy = ad.experimental.read_lazy(path)

    def logged(block, block_id=None):
        """Record who reads each block. Midway through the last pass, the reader dies once."""
        log = Path(tmp_path, f"block{block_id[0]}")
        with log.open("a") as file:
            print(os.getpid(), file=file)
        if block_id[0] == 5 and len(log.read_text().split()) == 2:
            Path(tmp_path, "died").touch()
            os._exit(1)
        return block

    lazy.X = lazy.X.rechunk((100, -1)).map_blocks(logged, meta=lazy.X._meta)
    cores = n_workers()
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster):
        sd.tl.dha_embed(lazy)

    readers = {int(pid) for log in tmp_path.glob("block*") for pid in log.read_text().split()}
    assert n_workers() == cores  # although the cluster has set OMP_NUM_THREADS here
    assert (tmp_path / "died").exists()
    assert len(readers) >= 2
    assert os.getpid() not in readers
    np.testing.assert_allclose(lazy.obsm["X_dha"], adata.obsm["X_dha"], atol=1e-5)
