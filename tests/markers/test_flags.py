import anndata as ad
import numpy as np
import pytest

import scdha_scanpy as sd
from scdha_scanpy._core.expression.programmes import in_programme, is_mitochondrial
from scdha_scanpy._results.markers import read_markers

PROGRAMMES = {
    "cell_cycle": "Mki67 Top2a Cdk1 Ube2c Birc5 Cenpf Nusap1",
    "stress": "Hspa1a Hspa1b Dnajb1 Fos Jun Egr1 Atf3",
    "interferon": "Isg15 Ifit1 Ifit3 Mx1 Rsad2 Irf7 Oasl2",
    "sex": "Xist",
}
NAMED = [f"mt-Nd{i}" for i in range(1, 6)] + " ".join(PROGRAMMES.values()).split()
GENES = np.array(NAMED + [f"Gene{i}" for i in range(1_500 - len(NAMED))])


def rates(seed):
    """Types A, B and C, with 3% mitochondrial RNA, and a fourth that has genes of its own."""
    base = np.random.default_rng(seed).lognormal(0, 1.2, len(GENES))
    base[5 : len(NAMED)], base[100:260] = 0.01, 0.02
    base[:5] = 0.03 * base.sum() / 5
    types = np.tile(base, (4, 1))
    for kind in range(4):
        types[kind, 100 + 40 * kind : 140 + 40 * kind] = 5
    return 2_000 * types / types.sum(axis=1, keepdims=True)


def flags(seed, odd, **options):
    """Those of 50 cells with the mean counts `odd(a, b, own)`, beside the three types."""
    types = rates(seed)
    means = np.vstack([types[:3], odd(*types[[0, 1, 3]])])
    kinds, rng = np.repeat(np.arange(4), [200, 150, 100, 50]), np.random.default_rng(seed)
    adata = ad.AnnData(rng.poisson(means[kinds] * rng.uniform(0.7, 1.3, (500, 1))))
    adata.var_names = GENES
    adata.obs["kind"] = np.array(["A", "B", "C", "odd"])[kinds]
    adata.obs["donor"] = np.where(kinds == 3, "d0", rng.choice(["d0", "d1", "d2"], 500))
    sd.tl.dha_markers(adata, "kind", **options)
    table = read_markers(adata)["flags"].astype(str)
    assert set(table["group"]) <= {"odd"}
    return dict(zip(table["flag"], table["evidence"], strict=True))


@pytest.fixture(params=range(3))
def seed(request):
    return request.param


def test_a_shallow_copy_of_a_type_is_damaged(seed):
    found = flags(seed, lambda a, b, own: a / 8)
    assert list(found) == ["damaged"]
    assert " in A," in found["damaged"]


def test_leaking_cells_are_damaged_and_their_share_is_given(seed):
    def leaking(a, b, own):
        return np.where(is_mitochondrial(GENES), b * 5, b / 2)

    odd = leaking(*rates(seed)[[0, 1, 3]])
    share = float(flags(seed, leaking)["damaged"].split("about ")[1].split("%")[0])
    assert share == pytest.approx(100 * odd[:5].sum() / odd.sum(), abs=3)


def test_a_type_that_is_shallow_or_rich_in_mitochondria_is_no_artefact(seed):
    assert not flags(seed, lambda a, b, own: own / 5)
    assert not flags(seed, lambda a, b, own: np.where(is_mitochondrial(GENES), own * 10, own / 2))


def test_sums_of_two_types_are_doublets_of_both(seed):
    found = flags(seed, lambda a, b, own: a + b)
    assert list(found) == ["doublets"]
    assert "A (" in found["doublets"]
    assert "B (" in found["doublets"]


def test_a_stage_between_two_types_is_no_doublet(seed):
    assert not flags(seed, lambda a, b, own: (a + b) / 2)
    assert not flags(seed, lambda a, b, own: (a + b + own) / 1.5)


@pytest.mark.parametrize("programme", PROGRAMMES)
def test_a_programme_is_named(seed, programme):
    genes = PROGRAMMES[programme].split()
    found = flags(seed, lambda a, b, own: a + 3 * np.isin(GENES, genes))
    assert list(found) == [programme]
    assert any(gene in found[programme] for gene in genes)


def test_a_group_from_one_sample_is_flagged(seed):
    found = flags(seed, lambda a, b, own: own, sample_key="donor")
    assert list(found) == ["one_sample"]
    assert found["one_sample"].startswith("100% of its cells are from d0")


def test_symbols_match_in_any_case_and_metallothioneins_are_nuclear():
    names = np.array(
        ["MT-CO1", "mt-Nd1", "MT.ND2", "mt:CoI", "hg19_MT-CYB", "MT1A", "Mtor", "top2a"]
    )
    assert list(is_mitochondrial(names)) == [True] * 5 + [False] * 3
    assert list(np.flatnonzero(in_programme(names, "cell_cycle"))) == [7]
