from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import counts
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin

import scdha_scanpy as sd
from scdha_scanpy._core.embed import settings

ROUTES = ["joint", "saved"]


@pytest.fixture
def query():
    return counts((40, 60, 50), seed=1, batch=3, depth=4000)


def accuracy(adata):
    return (adata.obs["dha_label"].astype(str) == adata.obs["label"].astype(str)).mean()


@pytest.mark.parametrize("route", ROUTES)
def test_labels_cross_batches_and_units(embedded, query, route):
    lengths = np.random.default_rng(0).uniform(0.5, 2, query.n_vars)
    query.X = query.X.toarray() / lengths * 37.7
    before = embedded.copy()
    sd.tl.dha_classify(query, embedded, "label", route=route)

    table = query.obsm["dha_label_probabilities"]
    assert accuracy(query) == 1
    np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(
        table.max(axis=1) * (1 - query.obs["dha_label_novelty"]),
        query.obs["dha_label_confidence"],
        rtol=1e-6,
    )
    assert query.uns["dha_label"]["params"]["unit"] == "linear"
    pd.testing.assert_frame_equal(embedded.obs, before.obs)
    assert embedded.uns.keys() == before.uns.keys()


@pytest.mark.parametrize("route", ROUTES)
def test_genes_match_by_any_name_in_any_order(embedded, query, route):
    expected = sd.tl.dha_classify(query, embedded, "label", route=route, copy=True)
    rng = np.random.default_rng(0)
    rows = rng.permutation(query.n_obs)
    query.var["feature_name"] = query.var_names.str.upper()
    query.var_names = [f"ENSG{i:011}.{i % 9}" for i in range(query.n_vars)]
    query = query[rows][:, rng.permutation(query.n_vars)].copy()

    sd.tl.dha_classify(query, embedded, "label", route=route)

    assert query.uns["dha_label"]["params"]["n_common_genes"] == 300
    for key in ("dha_label_confidence", "dha_label_novelty"):
        np.testing.assert_allclose(query.obs[key], expected.obs[key].iloc[rows], atol=2e-3)


def test_a_saved_model_knows_its_references_ensembl_ids(query):
    reference = counts()
    reference.var["gene_ids"] = [f"ENSMUSG{i:011}" for i in range(300)]
    sd.tl.dha_embed(reference)
    query.var_names = reference.var["gene_ids"].to_numpy() + ".4"
    sd.tl.dha_classify(query, reference[:, :0].copy(), "label")
    assert accuracy(query) == 1


@pytest.mark.parametrize("route", ROUTES)
def test_names_that_do_not_match_are_shown_from_both_sides(embedded, query, route):
    query.var_names = [f"probe{i}" for i in range(300)]
    with pytest.raises(ValueError, match=r"Only 0 .*'probe\d+'.*'Gene\d+'"):
        sd.tl.dha_classify(query, embedded, "label", route=route)
    assert list(query.obs) == ["label"]


@pytest.mark.parametrize("route", ROUTES)
def test_a_panel_is_labelled_and_one_too_small_does_not_blame_the_names(embedded, query, route):
    panel = query[:, ::5].copy()
    sd.tl.dha_classify(panel, embedded, "label", route=route)
    assert accuracy(panel) > 0.97
    with pytest.raises(ValueError, match=r"Only 20 genes .* query has 20 genes") as error:
        sd.tl.dha_classify(query[:, :20].copy(), embedded, "label", route=route)
    assert "name" not in str(error.value)


def numbered(adata, dropped, style, names):
    adata = adata[:, np.arange(adata.n_vars) != dropped].copy()
    symbols = {"symbol": ["SYM" + name[::-1] for name in adata.var_names]} if names else {}
    adata.var = pd.DataFrame(symbols, index=[style.format(i) for i in range(adata.n_vars)])
    return adata


@pytest.mark.parametrize("style", ["{}", "gene_{}"])
@pytest.mark.parametrize("names", [True, False])
@pytest.mark.usefixtures("brief_training")
def test_serial_numbers_give_way_to_names_or_are_refused(query, style, names):
    reference, query = numbered(counts(), 0, style, names), numbered(query, 290, style, names)
    sd.tl.dha_embed(reference)
    for route in ROUTES:
        if names:
            sd.tl.dha_classify(query, reference, "label", route=route)
            assert query.uns["dha_label"]["params"]["n_common_genes"] == 298
            assert accuracy(query) == 1
        else:
            with pytest.raises(ValueError, match="only number their genes"):
                sd.tl.dha_classify(query, reference, "label", route=route)


@pytest.mark.parametrize("dropped", [None, sparse.csr_matrix((180, 300))])
@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_a_reference_without_its_matrix_works_from_disk(embedded, query, tmp_path, dropped, suffix):
    expected = sd.tl.dha_project(query, embedded, copy=True).obsm["X_dha_ref"]
    embedded.X = dropped
    path = tmp_path / f"reference{suffix}"
    embedded.write_zarr(path) if suffix == ".zarr" else embedded.write_h5ad(path)

    for reference in (
        ad.io.read_zarr(path) if suffix == ".zarr" else ad.read_h5ad(path),
        ad.experimental.read_lazy(path),
    ):
        sd.tl.dha_project(query, reference)
        sd.tl.dha_classify(query, reference, "label")
        np.testing.assert_array_equal(query.obsm["X_dha_ref"], expected)
        assert query.uns["dha_label"]["params"]["route"] == "saved"
        assert accuracy(query) == 1


def test_a_reference_projects_onto_itself_and_its_map(embedded):
    sd.tl.dha_layout(embedded)
    query = counts()[:, 5:].copy()
    sd.tl.dha_project(query, embedded)
    for ours, theirs in (("X_dha_ref", "X_dha"), ("X_dha_ref_2d", "X_dha_2d")):
        error = np.linalg.norm(query.obsm[ours] - embedded.obsm[theirs], axis=1)
        assert error.mean() < 0.2 * np.sqrt(embedded.obsm[theirs].var(axis=0).sum())


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("format_version", lambda v: v + 1, "Upgrade"),
        ("basis", lambda v: v[1:], "damaged"),
        ("mean_weight", lambda v: v * 1.01, "damaged"),
        ("genes", lambda v: v[::-1], "damaged"),
        ("centre", lambda v: None, "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(embedded, query, part, change, cause):
    model = embedded.uns["dha"]["model"]
    model[part] = change(model[part])
    with pytest.raises(ValueError, match=cause):
        sd.tl.dha_project(query, embedded)


@pytest.mark.parametrize("transform", ["auto", "none"])
@pytest.mark.usefixtures("brief_training")
def test_logged_values_are_projected_as_the_model_read_them(transform):
    reference = counts()
    reference.X = reference.X.log1p()
    sd.tl.dha_embed(reference, transform=transform)
    query = sd.tl.dha_project(reference, reference, copy=True)
    assert np.corrcoef(query.obsm["X_dha_ref"].ravel(), query.obsm["X_dha"].ravel())[0, 1] > 0.99


def test_a_file_in_format_1_still_opens_and_projects():
    reference = ad.read_h5ad(Path(__file__).with_name("format_1.h5ad"))
    query = reference.copy()
    sd.tl.dha_project(query, reference)
    with pytest.warns(UserWarning, match="types that it lacks cannot be found"):
        sd.tl.dha_classify(query, reference, "label", route="saved")
    sd.tl.dha_cluster(reference, n_clusters=3, key_added="again")

    assert reference.uns["dha"]["model"]["format_version"] == 1
    assert (
        np.corrcoef(query.obsm["X_dha_ref"].ravel(), reference.obsm["X_dha"].ravel())[0, 1] > 0.99
    )
    assert accuracy(query) == 1
    assert list(reference.obs["again"]) == list(reference.obs["dha_cluster"])
    assert sd.pl.dha_pseudotime(reference, show=False).collections


@pytest.mark.parametrize("route", ROUTES)
def test_the_plain_vote_labels_and_still_finds_an_absent_type(embedded, query, route):
    reference = embedded[embedded.obs["label"] != "type2"].copy()
    sd.tl.dha_classify(query, reference, "label", route=route, refine=False)
    expected = query.obs["label"].astype(str).replace("type2", "Unknown")
    assert (query.obs["dha_label"].astype(str) == expected).mean() > 0.95
    assert not query.uns["dha_label"]["params"]["refine"]


def test_damaged_kept_cells_are_refused(embedded, query):
    embedded.uns["dha"]["kept_cells"]["levels"][7] += 1
    with pytest.raises(ValueError, match="damaged"):
        sd.tl.dha_classify(query, embedded, "label", route="saved")


@pytest.mark.parametrize("logged", ["reference", "query"])
def test_each_sides_unit_is_read_under_the_papers_preset(logged, monkeypatch):
    monkeypatch.setattr(settings, "EPOCH_STEPS", 5)
    plain = counts(depth=6000)
    logs = plain.copy()
    logs.X = sparse.csr_matrix(np.log1p(plain.X.toarray() / plain.X.sum(axis=1).A * 6000))
    reference, query = (logs, plain) if logged == "reference" else (plain, logs)
    sd.tl.dha_embed(reference, preset="paper")
    sd.tl.dha_project(query, reference)
    sd.tl.dha_classify(query, reference, "label", route="saved")
    assert (
        np.corrcoef(query.obsm["X_dha_ref"].ravel(), reference.obsm["X_dha"].ravel())[0, 1] > 0.999
    )
    assert accuracy(query) == 1


@pytest.mark.parametrize("route", ROUTES)
def test_small_classes_win_and_unlabelled_cells_do_not_vote(route, tmp_path):
    reference, query = counts((400, 100, 3)), counts((30, 30, 30), seed=1)
    names = {"type0": "NK/T", "type1": "B", "type2": "rare"}
    for adata in (reference, query):
        adata.obs["label"] = adata.obs["label"].cat.rename_categories(names)
    reference.obs.loc[reference.obs.index[reference.obs["label"] == "B"][10:], "label"] = np.nan
    sd.tl.dha_embed(reference)
    sd.tl.dha_classify(query, reference, "label", route=route)

    assert accuracy(query) == 1
    query.write_h5ad(tmp_path / "query.h5ad")
    assert list(ad.read_h5ad(tmp_path / "query.h5ad").obsm["dha_label_probabilities"]) == [
        "NK|T",
        "B",
        "rare",
    ]


@pytest.mark.parametrize("route", ROUTES)
def test_one_cell_is_labelled_and_an_empty_cell_is_not(embedded, query, route):
    assert accuracy(sd.tl.dha_classify(query[:1], embedded, "label", route=route, copy=True)) == 1
    query.X = query.X.toarray() * (np.arange(query.n_obs) > 0)[:, None]
    sd.tl.dha_classify(query, embedded, "label", route=route)
    assert list(query.obs["dha_label"].isna()) == [True] + [False] * 149
    assert query.obs["dha_label_novel"].iloc[0]


def test_majority_by_gives_a_group_its_commonest_label(embedded, query):
    query.obs["group"] = np.where(query.obs["label"] == "type2", "x", "y")
    sd.tl.dha_classify(query, embedded, "label", route="saved", majority_by="group")
    assert list(query.obs["dha_label"]) == list(
        query.obs["group"].map({"x": "type2", "y": "type1"})
    )


def test_umi_counts_label_read_counts(real):
    query = real("segerstolpe_part_sub")
    sd.tl.dha_classify(query, real("baron_human_quarter"), "label")
    assert accuracy(query) > 0.98


def test_a_missing_top_gene_does_not_mislabel_its_type_on_the_saved_route(real):
    cells = real("baron_human_quarter")
    inside = cells.obs["batch"] == "human2"
    reference, query = cells[~inside].copy(), cells[inside, cells.var_names != "SST"].copy()
    sd.tl.dha_embed(reference)
    sd.tl.dha_classify(query, reference, "label", route="saved")
    for kind in ("alpha", "beta", "delta"):
        assert (query.obs["dha_label"][query.obs["label"] == kind] == kind).mean() > 0.9


def test_a_saved_reference_labels_another_studys_gene_panel(real):
    reference, query = real("baron_human_quarter"), real("xin_part_sub")
    sd.tl.dha_embed(reference, write_layer=False)
    sd.tl.dha_classify(query, reference[:, :0].copy(), "label")
    assert query.uns["dha_label"]["params"]["route"] == "saved"
    assert accuracy(query) > 0.95

    sd.tl.dha_project(query, reference)
    assert query.uns["dha_ref"]["params"]["n_model_genes_found"] < 200
    assert (
        reference.obs["label"].to_numpy()[closest(query, reference)]
        == query.obs["label"].astype(str)
    ).mean() > 0.85


def closest(query, reference):
    return pairwise_distances_argmin(query.obsm["X_dha_ref"], reference.obsm["X_dha"])


def test_a_stimulated_type_spreads_over_its_control_cells_but_a_sorted_one_stays(real):
    cells = real("kang_ifnb")
    control, query = (cells[cells.obs["batch"] == name].copy() for name in ("CTRL", "STIM"))
    sd.tl.dha_embed(control, write_layer=False)
    sd.tl.dha_project(query, control)
    chosen = np.bincount(closest(query, control)[query.obs["label"] == "CD14 Mono"])
    assert chosen.max() < 0.1 * chosen.sum()

    alone = sd.tl.dha_project(control[control.obs["label"] == "CD4 Memory T"], control, copy=True)
    assert (control.obs["label"].to_numpy()[closest(alone, control)] == "CD4 Memory T").mean() > 0.8


def test_projection_needs_a_quarter_of_the_models_genes(embedded, query):
    sd.tl.dha_project(query[:, ::3].copy(), embedded)
    with pytest.raises(ValueError, match=r"75 are needed\. The query has 50 genes"):
        sd.tl.dha_project(query[:, ::6].copy(), embedded)
