import numpy as np
import pandas as pd
import pytest
from planted import counts

import scdha_scanpy as sd
from scdha_scanpy._results.names import clustering_mark, read_names

MARKERS = {kind: [f"Gene{15 * t + i}" for i in range(5)] for t, kind in enumerate(["T", "B"])}
HEADER = "level,group,name,clustering\n"


@pytest.fixture
def adata():
    """Type 0 has the subtypes 0.00 to 0.10, type 1 has 1.0 and 1.1, and type 2 has 2.0."""
    adata = counts((330, 60, 30))
    kinds, each = adata.obs["label"].cat.codes.to_numpy(), np.arange(420)
    forms = ["0.{:02}", "1.{}", "2.{}"]
    fine = [forms[k].format(i % (11, 2, 1)[k]) for k, i in zip(kinds, each, strict=True)]
    adata.obs["dha_cluster"], adata.obs["dha_cluster_fine"] = kinds.astype(str), fine
    return adata


def corrected(adata, names):
    sd.tl.dha_annotate(adata, MARKERS, names=names)
    pairs = adata.obs[["dha_cluster_fine", "dha_type"]].astype(str).drop_duplicates()
    assert pairs["dha_cluster_fine"].is_unique
    return {group: name for group, name in pairs.to_numpy() if name != "T"}


def test_a_dict_renames_and_merges_and_the_finer_level_wins(adata):
    found = corrected(adata, {"1.1": "Plasma", 1: "Lymphocyte", "Unknown": "Lymphocyte"})
    assert found == {"1.0": "Lymphocyte", "1.1": "Plasma", "2.0": "Lymphocyte"}
    row = adata.uns["dha_type"]["clusters"].set_index("cluster").loc["1.1"]
    assert list(row[["type", "verdict", "suggested"]]) == ["Plasma", "corrected", "B"]
    sd.tl.dha_markers(adata, "dha_type")
    assert set(adata.uns["dha_markers"]["dots"]["groups"]) == {"T", "Lymphocyte", "Plasma"}


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_a_table_survives_a_spreadsheet_that_reads_groups_as_numbers(
    adata, tmp_path, separator, decimal
):
    names = {"0.00": "a", "0.01": "b", "0.10": "=c", "1.0": "d"}
    rows = [("subtype", float(group), "'" * (n == "=c") + n) for group, n in names.items()]
    table = pd.DataFrame(
        [*rows, ("type", 1, "e"), ("type", 2, "")], columns=["Level", "group", "name"]
    )
    columns = table["Level"].map({"type": "dha_cluster", "subtype": "dha_cluster_fine"})
    table["clustering"] = [clustering_mark(adata, column) for column in columns]
    path = tmp_path / "names.csv"
    table.to_csv(path, sep=separator, decimal=decimal, float_format="%g", encoding="utf-8-sig")
    assert f"subtype{separator}1{separator}d" in path.read_text("utf-8")
    assert corrected(adata, path) == names | {"1.1": "e", "2.0": "Unknown"}


def test_a_table_from_another_clustering_is_refused_and_one_typed_by_hand_is_not(adata, tmp_path):
    path = tmp_path / "names.csv"
    path.write_text(f"{HEADER}type,2,NK,{clustering_mark(adata, 'dha_cluster')}\n")
    assert corrected(adata[::-1].copy(), path)["2.0"] == "NK"
    adata.obs[["dha_cluster", "dha_cluster_fine"]] = adata.obs.iloc[::-1, 1:].to_numpy()
    with pytest.raises(ValueError, match=r"Row 2 .* another clustering"):
        corrected(adata, path)
    path.write_text(f"{HEADER}type,2,NK,\n")
    assert corrected(adata, path)["2.0"] == "NK"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("group,name\n1,B\n", "needs 'level', 'group' and 'name'"),
        (f"{HEADER},1,B,\n", "Row 2 .* the level ''"),
        (f"{HEADER}subtype,01-Jan,B,\n", "'01-Jan', which is no subtype"),
        (f"{HEADER}type,1.1,B,\n", "'1.1', which is no type"),
        (f"{HEADER}subtype,1,B,\nsubtype,1.0,NK,\n", "Row 3 .* Keep one"),
    ],
)
def test_an_unclear_table_is_refused_and_nothing_is_written(adata, tmp_path, text, message):
    (tmp_path / "names.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        corrected(adata, tmp_path / "names.csv")
    assert not adata.uns


def test_a_corrected_name_has_an_id_only_if_the_lists_know_it(adata):
    table = {
        "type": list(MARKERS),
        "genes": list(MARKERS.values()),
        "id": ["CL:0000084", "CL_0000236"],
    }
    sd.tl.dha_annotate(adata, pd.DataFrame(table), names={"2": "b", "1.0": "Mine"})
    ids = adata.obs.groupby("dha_type", observed=True)["dha_type_id"].first().dropna().to_dict()
    assert ids == {"T": "CL:0000084", "B": "CL:0000236", "b": "CL:0000236"}


def test_the_table_of_types_follows_their_renaming(adata):
    sd.tl.dha_annotate(adata, MARKERS)
    adata.obs["dha_cluster"] = adata.obs["dha_cluster"].map({"0": "x", "1": "y", "2": "z"})
    types = read_names(adata)["types"]
    assert types[["cluster", "type"]].to_numpy().tolist() == [
        ["x", "T"],
        ["y", "B"],
        ["z", "Unknown"],
    ]
