import gzip

import numpy as np
import pandas as pd
import pytest

from scdha_scanpy._input.marker_lists import read_marker_lists


def read(markers, **options):
    """Each type's genes, with a minus after those that must be off."""
    tree = read_marker_lists(markers, **options).tree
    found = {name: [] for name in tree.names}
    for row in tree.markers.itertuples():
        found[tree.names[row.type]].append(row.gene + "-" * (not row.on))
    return found


LISTS = {"B cell": ["CD79A", "MS4A1"], "NK/T": ["GNLY"]}
FILES = {
    "long.csv": "type,gene\nB cell,CD79A\nNK/T,GNLY\nB cell,MS4A1\nB cell,CD79A\n",
    "excel.csv": "\ufeffMy markers;\r\n;\r\nGene ;Cell Type\r\nCD79A;B\xa0cell\r\nMS4A1; B cell\r\n"
    "GNLY;NK/T\r\n;\r\n",
    "joined.tsv": "cellName\tgeneSymbolmore1\tgeneSymbolmore2\nB cell\tCD79A,MS4A1\t\n"
    "NK/T\tGNLY\t\n",
    "unquoted.csv": "cell_type,markers\nB cell,CD79A, MS4A1\nNK/T,GNLY\n",
    "seurat.csv": '"","avg_log2FC","cluster","gene"\n"a",2,"B cell","CD79A"\n"b",1,"B cell",'
    '"MS4A1"\n"c",-3,"B cell","CD3D"\n"d",4,"NK/T","GNLY"\n',
    "r.txt": '"type"\t"gene"\n"1"\t"B cell"\t"CD79A"\n"2"\t"B cell"\t"MS4A1"\n'
    '"3"\t"NK/T"\t"GNLY"\n',
    "wrapped.csv": 'type,gene\n"B\ncell","CD79A\nMS4A1"\nNK/T\0,GNLY\n',
    "wide.csv": ",B cell,NK/T\n0,CD79A,GNLY\n1,MS4A1,NA\n",
    "sets.GMT": "B cell\thttp://x\tCD79A\tMS4A1\t\n\nNK/T\t\tGNLY\n",
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read(str(tmp_path / name)) == LISTS


@pytest.mark.parametrize(
    "markers",
    [
        {"B cell": "CD79A, MS4A1", "NK/T": np.array(["GNLY"])},
        {"B cell": {"MS4A1", "CD79A"}, "NK/T": ("GNLY", None)},
        pd.Series(LISTS),
        pd.DataFrame({"cell_type": list(LISTS), "genes": list(LISTS.values())}),
        pd.DataFrame({"marker": list(LISTS.values())}, pd.Index(list(LISTS), name="type")),
        pd.DataFrame({name: pd.Series(genes) for name, genes in LISTS.items()}),
    ],
)
def test_objects(markers):
    assert read(markers) == LISTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bare.csv", b"B,CD79A\nB,MS4A1\nNK,GNLY\n", "needs a header"),
        ("merged.csv", b"type,gene\nB,CD79A\n,MS4A1\n", "Row 3 .* no type"),
        ("case.csv", b"type,gene\nB cell,CD79A\nb Cell,MS4A1\n", "Spell them alike"),
        ("latin.csv", "type,gene\nné,CD79A\n".encode("latin-1"), "CSV UTF-8"),
        ("empty.csv", b"", "no table"),
        ("unknown.csv", b"type,gene\nunknown,CD79A\n", "a type's name"),
        ("spaces.gmt", b"B na CD79A MS4A1\n", "Line 1 .* tabs"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_marker_lists(tmp_path / name)


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="must be a dict"):
        read_marker_lists(["CD79A", "MS4A1"])
    with pytest.raises(ValueError, match="0 genes for 'B'"):
        read_marker_lists({"B": []})
    with pytest.raises(ValueError, match="11,000 genes for 'B'"):
        read_marker_lists({"B": [f"g{i}" for i in range(11_000)]})


SIGNED = {"NK": ["GNLY", "CD3D-"], "T": ["CD3D", "CD3E"]}
PUBLISHED = {
    "cellmarker.csv": "species,tissue_type,cell_type,cell_name,cellontology_id,marker,Symbol\n"
    "Human,Blood,Normal cell,B cell,CL_0000236,CD79a,CD79A\n"
    "Human,Blood,Normal cell,B cell,CL_0000236,MS4A1,NA\nHuman,Blood,Normal cell,NK/T,,x,[GNLY]\n"
    "Human,Blood,Normal cell,Other,,NA,NA\n",
    "panglao.tsv.gz": "species\tofficial gene symbol\tcell type\tnicknames\torgan\n"
    "Mm Hs\tCD79A\tB cell\tMB-1|IGA\tBlood\nHs\tMS4A1\tB cell\tNA\tBlood\nHs\tGNLY\tNK/T\t\tNA\n",
    "decoupler.csv": "source,target,weight\nB cell,CD79A,1\nB cell,MS4A1,0.4\nNK/T,GNLY,1\n",
    "write_table.tsv": "p_val\tavg_log2FC\tcluster\tgene\nCD79A\t1e-9\t2\tB cell\tCD79A\n"
    "MS4A1\t1e-8\t1\tB cell\tMS4A1\nGNLY\t0\t3\tNK/T\tGNLY\n",
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_tables_as_they_are_published(name, tmp_path):
    content = PUBLISHED[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert read(tmp_path / name) == LISTS


def test_a_workbook_has_negative_markers_and_a_list_for_each_tissue(tmp_path):
    rows = [("Immune system", "NK", "GNLY", "CD3D"), ("Immune system", "T", "CD3D,CD3E", None)]
    header = ["tissueType", "cellName", "geneSymbolmore1", "geneSymbolmore2"]
    table = pd.DataFrame([*rows, ("Liver", "NK", "XCL1", None)], columns=header)
    table.to_excel(tmp_path / "sctype.xlsx", index=False)
    assert read(tmp_path / "sctype.xlsx", tissue="immune system") == SIGNED
    assert read(tmp_path / "sctype.xlsx")["NK"] == ["GNLY", "CD3D-", "XCL1"]


def long(**more):
    genes = {"type": ["NK", "NK", "T", "T"], "gene": ["GNLY", "CD3D", "CD3D", "CD3E"]}
    return pd.DataFrame(genes | more)


@pytest.mark.parametrize(
    "markers",
    [
        {"NK": "GNLY+ CD3D\N{MINUS SIGN}", "T": "CD3D+CD3E+"},
        {"NK": {"positive": ["GNLY"], "negative": ["CD3D"]}, "T": ["CD3D", "CD3E"]},
        long(marker_type=["Positive", "Negative", "positive", ""]),
        long(sign=["+", "-", "+", "+"]),
        long(weight=[1, -1, 1, 1]),
        long(expressed=[True, False, True, True]),
        pd.DataFrame({"type": ["NK", "T"], "on": ["GNLY", "CD3D CD3E"], "off": ["CD3D", None]}),
    ],
)
def test_negative_markers(markers):
    assert read(markers) == SIGNED


def test_nested_lists_put_parents_first():
    table = {"type": ["CD4", "T", "B"], "parent": ["T", "Lymphoid", "Lymphoid"], "genes": [*"xyz"]}
    nested = {"Lymphoid": {"T": {"on": "y", "CD4": ["x"]}, "B": ["z"]}}
    for markers in (pd.DataFrame(table), nested):
        assert read(markers) == {"Lymphoid": [], "T": ["y"], "CD4": ["x"], "B": ["z"]}
        assert list(read_marker_lists(markers).tree.parents) == [-1, 0, 1, 0]


@pytest.mark.parametrize(
    ("markers", "message"),
    [
        (long(kind=["positive", "negative"] * 2), "'kind' .* negative markers"),
        (long(sign=["+", "?", "+", "+"]), r"Row 2 .* '\?' under 'sign'"),
        (long(parent=["T", "T", "NK", "NK"]), "loop"),
        (long(parent=["A", "B", "", ""]), "puts 'NK' under"),
        (long().rename(columns={"type": "lineage"}), "not recognised.*'lineage', 'gene'"),
        (pd.DataFrame({"B": [0.5, 1.5], "T": [2.5, 0.1]}), "not recognised.*'B', 'T'"),
    ],
)
def test_an_unclear_table_is_refused(markers, message):
    with pytest.raises(ValueError, match=message):
        read_marker_lists(markers)
