"""Types that the reference lacks, and labels that do not depend on the rest of the query."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import counts

import scdha_scanpy as sd

ROUTES = ["joint", "saved"]


def without(adata, *kinds):
    return adata[~adata.obs["label"].isin(kinds)].copy()


def called(query):
    """Each true type's share of each label."""
    return pd.crosstab(query.obs["label"], query.obs["dha_label"], normalize="index")


@pytest.fixture(scope="module")
def blood(real):
    cells = real("pbmc3k")
    order = np.random.default_rng(0).permutation(cells.n_obs)
    reference = sd.tl.dha_embed(cells[order[:1300]], write_layer=False, copy=True)
    return reference, cells[order[1300:]].copy()


@pytest.mark.parametrize("batch", [None, 3])
@pytest.mark.parametrize("route", ROUTES)
def test_an_absent_type_is_unknown_and_its_genes_are_named(embedded, route, batch, tmp_path):
    query = counts((40, 60, 50), seed=1, batch=batch)
    sd.tl.dha_classify(query, without(embedded, "type2"), "label", route=route)
    query.write_h5ad(tmp_path / "query.h5ad")
    query = ad.read_h5ad(tmp_path / "query.h5ad")

    absent = query.obs["label"] == "type2"
    assert list(query.obs["dha_label"]) == list(
        query.obs["label"].astype(str).mask(absent, "Unknown")
    )
    assert query.obs["dha_label_novel"].equals(absent)
    assert query.obs["dha_label_unknown"].notna().equals(absent)
    assert list(query.obsm["dha_label_probabilities"]) == ["type0", "type1"]
    (row,) = query.uns["dha_label"]["unknown"].itertuples()
    first = 15 * int(row.closest[-1])
    assert (row.n_cells, row.suggestion) == (50, "Unknown")  # these genes have no real names
    assert row.confidence == pytest.approx(query.obs["dha_label_confidence"][absent].mean())
    assert set(row.higher.split(", ")) <= {f"Gene{i}" for i in range(30, 45)}
    assert set(row.lower.split(", ")) <= {f"Gene{i}" for i in range(first, first + 15)}


def test_two_absent_types_are_told_apart():
    query = counts((60, 60, 70, 40), seed=1)
    sd.tl.dha_classify(query, counts((90, 60, 0, 0)), "label")
    expected = query.obs["label"].astype(str).map({"type2": "0", "type3": "1"})
    assert query.obs["dha_label_unknown"].astype(object).equals(expected.astype(object))


def test_without_the_unknown_label_a_wrong_guess_has_a_low_confidence():
    query = counts((40, 60, 50), seed=1)
    sd.tl.dha_classify(query, counts((90, 60, 0)), "label", unknown=None)
    confidence = query.obs.groupby("label", observed=True)["dha_label_confidence"].mean()
    assert set(query.obs["dha_label"]) == {"type0", "type1"}
    assert confidence["type2"] < 0.1
    assert confidence[["type0", "type1"]].min() > 0.9


@pytest.mark.parametrize(
    ("names", "expected"), [([7, 9], ["7", "9", "Unknown"]), (["Unknown", "B"], ["Unknown", "B"])]
)
def test_numbers_and_the_word_itself_may_be_labels(names, expected, tmp_path):
    reference, query = counts((90, 60)), counts((40, 60, 50), seed=1)
    reference.obs["label"] = reference.obs["label"].cat.rename_categories(names)
    sd.tl.dha_classify(query, reference, "label")
    query.write_h5ad(tmp_path / "query.h5ad")
    assert list(query.obs["dha_label"].cat.categories) == expected
    assert (query.obs["dha_label"][query.obs["label"] == "type2"] == "Unknown").all()


def test_a_group_of_mostly_unknown_cells_is_unknown_by_majority():
    query = counts((20, 60, 50), seed=1)
    query.obs["group"] = np.where(query.obs["label"] == "type1", "x", "y")
    sd.tl.dha_classify(query, counts((90, 60, 0)), "label", majority_by="group")
    assert list(query.obs["dha_label"]) == list(
        query.obs["group"].map({"x": "type1", "y": "Unknown"})
    )


def test_each_batch_is_judged_by_itself():
    batches = {"same": counts((80, 80, 80), seed=1), "other": counts((60, 60, 0), seed=2, batch=5)}
    query = ad.concat(batches, label="protocol")
    sd.tl.dha_classify(query, counts((90, 60, 0)), "label", batch_key="protocol")
    expected = query.obs["label"].astype(str).replace("type2", "Unknown")
    assert list(query.obs["dha_label"]) == list(expected)


@pytest.mark.parametrize("seed", range(12))
def test_any_small_input_gives_probabilities(seed):
    rng = np.random.default_rng(seed)
    reference, query = (
        counts(
            tuple(rng.choice([1, 2, 9, 40], size) + extra), genes=60, markers=5, seed=seed + extra
        )
        for size, extra in ((1 + seed % 3, 1), (1 + seed % 2, 0))
    )
    if seed % 4 == 0:
        query = ad.AnnData(query.X[np.zeros(30, int)], var=query.var)
    sd.tl.dha_classify(query, reference, "label")
    np.testing.assert_allclose(query.obsm["dha_label_probabilities"].sum(axis=1), 1, atol=1e-5)
    assert query.obs["dha_label_confidence"].between(0, 1).all()


@pytest.mark.parametrize("route", ROUTES)
def test_b_cells_are_unknown_to_a_reference_without_them(blood, route):
    reference, query = blood
    query = sd.tl.dha_classify(query, without(reference, "B"), "label", route=route, copy=True)
    assert called(query).loc["B", "Unknown"] > 0.9
    assert without(query, "B").obs["dha_label_novel"].mean() < 0.03
    assert "CD79A" in query.uns["dha_label"]["unknown"]["higher"].iloc[0]
    assert "B cell" in query.uns["dha_label"]["unknown"]["suggestion"].iloc[0]
    right = query.obs["dha_label"].astype(str) == query.obs["label"].astype(str).replace(
        "B", "Unknown"
    )
    assert abs(query.obs["dha_label_confidence"].mean() - right.mean()) < 0.05


@pytest.mark.parametrize("route", ROUTES)
def test_another_tissue_is_unknown(blood, real, route):
    query = real("baron_human1")[:600].copy()
    sd.tl.dha_classify(query, blood[0], "label", route=route)
    assert (query.obs["dha_label"] == "Unknown").mean() > 0.95


@pytest.mark.parametrize("kind", ["FCGR3A+ Mono", "NK", "Naive CD4 T"])
def test_a_sorted_sample_is_labelled_as_in_the_mixture(blood, kind):
    reference, query = blood
    mixed, alone = (
        called(sd.tl.dha_classify(cells, reference, "label", copy=True)).loc[kind, kind]
        for cells in (query, query[query.obs["label"] == kind])
    )
    assert abs(mixed - alone) < 0.05


def test_a_sorted_sample_on_another_protocols_small_panel_is_not_another_tissue(real):
    query = real("wang_part_sub")
    query = query[query.obs["label"] == "beta"].copy()
    sd.tl.dha_classify(query, real("baron_human_quarter"), "label")
    assert called(query).loc["beta", "beta"] > 0.9


def test_a_type_that_has_lost_its_stimulation_is_still_known(real):
    cells = real("kang_ifnb")
    query, reference = (cells[cells.obs["batch"] == name].copy() for name in ("CTRL", "STIM"))
    sd.tl.dha_classify(query, reference, "label")
    assert called(query).loc["CD14 Mono", "CD14 Mono"] > 0.85


def test_cell_lines_are_not_called_progenitors(real):
    query = real("pollen")
    sd.tl.dha_classify(query, real("zheng_sorted"), "label")
    assert query.obs["dha_label_novel"].mean() > 0.95


def confidence_gap(query):
    right = query.obs["dha_label"].astype(str) == query.obs["label"].astype(str)
    return query.obs["dha_label_confidence"].mean() - right.mean()


def test_nuclei_are_labelled_from_whole_cells(real):
    reference, query = real("zeisel_sub"), real("chen_snare_cortex")[1::10].copy()
    reference.obs["label"] = reference.obs["label"].str.replace("ca1|s1", "", regex=True)
    kinds = {"As": "astrocytes", "Ol": "oligodendrocytes", "In": "interneurons"}
    kinds |= {f"E{layer}": "pyramidal" for layer in range(2, 7)}
    query.obs["label"] = query.obs["label"].str[:2].map(kinds)
    query = query[query.obs["label"].notna()].copy()
    sd.tl.dha_classify(query, reference, "label")
    assert query.obs["dha_label_novel"].mean() < 0.1
    assert abs(confidence_gap(query)) < 0.08


@pytest.mark.parametrize("route", ROUTES)
def test_a_shallow_query_is_not_overconfident(blood, route):
    reference, query = blood[0], blood[1].copy()
    query.X.data[:] = np.random.default_rng(0).binomial(query.X.data.astype(int), 0.03)
    sd.tl.dha_classify(query, reference, "label", route=route)
    assert query.obs["dha_label_novel"].mean() < 0.05
    assert abs(confidence_gap(query)) < 0.08


def test_another_protocol_is_not_another_tissue():
    query = counts((120, 90, 60), seed=1)
    rates = np.random.default_rng(0).lognormal(-2, 1.5, query.n_vars).clip(max=1)
    query.X = np.random.default_rng(1).binomial(query.X.toarray().astype(int), rates)
    sd.tl.dha_classify(query, counts(), "label")
    assert np.diag(called(query)).min() > 0.9
