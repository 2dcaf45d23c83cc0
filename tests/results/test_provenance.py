"""What the provenance record protects, beyond the promises that the contract suite checks."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import counts

import scdha_scanpy as sd
from scdha_scanpy._results.hashes import row_tags
from scdha_scanpy._results.provenance import current, results

pytestmark = pytest.mark.usefixtures("brief_training")


def without_uns(adata):
    return ad.concat([adata[:100], adata[100:]], merge="same")


def test_a_tag_follows_its_row_and_notices_any_value():
    points = np.random.default_rng(0).normal(size=(5_000, 40)).astype(np.float32)
    tags = row_tags(points)
    assert (row_tags(points[::-1]) == tags[::-1]).all()
    for column in range(40):
        changed = points[:50].copy()
        changed[:, column] = np.nextafter(changed[:, column], np.float32(9))
        assert (row_tags(changed) != tags[:50]).all()


@pytest.mark.parametrize("own", [np.arange(3), "lab", {"tool": "mine", "key": 1, "fields": 3}])
def test_the_users_own_provenance_entries_are_not_taken_for_ours(own):
    adata = counts()
    adata.uns["notes"] = {"provenance": own}
    sd.pp.zscore_rows(adata)
    assert list(results(adata)) == ["zscore"]


def test_counts_are_kept_even_when_no_layer_would_be_written():
    adata = counts()
    adata.layers["counts"] = adata.X.copy()
    with pytest.raises(ValueError, match=r"layers\['counts'\] is not from"):
        sd.tl.dha_embed(adata, key_added="counts", write_layer=False)
    assert (adata.layers["counts"] != adata.X).nnz == 0


def test_a_field_that_the_user_adds_later_is_theirs():
    adata = counts()
    sd.tl.dha_embed(adata, key_added="first", write_layer=False)
    adata.layers["first"] = adata.X.copy()
    with pytest.raises(ValueError, match=r"layers\['first'\]"):
        sd.tl.dha_embed(adata, key_added="first")


def test_scanpys_graph_is_replaceable_and_our_model_is_not(embedded):
    embedded.uns["old"] = {"connectivities_key": "old_connectivities", "params": {}}
    embedded.uns["neighbors"] = {"params": {"n_neighbors": 10}}
    sd.pp.dha_neighbors(embedded, key_added="old")
    sd.pp.dha_neighbors(embedded)
    with pytest.raises(ValueError, match=r"was written by tl\.dha_embed"):
        sd.pp.dha_neighbors(embedded, key_added="dha")


def test_without_records_only_our_default_names_are_ours():
    adata = counts()
    calls = [
        lambda cells, **key: sd.tl.dha_cluster(cells, **key),
        lambda cells, **key: sd.tl.dha_layout(cells, **key),
        lambda cells, **key: sd.tl.dha_pseudotime(cells, "type0", groupby="label", **key),
        lambda cells, **key: sd.tl.dha_embed(cells, **key),
        lambda cells, **key: sd.pp.zscore_rows(cells, **key),
    ]
    sd.tl.dha_embed(adata)
    for number, call in enumerate(calls):
        call(adata)
        call(adata, key_added=f"mine{number}")
    adata = without_uns(adata)
    sd.tl.dha_embed(adata)
    for number, call in enumerate(calls):
        call(adata)
        with pytest.raises(ValueError, match="is not from"):  # though the form is exactly ours
            call(adata, key_added=f"mine{number}")
    assert {"zscore", "dha", "dha_cluster", "dha_2d", "dha_pseudotime"} <= set(results(adata))

    adata = without_uns(adata)
    adata.layers["zscore"] = adata.X.copy()
    with pytest.raises(ValueError, match="is not from"):
        sd.pp.zscore_rows(adata)


@pytest.mark.parametrize("length", [1, 2, 15**0.5, 4])  # the last two are z-scores, ddof 1 and 0
def test_a_users_embedding_with_centred_rows_of_one_length_is_no_ensemble(length):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 16)) + 5 * rng.normal(size=(2, 16))[np.arange(200) % 2]
    points -= points.mean(axis=1, keepdims=True)
    points *= length / np.linalg.norm(points, axis=1, keepdims=True)
    adata = ad.AnnData(obsm={"X_other": points})
    sd.tl.dha_cluster(adata, use_rep="X_other")
    assert list(adata.obs["dha_cluster"] == adata.obs["dha_cluster"].iloc[0]) == [True, False] * 100


def test_clusters_are_not_reused_after_any_column_changes():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 50))
    points[:150, 1] += 30
    adata = ad.AnnData(obsm={"X_pca": points})
    sd.tl.dha_cluster(adata, n_clusters=2, use_rep="X_pca")
    adata.obsm["X_pca"][:, 1] = np.arange(300) % 2 * 30
    with pytest.raises(ValueError, match=r"obsm/X_pca have changed.*tl\.dha_cluster"):
        current(adata, "dha_cluster", "tl.dha_cluster")
    sd.tl.dha_cluster(adata, n_clusters=2, use_rep="X_pca")
    assert adata.obs["dha_cluster"][::2].nunique() == 1


def test_a_selection_is_reused_until_one_value_or_the_version_changes(monkeypatch):
    adata = counts((700, 500))
    sd.tl.dha_filter(adata, n_top_genes=40)

    def genes_used(cells):
        return sd.tl.dha_embed(cells, copy=True).var["dha_selected"].sum()

    dense = adata[:, ::-1].copy()
    dense.X = dense.X.toarray()
    assert genes_used(adata) == genes_used(dense) == 40
    dense.X[1, 0] += 1
    assert genes_used(dense) > 40
    monkeypatch.setattr("scdha_scanpy._results.provenance.__version__", "next")
    assert genes_used(adata) > 40


def test_fixed_genes_replace_a_selection_that_differs_from_them():
    adata = counts()
    sd.tl.dha_filter(adata, n_top_genes=40)
    sd.tl.dha_embed(adata, mask_var="dha_selected")
    assert len(adata.uns["dha_filter"]["genes"]) == 40

    mask = np.arange(adata.n_vars) < 100
    sd.tl.dha_embed(adata, mask_var=mask)
    assert (adata.var["dha_selected"] == mask).all()
    assert "dha_score" not in adata.var
    assert "dha_filter" not in adata.uns


@pytest.mark.parametrize("uns_merge", [None, "first", "same"])
def test_projections_join_only_if_they_share_a_reference(embedded, uns_merge):
    sd.tl.dha_layout(embedded)
    first, second = counts(seed=1)[:150].copy(), counts(seed=1)[150:].copy()
    for query in (first, second):
        sd.tl.dha_project(query, embedded)
    joined = ad.concat([first, second], uns_merge=uns_merge)
    sd.tl.dha_cluster(joined, use_rep="X_dha_ref", n_clusters=3)
    assert joined.obs.groupby("label", observed=True)["dha_cluster"].nunique().max() == 1
    drawn = sd.pl.dha_project(joined, embedded, return_fig=True).axes[0].collections
    assert len(drawn[1].get_offsets()) == joined.n_obs

    sd.tl.dha_project(second, sd.tl.dha_embed(counts(), rng=1, copy=True))
    with pytest.raises(ValueError, match="different models"):
        sd.pp.dha_neighbors(ad.concat([first, second], uns_merge=uns_merge), use_rep="X_dha_ref")


def test_a_table_of_nullable_numbers_is_an_embedding(embedded):
    table = pd.DataFrame(embedded.obsm["X_dha"][:, :5], embedded.obs_names).astype("Float32")
    embedded.obsm["table"], embedded.obsm["plain"] = table, table.to_numpy(np.float32)
    graphs = [sd.pp.dha_neighbors(embedded, use_rep=rep, copy=True) for rep in ("table", "plain")]
    assert (graphs[0].obsp["distances"] != graphs[1].obsp["distances"]).nnz == 0


def test_a_lazy_file_is_drawn_in_its_stored_colours(embedded, tmp_path):
    sd.tl.dha_layout(embedded)
    embedded.uns["label_colors"] = ["#ff0000", "#00ff00", "#0000ff"]
    embedded.write_zarr(tmp_path / "cells.zarr")
    ax = sd.pl.dha(ad.experimental.read_lazy(tmp_path / "cells.zarr"), "label", show=False)
    assert np.unique(ax.collections[0].get_facecolors()[:, :3], axis=0).tolist() == [
        [0, 0, 1],
        [0, 1, 0],
        [1, 0, 0],
    ]
