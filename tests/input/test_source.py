"""Data as people bring it: each kind must read as the clean matrix does, or be refused by name."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import ari, counts
from scipy import sparse

import scdha_scanpy as sd
from scdha_scanpy._input.source import open_source


def source_of(adata, transform="auto", size=1_000, **options):
    reading = {"layer": None, "use_raw": None, "seed": 0}
    return open_source(adata, transform=transform, size=size, **reading, **options)


def seen(adata, **options):
    """What the model would be given, streamed over all cells, by cell and gene name."""
    source = source_of(adata, **options)
    values = source.matrix.stack(lambda block, _: source.cells.read(block)[0].toarray())
    return pd.DataFrame(values, adata.obs_names, source.genes)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, atol=2e-3)


def with_columns(adata, names, **var):
    extra = np.random.default_rng(1).poisson(3_000, (adata.n_obs, len(names)))
    both = ad.concat([adata, ad.AnnData(extra, adata.obs[[]], pd.DataFrame(index=names))], axis=1)
    for column, (gene, other) in var.items():
        both.var[column] = [gene] * adata.n_vars + [other] * len(names)
    return both


def with_values(adata, change):
    adata = adata.copy()
    adata.X.data = change(adata.X.data).astype(np.float32)
    return adata


def logged(adata, base=None, target=1e4):
    return sc.pp.log1p(
        sc.pp.normalize_total(adata, target_sum=target, copy=True), base=base, copy=True
    )


def fuzzy(adata):
    """Linear values behind which no whole counts can be found."""
    return with_values(adata, lambda x: x * np.random.default_rng(0).uniform(0.7, 1, len(x)))


def joined(*parts, **options):
    return ad.concat(dict(zip("abc", parts, strict=False)), label="batch", **options)


@pytest.mark.parametrize(
    ("names", "var"),
    [
        (["CD3", "CD19"], {"feature_types": ("Gene Expression", "Antibody Capture")}),
        (["sg1"], {"feature_type": ("Gene Expression", "CRISPR Guide Capture")}),
        (["CD4"], {"feature_types": ("GEX", "ADT")}),
        (["CD4"], {"modality": ("RNA", "prot")}),
        (["mix"], {"feature_biotype": ("gene", "spike-in")}),
        (["ERCC-00002", "ERCC.00003", "SIRV101"], {}),
        (["__no_feature", "X__ambiguous", "alignment_not_unique", "N_unmapped"], {}),
        (["CD4_ADT", "ADT-CD8", "CD3|CD3E|AHS0033|pAbO", "1:100-600", "Blank-12"], {}),
        (["chr1:100-600", "chrX-5-90", "HTO1", "CD8_TotalSeqB", "NegControlProbe_00042"], {}),
    ],
)
def test_columns_that_are_not_genes_change_nothing_and_are_named(names, var, capsys):
    both = with_columns(counts(), names, **var)
    assert_same(seen(both), seen(counts()))
    assert repr(min(names)) in capsys.readouterr().err
    assert source_of(both).params["left_out"] == {"not_genes": len(names)}
    assert_same(seen(logged(both)), seen(counts()))


def test_genes_that_only_look_like_other_features_stay():
    names = ["ERCC1", "ERCC6L2", "CHRNA1", "BLK", "CMO1", "ADTRP", "RP11-34P13.7", "1-Mar"]
    both = with_columns(counts(), names, feature_type=("protein_coding", "lncRNA"))
    assert len(source_of(both).genes) == both.n_vars
    only = counts()
    only.var["feature_types"] = "Antibody Capture"
    assert "notes" not in source_of(only).params


@pytest.mark.usefixtures("brief_training")
def test_mask_var_can_ask_for_a_column_that_is_not_a_gene():
    both = with_columns(counts(), ["HTO1", "HTO2"])
    sd.tl.dha_embed(both, mask_var=np.asarray(both.var_names != "HTO2"))
    assert {"HTO1", "HTO2"} & set(both.uns["dha"]["model"]["genes"]) == {"HTO1"}


@pytest.mark.parametrize("base", [None, 2, 10])
@pytest.mark.parametrize("batch_key", ["batch", None])
def test_logs_beside_counts_read_as_the_counts_do(base, batch_key):
    first, second = counts(), counts(seed=1)
    mixed = joined(first, logged(second, base))
    expected = seen(joined(first, second), batch_key=batch_key)
    assert_same(seen(mixed, batch_key=batch_key), expected)
    params = source_of(mixed, batch_key=batch_key, size=100).params
    assert params["unit"] == "mixed"
    assert ("batch 'b'" in params["notes"][0]) == bool(batch_key)


def test_three_units_in_three_batches():
    parts = [counts(seed=seed) for seed in range(3)]
    cpm = sc.pp.normalize_total(parts[2], target_sum=1e6, copy=True)
    mixed = joined(logged(parts[0]), logged(parts[1], 2, 1e6), cpm)
    assert_same(seen(mixed, batch_key="batch"), seen(joined(*parts), batch_key="batch"))


def test_a_batch_in_a_unit_that_cannot_be_read_is_refused_by_name():
    shallow = fuzzy(counts(seed=1, depth=100, genes=300))
    shallow.X.data[::50] *= 9
    shallow.X.data.clip(max=24, out=shallow.X.data)
    with pytest.raises(ValueError, match="batch 'b' seems to be in another unit"):
        source_of(joined(logged(counts()), shallow), batch_key="batch")
    centred = logged(counts(seed=1))
    centred.X = sparse.csr_matrix(centred.X - centred.X.mean(axis=0))
    with pytest.raises(ValueError, match=r"negative.* in batch 'b'"):
        source_of(joined(counts(), centred), batch_key="batch")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(-7, 7), st.booleans())
def test_a_constant_factor_changes_nothing(power, whole):
    adata = counts() if whole else fuzzy(counts())
    assert_same(seen(with_values(adata, lambda x: x * 10**power)), seen(adata))


@pytest.mark.parametrize("name", ["pollen", "tasic_interneurons", "zheng_293t", "paul15"])
def test_real_values_with_no_exact_evidence_are_told_from_their_logs(real, name):
    adata = real(name)[:150].copy()
    adata.X = sparse.csr_matrix(adata.X, dtype=np.float32)
    adata = fuzzy(adata)
    small = with_values(adata, lambda x: 20 * x / x.max())
    logs = logged(adata)[:, ::2].copy()
    rounded = with_values(logs, lambda x: x.round(2))
    units = [source_of(one).params["unit"] for one in (small, logs, rounded)]
    assert units == ["linear", "log", "log"]


def test_values_that_cannot_decide_need_transform_once():
    adata = with_values(counts(depth=50), lambda x: x - 0.01 * np.pi)
    with pytest.raises(ValueError, match=r"transform='log'.*transform='linear'"):
        source_of(adata)
    sd.pp.dha_normalize(adata, transform="linear")
    assert source_of(adata).params["unit"] == "linear"


def test_stray_negatives_are_named_and_the_remedy_works():
    stray, clean = counts(), counts()
    stray.X.data[::1000], clean.X.data[::1000] = -1, 0
    with pytest.raises(ValueError, match=r"few stray negative.*transform='linear'"):
        source_of(stray)
    assert_same(seen(stray, transform="linear"), seen(clean))
    assert stray.X.min() == -1


def test_centred_logs_are_named_and_the_remedy_works():
    adata = logged(counts(), 2, 1e5)
    adata.X = np.asarray(adata.X - adata.X.mean(axis=0))
    with pytest.raises(ValueError, match=r"centred.*transform='none'"):
        sd.tl.dha_embed(adata)
    sd.tl.dha_embed(adata, transform="none")
    sd.tl.dha_cluster(adata, n_clusters=3)
    assert ari(adata) == 1


@pytest.mark.parametrize("size", [100, 1_000])
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("batch_key", ["batch", None])
def test_an_outer_join_reads_as_the_inner_join(size, dense, batch_key):
    order = np.random.default_rng(0).permutation(300)
    parts = counts()[:, order[:240]].copy(), counts(seed=1)[:, order[60:]].copy()
    for part in parts if dense else ():
        part.X = part.X.toarray()
    outer, options = joined(*parts, join="outer"), {"batch_key": batch_key, "size": size}
    assert_same(seen(outer, **options), seen(joined(*parts), **options))
    assert source_of(outer, **options).params["left_out"] == {"not_in_every_batch": 120}


def test_markers_of_a_type_that_one_batch_holds_are_not_taken_for_gaps():
    first, second = counts(), counts(seed=1)
    second = second[second.obs["label"] != "type1"].copy()
    second.X = sparse.csr_matrix(second.X.multiply(~np.isin(np.arange(300), np.arange(15, 30))))
    assert len(source_of(joined(first, second), batch_key="batch").genes) == 300


def test_batches_with_no_gene_names_in_common_are_refused():
    other = counts(seed=1)
    other.var_names = other.var_names.str.upper()
    with pytest.raises(ValueError, match="one kind of gene name"):
        source_of(joined(counts(), other, join="outer"), batch_key="batch")


def test_scattered_nan_is_still_refused():
    adata = with_values(counts(), lambda x: np.where(np.arange(len(x)) % 97, x, np.nan))
    with pytest.raises(ValueError, match="NaN"):
        source_of(adata)


@pytest.mark.usefixtures("brief_training")
def test_several_batch_columns_act_as_their_combination(tmp_path):
    adata = counts()
    adata.obs["donor"], adata.obs["lane"] = np.arange(180) % 2, np.arange(180) % 3
    adata.obs["both"] = adata.obs["donor"] * 3 + adata.obs["lane"]
    expected = sd.tl.dha_embed(adata, batch_key="both", copy=True)
    sd.tl.dha_embed(adata, batch_key=("donor", "lane"))
    np.testing.assert_array_equal(adata.obsm["X_dha"], expected.obsm["X_dha"])
    adata.write_h5ad(tmp_path / "a.h5ad")
    stored = ad.read_h5ad(tmp_path / "a.h5ad").uns["dha"]["params"]["batch_key"]
    assert source_of(adata, batch_key=stored).params["batch_key"] == ["donor", "lane"]
