from unittest.mock import Mock

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from planted import counts
from scipy import sparse, stats

import scdha_scanpy as sd
from scdha_scanpy._core.expression.gene_stats import add_up, block_sums
from scdha_scanpy._core.expression.markers import marker_scores
from scdha_scanpy._results import expression
from scdha_scanpy._results.markers import read_markers

KEY = {"key": "dha_markers"}


def logged(adata, **options):
    adata = adata.copy()
    sc.pp.normalize_total(adata, **options)
    sc.pp.log1p(adata)
    return adata


def top(adata, group, count=15):
    return list(adata.uns["dha_markers"]["names"][group][:count])


def planted(kind):
    return {f"Gene{i}" for i in range(15 * kind, 15 * kind + 15)}


def test_the_planted_genes_come_first():
    adata = counts()
    sd.tl.dha_markers(adata, "label")
    table = adata.uns["dha_markers"]["table"]
    for kind in range(3):
        assert set(top(adata, f"type{kind}")) == planted(kind)
        assert list(table["gene"][table["group"] == f"type{kind}"][:15]) == top(
            adata, f"type{kind}"
        )


def test_the_score_is_the_soft_minimum_of_the_effect_sizes():
    adata = logged(counts((40, 30, 20, 10), genes=50, markers=6))
    sd.tl.dha_markers(adata, "label")
    values = pd.DataFrame(adata.X.toarray(), adata.obs["label"], adata.var_names, dtype=float)
    groups = values.groupby(level=0, observed=True)
    mean, variance, size = groups.mean(), groups.var(ddof=0) + 0.1, groups.size()
    effects, drops = {}, {}
    for rival in ("type0", "type2", "type3"):
        gap = mean.loc["type1"] - mean.loc[rival]
        # Two of the rival's cells are counted among type1's 30.
        mixed = variance.loc["type1"] + 30 / 32 * 2 / 32 * gap**2
        error = np.sqrt(mixed / 30 + variance.loc[rival] / size[rival])
        effects[rival] = (30 / 32 * gap - error) / np.sqrt((mixed + variance.loc[rival]) / 2)
        pair = mean.loc[["type1", rival]]
        drops[rival] = 1 - pair.min() / pair.max().clip(1e-9)
    weights = pd.Series({rival: 1 / d.nlargest(10).mean() for rival, d in effects.items()})
    effects = pd.DataFrame(effects) * pd.DataFrame(drops) ** 0.25
    found = sc.get.rank_genes_groups_df(adata, "type1", **KEY).set_index("names")
    expected = -np.log(np.exp(-effects) @ weights / weights.sum())
    np.testing.assert_allclose(found["scores"], expected[found.index], atol=2e-3)
    table = adata.uns["dha_markers"]["table"].query("group == 'type1'")
    assert list(table["closest"]) == list(effects.idxmin(axis=1)[table["gene"]])
    shares = (values > 0).groupby(level=0, observed=True).mean().stack()
    pairs = list(zip(table["closest"], table["gene"], strict=True))
    np.testing.assert_allclose(table["share_closest"], shares[pairs], rtol=1e-5)


def test_a_subtypes_own_gene_beats_its_familys_among_many_groups():
    rng = np.random.default_rng(0)
    kinds = np.repeat(np.arange(40), 40)
    rates = np.ones((40, 60))
    rates[:, :2] = 0.02
    rates[:2, 0], rates[0, 1] = 20, 5
    adata = ad.AnnData(rng.poisson(rates[kinds]), pd.DataFrame({"kind": kinds}).rename(index=str))
    sd.tl.dha_markers(adata, "kind")
    assert top(adata, "0", 2) == ["1", "0"]


def test_groups_that_are_not_scored_are_still_rivals():
    adata = logged(counts((50, 50, 50, 50)))
    groups, some = pd.factorize(adata.obs["label"])[0], np.array([False, True, False, True])
    sums = add_up([block_sums(sparse.csr_array(adata.X, dtype=np.float32), groups, 4)])
    scores = marker_scores(sums, only=some)[0]
    np.testing.assert_array_equal(scores[some], marker_scores(sums)[0][some])
    assert np.isfinite(scores[some]).all()
    assert np.isnan(scores[~some]).all()


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_group_of_a_few_cells_has_no_clear_marker(size):
    adata = counts((200, 200, size), genes=3_000, markers=30)  # though they are a type of their own
    sd.tl.dha_markers(adata, "label")
    best = adata.uns["dha_markers"]["table"].groupby("group")["score"].max()
    assert best["type0"] > 1 > best.get("type2", 0)


def test_hundreds_of_groups_keep_their_best_genes_in_little_room(tmp_path):
    adata = counts([8] * 150, genes=2_000, markers=4, depth=4_000)
    sd.tl.dha_markers(adata, "label")
    for kind in (0, 77, 149):
        found = sc.get.rank_genes_groups_df(adata, f"type{kind}", **KEY)
        assert len(found) == 200
        assert set(found["names"][:4]) == {f"Gene{4 * kind + i}" for i in range(4)}
    adata.X = None
    adata.write_h5ad(tmp_path / "markers.h5ad")
    assert (tmp_path / "markers.h5ad").stat().st_size < 150 * 30_000


@pytest.mark.parametrize("form", ["counts", "logs", "log2", "raw", "subset with raw", "layer"])
def test_fold_changes_and_shares_are_scanpys(form):
    adata, options = counts(), {}
    truth = logged(adata, target_sum=None if form in ("counts", "layer") else 1e4)
    if form in ("logs", "log2"):
        adata.X = truth.X / np.float32(np.log(2) if form == "log2" else 1)
    elif form == "layer":
        adata.layers["counts"], adata.X, options = adata.X, None, {"layer": "counts"}
    elif form != "counts":
        adata = truth.copy()
        adata.raw = truth
        if form == "raw":
            adata.X = stats.zscore(adata.X.toarray())
        adata = adata[:, 20 : None if form == "raw" else 60].copy()
    sd.tl.dha_markers(adata, "label", **options)
    sc.tl.rank_genes_groups(truth, "label", pts=True)
    ours = sc.get.rank_genes_groups_df(adata, None, **KEY).set_index(["group", "names"])
    theirs = sc.get.rank_genes_groups_df(truth, None).set_index(["group", "names"])
    assert len(ours) == 900
    assert ours["pvals"].isna().all()
    for column in ("logfoldchanges", "pct_nz_group", "pct_nz_reference"):
        np.testing.assert_allclose(ours[column], theirs[column][ours.index], atol=0.01)


def test_scanpys_plots_read_the_result():
    adata = counts()
    sd.tl.dha_markers(adata, "label")
    style = {"n_genes": 2, "dendrogram": False, **KEY}
    plot = sc.pl.rank_genes_groups_dotplot(
        adata, values_to_plot="logfoldchanges", return_fig=True, **style
    )
    best = adata.uns["dha_markers"]["table"].iloc[0]
    assert plot.dot_color_df.loc["type0", best["gene"]] == best["log2_fold_change"]
    assert plot.dot_size_df.loc["type0", best["gene"]] == pytest.approx(best["share"])
    assert sc.pl.rank_genes_groups_heatmap(adata, show=False, **style)
    assert len(sc.pl.rank_genes_groups(adata, show=False, **KEY)) == 3


@pytest.mark.parametrize("form", ["dense", "csc", "backed", "dask"])
def test_every_kind_of_matrix_gives_one_result(form, tmp_path):
    adata = counts((900, 400, 30), genes=80)
    expected = sd.tl.dha_markers(adata, "label", copy=True).uns["dha_markers"]["table"]
    if form == "backed":
        adata.write_h5ad(tmp_path / "cells.h5ad")
        adata = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    else:
        dense = adata.X.toarray()
        forms = {"csc": sparse.csc_matrix(dense), "dask": da.from_array(dense, (300, -1))}
        adata.X = forms.get(form, dense)
    sd.tl.dha_markers(adata, "label")
    pd.testing.assert_frame_equal(adata.uns["dha_markers"]["table"], expected, atol=1e-3)


def test_unlabelled_cells_a_single_cell_and_a_slash_survive_files(tmp_path):
    adata = counts()
    names = adata.obs["label"].map({"type0": "NK/T", "type1": "B", "type2": None}).astype(object)
    names.iloc[np.flatnonzero(names.isna())[0]] = "one"
    adata.obs["kind"] = pd.Categorical(names, ["one", "empty", "NK/T", "B"])
    sd.tl.dha_markers(adata, "kind")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata.write_zarr(tmp_path / "cells.zarr")
    for stored in (ad.read_h5ad(tmp_path / "cells.h5ad"), ad.read_zarr(tmp_path / "cells.zarr")):
        assert stored.uns["dha_markers"]["names"].dtype.names == ("one", "NK/T", "B")
        found = sc.get.rank_genes_groups_df(stored, "NK/T", **KEY)
        assert set(found["names"][:10]) <= planted(0)
        assert set(read_markers(stored)["table"]["group"]) == {"NK/T", "B"}  # one cell has none


def test_calls_that_share_statistics_read_once_for_unions_of_groups(monkeypatch):
    adata = counts()
    adata.obs["family"] = adata.obs["label"].map({"type0": "a", "type1": "a", "type2": "b"})
    adata.obs["half"] = np.arange(180) % 2
    keys = ("label", "family", "half")
    alone = [sd.tl.dha_markers(adata, key, copy=True).uns["dha_markers"]["table"] for key in keys]
    monkeypatch.setattr(expression, "group_stats", passes := Mock(wraps=expression.group_stats))
    with expression.shared_statistics():
        for key, expected, count in zip(keys, alone, (1, 1, 2), strict=True):
            sd.tl.dha_markers(adata, key)
            pd.testing.assert_frame_equal(adata.uns["dha_markers"]["table"], expected, atol=1e-3)
            assert passes.call_count == count


def test_a_mask_limits_the_genes_and_not_the_depth():
    adata = counts()
    whole = sd.tl.dha_markers(adata, "label", copy=True)
    adata.var["kept"] = np.arange(300) >= 10
    sd.tl.dha_markers(adata, "label", mask_var="kept")
    kept = [gene for gene in top(whole, "type0", 40) if int(gene[4:]) >= 10]
    assert top(adata, "type0", 30) == kept


def test_renamed_groups_are_followed_and_changed_ones_refused():
    adata = counts()
    sd.tl.dha_markers(adata, "label")
    swapped = {"type0": "type1", "type1": "type0", "type2": "NK"}
    adata.obs["label"] = adata.obs["label"].astype(str).map(swapped)
    table = read_markers(adata[::-1])["table"]
    assert set(table["gene"][table["group"] == "type0"][:15]) == planted(1)
    assert set(table["gene"][table["group"] == "NK"][:15]) == planted(2)
    merged = adata.copy()
    merged.obs["label"] = merged.obs["label"].replace("NK", "type0")
    for changed in (merged, adata[1:]):
        with pytest.raises(ValueError, match=r"Run `tl\.dha_markers` again"):
            read_markers(changed)


@pytest.mark.parametrize(
    ("groupby", "options", "error", "message"),
    [
        ("dha_cluster", {}, KeyError, "Run `tl.dha_cluster` first"),
        ("lable", {}, KeyError, "Did you mean 'label'"),
        ("same", {}, ValueError, "1 group"),
        ("barcode", {}, ValueError, "5,200 group"),
        ("depth", {}, ValueError, "measurements"),
        ("label", {"mask_var": np.zeros(50, bool)}, ValueError, "no gene"),
    ],
)
def test_bad_input_is_refused(groupby, options, error, message):
    adata = counts((2600, 2600), genes=50)
    adata.obs = adata.obs.assign(same="a", barcode=adata.obs_names, depth=np.arange(5200) / 7)
    with pytest.raises(error, match=message):
        sd.tl.dha_markers(adata, groupby, **options)
    assert not adata.uns


def test_the_known_markers_of_blood_are_in_the_top_ten(real):
    adata = real("pbmc3k")
    sd.tl.dha_markers(adata, "label")
    known = {"B": {"CD79A", "MS4A1"}, "NK": {"GNLY", "NKG7"}, "Platelet": {"PPBP", "PF4"}}
    for kind, genes in known.items():
        assert genes <= set(top(adata, kind, 10))


def test_stale_markers_name_the_call_that_renews_them():
    adata = counts()
    sd.tl.dha_markers(adata, "label", key_added="mine")
    with pytest.raises(ValueError, match="again, with groupby='label', key_added='mine'"):
        read_markers(adata[1:], "mine")
