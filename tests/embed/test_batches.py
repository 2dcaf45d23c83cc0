"""`batch_key` removes what shared populations show to be a batch effect, and nothing else."""

import anndata as ad
import numpy as np
import pytest
from planted import ari, counts

import scdha_scanpy as sd
from scdha_scanpy._core.embed.align import align_batches, align_onto, mixed_cells
from scdha_scanpy._core.embed.shift import apply_shifts
from scdha_scanpy._core.neighbors.graph import group_means


def clouds(layout, effect, seed, size=120):
    """Types 8 apart with a spread of 3. `layout` lists each batch's; each moves by `effect`."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(64, 64)))[0]
    pairs = np.array([(batch, kind) for batch, kinds in enumerate(layout) for kind in kinds])
    batches, types = rng.permutation(np.repeat(pairs, size, axis=0)).T
    clean = axes[types] * 8 / 2**0.5 + rng.normal(scale=3 / 8, size=(len(types), 64))
    points = clean + effect * axes[-1 - batches] / 2**0.5
    return (points - points.mean(axis=0)).astype(np.float32), clean, batches, types


def aligned(points, batches):
    found = align_batches(points, batches, np.random.default_rng(0))
    return apply_shifts(points.copy(), batches, found.shifts), found


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("effect", [3, 6])
@pytest.mark.parametrize(
    "layout",
    [
        [(0, 1, 2), (0, 1, 2)],
        [(0, 1, 2, 3), (0, 1, 2, 4)],  # each has a type of its own
        [(0, 1, 2, 3), (0, 1), (2, 3), (1, 2, 3, 4)],
    ],
)
def test_a_planted_effect_is_undone_for_shared_and_lone_types(layout, effect, seed):
    points, clean, batches, types = clouds(layout, effect, seed)
    moved, _ = aligned(points, batches)
    groups = np.unique(batches * 10 + types, return_inverse=True)[1]
    errors = group_means(moved - clean, groups)
    assert np.linalg.norm(errors - errors[0], axis=1).max() < 1.2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("effect", [0, 3])
@pytest.mark.parametrize("layout", [[(0,), (1,)], [(0, 1), (2, 3)], [(0,), (1,), (2,), (3, 4)]])
def test_batches_that_share_no_type_stay_where_they_are(layout, effect, seed):
    points, _, batches, _ = clouds(layout, effect, seed)
    _, found = aligned(points, batches)
    assert not found.shifts
    assert set(found.matched.values()) == {0}


def test_the_matched_share_is_that_of_the_shared_types():
    points, _, batches, _ = clouds([(0, 1, 2, 3), (0, 1, 4)], 3, 0)
    assert aligned(points, batches)[1].matched == pytest.approx({0: 1 / 2, 1: 2 / 3}, abs=0.05)


def test_only_batches_that_mix_in_the_whole_may_move_in_a_part():
    points, _, batches, _ = clouds([(0, 1), (0, 1), (2,)], 0, 0)
    np.testing.assert_array_equal(mixed_cells(points, batches), batches < 2)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_tiny_batches_are_aligned_or_left_without_error(size):
    points, _, batches, _ = clouds([(0,), (0, 1), (0, 1, 2)], 1, 0, size)
    assert np.isfinite(aligned(points, batches)[0]).all()
    assert set(align_onto(points, points, batches, np.random.default_rng(0)).matched) == {0, 1, 2}


@pytest.mark.usefixtures("brief_training")
def test_batches_with_no_effect_give_the_embedding_of_no_key():
    adata = counts((200, 200, 150))
    adata.obs["half"] = np.arange(adata.n_obs) % 2
    plain = sd.tl.dha_embed(adata, copy=True)
    sd.tl.dha_embed(adata, batch_key="half")
    np.testing.assert_allclose(adata.obsm["X_dha"], plain.obsm["X_dha"], atol=1e-5)
    assert (adata.uns["dha"]["batches"]["matched"] > 0.9).all()
    assert "batches" not in plain.uns["dha"]


def test_a_sorted_sample_keeps_its_type_and_is_named(tmp_path, capsys):
    parts = {
        "a": counts((150, 100, 0), batch=1),
        "b": counts((80, 80, 0), seed=1, batch=2),
        "sorted": counts((0, 0, 90), seed=2, batch=3),
    }
    adata = ad.concat(parts, label="batch")
    sd.tl.dha_embed(adata, batch_key="batch")
    sd.tl.dha_cluster(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    record = ad.read_h5ad(tmp_path / "cells.h5ad").uns["dha"]

    assert ari(adata) == 1
    assert list(record["batches"]["n_cells"]) == [250, 160, 90]
    assert list(record["batches"]["matched"].round()) == [1, 1, 0]
    assert "batch 'sorted' uncorrected" in record["params"]["notes"][0]
    assert "batch 'sorted' uncorrected" in "".join(capsys.readouterr())


def test_the_papers_preset_aligns_batches_too():
    parts = [counts((60, 50, 40), genes=100, seed=seed, batch=seed) for seed in (1, 2)]
    adata = ad.concat(parts, label="batch")
    sd.tl.dha_embed(adata, batch_key="batch", preset="paper")
    sd.tl.dha_cluster(adata, n_clusters=3)
    assert ari(adata) == 1
    assert (adata.uns["dha"]["batches"]["matched"] > 0.9).all()


def test_a_projected_type_that_the_reference_lacks_is_not_pulled_onto_one():
    reference, query = counts((120, 100, 80, 0)), counts((60, 60, 0, 60), seed=1, batch=1)
    sd.tl.dha_embed(reference)
    sd.tl.dha_project(query, reference)
    known, new = (
        group_means(one.obsm[key], one.obs["label"].cat.codes.to_numpy())
        for one, key in ((reference, "X_dha"), (query, "X_dha_ref"))
    )
    distances = np.linalg.norm(new[:, None] - known, axis=2)
    assert distances[2].min() > 3 * distances.diagonal()[:2].max()


def test_blood_cut_by_cd3_keeps_b_and_t_cells_apart(real):
    adata = real("pbmc3k")
    adata.obs["cd3"] = adata.obs["label"].str.contains(" T")
    sd.tl.dha_embed(adata, batch_key="cd3", write_layer=False)
    sd.tl.dha_cluster(adata)
    clusters = adata.obs.groupby("label", observed=True)["dha_cluster"]
    assert (clusters.get_group("B") == clusters.get_group("Naive CD4 T").mode()[0]).mean() < 0.05
