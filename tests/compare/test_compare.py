import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import scdha_scanpy as sd
from scdha_scanpy._results.comparison import read_comparison
from scdha_scanpy.get import pseudobulk

UP, DOWN = [f"g{i}" for i in range(10)], [f"g{i}" for i in range(10, 20)]


def study(donors=4, conditions=("ctrl", "drug"), paired=0.1, seed=0, sizes=(60, 40, 40, 40)):
    """Each donor in each condition. The drug halves type A, and moves 20 genes fourfold in B."""
    rng = np.random.default_rng(seed)
    base = rng.lognormal(0, 1, (len(sizes), 200)) + 0.3
    blocks, rows = [], []
    for donor in range(donors):
        own = rng.lognormal(0, paired, 200)
        for condition in conditions:
            rates = base * own * rng.lognormal(0, 0.1, 200)
            numbers = np.array(sizes) + rng.integers(0, 5, len(sizes))
            if condition == "drug":
                rates[1, :20] *= np.repeat([4, 0.25], 10)
                numbers[0] //= 2
            kinds = np.repeat(np.arange(len(sizes)), numbers)
            blocks.append(rng.poisson(rates[kinds] * rng.uniform(0.5, 2, (len(kinds), 1))))
            rows += [("ABCD"[k], f"{condition}{donor}", condition, donor) for k in kinds]
    obs = pd.DataFrame(rows, columns=["type", "sample", "condition", "donor"]).rename(index=str)
    var = pd.DataFrame(index=[f"g{i}" for i in range(200)])
    adata = ad.AnnData(sparse.csr_matrix(np.vstack(blocks), dtype=np.float32), obs=obs, var=var)
    return adata[rng.permutation(adata.n_obs)].copy()


def compare(adata, **options):
    options = {"sample_key": "sample", "groupby": "type", **options}
    sd.tl.dha_compare(adata, "condition", **options)
    return adata.uns["dha_compare"]


def changed(record):
    genes = record["genes"]
    return genes[genes["padj"] < 0.01].astype({"gene": str, "group": str}).set_index("gene")


@pytest.mark.parametrize("unit", ["counts", "normalised", "logged", "centred"])
def test_planted_changes_are_found_in_any_unit(unit):
    adata = study()
    if unit != "counts":
        sc.pp.normalize_total(adata, target_sum=1e4 if unit != "centred" else None)
    if unit in ("logged", "centred"):
        sc.pp.log1p(adata, base=2)
    if unit == "centred":
        adata.X = adata.X.toarray() - 1
    record = compare(adata, transform="none" if unit == "centred" else "auto")

    found = changed(record)
    assert set(found["group"]) == {"B"}
    assert len(set(found.index) & {*UP, *DOWN}) >= 19
    assert (found["log2_fold_change"].reindex(UP) > 0).all()
    if unit != "centred":
        assert len(found) <= 21
        assert found["log2_fold_change"][UP].mean() == pytest.approx(2, abs=0.15)
        assert found["log2_fold_change"][DOWN].mean() == pytest.approx(-2, abs=0.15)
    largest = record["abundance"].sort_values("log2_fold_change", key=abs).iloc[-1]
    assert (largest["group"], largest["contrast"]) == ("A", "drug vs ctrl")
    assert largest["log2_fold_change"] == pytest.approx(-1, abs=0.1)
    assert largest["padj"] < 0.01


def test_each_condition_is_compared_with_the_reference():
    record = compare(study(conditions=("ctrl", "drug", "sham")), reference="sham")
    assert list(record["params"]["conditions"]) == ["sham", "ctrl", "drug"]
    assert set(changed(record)["contrast"]) == {"drug vs sham"}
    halved = record["abundance"].set_index(["group", "condition"]).loc["A"]
    assert halved["log2_fold_change"].round().to_dict() == {"ctrl": 0, "drug": -1}
    assert halved["proportion_reference"].tolist() == pytest.approx([1 / 3] * 2, abs=0.01)


def test_pairing_removes_the_donors_also_when_they_are_numbered():
    adata = study(paired=1)
    assert len(changed(compare(adata))) < 5
    numbered = compare(adata, covariates="donor")
    assert len(changed(numbered)) >= 19
    assert "levels" in numbered["params"]["notes"][0]
    adata.obs["name"], adata.obs["sex"] = adata.obs["donor"].map(str), adata.obs["donor"] % 2
    named = compare(adata, covariates=["sex", "name"])  # the donors imply the sex
    pd.testing.assert_frame_equal(named["genes"], numbered["genes"])


def test_a_measured_covariate_explains_its_genes_away():
    adata = study(donors=6, conditions=("ctrl", "sham"))
    age = 30 + 3 * adata.obs["donor"] + 20 * (adata.obs["condition"] == "sham")
    values = adata.X.toarray()
    kept = np.exp((30 - age.to_numpy()) / 15)[:, None]
    values[:, :10] = np.random.default_rng(0).binomial(values[:, :10].astype(int), kept)
    adata.X, adata.obs["age"] = values, age
    assert set(changed(compare(adata)).index) == set(UP)
    assert changed(compare(adata, covariates=["age"])).empty


def test_a_type_that_shrinks_does_not_seem_to_lose_its_rare_genes():
    rng = np.random.default_rng(0)
    samples = np.repeat(np.arange(30), [100] * 15 + [5] * 15)
    obs = pd.DataFrame({"sample": samples, "condition": samples >= 15, "type": "A"})
    values = rng.poisson(rng.lognormal(-2.5, 1.5, 1000), (len(samples), 1000))
    record = compare(ad.AnnData(values, obs=obs.rename(index=str)))
    assert len(record["genes"]) > 800
    assert record["genes"]["padj"].min() > 0.05
    assert record["abundance"].empty  # there is one group


def test_without_replicates_there_are_effects_and_a_reason(capsys):
    record = compare(study(), sample_key="condition")
    for table in record["genes"], record["abundance"]:
        assert table[["pvalue", "padj"]].isna().all(axis=None)
        assert table["log2_fold_change"].notna().all()
    assert set(record["genes"].query("group == 'B'")["gene"][:20]) == {*UP, *DOWN}
    assert capsys.readouterr().err.count("no replicates") == 2


def test_a_group_with_too_few_cells_or_samples_is_named():
    adata = study()
    drug, kinds = adata.obs["condition"] == "drug", adata.obs["type"]
    gone = drug & ((kinds == "C") | ((kinds == "D") & (adata.obs["donor"] > 0)))
    record = compare(adata[~gone].copy())
    table = record["comparisons"].set_index("group")
    assert table["n_samples"].to_dict() == {"A": 4, "B": 4, "C": 0, "D": 1}
    assert [note.split(":")[0] for note in table["note"]] == [
        "",
        "",
        "too few cells",
        "no replicates",
    ]
    assert [note.split(" (")[0][-3:] for note in record["params"]["notes"]] == ["'C'", "'D'"]
    assert record["abundance"].set_index("group").loc["C", "padj"] < 0.01


def test_bad_cells_and_cells_without_a_condition_are_left_out():
    adata = study()
    adata.obs["dha_quality"] = np.where(np.arange(adata.n_obs) % 7, "ok", "doublet")
    adata.obs["condition"] = adata.obs["condition"].where(adata.obs["sample"] != "ctrl0")
    clean = adata[(adata.obs["dha_quality"] == "ok") & adata.obs["condition"].notna()].copy()
    record = compare(adata)
    for table in "genes", "abundance", "proportions":
        pd.testing.assert_frame_equal(record[table], compare(clean)[table])
    assert len(record["params"]["notes"]) == 2


def test_groups_named_as_doublets_are_left_out():
    adata = study()
    sd.tl.dha_annotate(
        adata, {"X": UP}, groupby="type", names=dict(A="T", B="B", C="Doublets", D="NK")
    )
    record = compare(adata, groupby=None)
    assert set(record["abundance"]["group"]) == {"T", "B", "NK"}
    assert record["proportions"]["n_cells"].sum() == (adata.obs["type"] != "C").sum()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"sample_key": "donor"},
            ValueError,
            r"Sample '0' .* more than one condition \(ctrl, drug",
        ),
        ({"covariates": ["day"]}, ValueError, "'day' is confounded"),
        ({"covariates": ["sample"]}, ValueError, "'sample' is confounded"),
        ({"covariates": ["type"]}, ValueError, "differs between the cells"),
        ({"covariates": ["age"]}, ValueError, "no value for sample 'ctrl0'"),
        ({"reference": "Ctrl"}, KeyError, "Did you mean 'ctrl'"),
        ({"groupby": None}, KeyError, "tl.dha_cluster"),
    ],
)
def test_a_design_that_cannot_be_tested_is_refused(options, error, message):
    adata = study()
    adata.obs["day"] = (adata.obs["condition"] == "drug") * 1
    adata.obs["age"] = adata.obs["donor"].replace(0, np.nan)
    with pytest.raises(error, match=message):
        compare(adata, **options)
    assert not adata.uns


def test_pseudobulks_are_the_sums_also_from_a_backed_file(tmp_path):
    adata = study()
    adata.write_h5ad(tmp_path / "study.h5ad")
    backed = ad.read_h5ad(tmp_path / "study.h5ad", backed="r")
    bulks = pseudobulk(backed, "sample", "type")
    by = [adata.obs["type"], adata.obs["sample"]]
    np.testing.assert_array_equal(bulks.X, adata.to_df().groupby(by, observed=True).sum())
    assert bulks.X.dtype == np.int64
    assert set(bulks.obs) == {"type", "sample", "condition", "donor", "n_cells"}
    row = bulks.obs.loc["drug2_B"]
    assert (row["condition"], row["donor"]) == ("drug", 2)
    assert row["n_cells"] == len(adata.obs.query("sample == 'drug2' and type == 'B'"))
    pd.testing.assert_frame_equal(compare(backed)["genes"], compare(adata)["genes"])


def test_renamed_groups_are_followed_and_other_changes_refused():
    adata = study()
    adata.obs["dha_type"] = adata.obs["type"]
    compare(adata, groupby=None)
    adata.obs["dha_type"] = adata.obs["type"].replace({"A": "B", "B": "NK/T"})
    assert set(changed(read_comparison(adata))["group"]) == {"NK/T"}
    merged, relabelled = adata.copy(), adata.copy()
    merged.obs["dha_type"] = adata.obs["type"].replace({"A": "B"})
    relabelled.obs["condition"] = adata.obs["condition"].to_numpy()[::-1]
    for stale in merged, relabelled, adata[10:]:
        with pytest.raises(ValueError, match=r"tl\.dha_compare` again"):
            sd.pl.dha_compare(stale)


def test_the_plot_shows_every_sample_and_names_the_changed_genes():
    adata = study()
    record = compare(adata)
    shares, first, second = sd.pl.dha_compare(adata, groups=["A", "B"], n_genes=4, show=False)
    drug = record["proportions"].query("condition == 'drug' and group in ['A', 'B']")
    np.testing.assert_allclose(shares.collections[2].get_offsets()[:, 0], 100 * drug["proportion"])
    assert [text.get_text() for text in shares.get_legend().texts] == ["ctrl", "drug"]
    assert not first.texts
    assert [text.get_text() for text in second.texts] == list(changed(record).index[:4])
    assert sum(len(dots.get_offsets()) for dots in second.collections) == 200
    assert len(sd.pl.dha_compare(adata, "genes", contrast="drug", show=False)) == 4
    plt.close("all")
    for options in {"groups": "E"}, {"contrast": "sham"}:
        with pytest.raises(KeyError):
            sd.pl.dha_compare(adata, **options)
    assert not plt.get_fignums()
