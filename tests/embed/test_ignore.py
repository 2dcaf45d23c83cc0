import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import ari, counts

import scdha_scanpy as sd
from scdha_scanpy._core.expression.programmes import PROGRAMMES


def cycling(seed=0):
    """Three types whose cells each run a programme of 25 listed and 25 unlisted genes, or not."""
    adata, rng = counts((150, 120, 100), seed=seed), np.random.default_rng(seed)
    active = rng.random(adata.n_obs) < 0.35
    adata.obs["activity"] = active * rng.uniform(0.4, 1, adata.n_obs)
    rates = 0.1 + 25 * adata.obs["activity"].to_numpy()
    names = [*sorted(PROGRAMMES["cell_cycle"])[:25], *(f"Follower{i}" for i in range(25))]
    values = rng.poisson(rates[:, None], (adata.n_obs, 50)).astype(np.float32)
    extra = ad.AnnData(values, obs=adata.obs[[]], var=pd.DataFrame(index=names))
    adata.X = adata.X.toarray()
    return ad.concat([adata, extra], axis=1, merge="first")


def explained(adata, key="X_dha"):
    """The share of the embedding's variance within types that lies between cycling and not."""
    points = pd.DataFrame(adata.obsm[key], adata.obs_names)
    points -= points.groupby(adata.obs["label"], observed=True).transform("mean")
    states = points.groupby([adata.obs["label"], adata.obs["activity"] > 0], observed=True)
    return states.transform("mean").var().sum() / points.var().sum()


@pytest.mark.parametrize("ignore", ["cell_cycle", ["activity"], ("cell_cycle", "activity")])
def test_cycling_cells_join_their_types_in_new_cells_too(ignore):
    adata, query = cycling(), cycling(1)
    assert explained(sd.tl.dha_embed(adata, copy=True)) > 0.5
    sd.tl.dha_embed(adata, ignore=ignore)
    sd.tl.dha_cluster(adata)
    sd.tl.dha_project(query, adata)

    assert ari(adata) > 0.95
    assert explained(adata) < 0.2
    assert explained(query, "X_dha_ref") < 0.2
    assert adata.uns["dha"]["params"]["ignore"] == list(np.atleast_1d(ignore))


@pytest.mark.usefixtures("brief_training")
def test_a_selection_made_without_ignore_is_not_reused():
    adata = cycling()
    sd.tl.dha_filter(adata, n_top_genes=100)
    assert PROGRAMMES["cell_cycle"] & set(adata.uns["dha_filter"]["genes"])
    sd.tl.dha_embed(adata, ignore="cell_cycle")
    assert not PROGRAMMES["cell_cycle"] & set(adata.uns["dha"]["model"]["genes"])


@pytest.mark.usefixtures("brief_training")
def test_an_absent_programme_or_a_constant_column_changes_nothing():
    adata = counts()
    adata.obs["same"] = 3
    plain = sd.tl.dha_embed(adata, copy=True)
    sd.tl.dha_embed(adata, ignore=["sex", "same"])
    np.testing.assert_allclose(adata.obsm["X_dha"], plain.obsm["X_dha"], atol=1e-4)
    assert "ignore='sex' had no effect" in adata.uns["dha"]["params"]["notes"][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ignore": "cellcycle"}, "Did you mean 'cell_cycle'"),
        ({"ignore": "label"}, "not numeric.*batch_key"),
        ({"ignore": "score"}, "no finite value for 1 cell"),
        ({"ignore": "stress", "preset": "paper"}, "default preset"),
    ],
)
def test_what_cannot_be_ignored_is_named(options, cause):
    adata = counts()
    adata.obs["score"] = [np.nan, *range(adata.n_obs - 1)]
    with pytest.raises((KeyError, ValueError), match=cause):
        sd.tl.dha_embed(adata, **options)
    assert not adata.uns
