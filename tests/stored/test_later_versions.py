"""Files with every kind of result, written by 0.3.0 and later, open, plot, project and label."""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from test_version_0_2_0 import PLOTS, drawn

import scdha_scanpy as sd
from scdha_scanpy._results.provenance import is_current, results

FOLDER = Path(__file__).parent
NEW_PLOTS = {"dha_markers": {}, "dha_tree": {}, "dha_fates": {}, "dha_trends": {}}
TOOLS = {"0_3_0": 16, "0_4_0": 18}  # all that each version had


@pytest.fixture(params=TOOLS)
def version(request):
    return request.param


@pytest.fixture
def cells(version):
    return ad.read_h5ad(FOLDER / f"reference_{version}.h5ad")


@pytest.fixture
def query(version):
    return ad.read_h5ad(FOLDER / f"query_{version}.h5ad")


@pytest.mark.parametrize("reader", [ad.read_h5ad, ad.experimental.read_lazy])
def test_every_record_is_recognised_and_current(reader, version):
    tools = set()
    for name in ("reference", "query"):
        adata = reader(FOLDER / f"{name}_{version}.h5ad")
        assert all(is_current(adata, one) for one in results(adata).values())
        tools |= {one["tool"] for one in results(adata).values()}
    assert len(tools) == TOOLS[version]


@pytest.mark.parametrize("name", PLOTS | NEW_PLOTS)
def test_the_results_plot(cells, name):
    assert drawn(getattr(sd.pl, name)(cells, **(PLOTS | NEW_PLOTS)[name], return_fig=True))


def test_the_querys_results_plot(cells, query):
    assert drawn(sd.pl.dha_project(query, cells, "dha_label", return_fig=True))
    assert drawn(sd.pl.dha_classify(query, "label", return_fig=True))
    assert drawn(sd.pl.dha_label_confidence(query, key="saved", return_fig=True))


def test_the_markers_and_names_are_read_and_reported(cells, query, tmp_path):
    top = sc.get.rank_genes_groups_df(cells, "type1", key="by_label")["names"].head(8)
    assert set(top) == {f"Gene{i}" for i in range(8, 16)}
    page = sd.report(cells, tmp_path / "cells.html").read_text(encoding="utf-8")
    assert all(f"kind{kind}" in page for kind in range(3))
    assert "Unknown" in sd.report(query, tmp_path / "query.html").read_text(encoding="utf-8")


def test_the_models_project_as_they_did(cells, query):
    again = sd.tl.dha_project(query, cells, copy=True)
    sd.tl.dha_project(again, cells, use_rep="X_paper", key_added="on_paper")
    for key, tolerance in {"X_dha_ref": 1e-4, "X_on_paper": 1e-4, "X_dha_ref_2d": 1e-2}.items():
        np.testing.assert_allclose(again.obsm[key], query.obsm[key], atol=tolerance)


def test_the_kept_cells_label_a_query_with_no_matrix(cells, query):
    cells.X = None
    sd.tl.dha_classify(query, cells, "label")
    truth = query.obs["label"].astype(str).replace("type3", "Unknown")
    assert query.uns["dha_label"]["params"]["refine"]
    assert list(query.obs["dha_label"]) == list(truth)


@pytest.mark.usefixtures("brief_training")
def test_the_stored_embedding_serves_new_calls(cells):
    sd.tl.dha_cluster(cells, n_clusters=3)
    assert cells.obs.groupby("label", observed=True)["dha_cluster"].nunique().max() == 1
    sd.tl.dha_markers(cells)
    sd.tl.dha_trends(cells)
    sd.tl.dha_embed(cells)
    assert is_current(cells, results(cells)["dha"])


@pytest.mark.parametrize("name", ["dha_quality", "dha_compare"])
def test_the_tools_of_0_4_0_plot(name):
    cells = ad.read_h5ad(FOLDER / "reference_0_4_0.h5ad")
    assert drawn(getattr(sd.pl, name)(cells, return_fig=True))


def test_a_model_with_parts_projects_as_it_did():
    atlas = ad.read_h5ad(FOLDER / "atlas_0_4_0.h5ad")
    new = ad.read_h5ad(FOLDER / "newcomers_0_4_0.h5ad")
    again = sd.tl.dha_project(new, atlas, copy=True)
    np.testing.assert_allclose(again.obsm["X_dha_ref"], new.obsm["X_dha_ref"], atol=1e-4)
