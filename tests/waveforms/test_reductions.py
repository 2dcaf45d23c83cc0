"""pp.zscore_rows, tl.pca_embed and tl.shallow_embed, and what they share with the comparison."""

from dataclasses import replace
from functools import partial

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import torch
from scipy import sparse, stats
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import minmax_scale
from spikes import simulate_spikes

import scdha_scanpy as sd
from scdha_scanpy._core.waveforms import shallow
from scdha_scanpy._input import dense as _dense

CALLS = {
    "zscore": (sd.pp.zscore_rows, lambda a, key: a.layers[key]),
    "pcs": (sd.tl.pca_embed, lambda a, key: a.obsm[f"X_{key}"]),
    "shallow": (partial(sd.tl.shallow_embed, epochs=10), lambda a, key: a.obsm[f"X_{key}"]),
    "reductions": (
        partial(sd.tl.compare_reductions, label_key="label", methods="pca", seeds=[0]),
        lambda a, key: a.uns[key]["table"].drop(columns=["method", "seconds"]).to_numpy(),
    ),
}


@pytest.fixture
def spikes():
    return simulate_spikes()


def stored_as(adata, kind, folder):
    adata = adata.copy()
    if kind == "view":
        return adata[np.ones(adata.n_obs, bool)]
    if kind.startswith(("backed", "lazy")):
        adata.X = sparse.csc_matrix(adata.X) if kind.endswith("csc") else adata.X
        adata.write_h5ad(folder / "in.h5ad")
        if kind == "lazy":
            return ad.experimental.read_lazy(folder / "in.h5ad")
        return ad.read_h5ad(folder / "in.h5ad", backed="r")
    adata.X = {
        "csr": sparse.csr_array,
        "csc": sparse.csc_matrix,
        "int16": lambda x: x.astype(np.int16),
        "dask": lambda x: da.from_array(x, chunks=(50, 10)),
    }[kind](adata.X)
    return adata


@pytest.mark.parametrize(
    "kind", ["csr", "csc", "int16", "dask", "view", "backed", "backed_csc", "lazy"]
)
@pytest.mark.parametrize("key", CALLS)
def test_every_kind_of_matrix_gives_the_dense_result(spikes, key, kind, tmp_path):
    call, result = CALLS[key]
    spikes.X = spikes.X.round()
    other = stored_as(spikes, kind, tmp_path)
    call(spikes)
    call(other)
    np.testing.assert_allclose(result(other, key), result(spikes, key), atol=1e-3)


@pytest.mark.parametrize("key", CALLS)
def test_copy_takes_the_named_fields_and_survives_a_file(spikes, key, tmp_path):
    call, result = CALLS[key]
    before, torch_state = spikes.X.copy(), torch.get_rng_state()
    out = call(spikes, copy=True, key_added="mine")
    assert not [*filter(None, spikes.layers), *spikes.obsm, *spikes.uns]
    assert {*filter(None, out.layers), *out.obsm, *out.uns} <= {"mine", "X_mine"}
    np.testing.assert_array_equal(out.X, before)
    assert torch.equal(torch.get_rng_state(), torch_state)
    out.write_h5ad(tmp_path / "out.h5ad")
    saved = ad.read_h5ad(tmp_path / "out.h5ad")
    np.testing.assert_array_equal(result(saved, "mine"), result(out, "mine"))


@pytest.mark.parametrize("key", CALLS)
def test_missing_values_are_refused_and_nothing_is_written(spikes, key):
    spikes.X[-1, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        CALLS[key][0](spikes)
    assert not [*filter(None, spikes.layers), *spikes.obsm, *spikes.uns]


@pytest.mark.parametrize("key", ["pcs", "shallow", "reductions"])
def test_mask_and_layer_equal_a_subset(spikes, key):
    call, result = CALLS[key]
    spikes.var["early"] = np.arange(spikes.n_vars) < 20
    subset = call(spikes[:, :20], copy=True)
    spikes.layers["kept"], spikes.X = spikes.X, None
    call(spikes, layer="kept", mask_var="early")
    np.testing.assert_array_equal(result(spikes, key), result(subset, key))


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (sd.tl.pca_embed, {"n_comps": 1.5}, "share between 0 and 1"),
        (sd.tl.pca_embed, {"n_comps": 32}, "at most 31"),
        (sd.tl.pca_embed, {"mask_var": np.zeros(31, bool)}, "No variable"),
        (sd.tl.pca_embed, {"mask_var": np.arange(31)}, "True or False"),
        (sd.tl.shallow_embed, {"n_comps": 31}, "below the number of variables"),
        (sd.tl.shallow_embed, {"preset": "paper"}, "report"),
        (sd.tl.shallow_embed, {"epochs": 0}, "epochs"),
        (sd.tl.shallow_embed, {"learning_rate": np.nan}, "positive"),
    ],
)
def test_bad_options_are_named(spikes, call, options, message):
    with pytest.raises(ValueError, match=message):
        call(spikes, **options)


def test_zscores_match_scipy_and_a_flat_row_is_zero(spikes):
    spikes.X[0] = 0.1
    sd.pp.zscore_rows(spikes)
    np.testing.assert_allclose(
        spikes.layers["zscore"][1:], stats.zscore(spikes.X[1:], axis=1), atol=1e-5
    )
    assert not spikes.layers["zscore"][0].any()


@pytest.mark.parametrize("n_comps", [3, 0.5, 0.99])
def test_pca_matches_scikit_learn(spikes, n_comps):
    spikes.X += 1000
    sd.tl.pca_embed(spikes, n_comps=n_comps)
    expected = PCA(n_comps, svd_solver="full").fit_transform(spikes.X.astype(float))
    np.testing.assert_allclose(spikes.obsm["X_pcs"], expected, atol=0.05)


def test_a_share_can_need_more_components_than_are_found_at_first():
    adata = ad.AnnData(np.random.default_rng(0).normal(size=(300, 120)))
    sd.tl.pca_embed(adata, n_comps=0.9)
    assert adata.obsm["X_pcs"].shape[1] == PCA(0.9).fit(adata.X).n_components_ > 50


def test_rows_outside_the_fitted_sample_are_encoded_too(spikes, monkeypatch):
    monkeypatch.setattr(_dense, "_FIT_ROWS", 60)
    sd.tl.shallow_embed(spikes)
    assert silhouette_score(spikes.obsm["X_shallow"], spikes.obs["label"]) > 0.3


def test_stored_weights_are_the_documented_network_and_rival_pca(spikes):
    sd.tl.shallow_embed(spikes)
    weights = spikes.uns["shallow"]["model"]["weights"]
    scaled = minmax_scale(spikes.X, axis=1)
    codes = np.tanh(scaled @ weights["encoder"] + weights["encoder_bias"])
    decoded = expit(codes @ weights["decoder"] + weights["decoder_bias"])
    pca = PCA(3).fit(scaled)
    linear = pca.inverse_transform(pca.transform(scaled))
    np.testing.assert_allclose(spikes.obsm["X_shallow"], codes, atol=1e-5)
    assert np.mean((decoded - scaled) ** 2) < 1.5 * np.mean((linear - scaled) ** 2)


def test_report_preset_takes_a_step_for_every_row_in_40_epochs(spikes):
    few = spikes[:12].copy()
    with pytest.warns(UserWarning, match="of its 3 units"):
        sd.tl.shallow_embed(few, preset="report")
    losses = few.uns["shallow"]["losses"]
    assert losses.shape == (40 * 12, 1)
    assert losses[0, 0] == pytest.approx(np.log(2), abs=0.01)
    assert losses[-12:].mean() < 0.6


def test_constant_and_copied_units_are_not_live():
    a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, 200))
    assert shallow.live_units(np.column_stack([a, b, c])) == 3
    assert shallow.live_units(np.column_stack([a, b, np.ones(200)])) == 2
    assert shallow.live_units(np.column_stack([a, -a, 0 * a])) == 1


def test_a_live_start_beats_a_collapsed_one_with_a_lower_loss():
    assert shallow.best_start(np.array([0.1, 0.4, 0.3]), np.array([2, 3, 3])) == 2


def test_several_starts_rescue_a_rate_at_which_units_die(spikes):
    harsh = replace(shallow.SCHEDULES["default"], n_starts=16, learning_rate=1.5)
    model, training = shallow.fit_shallow(spikes.X, 3, harsh, 0)
    assert training.live_units.min() < 3
    assert np.linalg.eigvalsh(np.cov(model.encode(spikes.X).T)).min() > 0.02**2


def test_rows_of_one_shape_warn_of_unused_units(spikes):
    same = ad.AnnData(np.tile(spikes.X[0], (10, 1)))
    with pytest.warns(UserWarning, match="only 0 of its 3 units"):
        sd.tl.shallow_embed(same)
    with pytest.raises(ValueError, match="All rows are the same"):
        sd.tl.pca_embed(same)


def test_no_unit_dies_on_real_waveforms_or_wide_counts(real):
    for name, seeds in (("waveforms_sofroniew", range(5)), ("paul15", [0])):
        adata = real(name)
        for seed in seeds:
            sd.tl.shallow_embed(adata, rng=seed)
            assert np.linalg.eigvalsh(np.cov(adata.obsm["X_shallow"].T)).min() > 0.1**2
