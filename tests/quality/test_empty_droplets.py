"""Calling empty droplets, and the refusal to embed them."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import scdha_scanpy as sd
from benchmarks.artefacts import droplets, thinned, with_empty
from benchmarks.quality import checked, is_refused
from scdha_scanpy._core.quality.mixture import divergence


def plateau(level, count, seed=0):
    return 1 + np.random.default_rng(seed).lognormal(np.log(level), 0.4, count).astype(int)


def strays(count):
    return np.random.default_rng(0).geometric(0.5, count)


def with_small_type(cells, count, depth):
    """Cells such as platelets, with 40% of their few molecules in five genes of their own."""
    profile = np.ravel(cells.X.sum(axis=0)).astype(float)
    profile[np.argsort(profile)[:5]] = profile.sum() * 0.4 / 0.6 / 5
    rows = droplets(profile, plateau(depth, count), np.random.default_rng(1))
    small = ad.AnnData(rows, obs={"label": ["small"] * count}, var=cells.var)
    return ad.concat([cells, small])


def test_divergence_is_the_weighted_distance_at_any_depth():
    ambient, own = np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.2, 0.6])
    weights = 1 / (ambient + 1e-3)
    expected = (own - ambient) ** 2 @ weights / (ambient**2 @ weights)
    for depth in (5, 200):
        for profile, distance in ((own, expected), (ambient, 0)):
            rows = np.random.default_rng(0).multinomial(depth, profile, 20_000)
            found = divergence(sparse.csr_array(rows), ambient)
            assert found.mean() == pytest.approx(distance, abs=0.03)


@pytest.mark.parametrize(
    "depths",
    [
        plateau(40, 200),
        plateau(40, 5_000),
        np.r_[plateau(250, 3_000), strays(5_000)],
        np.r_[plateau(220, 5_000), plateau(20, 8_000), strays(5_000)],
        np.r_[strays(3_000), np.zeros(500, int)],
    ],
    ids=["few", "many", "much ambient RNA", "two plateaus", "strays only"],
)
def test_droplets_are_empty_and_cells_are_not(tissue, depths):
    adata = with_empty(tissue, depths, bias=0.5)
    is_empty, truth = checked(adata) == "empty", adata.obs["truth"] == "empty"
    assert not is_empty[~truth].any()
    assert is_empty[truth].mean() > 0.99
    assert (adata.obs["dha_quality_doublet"][is_empty] == 0).all()


def test_small_cells_among_droplets_are_kept_for_their_genes(tissue):
    adata = with_empty(with_small_type(tissue, 60, 150), plateau(40, 5_000))
    calls = checked(adata)[adata.obs["label"] == "small"]
    assert adata.uns["dha_quality"]["samples"].loc[0, "sure_counts"] > 250
    assert (calls == "empty").mean() < 0.05
    assert (calls == "ok").mean() > 0.8


@pytest.mark.parametrize("kind", ["all", "half", "one type", "small type"])
def test_shallow_cells_are_neither_empty_nor_refused(tissue, kind):
    rng = np.random.default_rng(0)
    if kind == "small type":
        tissue = with_small_type(tissue, 1_500, 80)
    else:
        rows = {"all": True, "half": rng.random(750) < 0.6}.get(
            kind, tissue.obs["label"] == "type0"
        )
        tissue.X = thinned(tissue.X, np.where(rows, 0.02, 1), rng)
    assert not is_refused(tissue)
    assert not (checked(tissue) == "empty").any()


def test_each_sample_has_its_own_ambient_level(tissue):
    shallow = tissue.copy()
    shallow.X = thinned(shallow.X, 0.08, np.random.default_rng(0))
    parts = {"raw": with_empty(tissue, plateau(200, 3_000)), "shallow": shallow}
    adata = ad.concat(parts, label="sample", index_unique="-")
    checked(adata, sample_key="sample")
    table = adata.uns["dha_quality"]["samples"].set_index("sample")
    assert table.loc["raw", "ambient_counts"] == pytest.approx(200, rel=0.05)
    assert table.loc["raw", "empty"] == pytest.approx(3_000, abs=20)
    assert table.loc["shallow", "empty"] == 0


@pytest.mark.parametrize("unit", ["counts", "normalised", "logs"])
def test_embedding_refuses_droplets_in_any_unit(tissue, unit):
    adata = with_empty(tissue, plateau(40, 2_250))
    if unit != "counts":
        adata.X = sparse.csr_matrix(adata.X.multiply(1e4 / adata.X.sum(axis=1)))
    if unit == "logs":
        adata.X = adata.X.log1p()
    with pytest.raises(ValueError, match=r"75%.*empty droplets.*dha_quality"):
        sd.tl.dha_embed(adata)
    assert not adata.uns


def test_droplets_are_refused_when_the_sample_holds_hardly_a_cell(tissue):
    assert is_refused(with_empty(tissue[:40], np.r_[plateau(30, 5_000), strays(55_000)]))


def test_the_remedy_gives_the_types(tissue):
    adata = with_empty(tissue, plateau(40, 3_000))
    adata = adata[checked(adata) == "ok"].copy()
    sd.tl.dha_embed(adata)
    sd.tl.dha_cluster(adata)
    assert adata.n_obs > 700
    assert len(adata.obs.value_counts(["label", "dha_cluster"]).loc[lambda n: n > 0]) == 3


def test_a_real_unfiltered_matrix(real):
    adata = real("brain_raw")
    calls, totals = checked(adata), np.ravel(adata.X.sum(axis=1))
    assert 100 <= (calls == "ok").sum() <= (calls != "empty").sum() <= 200
    assert not (calls[totals > 1_000] == "empty").any()
    assert is_refused(adata[totals >= 10].copy())


@pytest.mark.parametrize("name", ["cbmc_cite", "zhao_glioblastoma", "chen_snare_cortex"])
def test_shallow_cleaned_sets_are_not_refused(real, name):
    adata = real(name)
    assert not is_refused(adata)
    adata.X = thinned(adata.X, 0.3, np.random.default_rng(0))
    assert not is_refused(adata[adata.X.getnnz(axis=1) > 0].copy())
