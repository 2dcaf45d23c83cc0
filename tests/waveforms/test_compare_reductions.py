"""The forward search for k, and tl.compare_reductions."""

from itertools import islice

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from spikes import simulate_spikes

import scdha_scanpy as sd
from scdha_scanpy._core.compute.sampling import sample_rows
from scdha_scanpy._core.waveforms.splits import holdout
from scdha_scanpy._core.waveforms.tune_knn import forward_search, running_vote, validation_scores
from scdha_scanpy.tl import _reductions


@pytest.fixture
def spikes():
    adata = simulate_spikes()
    sd.pp.zscore_rows(adata)
    return adata


@pytest.fixture
def overlapping():
    rng = np.random.default_rng(1)
    codes = np.r_[0, rng.permutation(np.repeat([0, 1], [199, 100]))]
    return rng.normal(size=(300, 6)) + codes[:, None] * [1.5, 1, 0, 0, 0, 0], codes


def compare(adata, **options):
    sd.tl.compare_reductions(adata, "label", **options)
    return adata.uns["reductions"]["table"]


def test_a_tied_vote_goes_to_the_class_that_got_there_first():
    votes = [int(v[0]) for v in running_vote(np.array([[2, 0, 0, 2, 2, 1]]))]
    assert votes == [2, 2, 0, 0, 2, 2]


@pytest.mark.parametrize(("leeway", "k"), [(1, 2), (2, 2), (3, 5), (9, 9)])
def test_the_search_looks_as_far_as_its_leeway(leeway, k):
    assert forward_search([0.5, 0.7, 0.7, 0.6, 0.8, 0.1, 0.1, 0.1, 0.9], leeway) == k


def test_validation_scores_match_scikit_learn(overlapping):
    points, codes = overlapping
    ours = list(islice(validation_scores(points, codes, 5, 7), 70))
    folds = StratifiedKFold(5, shuffle=True, random_state=7)
    for k in (1, 3, 15, 17, 69):  # odd, so that two classes cannot tie
        predicted = cross_val_predict(KNeighborsClassifier(k), points, codes, cv=folds)
        assert ours[k - 1] == np.mean(predicted == codes)


def test_the_table_matches_scikit_learn(overlapping):
    points, codes = overlapping
    adata = ad.AnnData(points)
    adata.obs["label"] = codes
    table = compare(adata, methods=["unreduced", "pca"], seeds=[3, 4], n_comps=2)
    assert list(table) == [
        *("method", "seed", "k", "test_accuracy", "train_accuracy", "balanced_accuracy", "seconds")
    ]
    assert list(table["method"]) == ["unreduced", "unreduced", "pca", "pca"]
    for row in table.itertuples():
        train, test = train_test_split(
            np.arange(300), test_size=0.1, stratify=codes, random_state=row.seed
        )
        space = PCA(2).fit(points[train]).transform(points) if row.method == "pca" else points
        knn = KNeighborsClassifier(row.k).fit(space[train], codes[train])
        predicted = knn.predict(space[test])
        assert row.test_accuracy == np.mean(predicted == codes[test])
        assert row.train_accuracy == knn.score(space[train], codes[train])
        assert row.balanced_accuracy == balanced_accuracy_score(codes[test], predicted)
    assert adata.uns["reductions"]["chance"] == pytest.approx(2 / 3)


def test_planted_classes_survive_and_a_noise_embedding_loses_them(spikes):
    spikes.obsm["noise"] = pd.DataFrame(
        np.random.default_rng(0).normal(size=(120, 3)), spikes.obs_names
    )
    methods = ["unreduced", "pca", "shallow", "noise"]
    table = compare(spikes, methods=methods, seeds=[0, 1], layer="zscore", test_size=0.3)
    means = table.groupby("method")["test_accuracy"].mean()
    assert means.drop("noise").min() > 0.95
    assert means["noise"] < 0.7


@pytest.mark.parametrize(("method", "fit"), [("pca", "fit_pca"), ("shallow", "fit_shallow")])
def test_fits_never_see_the_test_rows(spikes, monkeypatch, method, fit):
    seen, real_fit = [], getattr(_reductions, fit)
    monkeypatch.setattr(_reductions, fit, lambda x, *a: seen.append(x) or real_fit(x, *a))
    compare(spikes, methods=method, seeds=[5])
    train, test = holdout(pd.factorize(spikes.obs["label"])[0], 0.1, 5)
    assert len(test) == 12
    np.testing.assert_array_equal(np.concatenate(seen), spikes.X[train])


def test_a_share_of_variance_sets_the_width_of_both_reductions(spikes):
    compare(spikes, seeds=[0], layer="zscore", n_comps=0.95)
    width = PCA(0.95).fit(spikes.layers["zscore"]).n_components_
    assert list(spikes.uns["reductions"]["dimensions"]) == [31, width, width]


def test_scdha_is_scored_on_request(spikes):
    table = compare(spikes, methods="dha", seeds=[0], layer="zscore", test_size=0.3)
    assert table["test_accuracy"].item() > 0.9
    assert "X_dha" not in spikes.obsm


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sizes", [(30, 3, 1), (2, 2, 1), (3, 3, 3)])
def test_classes_smaller_than_the_folds(sizes):
    adata = simulate_spikes(sizes)
    sd.pp.zscore_rows(adata)
    assert compare(adata, methods="unreduced", layer="zscore")["test_accuracy"].min() == 1


def test_unlabelled_rows_are_left_out(spikes):
    expected = compare(spikes[20:].copy(), methods="pca")
    spikes.obs.loc[spikes.obs_names[:20], "label"] = None
    pd.testing.assert_frame_equal(
        compare(spikes, methods="pca").iloc[:, :-1], expected.iloc[:, :-1]
    )


def test_large_data_is_sampled_without_losing_a_rare_class(spikes):
    codes = np.repeat([0, 1, 2], [60_000, 40_000, 4])
    assert list(np.bincount(codes[sample_rows(codes, 1000)])) == [598, 398, 4]
    compare(spikes, methods="pca", max_cells=60)
    assert spikes.uns["reductions"]["n_cells"] == 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["PCA"]}, "Did you mean 'pca'"),
        ({"methods": []}, "empty"),
        ({"seeds": 20}, r"range\(20\)"),
        ({"test_size": 10}, "between 0 and 1"),
        ({"n_folds": 1}, "at least 2"),
        ({"label_key": "labels"}, "Did you mean 'label'"),
        ({"label_key": "depth"}, "two classes"),
    ],
)
def test_bad_options_are_named(spikes, options, message):
    spikes.obs["depth"] = np.arange(120.0)
    with pytest.raises((ValueError, KeyError), match=message):
        sd.tl.compare_reductions(spikes, **{"label_key": "label", **options})
    assert "reductions" not in spikes.uns


def test_real_waveforms_reach_the_reports_means(real):
    adata = real("waveforms_sofroniew")
    sd.pp.zscore_rows(adata)
    means = (
        compare(adata, seeds=range(20), layer="zscore").groupby("method")["test_accuracy"].mean()
    )
    assert (means[["unreduced", "pca", "shallow"]] >= [0.957, 0.957, 0.946]).all()
    assert means.min() >= means["unreduced"] - 0.01
