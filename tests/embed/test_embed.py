from dataclasses import replace

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
import torch
from planted import ari, counts
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

import scdha_scanpy as sd
from scdha_scanpy._core.embed import settings


def test_the_filter_finds_planted_markers():
    adata = counts(genes=1000)
    sd.tl.dha_filter(adata, n_top_genes=45)

    assert adata.var["dha_selected"].iloc[:45].all()
    assert adata.var["dha_score"].between(0, 1).all()
    assert set(adata.layers["dha"].indices) == set(range(45))
    assert set(adata.uns["dha_filter"]["genes"]) == set(adata.var_names[:45])


def test_training_lowers_the_loss_and_parts_the_types(embedded):
    losses = embedded.uns["dha"]["losses"]
    assert (losses[-20:].mean(axis=0) < losses[:5].mean(axis=0) / 2).all()
    assert silhouette_score(embedded.obsm["X_dha"], embedded.obs["label"]) > 0.6


def test_euclidean_distance_is_the_members_mean_pearson_distance(embedded):
    members = embedded.uns["dha"]["params"]["n_members"]
    pearson = [pdist(z, "correlation") for z in np.split(embedded.obsm["X_dha"], members, axis=1)]
    squared = pdist(embedded.obsm["X_dha"], "sqeuclidean")
    np.testing.assert_allclose(squared, 2 * members * np.mean(pearson, axis=0), atol=1e-4)


def test_the_papers_preset_recovers_planted_types():
    adata = counts(genes=100)
    sd.tl.dha_embed(adata, preset="paper")
    sd.tl.dha_cluster(adata)

    assert adata.obsm["X_dha"].shape == (180, 9 * 15)
    assert adata.uns["dha_cluster"]["params"]["method"] == "spectral"
    assert ari(adata) == 1


@pytest.mark.usefixtures("brief_training")
def test_the_order_of_genes_and_cells_changes_nothing():
    adata, rng = counts(), np.random.default_rng(0)
    adata.var_names = [*adata.var_names[:-2], "twin", "twin"]
    rows = rng.permutation(adata.n_obs)
    mixed = adata[rows][:, rng.permutation(adata.n_vars)].copy()
    for one in (adata, mixed):
        sd.tl.dha_embed(one)
        sd.tl.dha_cluster(one)

    np.testing.assert_allclose(mixed.obsm["X_dha"], adata.obsm["X_dha"][rows], atol=1e-5)
    assert list(mixed.obs["dha_cluster"]) == list(adata.obs["dha_cluster"].iloc[rows])


@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("change", ["nothing", "cells", "genes", "layer", "batch", "values"])
def test_a_selection_is_reused_only_on_the_same_inputs(change):
    adata = counts()
    adata.layers["copy"] = adata.X.copy()
    sd.tl.dha_filter(adata, n_top_genes=40)
    adata = {"cells": adata[1:], "genes": adata[:, 1:]}.get(change, adata).copy()
    if change == "values":
        adata.X = counts(seed=1).X

    sd.tl.dha_embed(
        adata, **{"layer": {"layer": "copy"}, "batch": {"batch_key": "label"}}.get(change, {})
    )

    assert (len(adata.uns["dha"]["model"]["genes"]) == 40) == (change == "nothing")


@pytest.mark.usefixtures("brief_training")
def test_an_earlier_embedding_does_not_change_the_next():
    fresh, used = counts(), counts()
    sd.tl.dha_embed(used, rng=5)
    first = used.obsm["X_dha"]
    for adata in (fresh, used):
        sd.tl.dha_embed(adata)
    np.testing.assert_array_equal(used.obsm["X_dha"], fresh.obsm["X_dha"])
    assert not np.allclose(first, used.obsm["X_dha"])


@pytest.mark.usefixtures("brief_training")
def test_mask_var_fixes_the_genes():
    adata = counts()
    adata.var["mine"] = np.arange(300) % 7 == 0
    sd.tl.dha_embed(adata, mask_var="mine")
    assert set(adata.uns["dha"]["model"]["genes"]) == set(adata.var_names[::7])


@pytest.mark.parametrize("shape", [{"sizes": (5, 5)}, {"genes": 50}])
def test_ten_cells_or_fifty_genes_work(shape):
    adata = counts(**shape)
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    assert ari(adata) == 1


@pytest.mark.parametrize(
    ("where", "value", "cause"),
    [
        ((3, 4), np.nan, "NaN"),
        ((3, 4), np.inf, "infinite"),
        (3, 0, "'cell0_3'.*all zero"),
        (3, 2, "constant"),
        ((3, 4), -1, "negative"),
    ],
)
def test_bad_values_are_named_and_nothing_is_written(where, value, cause):
    adata = counts()
    adata.X = adata.X.toarray()
    adata.X[where] = value
    with pytest.raises(ValueError, match=cause):
        sd.tl.dha_embed(adata)
    assert not adata.uns
    assert not adata.obsm
    assert adata.var.empty


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (1, {}, "1 cell"),
        (9, {"layer": "count"}, "no 'count'"),
        (9, {"use_raw": True}, "raw is empty"),
        (9, {"preset": "fast"}, "preset"),
        (9, {"device": "gpu"}, "device"),
        (9, {"batch_key": "labl"}, "Did you mean 'label'"),
        (9, {"batch_key": "gaps"}, "no value for 1 cell"),
    ],
)
def test_bad_arguments_are_named(rows, options, cause):
    adata = counts()[:rows].copy()
    adata.obs["gaps"] = [None, *"a" * (rows - 1)]
    with pytest.raises((ValueError, KeyError), match=cause):
        sd.tl.dha_embed(adata, **options)


def test_batches_mix_and_a_type_of_one_batch_stays_apart():
    parts = {
        "a": counts((150, 100, 0), batch=1),
        "b": counts((80, 80, 60), seed=1, batch=2, depth=4000),
    }
    adata = ad.concat({**parts, "one": counts((1, 0, 0), seed=2)}, label="batch")
    plain = sd.tl.dha_embed(adata, copy=True)
    sd.tl.dha_embed(adata, batch_key="batch")
    sd.tl.dha_cluster(adata)

    def mixing(one):
        index = NearestNeighbors(n_neighbors=15).fit(one.obsm["X_dha"]).kneighbors()[1]
        batch = one.obs["batch"].to_numpy()
        return (batch[index] != batch[:, None])[one.obs["label"] != "type2"].mean()

    assert ari(adata) > 0.98
    assert mixing(plain) < 0.05 < 0.3 < mixing(adata)


def test_a_rare_type_survives_sampling(monkeypatch):
    monkeypatch.setattr(settings, "DEFAULT", replace(settings.DEFAULT, pool=1000, unusual=200))
    adata = counts((7000, 3000, 20))
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)

    assert (
        adata.obs["label"].iloc[adata.uns["dha_filter"]["unusual_cells"]] == "type2"
    ).sum() >= 15
    assert ari(adata) == 1


def test_scanpy_cannot_change_our_thread_count_nor_we_its(embedded):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        sd.tl.dha_cluster(embedded)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_the_usual_scanpy_object():
    adata = sc.datasets.pbmc68k_reduced()
    adata = adata[:, :300].copy()
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    adata.obs["label"] = adata.obs["bulk_labels"]

    assert len(adata.uns["dha_filter"]["genes"]) == 765
    assert adata.var["dha_selected"].all()
    assert ari(adata) > 0.45


@pytest.mark.parametrize(("name", "least"), [("pollen", 0.85), ("baron_mouse", 0.8), ("deng", 0.8)])
def test_real_cell_types(real, name, least):
    adata = real(name)
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    assert ari(adata) > least


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu():
    cpu, gpu = (sd.tl.dha_embed(counts(), device=device, copy=True) for device in ("cpu", "cuda"))
    sd.tl.dha_cluster(gpu, device="cuda")
    assert np.corrcoef(pdist(cpu.obsm["X_dha"]), pdist(gpu.obsm["X_dha"]))[0, 1] > 0.99
    assert ari(gpu) == 1
