import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import counts

import scdha_scanpy as sd
from scdha_scanpy._core.expression.programmes import PROGRAMMES
from scdha_scanpy._results.names import read_names

BY = {"groupby": "label"}


def genes(kind, count=5):
    return [f"Gene{15 * kind + i}" for i in range(count)]


def named(adata, markers, **options):
    sd.tl.dha_annotate(adata, markers, **(BY | options))
    return list(adata.uns["dha_type"]["clusters"]["type"])


def test_clusters_get_their_lists_name_and_the_evidence_is_kept():
    adata = counts((30, 60, 90))
    assert named(adata, {"NK/T": genes(1), "B": genes(2)}) == ["Unknown", "NK/T", "B"]
    expected = adata.obs["label"].map({"type0": "Unknown", "type1": "NK/T", "type2": "B"})
    assert list(adata.obs["dha_type"]) == list(expected)
    assert list(adata.obs["dha_type"].cat.categories) == ["B", "NK/T", "Unknown"]
    record = adata.uns["dha_type"]
    assert list(record["clusters"]["verdict"]) == ["no fit", "named", "named"]
    assert set(record["clusters"]["genes"][2].split(", ")) == set(genes(2))
    scores = record["scores"].pivot(index="cluster", columns="type", values="score")
    np.testing.assert_allclose(scores, [[0, 0], [0, 0.85], [0.85, 0]], atol=0.08)
    row = record["evidence"].set_index(["cluster", "type", "gene"]).loc["type1", "B", "Gene30"]
    cells = adata[adata.obs["label"] == "type1", "Gene30"].X
    assert row["share"] == pytest.approx(cells.nnz / 60)


def test_a_cluster_that_fits_two_lists_equally_is_unknown():
    adata = counts()
    markers = {"first": genes(0, 10)[:5], "second": genes(0, 10)[5:], "other": genes(1)}
    assert named(adata, markers) == ["Unknown", "other", "Unknown"]
    assert adata.uns["dha_type"]["clusters"]["verdict"][0] == "tie"


def test_one_list_names_many_clusters_and_one_gene_is_enough():
    adata = counts((400, 60, 60))
    parts = np.where(adata.obs["label"] == "type0", np.arange(520) % 5, "")
    adata.obs["part"] = adata.obs["label"].astype(str) + parts
    assert named(adata, {"T": genes(0), "B": "Gene15"}, groupby="part") == [*"TTTTTB", "Unknown"]


def test_a_type_that_makes_up_nearly_all_clusters_is_named():
    adata = counts((600, 30))
    parts = np.where(adata.obs["label"] == "type0", np.arange(630) % 9, "")
    adata.obs["part"] = adata.obs["label"].astype(str) + parts
    assert named(adata, {"T": genes(0)}, groupby="part") == [*"T" * 9, "Unknown"]


def test_the_list_of_an_absent_type_names_nothing():
    adata = counts((90, 60, 30, 30, 5, 1))
    adata = adata[adata.obs["label"] != "type3"].copy()
    everywhere = [f"Gene{i}" for i in range(200, 206)]
    assert set(named(adata, {"absent": genes(3), "housekeeping": everywhere})) == {"Unknown"}


def test_genes_match_in_any_case_and_by_symbol_and_missing_ones_are_reported():
    adata = counts()
    adata.var["symbol"] = [f"Cd{i}a" for i in range(300)]
    adata.var_names = [f"ENSMUSG{i:011}" for i in range(300)]
    markers = {"T": ["CD0A", "cd1a", "CD3E"], "gone": ["XIST"], "B": ["CD15A"]}
    with pytest.warns(UserWarning, match="CD3E, XIST. No marker is left for gone"):
        assert named(adata, markers) == ["T", "B", "Unknown"]
    assert adata.uns["dha_type"]["missing"].to_numpy().tolist() == [["T", "CD3E"], ["gone", "XIST"]]


def test_cells_without_a_cluster_get_no_type_and_the_record_survives_a_file(tmp_path):
    adata = counts()
    adata.obs.loc[adata.obs_names[:7], "label"] = None
    named(adata, {"T": genes(0)})
    adata.write_h5ad(tmp_path / "cells.h5ad")
    stored = ad.read_h5ad(tmp_path / "cells.h5ad")
    assert list(stored.obs["dha_type"].isna()) == [True] * 7 + [False] * 173
    for table in ("clusters", "evidence"):
        pd.testing.assert_frame_equal(
            stored.uns["dha_type"][table], adata.uns["dha_type"][table], check_dtype=False
        )


def test_the_evidence_follows_renaming_and_subsets_but_not_new_clusters():
    adata = counts()
    named(adata, {"T": genes(0)})
    assert len(read_names(adata[:50])["clusters"]) == 3
    adata.obs["label"] = adata.obs["label"].cat.rename_categories(["c", "b", "a"])
    adata.obs["dha_type"] = adata.obs["dha_type"].cat.rename_categories({"T": "T cell"})
    assert list(read_names(adata)["clusters"].iloc[0][["cluster", "type"]]) == ["c", "T cell"]
    assert adata.uns["dha_type"]["clusters"]["cluster"][0] == "type0"
    adata.obs["label"] = adata.obs["label"].to_numpy()[::-1]
    with pytest.raises(ValueError, match=r"Run `tl\.dha_annotate` again"):
        read_names(adata)


@pytest.mark.parametrize(
    ("markers", "options", "message"),
    [
        ({"B": ["CD79A"]}, {}, "No marker is a gene"),
        ({"B": ["Gene1"]}, {"min_score": 2}, "min_score"),
        (pd.DataFrame({"T": ["B"], "Gene0": ["Gene15"], "Gene1": ["Gene16"]}), {}, "header"),
        (pd.DataFrame({"sort": ["T", "B"], "hits": ["Gene0", "Gene15"]}), {}, "header"),
    ],
)
def test_bad_input_is_refused(markers, options, message):
    adata = counts()
    with pytest.raises(ValueError, match=message):
        named(adata, markers, **options)
    assert not adata.uns


def test_textbook_markers_name_blood_cells(real):
    adata = real("pbmc3k")
    markers = {
        "CD4 T": ["IL7R", "CD3D", "LDHB"],
        "CD8 T": ["CD8A", "CD8B", "CD3D"],
        "B": ["MS4A1", "CD79A"],
        "NK": ["GNLY", "NKG7"],
        "CD14+ Mono": ["CD14", "LYZ"],
        "FCGR3A+ Mono": ["FCGR3A", "MS4A7"],
        "DC": ["FCER1A", "CST3"],
        "Platelet": ["PPBP"],
        "Erythrocyte": ["HBB", "HBA1", "ALAS2"],
    }
    sd.tl.dha_annotate(adata, markers, **BY)
    expected = adata.obs["label"].str.removeprefix("Naive ").str.removeprefix("Memory ")
    assert list(adata.obs["dha_type"]) == list(expected)


@pytest.mark.filterwarnings("ignore:.*not among the genes")
def test_more_genes_are_more_evidence_and_silent_or_absent_ones_cost_little():
    adata = counts((60, 60, 60, 60))
    adata = adata[adata.obs["label"] != "type3"].copy()

    def score(markers):
        sd.tl.dha_annotate(adata, {"T": markers}, **BY)
        return adata.uns["dha_type"]["clusters"]["score"][0]

    grown = [score(genes(0, count)) for count in (1, 2, 4, 8)]
    assert (np.diff(grown) > 0.1).all()
    for extra in (genes(3, 1), ["gone"]):
        assert score(genes(0, 4) + extra) > 0.8 * grown[2]
    assert named(adata, {"T": genes(0, 4) + genes(1, 1)}) == ["T", "Unknown", "Unknown"]
    assert score([*genes(0, 1), *(f"gone{i}" for i in range(5))]) < 0.2


def test_lists_of_hundreds_work_and_random_ones_name_nothing():
    adata, rng = counts((60,) * 5, genes=3_000, depth=6_000), np.random.default_rng(0)
    padding = [f"Gene{i}" for i in range(100, 3_000)]
    long = {f"type{t}": [*genes(t, 15), *rng.choice(padding, 200)] for t in range(5)}
    assert named(adata, long) == list(long)
    for length in (5, 20, 200):
        random = {f"list{i}": rng.choice(adata.var_names, length) for i in range(10)}
        assert set(named(adata, random)) == {"Unknown"}


def test_a_gene_that_must_be_off_settles_a_tie():
    adata = counts()
    markers = {"plain": genes(0), "strict": [*genes(0), "Gene8-", "Gene9-"]}
    assert named(adata, markers)[0] == "plain"
    assert set(adata.uns["dha_type"]["evidence"].query("sign == '-'")["gene"]) == {"Gene8", "Gene9"}
    named(adata, {"strict": markers["strict"]})
    assert set(adata.uns["dha_type"]["clusters"]["against"][0].split(", ")) == {"Gene8", "Gene9"}


def test_a_close_call_gets_the_common_parents_name():
    adata = counts()
    markers = {"T": {"CD4": genes(0, 10)[:5], "CD8": genes(0, 10)[5:]}, "B": genes(1)}
    assert named(adata, markers) == ["T", "B", "Unknown"]
    row = adata.uns["dha_type"]["clusters"].iloc[0]
    assert (row["verdict"], {row["best"], row["runner_up"]}) == ("broader", {"CD4", "CD8"})


def test_protein_names_and_the_dots_of_r_are_found():
    adata = counts()
    adata.var_names = ["MS4A1", "HLA-DRA", "NKX2.1", "H2-Ab1", *adata.var_names[4:]]
    assert named(adata, {"B": ["CD20", "HLA.DRA", "NKX2-1", "HLA-DPB1"]})[0] == "B"
    assert adata.uns["dha_type"]["missing"].empty


def test_genes_that_differ_only_in_case_stay_apart():
    adata = counts()
    adata.var_names = adata.var_names.map(
        lambda name: {"Gene0": "dl", "Gene15": "Dl"}.get(name, name)
    )
    assert named(adata, {"Delta": "Dl"}) == ["Unknown", "Delta", "Unknown"]
    assert named(adata, {"Delta": "Dl", "dorsal": "dl"}) == ["dorsal", "Delta", "Unknown"]


@pytest.mark.parametrize("length", [1, 5])
def test_a_group_of_two_types_is_called_mixed(length):
    adata = counts((143, 66, 80, 80))
    adata.obs["merged"] = adata.obs["label"].astype(str).replace("type1", "type0")
    markers = {name: genes(kind, length) for kind, name in enumerate(["delta", "gamma", "beta"])}
    assert named(adata, markers, groupby="merged") == ["Mixed (delta + gamma)", "beta", "Unknown"]


def test_the_parts_of_a_mixed_subtype_are_named():
    adata = counts((120, 60, 80))
    truth = adata.obs["label"].cat.codes.to_numpy()
    centres = np.array([[0, 0, 0], [0, 4, 0], [40, 0, 0]])
    adata.obsm["X_dha"] = centres[truth] + np.random.default_rng(0).normal(0, 0.3, (260, 3))
    sd.tl.dha_cluster(adata, n_clusters=2)
    adata.obs["two"] = np.where(truth < 2, "a", "b")
    markers = {"both": {"type0": genes(0), "type1": genes(1)}, "type2": genes(2)}
    sd.tl.dha_annotate(adata, markers, groupby="two")
    assert list(adata.obs["dha_type"]) == list(adata.obs["label"])
    record = adata.uns["dha_type"]
    assert list(record["clusters"]["verdict"]) == ["mixed", "named"]
    assert list(record["clusters"]["common"]) == ["both", "type2"]
    assert "67% type0, 33% type1" in record["clusters"]["reason"][0]
    assert sorted(record["parts"]["n_cells"]) == [60, 80, 120]


def test_a_subtype_inherits_its_types_name_unless_its_genes_say_otherwise():
    adata = counts((300, 40, 100))
    faint = np.flatnonzero(adata.obs["label"] == "type0")[:60]
    values = adata.X.toarray()
    values[faint, :15] = np.random.default_rng(0).binomial(values[faint, :15].astype(int), 0.12)
    adata.X = values
    fine = adata.obs["label"].map({"type0": "0.0", "type1": "0.2", "type2": "1.0"}).astype(str)
    fine.iloc[faint] = "0.1"
    adata.obs["dha_cluster_fine"], adata.obs["dha_cluster"] = fine, fine.str[0]
    markers = {"Lymphocyte": {"T": genes(0), "NK": genes(1)}, "B": genes(2)}
    assert named(adata, markers, groupby=None, min_score=0.6) == ["T", "T", "NK", "B"]
    assert adata.uns["dha_type"]["clusters"]["verdict"][1] == "inherited"
    assert list(adata.uns["dha_type"]["types"]["type"]) == ["T", "B"]


def test_doublets_get_no_types_name_and_cycling_cells_keep_theirs():
    adata = counts((150, 150, 150, 60), genes=1_500, markers=60, depth=900)
    adata.var_names = [
        *adata.var_names[:180],
        *sorted(PROGRAMMES["cell_cycle"])[:60],
        *adata.var_names[240:],
    ]
    values, labels = adata.X.toarray(), adata.obs["label"].astype(str).to_numpy()
    first, second, third = (np.flatnonzero(labels == f"type{t}") for t in range(3))
    values[labels == "type3", :60] = values[first[:60], :60]
    values[third[:40]], labels[third[:40]] = values[first[:40]] + values[second[:40]], "type4"
    adata.X, adata.obs["label"] = values, labels
    assert named(adata, {"T": genes(0), "B": genes(4)}) == ["T", "B", "Unknown", "T", "Doublets"]
    assert list(adata.uns["dha_type"]["clusters"]["flags"][3:]) == ["cell_cycle", "doublets"]
    assert "40 cells are in groups that are no" in adata.uns["dha_type"]["params"]["notes"][0]
