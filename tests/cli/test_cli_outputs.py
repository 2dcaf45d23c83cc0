"""Several runs to one output."""

import os
import time
import tracemalloc
from functools import partial

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from planted import counts
from scipy import sparse

from scdha_scanpy._input.matrix import Matrix
from scdha_scanpy._results.provenance import claim
from scdha_scanpy._results.registry import TOOLS
from scdha_scanpy.cli.alongside import alongside
from scdha_scanpy.cli.outputs import check_outputs, draft_outputs
from scdha_scanpy.cli.subsets import put_back, some_cells

MARKERS = TOOLS["tl.dha_markers"]


def publish(output, cells, tools=(), force=False):
    adata = counts((cells,), genes=20)
    adata.uns["dha_markers"] = {"table": pd.DataFrame({"gene": ["a"]}), "flags": pd.DataFrame()}
    with draft_outputs(output, tools, force) as draft:
        for tool in tools:
            draft.add_tables(adata, tool)
        draft.add_cell_table(adata)
        draft.add_cells(adata)


def test_a_run_that_finishes_second_does_not_replace_the_first(tmp_path):
    check_outputs(output := tmp_path / "r.h5ad", [], [], False)
    publish(output, 3)
    with pytest.raises(ValueError, match=r"r\.h5ad exists"):
        publish(output, 5)
    assert ad.read_h5ad(output).n_obs == len(pd.read_csv(tmp_path / "r_cells.csv")) == 3
    assert {path.name for path in tmp_path.iterdir()} == {"r.h5ad", "r_cells.csv"}


def test_two_runs_do_not_move_their_files_at_once(tmp_path):
    (lock := tmp_path / ".r.h5ad.lock").touch()
    with pytest.raises(ValueError, match="another run is writing"):
        publish(tmp_path / "r.h5ad", 3, force=True)
    assert list(tmp_path.iterdir()) == [lock]


@pytest.mark.parametrize("from_0_3", [False, True])
def test_force_removes_the_earlier_tables_and_no_others(tmp_path, from_0_3):
    publish(output := tmp_path / "r.h5ad", 3, [MARKERS])
    if from_0_3:
        with h5py.File(output, "a") as file:
            del file.attrs["scdha_tables"]
    publish(output, 5, force=True)
    assert not (tmp_path / "r_markers.csv").exists()
    (tmp_path / "r_markers.csv").write_text("the user's")
    publish(output, 4, force=True)
    assert (tmp_path / "r_markers.csv").read_text() == "the user's"


@pytest.mark.parametrize("workers", [1, 2])
def test_work_alongside_is_complete_or_its_error_is_raised(tmp_path, monkeypatch, workers):
    monkeypatch.setattr("scdha_scanpy.cli.alongside.n_workers", lambda: workers)
    with alongside((tmp_path / "figure").touch):
        (tmp_path / "table").touch()
    assert {path.name for path in tmp_path.iterdir()} == {"figure", "table"}
    with pytest.raises(FileNotFoundError), alongside((tmp_path / "no" / "figure").touch):
        pass


def test_each_job_is_done_once_by_whichever_process_is_free(tmp_path, monkeypatch):
    def sign(number):
        time.sleep(0.05)
        (tmp_path / f"{number} {os.getpid()}").touch(exist_ok=False)

    monkeypatch.setattr("scdha_scanpy.cli.alongside.n_workers", lambda: 2)
    with alongside(*(partial(sign, number) for number in range(10))):
        pass
    numbers, signers = zip(*(path.name.split() for path in tmp_path.iterdir()), strict=True)
    assert sorted(map(int, numbers)) == list(range(10))
    assert str(os.getpid()) in signers


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_some_cells_of_a_large_matrix_are_read_from_it(monkeypatch, storage):
    monkeypatch.setattr("scdha_scanpy.cli.subsets._COPIED_VALUES", 0)
    adata = counts()
    values, rows = adata.X.toarray(), np.flatnonzero(np.arange(180) % 7)
    adata.X = storage(values)
    matrix = Matrix(some_cells(adata, rows).X, "X")
    assert not matrix.in_memory
    np.testing.assert_array_equal(matrix.stack(lambda block, _: block.toarray()), values[rows])
    np.testing.assert_array_equal(matrix.rows(np.array([9, 2])).toarray(), values[rows[[9, 2]]])


def test_large_latents_are_never_held_twice(monkeypatch):
    monkeypatch.setattr("scdha_scanpy.cli.subsets._SPILLED_BYTES", 0)
    monkeypatch.setattr("scdha_scanpy.cli.subsets._BLOCK_CELLS", 100)
    whole, rows = counts((2_000,), genes=20), np.arange(10, 2_000)
    tracemalloc.start()
    part = some_cells(whole, rows)
    claim(part, "tl.dha_layout", "dha_2d", False).write(
        {}, obsm={"X_dha_2d": np.ones((1_990, 500))}
    )
    tracemalloc.reset_peak()
    put_back(whole, part, rows, ["dha_2d"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        np.nansum(whole.obsm["X_dha_2d"][10:]) == np.nansum(whole.obsm["X_dha_2d"]) == 1_990 * 500
    )
    assert peak < 1.5 * whole.obsm["X_dha_2d"].nbytes
