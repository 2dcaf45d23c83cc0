"""The command on files as other tools leave them, and on disks and schedulers that fail it."""

import gzip
import io
import signal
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
from scdha_scanpy._core.compute.runtime import n_workers
from scdha_scanpy.cli import main, on_disk
from scdha_scanpy.cli.files import read

SMALL = counts((4, 3), genes=40)


def cluster(path, *more):
    output = path.with_name("out.h5ad")
    assert main(["cluster", *more, str(path), "-o", str(output), "--no-figures", "--force"]) == 0
    return ad.read_h5ad(output)


def write_folder(folder, adata=SMALL, prefix="", genes="features", columns=3, zipped=True, head=""):
    matrix = io.BytesIO()
    mmwrite(matrix, adata.X.T.astype(int))
    rows = ([f"ID{name}", name, "Gene Expression"][:columns] for name in adata.var_names)
    lines = {
        genes: map("\t".join, rows) if columns > 1 else adata.var_names,
        "barcodes": adata.obs_names,
    }
    files = {
        f"{name}.tsv": (head + "\n".join(text) + "\n").encode() for name, text in lines.items()
    }
    folder.mkdir(exist_ok=True)
    for name, data in {**files, "matrix.mtx": matrix.getvalue()}.items():
        (folder / (prefix + name + ".gz" * zipped)).write_bytes(
            gzip.compress(data) if zipped else data
        )


def assert_holds(adata, expected):
    assert adata.to_df().to_dict("split") == expected.to_df().to_dict("split")


@pytest.mark.parametrize(
    "form",
    [
        {"zipped": False},
        {"prefix": "GSM1_T_cells_gene_counts."},
        {"genes": "genes", "columns": 2},
        {"columns": 1, "head": "x\n"},
    ],
)
def test_a_matrix_market_folder_in_any_usual_form(tmp_path, form):
    write_folder(tmp_path, **form)
    assert_holds(read(tmp_path, None, None), SMALL)


def test_of_several_samples_in_a_folder_one_must_be_named(tmp_path):
    other = counts((5, 5), genes=40, seed=1)
    write_folder(tmp_path, prefix="GSM1_")
    write_folder(tmp_path, other, prefix="GSM11_")
    with pytest.raises(ValueError, match="holds 2 matrices"):
        read(tmp_path, None, None)
    assert_holds(read(tmp_path / "GSM11_matrix.mtx.gz", None, None), other)
    (tmp_path / "GSM11_barcodes.tsv.gz").unlink()
    with pytest.raises(ValueError, match=r"no barcodes\.tsv"):
        read(tmp_path / "GSM11_matrix.mtx.gz", None, None)


def test_a_list_of_names_that_is_one_too_long_is_not_shifted(tmp_path):
    write_folder(tmp_path, zipped=False)
    features = tmp_path / "features.tsv"
    features.write_text(features.read_text().replace("\t", ",") + ",,\n")
    assert_holds(read(tmp_path, None, None), SMALL)
    features.write_text(features.read_text() + "ID,More,Gene Expression\n")
    with pytest.raises(ValueError, match="has 41 lines"):
        read(tmp_path, None, None)


def test_several_genomes_are_read_side_by_side(tmp_path):
    genomes = {"hg19": SMALL[:5, :25], "mm10": SMALL[3:, 25:]}
    with h5py.File(tmp_path / "both.h5", "w") as file:
        for name, part in genomes.items():
            write_folder(tmp_path / name, part, genes="genes", columns=2, zipped=False)
            for key in ("data", "indices", "indptr"):
                file[f"{name}/{key}"] = getattr(part.X, key).astype(np.int32)
            file[f"{name}/shape"] = part.shape[::-1]
            file[f"{name}/barcodes"] = np.array(part.obs_names, "S")
            file[f"{name}/genes"] = file[f"{name}/gene_names"] = np.array(part.var_names, "S")
    expected = SMALL.to_df()
    expected.iloc[5:, :25] = expected.iloc[:3, 25:] = 0
    for path in (tmp_path, tmp_path / "both.h5"):
        pd.testing.assert_frame_equal(read(path, None, None).to_df(), expected)


@pytest.mark.usefixtures("brief_training")
def test_antibodies_stay_in_the_output_and_out_of_the_model(tmp_path, capsys):
    write_folder(tmp_path / "in", counts(), zipped=False)
    features = tmp_path / "in" / "features.tsv"
    features.write_text(
        features.read_text().replace("299\tGene Expression", "299\tAntibody Capture")
    )
    result = cluster(tmp_path / "in")
    assert_holds(result, counts())
    assert "Gene299" not in result.uns["dha"]["model"]["genes"]
    assert capsys.readouterr().err.count("Antibody Capture") == 1


def test_featurecounts_annotations_are_not_cells(tmp_path):
    about = {"Chr": "1;1", "Start": "5;9", "End": 7, "Strand": "+", "Length": 80, "What": "a, b"}
    table = pd.concat([pd.DataFrame(about, SMALL.var_names), SMALL.to_df().T], axis=1)
    text = table.rename_axis("Geneid").to_csv(sep="\t")
    (tmp_path / "t.txt").write_text(
        f'# Program:featureCounts v2; Command:"featureCounts" "-a"\n{text}'
    )
    adata = read(tmp_path / "t.txt", None, None)
    assert_holds(adata, SMALL)
    assert adata.var.iloc[0].to_dict() == about


@pytest.mark.parametrize("genes_in", ["rows", "columns"])
def test_annotations_of_cells_are_not_genes(tmp_path, genes_in):
    about = SMALL.obs.assign(nCount_RNA=1500, **{"percent.mt": 2.5, "tissue": "liver"})
    table = pd.concat([about, SMALL.to_df()], axis=1)
    (table.T if genes_in == "rows" else table).to_csv(tmp_path / "t.csv")
    notes = []
    adata = read(tmp_path / "t.csv", None, None, notes=notes)
    assert_holds(adata, SMALL)
    assert adata.obs.to_dict() == about.to_dict()
    assert "'nCount_RNA'" in notes[0]


def test_row_numbers_before_the_names_are_not_names(tmp_path):
    SMALL.to_df().T.reset_index().to_csv(tmp_path / "t.csv")
    assert_holds(read(tmp_path / "t.csv", None, None), SMALL)


@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("on_disk", [False, True])
def test_what_can_be_read_is_saved(tmp_path, monkeypatch, on_disk):
    adata = counts()
    adata.raw = adata
    adata.X = np.random.default_rng(0).normal(size=adata.shape)
    adata.obs["donor/lane"], adata.obs["donor|lane"] = np.arange(180) % 2, 7
    adata.obs["note"] = pd.array([None, *adata.obs_names[1:]], dtype="string")
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.obs = adata.obs.rename(columns={"donor/lane": "plain"})
        adata.write_h5ad(path := tmp_path / "in.h5ad")
    with h5py.File(path, "a") as file:
        file.move("obs/plain", "obs/donor/lane")
        order = [name.replace("plain", "donor/lane") for name in file["obs"].attrs["column-order"]]
        file["obs"].attrs["column-order"] = order
        del file["raw/var"]
        file["raw/var/_index"] = adata.var_names.to_numpy(dtype=object)
    if on_disk:
        monkeypatch.setattr("scdha_scanpy.cli.files._LAZY_BYTES", 0)

    result = cluster(path, "--batch-key", "donor/lane")

    assert list(result.raw.var_names) == list(adata.var_names)
    assert set(result.uns["dha"]["model"]["genes"]) <= set(adata.var_names)
    assert list(result.obs["donor|lane_"]) == [0, 1] * 90
    assert list(result.obs["donor|lane"]) == [7] * 180
    assert list(result.obs["note"].isna()) == [True] + [False] * 179


@pytest.mark.parametrize("fault", ["element", "folder", "room"])
def test_what_cannot_be_saved_is_found_before_training(tmp_path, monkeypatch, capsys, fault):
    adata, output = counts(), tmp_path / "out.h5ad"
    adata.write_h5ad(path := tmp_path / "in.h5ad")
    monkeypatch.setattr(sd.tl, "dha_embed", None)
    if fault == "element":
        adata.uns["odd"] = object()
        monkeypatch.setattr("anndata.read_h5ad", lambda path: adata)
    elif fault == "folder":
        output = path / "out.h5ad"
    else:
        monkeypatch.setattr("scdha_scanpy.cli.outputs.stored_bytes", lambda matrix: 2**60)
    assert main(["cluster", str(path), "-o", str(output)]) == 1
    cause = {"element": "uns['odd']", "folder": "cannot be written", "room": "MiB free"}[fault]
    assert cause in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_is_an_error_and_not_a_crash(tmp_path):
    code = """if True:
        import pathlib, resource, sys, anndata, numpy, scipy.sparse
        from scdha_scanpy.cli.outputs import draft_outputs
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**18, 2**18))
        try:
            with draft_outputs(pathlib.Path(sys.argv[1], "out.h5ad")) as draft:
                values = scipy.sparse.csr_matrix(numpy.ones((500, 500)))
                draft.add_cells(anndata.AnnData(values))
        except OSError as error:
            sys.exit(str(error))"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "out.h5ad cannot be written" in line


@pytest.mark.usefixtures("brief_training")
def test_a_terminated_run_leaves_no_draft(tmp_path, monkeypatch):
    counts().write_h5ad(path := tmp_path / "in.h5ad")
    monkeypatch.setattr(on_disk, "write_element", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert main(["cluster", str(path), "-o", str(tmp_path / "out.h5ad"), "--no-figures"]) == 143
    assert list(tmp_path.iterdir()) == [path]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("storage", [None, np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_empty_cells_keep_their_rows_unassigned(tmp_path, monkeypatch, capsys, storage):
    adata = counts()
    values, empty = adata.X.toarray(), np.isin(np.arange(180), [0, 7, 179])
    values[empty] = 0
    adata.X = (storage or sparse.csr_matrix)(values)
    adata.write_h5ad(tmp_path / "in.h5ad")
    if storage:
        monkeypatch.setattr("scdha_scanpy.cli.files._LAZY_BYTES", 0)

    result = cluster(tmp_path / "in.h5ad")

    assert_holds(result, adata)
    assert list(result.obs["dha_cluster"].isna()) == list(empty)
    assert list(pd.read_csv(tmp_path / "out_cells.csv")["dha_2d_x"].isna()) == list(empty)
    assert result.uns["dha"]["params"]["left_out"] == {"empty_cells": 3}
    assert "3 empty cell(s)" in capsys.readouterr().err
    sd.tl.dha_cluster(filled := result[~empty].copy())  # the results are valid for the others
    assert ari(filled) == 1


def test_an_empty_cell_cannot_be_the_root(tmp_path, capsys):
    adata = counts()
    adata.X.data[: adata.X.indptr[1]] = 0
    adata.write_h5ad(path := tmp_path / "in.h5ad")
    assert main(["pseudotime", str(path), "--root", "cell0_0", "-o", str(tmp_path / "o.h5ad")]) == 1
    assert "'cell0_0' is empty" in capsys.readouterr().err


@pytest.mark.usefixtures("brief_training")
def test_transform_threads_quiet_and_two_batch_columns(tmp_path, monkeypatch, capsys):
    adata, layout, workers = counts(), sd.tl.dha_layout, []
    adata.X.data[0], adata.obs["a"], adata.obs["b"] = -1, np.arange(180) % 2, np.arange(180) % 3
    adata.write_h5ad(path := tmp_path / "in.h5ad")
    assert main(["cluster", str(path), "-o", str(tmp_path / "out.h5ad")]) == 1
    assert "`--transform linear`" in capsys.readouterr().err

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(
        sd.tl, "dha_layout", lambda *a, **k: (workers.append(n_workers()), layout(*a, **k))
    )
    result = cluster(path, "--transform", "linear", "--threads", "1", "-q", "--batch-key", "a", "b")
    assert list(result.uns["dha"]["params"]["batch_key"]) == ["a", "b"]
    assert (workers, capsys.readouterr().err) == ([1], "")


@pytest.mark.parametrize("genes_in", ["rows", "columns"])
@pytest.mark.parametrize(
    "cells", [["PC_3", "PC_9", "sample", "end"], [f"PC_{i}" for i in range(7)]]
)
def test_a_name_alone_drops_no_cell_or_gene(tmp_path, genes_in, cells):
    table = SMALL.to_df().rename(columns={"Gene39": "stop"}) // 5
    table.index = [*cells, *table.index[len(cells) :]]
    saved = table.assign(PC_1=0.5)
    (saved.T if genes_in == "rows" else saved).to_csv(tmp_path / "t.csv")
    adata = read(tmp_path / "t.csv", None, None)
    assert_holds(adata, ad.AnnData(table))
    assert list(adata.obs.columns) == ["PC_1"]


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ('"","x"', '"{}","{}"'),
        ('"x"', '"{}"\t"{}"'),
        ('"x"', '"{}" "{}"'),
        ("x", "{} {}"),
        (",0", "{},{}"),
        ("", "{}\t{}"),
        ("", "{1}"),
    ],
)
def test_row_numbers_in_the_lists_of_a_matrix_are_not_names(tmp_path, head, line):
    adata = SMALL.copy()
    if line == "{1}":
        adata.obs_names = [f"cell {i}" for i in range(7)]
    write_folder(tmp_path, adata, zipped=False)
    for role, names in (("features", adata.var_names), ("barcodes", adata.obs_names)):
        lines = [head, *(line.format(i, name) for i, name in enumerate(names, 1))]
        (tmp_path / f"{role}.tsv").write_text("\n".join(lines))
    assert_holds(read(tmp_path, None, None), adata)


def test_samples_are_not_taken_for_genomes(tmp_path):
    write_folder(tmp_path / "v2", genes="genes", columns=2)
    write_folder(tmp_path / "v3", counts((5, 5), genes=40, seed=1))
    with pytest.raises(ValueError, match="holds 2 matrices"):
        read(tmp_path, None, None)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (["matrix/data", "matrix/shape"], "'matrix' lacks 'indices', 'indptr', 'barcodes'"),
        (["umi", "count"], "lists molecules"),
        (["obs/_index", "X"], "end in .h5ad"),
        (["values"], "no group 'matrix'"),
    ],
)
def test_a_refused_10x_file_is_named_with_what_it_lacks(tmp_path, parts, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(dict.fromkeys(parts, np.ones(2)))
    with pytest.raises(ValueError, match=rf"a\.h5 .*{cause}"):
        read(tmp_path / "a.h5", None, None)


def test_the_output_has_no_raw_in_backed_mode(tmp_path):
    on_disk.write_h5ad(SMALL.copy(), tmp_path / "out.h5ad")
    backed = ad.read_h5ad(tmp_path / "out.h5ad", backed="r")
    assert backed.raw is None
    assert_holds(backed[:3].to_memory(), SMALL[:3])


@pytest.mark.parametrize(
    "columns", ["name n", "name id", "kind name id", "id name kind", "name kind"]
)
def test_the_genes_names_are_found_among_other_columns(tmp_path, columns):
    write_folder(tmp_path, zipped=False)
    ids = [f"ENSG{i:011}" for i in range(40)]
    about = {"name": SMALL.var_names, "id": ids, "n": range(90, 130), "kind": "Gene Expression"}
    table = pd.DataFrame(about)[columns.split()]
    table.to_csv(tmp_path / "features.tsv", sep="\t", header=False, index=False)
    assert_holds(adata := read(tmp_path, None, None), SMALL)
    assert ("feature_types" in adata.var) == ("kind" in columns)
