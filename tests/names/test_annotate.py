import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import counts

import scdha_scanpy as sd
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
