import gzip
import subprocess
import sys

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from planted import ari, counts
from scipy import sparse
from scipy.io import mmwrite

import scdha_scanpy as sd
from scdha_scanpy.cli import main
from scdha_scanpy.cli.files import read

TABLE = "gene,c1,c2,c3\nACTB,1,0,2.5\nRPL3,0,4,0\nB2M,7,0,1\nNA,0,1,0\n"
VALUES = [[1, 0, 7, 0], [0, 4, 0, 1], [2.5, 0, 1, 0]]
SAME_TABLE = {
    "clean.csv": TABLE,
    "tabs.TSV": TABLE.replace(",", "\t"),
    "tabs_as.csv": TABLE.replace(",", "\t"),
    "german.csv": TABLE.replace(",", ";").replace(".", ","),
    "windows.csv": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "title.csv": "Counts, day 1\n,,,\n\n" + TABLE + ",,,\n\n",
    "from_r.txt": TABLE.removeprefix("gene,").replace(",", " "),
    "trailing.csv": TABLE.replace("\n", ",\n").replace(",", ", "),
    "margin.csv": "".join(f",{line}\n" for line in TABLE.splitlines()),
    "zipped.csv.gz": TABLE,
    "cells_in_rows.csv": ",ACTB,RPL3,B2M,NA\nc1,1,0,7,0\nc2,0,4,0,1\nc3,2.5,0,1,0\n",
}


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture
def source(tmp_path):
    counts().write_h5ad(tmp_path / "in.h5ad")
    return tmp_path / "in.h5ad"


@pytest.mark.parametrize("name", SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name):
    data = SAME_TABLE[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    adata = read(tmp_path / name, None, None)
    np.testing.assert_array_equal(adata.X.toarray(), VALUES)
    assert list(adata.obs_names) == ["c1", "c2", "c3"]
    assert list(adata.var_names) == ["ACTB", "RPL3", "B2M", "NA"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,a,b\nc,1,2\nd,3,4\n", "--genes-in rows"),
        (TABLE.replace("7", "seven"), "'seven' in row 'B2M', column 'c1'"),
        (TABLE.replace("7", ""), "nothing in row 'B2M'"),
        (TABLE + "Total,8,5,3.5\n", "'Total'"),
        (TABLE.replace("c3", "c1"), "'c1' twice"),
        (TABLE.replace("2.5", "1,234").replace(",", "\t").replace("1\t234", "1,234"), "thousands"),
        (TABLE.replace("2.5", "1.500"), "thousands"),
        ("", "no table"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / "t.csv", None, None)


CELLS = "cell,stage,day\nc3,2 cell,1\nc1,zygote,NA\nother,zygote,2\nc2,,0.5\n"
SAME_CELLS = {
    "clean": CELLS,
    "names last": "stage,day,cell\n2 cell,1,c3\nzygote,NA,c1\n,0.5,c2\n",
    "row names from R": CELLS.removeprefix("cell,"),
    "header case": CELLS.replace("stage", "Stage"),
    "spaces": CELLS.replace("2 cell", " 2\xa0cell "),
    "title and units": "Embryos\n\n" + CELLS.replace("day\n", "day\n,,days\n") + ",,\n",
}


def annotated(folder, text):
    (folder / "t.csv").write_text(TABLE)
    (folder / "cells.csv").write_text(text, encoding="utf-8")
    return read(folder / "t.csv", None, folder / "cells.csv", ["stage"]).obs


@pytest.mark.parametrize("name", SAME_CELLS)
def test_a_table_of_cells_reads_the_same_however_it_was_typed(tmp_path, name):
    obs = annotated(tmp_path, SAME_CELLS[name]).astype(object).fillna("-")
    assert obs.to_dict("list") == {"stage": ["zygote", "-", "2 cell"], "day": ["-", "0.5", "1"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CELLS.replace("2 cell", "Zygote"), "both 'Zygote' and 'zygote' in the column 'stage'"),
        (CELLS.replace("c2", "c4"), "no row for 1 cell.*'c2'"),
        (CELLS.replace("other", "c1"), "cell 'c1' twice"),
        (CELLS.replace("day", "stage"), "column 'stage' twice"),
    ],
)
def test_an_unclear_table_of_cells_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        annotated(tmp_path, text)


@pytest.mark.parametrize("separator", list(",;\t"))
def test_a_table_as_wide_as_a_transcriptome_is_read(tmp_path, separator):
    names = [f"ENSG{i:011}" for i in range(10_000)]
    values = np.random.default_rng(0).poisson(1, (3, len(names)))
    pd.DataFrame(values, list("abc"), names).to_csv(tmp_path / "t.csv", sep=separator)
    np.testing.assert_array_equal(read(tmp_path / "t.csv", None, None).X.toarray(), values)


def test_10x_and_zarr_hold_the_same_cells(tmp_path):
    adata, folder = counts(), tmp_path / "filtered"
    adata.write_zarr(tmp_path / "cells.zarr")
    folder.mkdir()
    with gzip.open(folder / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, adata.X.T)
    features = pd.DataFrame(
        {"id": adata.var_names, "name": adata.var_names, "feature_type": "Gene Expression"}
    )
    features.to_csv(folder / "features.tsv.gz", sep="\t", header=False, index=False)
    adata.obs[[]].to_csv(folder / "barcodes.tsv.gz", header=False)
    with h5py.File(tmp_path / "cells.h5", "w") as file:
        for key in ("data", "indices", "indptr"):
            file[f"matrix/{key}"] = getattr(adata.X, key).astype(np.int32)
        file["matrix/shape"], file["matrix/barcodes"] = (
            adata.shape[::-1],
            np.array(adata.obs_names, "S"),
        )
        for key, column in features.assign(genome="test").items():
            file[f"matrix/features/{key}"] = np.array(column, "S")

    for name in ("cells.zarr", "filtered", "cells.h5"):
        pd.testing.assert_frame_equal(
            read(tmp_path / name, None, None).to_df(), adata.to_df(), check_names=False
        )


@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("name", ["in.h5ad", "in.zarr"])
def test_a_large_file_stays_on_disk_and_is_written_whole(tmp_path, monkeypatch, name, storage):
    adata, source = counts(), tmp_path / name
    adata.X = storage(adata.X.toarray())
    adata.layers["counts"], adata.raw, adata.uns["note"] = adata.X * 2, adata, "kept"
    (adata.write_zarr if name.endswith("zarr") else adata.write_h5ad)(source)
    options = ["cluster", source, "--layer", "counts", "--no-figures", "-o"]
    assert run(*options, tmp_path / "small.h5ad") == 0
    monkeypatch.setattr("scdha_scanpy.cli.files._LAZY_BYTES", 0)
    monkeypatch.setattr("scdha_scanpy.cli.on_disk._SLAB_VALUES", 5_000)
    assert run(*options, tmp_path / "large.h5ad") == 0

    opened = read(source, None, None)
    small, large = (ad.read_h5ad(tmp_path / f"{size}.h5ad") for size in ("small", "large"))
    for pick in (lambda a: a.X, lambda a: a.raw.X, lambda a: a.layers["counts"]):
        assert not isinstance(pick(opened), np.ndarray | sparse.spmatrix | sparse.sparray)
        assert type(pick(large)) is type(pick(adata))
        assert (pick(large) != pick(adata)).sum() == 0
    np.testing.assert_array_equal(large.obsm["X_dha"], small.obsm["X_dha"])
    pd.testing.assert_frame_equal(large.obs, small.obs)
    assert large.uns["note"] == "kept"


@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("early_copy", ["works", "fails", "is not tried"])
def test_matrices_copied_during_the_analysis_end_up_whole(tmp_path, monkeypatch, early_copy):
    def fail(adata, path):
        path.write_text("half a file")
        raise OSError

    adata, source, output = counts(), tmp_path / "in.h5ad", tmp_path / "new" / "out.h5ad"
    sd.tl.dha_embed(adata)  # its layer is outdated by the run, after it was copied
    adata.write_h5ad(source)
    monkeypatch.setattr("scdha_scanpy.cli.files._LAZY_BYTES", 0)
    monkeypatch.setattr("scdha_scanpy.cli.alongside.n_workers", lambda: 2 - ("not" in early_copy))
    if early_copy == "fails":
        monkeypatch.setattr("scdha_scanpy.cli.outputs.copy_matrices", fail)
    options = ["--no-figures", "--no-report", "-o", output]
    assert run("pseudotime", source, "--root", "nobody", *options) == 1
    assert list(tmp_path.iterdir()) == [source]
    assert run("cluster", source, *options) == 0
    assert sorted(tmp_path.iterdir()) == [source, output.parent]
    found = ad.read_h5ad(output)
    assert (found.X != adata.X).nnz == 0
    assert "dha" in adata.layers
    assert "dha" not in found.layers


@pytest.mark.parametrize("with_raw", [False, True])
@pytest.mark.parametrize("storage", [sparse.csr_matrix, sparse.csc_matrix])
def test_a_gzipped_file_reads_as_in_anndata(tmp_path, monkeypatch, storage, with_raw):
    monkeypatch.setattr("scdha_scanpy._input.hdf5._TASK_VALUES", 1)
    adata = counts()
    adata.X, adata.uns["note"] = storage(adata.X, dtype=np.int16), {"a": 1}
    adata.layers["none"], adata.obsp["graph"] = storage(adata.shape), storage(np.eye(180))
    adata.raw = adata if with_raw else None
    adata.write_h5ad(path := tmp_path / "in.h5ad", compression="gzip")

    found = read(path, None, None)
    pd.testing.assert_frame_equal(found.obs, ad.read_h5ad(path).obs)
    assert (found.uns, found.raw is not None) == (adata.uns, with_raw)
    for pick in (lambda a: (a.raw or a).X, lambda a: a.layers["none"], lambda a: a.obsp["graph"]):
        assert (type(pick(found)), pick(found).dtype) == (storage, pick(adata).dtype)
        assert (pick(found) != pick(adata)).nnz == 0


def test_a_wrong_root_is_refused_before_training(source, monkeypatch, capsys):
    monkeypatch.delattr("scdha_scanpy._core.expression.gene_filter.score_genes")
    options = ["--root", "typo0", "--groupby", "label", "-o", source.with_name("out.h5ad")]
    assert run("pseudotime", source, *options) == 1
    assert "Did you mean 'type0'" in capsys.readouterr().err


def test_cluster_writes_results_whose_text_stays_text(tmp_path):
    adata = counts()
    adata.obs_names = ["=1+1", "-2", "@x", *adata.obs_names[3:]]
    adata.to_df().T.to_csv(tmp_path / "in.csv")
    adata.obs.assign(note="+cmd")[::-1].to_csv(tmp_path / "obs.tsv", sep="\t")

    assert (
        run(
            "cluster",
            tmp_path / "in.csv",
            "--obs",
            tmp_path / "obs.tsv",
            "-o",
            tmp_path / "out/r.h5ad",
        )
        == 0
    )

    table = pd.read_csv(tmp_path / "out/r_cells.csv")
    assert ari(ad.read_h5ad(tmp_path / "out/r.h5ad")) == 1
    assert list(table["cell"][:4]) == ["'=1+1", "'-2", "'@x", "cell0_3"]
    assert set(table["note"]) == {"'+cmd"}
    endings = {p.name.removeprefix("r") for p in (tmp_path / "out").iterdir()} - {"_tree.png"}
    assert endings == {".h5ad", "_report.html", "_cells.csv", "_markers.csv", "_quality.csv"} | {
        f"_{name}.png" for name in ("map", "evidence", "markers", "quality")
    }


def test_cluster_finds_markers_and_names_the_clusters(tmp_path, capsys):
    adata = counts()
    adata.var_names = [f"={name}" if i < 15 else name for i, name in enumerate(adata.var_names)]
    adata.write_h5ad(source := tmp_path / "in.h5ad")
    lists = "type,gene\n@A,=Gene0\n@A,=Gene1\nB,Gene15\nB,Gene16\nB,Typo\n"
    (markers := tmp_path / "lists.csv").write_text(lists)
    options = ["--markers", markers, "--no-figures", "-o", tmp_path / "r.h5ad"]
    assert run("cluster", source, *options) == 0

    cells, genes, types = (
        pd.read_csv(tmp_path / f"r_{n}.csv") for n in ("cells", "markers", "types")
    )
    names = {"type0": "'@A", "type1": "B", "type2": "Unknown"}
    assert list(cells["dha_type"]) == list(cells["label"].map(names))
    assert set(genes.query("group == 0")["gene"][:15]) == {f"'=Gene{i}" for i in range(15)}
    assert list(types["type"]) == list(names.values())
    assert "left out: Typo" in capsys.readouterr().err
    assert "@A" in (tmp_path / "r_report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("cluster --markers lists.csv", "No marker is a gene"),
        ("pseudotime --root type0 --terminals type9 --groupby label", "no cell in 'type9'"),
    ],
)
def test_wrong_names_are_refused_before_training(source, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(source.parent)
    monkeypatch.setattr("scdha_scanpy.tl.dha_embed", None)
    source.with_name("lists.csv").write_text("type,gene\nB,CD79A\n")
    assert run(*words.split(), "-o", "out.h5ad", source) == 1
    assert cause in capsys.readouterr().err


def test_pseudotime_on_an_earlier_result_writes_fates_trends_and_a_report(tmp_path, source):
    first, second = tmp_path / "a.h5ad", tmp_path / "b.h5ad"
    assert run("cluster", source, "--no-figures", "--no-report", "-o", first) == 0
    (own := tmp_path / "b_markers.csv").write_text("not the command's")
    options = ["--root", "type0", "--terminals", "type1", "type2", "--groupby", "label"]
    assert run("pseudotime", first, *options, "--seed", 1, "-o", second) == 0

    cells, trends = (pd.read_csv(tmp_path / f"b_{name}.csv") for name in ("cells", "trends"))
    fates = cells.groupby("label")["dha_pseudotime_fates_type2"].mean()
    assert list(fates[["type1", "type2"]]) == pytest.approx([0, 1], abs=0.1)
    best = trends.query("lineage == 'type1' and kind == 'between'")["gene"].iloc[0]
    assert 15 <= int(best.removeprefix("Gene")) < 30
    assert all(
        (tmp_path / f"b_{end}").exists() for end in ("fates.png", "trends.png", "report.html")
    )
    assert not (tmp_path / "a_report.html").exists()
    assert own.read_text() == "not the command's"


def test_a_large_file_stays_on_disk_and_is_copied_whole(tmp_path, source, monkeypatch):
    monkeypatch.setattr("scdha_scanpy.cli.files._LAZY_BYTES", 0)
    before = source.read_bytes()
    assert run("cluster", source, "-o", tmp_path / "out.h5ad", "--no-figures") == 0

    result = ad.read_h5ad(tmp_path / "out.h5ad")
    assert ari(result) == 1
    assert (result.X != counts().X).nnz == 0
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("more", "label"), [([], "Unknown"), (["--unknown", "new"], "new"), (["--no-unknown"], None)]
)
def test_classify_names_a_type_that_the_reference_lacks(tmp_path, source, capsys, more, label):
    known = counts(seed=1)
    known[known.obs["label"] != "type2"].copy().write_h5ad(reference := tmp_path / "known.h5ad")
    options = ["--reference", reference, "--label-key", "label", "--no-figures", *more]
    assert run("classify", source, *options, "-o", tmp_path / "r.h5ad") == 0

    given = set(pd.read_csv(tmp_path / "r_cells.csv").query("label == 'type2'")["dha_label"])
    assert given == {label} if label else given <= {"type0", "type1"}
    assert list(pd.read_csv(tmp_path / "r_unknown.csv")["n_cells"]) == [30]
    assert "30 are of 1 type(s)" in capsys.readouterr().err


def test_classify_and_pseudotime(tmp_path, source):
    counts(seed=1).write_h5ad(reference := tmp_path / "reference.h5ad")
    assert (
        run(
            "classify",
            source,
            "--reference",
            reference,
            "--label-key",
            "label",
            "-o",
            tmp_path / "a.h5ad",
        )
        == 0
    )
    assert (
        run(
            "pseudotime", source, "--root", "type1", "--groupby", "label", "-o", tmp_path / "b.h5ad"
        )
        == 0
    )

    labelled, ordered = (pd.read_csv(tmp_path / f"{name}_cells.csv") for name in "ab")
    assert list(labelled["dha_label"]) == list(labelled["label"])
    assert ordered.groupby("label")["dha_pseudotime"].mean().idxmin() == "type1"


@pytest.mark.parametrize(
    ("output", "more", "cause"),
    [
        ("in.h5ad", ["--force"], "overwrite the input"),
        ("link.h5ad", ["--force"], "overwrite the input"),
        ("old.h5ad", [], "--force"),
        ("out", [], ".h5ad"),
        ("out.h5ad", ["--layer", "counts"], "no 'counts'"),
    ],
)
def test_an_error_is_one_line_and_touches_no_file(tmp_path, source, capsys, output, more, cause):
    (tmp_path / "link.h5ad").symlink_to(source)
    (tmp_path / "old.h5ad").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    assert run("cluster", source, "-o", tmp_path / output, *more) == 1

    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.usefixtures("brief_training")
def test_a_failed_write_leaves_nothing_behind(tmp_path, source, monkeypatch):
    def full(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr("scdha_scanpy.cli.outputs.write_h5ad", full)
    assert run("cluster", source, "-o", tmp_path / "out.h5ad", "--no-figures") == 1
    assert list(tmp_path.iterdir()) == [source]


def test_help_loads_no_scientific_library():
    code = (
        "import sys, scdha_scanpy.cli as c; c.parse('cluster a -o b'.split()); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "numpy" not in loaded.stdout.split()
