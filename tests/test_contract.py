"""What every public `pp` and `tl` function promises, checked once for all of them."""

import inspect
import random
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anndata as ad
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import torch
from planted import counts
from scipy import sparse
from threadpoolctl import threadpool_info

import scdha_scanpy as sd
from scdha_scanpy._results.registry import TOOLS

FILTER = "var/dha_score var/dha_selected layers/dha uns/dha_filter"
LABEL = "obs/dha_label obs/dha_label_confidence obs/dha_label_novel obs/dha_label_novelty"
LABEL += " obs/dha_label_unknown"
TIME = "obs/dha_pseudotime obs/dha_pseudotime_branch"
CLUSTER = "obs/dha_cluster obs/dha_cluster_fine obs/dha_cluster_confidence"
WRITES = {
    "dha_quality": "obs/dha_quality obs/dha_quality_doublet uns/dha_quality",
    "dha_normalize": "layers/dha uns/dha_normalize",
    "dha_neighbors": "obsp/distances obsp/connectivities uns/neighbors",
    "zscore_rows": "layers/zscore uns/zscore",
    "dha_filter": FILTER,
    "dha_embed": f"{FILTER} obsm/X_dha uns/dha",
    "dha_cluster": f"{CLUSTER} uns/dha_cluster",
    "dha_markers": "uns/dha_markers",
    "dha_annotate": "obs/dha_type obs/dha_type_id uns/dha_type",
    "dha_compare": "uns/dha_compare",
    "dha_layout": "obsm/X_dha_2d uns/dha_2d",
    "dha_pseudotime": f"{TIME} obsm/dha_pseudotime_fates uns/dha_pseudotime",
    "dha_trends": "uns/dha_trends",
    "dha_classify": f"{LABEL} obsm/dha_label_probabilities uns/dha_label",
    "dha_project": "obsm/X_dha_ref obs/dha_ref_space uns/dha_ref",
    "pca_embed": "obsm/X_pcs uns/pcs",
    "shallow_embed": "obsm/X_shallow uns/shallow",
    "compare_reductions": "uns/reductions",
}
ON_EMBEDDING = {"dha_neighbors", "dha_cluster", "dha_layout", "dha_pseudotime"}
SLOTS = ("obs", "var", "obsm", "obsp", "layers", "uns")

pytestmark = pytest.mark.usefixtures("brief_training")


@pytest.fixture(params=WRITES)
def name(request):
    return request.param


@pytest.fixture
def call(name, embedded):
    arguments = {
        "dha_pseudotime": {"root": "type0", "groupby": "label"},
        "dha_classify": {"reference": embedded, "label_key": "label"},
        "dha_markers": {"groupby": "label"},
        "dha_annotate": {"markers": {"T": ["Gene0", "Gene1"], "B": "Gene15"}, "groupby": "label"},
        "dha_compare": {"condition_key": "condition", "sample_key": "sample", "groupby": "label"},
        "dha_project": {"reference": embedded},
        "shallow_embed": {"epochs": 2},
        "compare_reductions": {"label_key": "label", "methods": ["pca"], "seeds": [0]},
    }.get(name, {})
    function = getattr(sd.pp if name in sd.pp.__all__ else sd.tl, name)
    return lambda adata, **options: function(adata, **arguments, **options)


@pytest.fixture
def adata(name, embedded):
    if name == "dha_trends":
        return sd.tl.dha_pseudotime(embedded, "type0", groupby="label", copy=True)
    if name == "dha_compare":
        cells, samples = counts(seed=1), np.arange(180) % 6
        cells.obs["sample"] = pd.Categorical(samples.astype(str))
        cells.obs["condition"] = pd.Categorical(np.where(samples % 2, "b", "a"))
        return cells
    return embedded.copy() if name in ON_EMBEDDING else counts(seed=1)


def fields(adata):
    found = {
        f"{slot}/{key}": getattr(adata, slot)[key] for slot in SLOTS for key in getattr(adata, slot)
    }
    return {key: value for key, value in found.items() if key != "layers/None"}


def assert_same(ours, theirs):
    if isinstance(ours, Mapping | pd.DataFrame):
        assert set(ours) == set(theirs)
        for key in set(ours) - {"seconds"}:
            assert_same(ours[key], theirs[key])
    elif isinstance(ours, np.ndarray) and ours.dtype.names:  # NaN in a record equals nothing
        assert_same(pd.DataFrame(ours), pd.DataFrame(theirs))
    elif isinstance(ours, pd.Series):  # and so does a missing category
        assert list(ours.isna()) == list(theirs.isna())
        np.testing.assert_array_equal(ours.dropna(), theirs.dropna())
    elif sparse.issparse(ours):
        assert (ours != theirs).nnz == 0
    else:
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs))


def global_state():
    threads = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    numpy_state = np.random.get_state()[1:3]  # noqa: NPY002
    generators = (random.getstate(), str(numpy_state), torch.get_rng_state().tolist())
    return threads, (generators, torch.get_num_threads(), str(dict.items(mpl.rcParams)))


def test_every_public_function_is_covered():
    assert set(WRITES) == {*sd.pp.__all__, *sd.tl.__all__}


def test_the_registry_knows_the_function_its_fields_and_its_plots(name):
    module = "pp" if name in sd.pp.__all__ else "tl"
    tool = TOOLS[f"{module}.{name}"]
    default = inspect.signature(getattr(getattr(sd, module), name)).parameters["key_added"].default
    assert default in (None, tool.key)
    assert set(WRITES[name].split()) <= set(tool.claims(tool.key))
    assert all(figure.plot in sd.pl.__all__ for figure in tool.figures.values())


@pytest.mark.parametrize("module", [sd.pp, sd.tl, sd.pl])
def test_signatures_follow_scanpy(module):
    for function in (getattr(module, name) for name in module.__all__):
        parameters = inspect.signature(function).parameters
        assert sum(p.kind is not p.KEYWORD_ONLY for p in parameters.values()) <= 3
        assert ({"ax", "show", "return_fig"} if module is sd.pl else {"key_added", "copy"}) <= set(
            parameters
        )
        assert "rng" not in parameters or parameters["rng"].default == 0


def test_a_call_writes_its_fields_repeats_and_survives_a_file(name, call, adata, tmp_path):
    adata.X.data.flags.writeable = False
    before, (threads, state) = adata.copy(), global_state()

    annotated = call(adata, copy=True)
    assert_same(fields(adata), fields(before))
    assert call(adata) is None

    assert set(fields(adata)) - set(fields(before)) == set(WRITES[name].split())
    assert_same(adata.X, before.X)
    assert_same(fields(adata), fields(annotated))
    assert global_state()[1] == state
    assert threads.items() <= global_state()[0].items()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata.write_zarr(tmp_path / "cells.zarr")
    assert_same(fields(adata), fields(ad.read_h5ad(tmp_path / "cells.h5ad")))
    assert_same(fields(adata), fields(ad.read_zarr(tmp_path / "cells.zarr")))


def test_key_added_names_every_field_and_old_colours_go(name, call, adata):
    adata.uns["mine_colors"] = ["red"]
    before = set(fields(adata))
    call(adata, key_added="mine")
    added = set(fields(adata)) - before
    assert len(added) == len(WRITES[name].split())
    assert all("mine" in key for key in added)
    assert ("mine_colors" in adata.uns) == ("mine" not in adata.obs)


def plant(adata, field):
    """Give the user a field of this name."""
    slot, key = field.split("/")
    shapes = {"obs": adata.n_obs, "var": adata.n_vars, "obsm": (adata.n_obs, 2), "uns": 1}
    shapes |= {"layers": adata.shape, "obsp": (adata.n_obs, adata.n_obs)}
    getattr(adata, slot)[key] = np.full(shapes[slot], 7.0)


def test_a_call_refuses_at_once_to_replace_the_users_fields(name, call, adata, monkeypatch):
    added = set(fields(call(adata, key_added="mine", copy=True))) - set(fields(adata))
    monkeypatch.delattr("scdha_scanpy._input.matrix.Matrix.map")
    for field in added - {"obsp/mine_distances", "obsp/mine_connectivities"}:
        own = adata.copy()
        plant(own, field)
        before = fields(own.copy())
        with pytest.raises(ValueError, match=rf"{field.split('/')[1]}'\] is not from.*key_added"):
            call(own, key_added="mine")
        assert_same(fields(own), before)


def test_a_call_refuses_to_replace_another_functions_result(name, call, adata):
    other = sd.tl.shallow_embed if name == "pca_embed" else sd.tl.pca_embed
    record = next(f for f in WRITES[name].split()[::-1] if f.startswith("uns/"))
    other(adata, key_added=record.removeprefix("uns/"))
    with pytest.raises(ValueError, match=f"was written by tl.{other.__name__}"):
        call(adata)


@pytest.mark.parametrize("uns_merge", [None, "same"])
def test_a_call_replaces_its_own_fields_also_after_concat(name, call, adata, uns_merge):
    call(adata)
    halves = [adata[:100], adata[100:]]
    joined = ad.concat(halves, merge="same", uns_merge=uns_merge, pairwise=True)
    if name in ON_EMBEDDING:
        joined.uns["dha"] = adata.uns["dha"]
    if name == "dha_trends":
        joined.uns["dha_pseudotime"] = adata.uns["dha_pseudotime"]
    call(joined)
    for field in WRITES[name].split():
        assert_same(fields(joined)[field], fields(adata)[field])
    record = joined.uns[WRITES[name].split()[-1].removeprefix("uns/")]["provenance"]
    assert record["tool"].endswith(name)
    assert set(record["fields"]) == set(WRITES[name].split())


def test_a_view_becomes_its_own_object_and_spares_its_parent(name, call, adata):
    before, view = fields(adata.copy()), adata[10:]
    call(view)
    assert not view.is_view
    assert set(WRITES[name].split()) <= set(fields(view))
    assert_same(fields(adata), before)


def test_bad_input_leaves_the_anndata_as_it_was(name, call, adata):
    with pytest.raises(ValueError, match="no cells"):
        call(adata[:0].copy())
    with pytest.raises(ValueError, match="slash"):
        call(adata, key_added="NK/T")
    (adata.obsm["X_dha"] if name in ON_EMBEDDING else adata.X.data)[7] = np.nan
    before = set(fields(adata))
    with pytest.raises(ValueError, match=r"NaN|finite"):
        call(adata)
    assert set(fields(adata)) == before


def test_twin_cells_twin_genes_and_lazy_files_work(name, call, adata, tmp_path):
    rows, columns = np.arange(200) % 150, np.arange(310) % 300
    with pytest.warns(UserWarning, match="not unique"):
        adata = adata[rows][:, columns].copy()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    call(adata)
    for key in set(WRITES[name].split()) & {
        "obsm/X_dha",
        "obsm/X_dha_ref",
        "obs/dha_label",
        "obs/dha_cluster",
    }:
        values = np.asarray(fields(adata)[key])
        assert (values[:50] == values[150:]).all() or np.allclose(
            values[:50], values[150:], atol=1e-5
        )
    if name not in ("dha_normalize", "zscore_rows"):  # their results are as large as the matrix
        lazy = ad.experimental.read_lazy(tmp_path / "cells.h5ad")
        call(lazy)
        assert WRITES[name].split()[-1].removeprefix("uns/") in lazy.uns


@contextmanager
def unusual_state():
    """Settings that another library, or the user, may have left switched on."""
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.device("meta"), torch.autocast("cpu"):
            yield
    finally:
        assert torch.get_default_dtype() == torch.float64
        torch.set_default_dtype(torch.float32)


def test_torchs_state_and_the_calling_thread_change_nothing(name, call, adata):
    expected = fields(call(adata, copy=True))
    with unusual_state():
        assert_same(fields(call(adata, copy=True)), expected)
    with ThreadPoolExecutor(1) as pool:
        assert_same(fields(pool.submit(call, adata, copy=True).result()), expected)


FORMS = {
    "negative strides": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "column order": np.asfortranarray,
    "float64": lambda array: array.astype(np.float64),
    "big-endian": lambda array: array.astype(">f4"),
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "sparse": sparse.csc_array,
}


def test_any_form_of_array_gives_the_same_result(name, call, adata):
    expected = fields(call(adata, copy=True))
    for form in FORMS.values():
        other = adata.copy()
        if name in ON_EMBEDDING:
            other.obsm["X_dha"] = form(adata.obsm["X_dha"])
        else:
            other.X = None
            other.X = form(adata.X.toarray())
        call(other)
        for field in WRITES[name].split():
            if not field.startswith("layers/"):  # they follow the matrix's form
                assert_same(fields(other)[field], expected[field])


def test_ctrl_c_leaves_the_anndata_and_the_threads_as_they_were(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("scdha_scanpy._core.embed.model.Encode.__call__", interrupt)
    adata, threads = counts((2000, 1000)), torch.get_num_threads()
    with pytest.raises(KeyboardInterrupt):
        sd.tl.dha_embed(adata)
    assert set(fields(adata)) == {"obs/label"}
    assert torch.get_num_threads() == threads


def test_work_that_cannot_fit_is_refused_before_training(monkeypatch):
    monkeypatch.setattr("scdha_scanpy._core.compute.memory.free_memory", lambda: 1000)
    monkeypatch.delattr("scdha_scanpy._core.expression.gene_filter.score_genes")
    with pytest.raises(MemoryError, match=r"GiB.*fewer cells"):
        sd.tl.dha_embed(counts())


def test_importing_loads_nothing_heavy():
    code = "import sys, scdha_scanpy as sd; sd.pp, sd.tl, sd.pl; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "scanpy", "matplotlib", "sklearn"} & set(loaded.stdout.split())
