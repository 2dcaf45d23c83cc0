"""Files with every kind of result, written by version 0.2.0, open, plot and project."""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest

import scdha_scanpy as sd
from scdha_scanpy._results.provenance import is_current, results

FOLDER = Path(__file__).parent
PLOTS = {
    "dha": {"color": ["dha_cluster", "dha_cluster_confidence", "Gene0"]},
    "dha_filter": {},
    "dha_embed": {},
    "dha_cluster": {},
    "dha_agreement": {},
    "dha_pseudotime": {},
    "dha_stages": {"groupby": "label"},
    "dha_trends": {"genes": ["Gene0"]},
    "waveforms": {"key": "zscore"},
    "pca_embed": {},
    "pca_scree": {},
    "shallow_embed": {},
    "shallow_loss": {},
    "shallow_reconstructions": {},
    "compare_reductions": {},
}


@pytest.fixture
def cells():
    return ad.read_h5ad(FOLDER / "reference_0_2_0.h5ad")


@pytest.fixture
def query():
    return ad.read_h5ad(FOLDER / "query_0_2_0.h5ad")


def drawn(figure):
    return any(ax.has_data() for ax in figure.axes)


@pytest.mark.parametrize("reader", [ad.read_h5ad, ad.experimental.read_lazy])
def test_every_record_is_recognised_and_current(reader):
    cells = reader(FOLDER / "reference_0_2_0.h5ad")
    found = results(cells)
    assert {name: one["tool"] for name, one in found.items()} == {
        "dha_normalize": "pp.dha_normalize",
        "dha_filter": "tl.dha_filter",
        **dict.fromkeys(["dha", "paper"], "tl.dha_embed"),
        **dict.fromkeys(["dha_cluster", "dha_cluster_R", "consensus"], "tl.dha_cluster"),
        **dict.fromkeys(["dha_2d", "flat"], "tl.dha_layout"),
        "dha_pseudotime": "tl.dha_pseudotime",
        "pcs": "tl.pca_embed",
        "shallow": "tl.shallow_embed",
        "reductions": "tl.compare_reductions",
    }
    assert all(is_current(cells, one) for one in found.values())


@pytest.mark.parametrize("name", PLOTS)
def test_the_results_plot(cells, name):
    assert drawn(getattr(sd.pl, name)(cells, **PLOTS[name], return_fig=True))


def test_the_querys_results_and_other_keys_plot(cells, query):
    assert drawn(sd.pl.dha_project(query, cells, "dha_label", return_fig=True))
    assert drawn(sd.pl.dha_classify(query, "label", return_fig=True))
    assert drawn(sd.pl.dha_label_confidence(query, return_fig=True))
    assert drawn(sd.pl.dha_cluster(cells[::-2], key="consensus", return_fig=True))
    assert drawn(sd.pl.dha(cells[::-2], key="flat", return_fig=True))


def test_the_models_project_as_they_did(cells, query):
    again = sd.tl.dha_project(query, cells, copy=True)
    sd.tl.dha_project(again, cells, use_rep="X_paper", key_added="on_paper")
    for key, tolerance in {"X_dha_ref": 1e-4, "X_on_paper": 1e-4, "X_dha_ref_2d": 1e-2}.items():
        np.testing.assert_allclose(again.obsm[key], query.obsm[key], atol=tolerance)
    sd.tl.dha_classify(again, cells, "label", route="saved")
    assert list(again.obs["dha_label"]) == list(query.obs["label"])


@pytest.mark.usefixtures("brief_training")
def test_the_fields_are_replaced_by_their_own_functions_only(cells):
    with pytest.raises(ValueError, match=r"written by tl\.dha_layout"):
        sd.tl.dha_embed(cells, key_added="flat")
    sd.pp.dha_normalize(cells)
    sd.pp.zscore_rows(cells)
    sd.tl.pca_embed(cells)
    sd.tl.dha_embed(cells, key_added="paper")
    with pytest.raises(ValueError, match=r"Run `tl\.dha_layout` again"):
        sd.pl.dha(cells, key="flat")
    sd.tl.dha_layout(cells, use_rep="X_paper", key_added="flat")
    sd.tl.dha_cluster(cells, n_clusters=3, key_added="consensus")
    sd.tl.dha_pseudotime(cells, "type0", groupby="label")
    sd.pp.dha_neighbors(cells)
    assert cells.obs.groupby("label", observed=True)["consensus"].nunique().max() == 1
    assert all(is_current(cells, one) for one in results(cells).values())
