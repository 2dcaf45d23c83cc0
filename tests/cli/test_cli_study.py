"""Several samples, their sheet, the quality check and the comparison."""

from pathlib import Path
from unittest.mock import Mock

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import ari, counts
from scipy import sparse
from test_cli_input import assert_holds, write_folder

import scdha_scanpy as sd
from scdha_scanpy._report import document, expression
from scdha_scanpy._results.names import clustering_mark
from scdha_scanpy.cli import main
from scdha_scanpy.cli.join import join_samples
from scdha_scanpy.cli.samples import find_samples
from scdha_scanpy.cli.sheet import read_sheet, spellings, with_quantities

QUICK = ["--no-figures", "--no-report"]


def run(*words):
    return main([str(word) for word in words])


def samples_in(folder, *files):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()
    return find_samples([folder], folder / "out.h5ad")


@pytest.mark.parametrize(
    ("files", "used"),
    [
        (["a/matrix.mtx", "b.h5", "out.h5ad", "sheet.csv", ".old/x.h5"], ["a", "b.h5"]),
        (["a_matrix.mtx.gz", "b_matrix.mtx.gz"], None),
        (["a_raw_feature_bc_matrix.h5", "b_filtered_feature_bc_matrix.h5"], None),
        (["a/data.h5ad", "b/data.h5ad"], None),
        (
            [
                *(f"a/outs/{kind}_feature_bc_matrix.h5" for kind in ("filtered", "raw")),
                "a/outs/molecule_info.h5",
                *(f"b/Solo.out/Gene/{kind}/matrix.mtx" for kind in ("filtered", "raw")),
            ],
            ["a/outs/filtered_feature_bc_matrix.h5", "b/Solo.out/Gene/filtered"],
        ),
    ],
)
def test_a_folder_of_samples_as_pipelines_leave_it(tmp_path, files, used):
    found = samples_in(tmp_path, *files)
    assert [sample.name for sample in found] == ["a", "b"]
    assert [sample.path for sample in found] == [tmp_path / file for file in used or files]


def test_one_sample_is_not_counted_twice(tmp_path):
    with pytest.raises(ValueError, match="one sample in two forms"):
        samples_in(tmp_path, "a.h5", "a.h5ad")
    with pytest.raises(ValueError, match="among the inputs twice"):
        find_samples([tmp_path / "a.h5"] * 2, Path("out.h5ad"))


SHEET = "sample,condition,age\nb,treated,31\na,control,4\n"


def sheet_of(folder, text):
    (folder / "sheet.csv").write_text(text.replace("HERE", str(folder)))
    names = {sample.name: spellings(sample) for sample in samples_in(folder, "a.h5", "b/m.mtx")}
    return read_sheet(folder / "sheet.csv", names, ["condition"])


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        "My study\n\n" + SHEET.replace(",", ";").replace("condition", "Condition"),
        SHEET.removeprefix("sample,"),
        ",condition,age,file\n1,treated,31,HERE/b/\n2,control,4,a.h5\n",
    ],
)
def test_a_sheet_reads_the_same_however_it_names_the_samples(tmp_path, text):
    sheet = sheet_of(tmp_path, text)
    assert sheet.to_dict("split") == {
        "index": ["a", "b"],
        "columns": ["condition", "age"],
        "data": [["control", "4"], ["treated", "31"]],
    }
    assert list(sheet["condition"].cat.categories) == ["treated", "control"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SHEET.replace("\na,", "\nx,"), "no row for 1 of the 2 sample.*'a'"),
        (SHEET + "c,control,5\n", "lists 'c', which the input lacks"),
        (SHEET + "a.h5,control,5\n", "lists 'a' twice"),
        (SHEET.replace("control", ""), "no 'condition' for 'a'"),
        (SHEET.replace("control", "Treated"), "Spell them alike"),
    ],
)
def test_a_sheet_that_does_not_match_is_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        sheet_of(tmp_path, text)


def test_ages_are_quantities_and_numbered_donors_are_groups():
    columns = {"age": ["30", "4,5", "61", "30"], "donor": list("1212"), "sex": list("ffmm")}
    notes = []
    sheet = with_quantities(pd.DataFrame(columns, dtype="category"), list(columns), notes)
    assert sheet.to_dict("list") == {**columns, "age": [30, 4.5, 61, 30]}
    assert len(notes) == 2
    with pytest.raises(ValueError, match="holds numbers, but 'n/a' for 'c'"):
        with_quantities(pd.DataFrame({"age": ["30", "41", "n/a"]}, list("abc")), ["age"], notes)


def test_genes_are_matched_by_id_and_barcodes_are_made_unique():
    old, notes = counts((4, 3), genes=40), []
    old.var["gene_ids"] = [f"ENSG{i:011}" for i in range(40)]
    old.obs["sample"] = "mine"
    new = old[:, :0:-1].copy()
    new.var_names = new.var_names.str.replace("Gene2", "Renamed2")

    joined = join_samples({"old": old, "new": new}, "sample", notes)

    np.testing.assert_array_equal(joined.X.toarray(), np.tile(old.X[:, 1:].toarray(), (2, 1)))
    assert list(joined.obs_names[[0, 7]]) == ["cell0_0-old", "cell0_0-new"]
    assert list(joined.obs["sample"]) == ["old"] * 7 + ["new"] * 7
    assert set(joined.obs["sample_original"]) == {"mine"}
    assert "leaves out 1 of 'old', such as 'Gene0'" in notes[0]
    other = ad.AnnData(old.X, var=pd.DataFrame(index=[f"x{chr(65 + i)}" for i in range(40)]))
    with pytest.raises(ValueError, match="'old' and 'fly' do not list the same genes"):
        join_samples({"old": old, "fly": other}, "sample", notes)


@pytest.fixture
def study(tmp_path):
    """Three samples a side. The treated ones have less of type1, and more Gene100 in type0."""
    (folder := tmp_path / "study").mkdir()
    for i in range(6):
        sample = counts((60, 15 if i < 3 else 60, 30), seed=i)
        values = sample.X.toarray()
        values[sample.obs["label"] == "type0", 100] *= 4 if i < 3 else 1
        sample.X, sample.obs_names = (
            sparse.csr_matrix(values),
            [f"c{j}" for j in range(len(values))],
        )
        if i % 2:
            write_folder(folder / f"s{i}", sample, genes="genes", columns=2)
        else:
            sample[:, ::-1].copy().write_h5ad(folder / f"s{i}.h5ad")
    rows = (f"s{i},{'treated' if i < 3 else 'control'},{i % 3}\n" for i in range(6))
    (tmp_path / "sheet.csv").write_text("sample,condition,donor\n" + "".join(rows))
    genes = (f"T{i // 15},Gene{i}\n" for i in range(45))
    (tmp_path / "lists.csv").write_text("type,gene\n" + "".join(genes))
    return [folder, "--samples", tmp_path / "sheet.csv", "-o", tmp_path / "r.h5ad"]


def test_a_study_goes_from_samples_to_a_comparison(tmp_path, study, capsys):
    design = ["--compare", "condition", "--reference", "control", "--covariates", "donor"]
    assert run("cluster", *study, *design, "--markers", tmp_path / "lists.csv", "--no-figures") == 0

    result = ad.read_h5ad(tmp_path / "r.h5ad")
    assert result.uns["dha"]["params"]["batch_key"] == "sample"
    assert list(result.uns["dha_quality"]["samples"]["n_barcodes"]) == [105] * 3 + [150] * 3
    shares, genes = (pd.read_csv(tmp_path / f"r_{n}.csv") for n in ("abundance", "compare_genes"))
    assert shares.set_index("group")["log2_fold_change"].idxmin() == "T1"
    best = genes.query("group == 'T0'").iloc[0]
    assert (best["gene"], best["contrast"]) == ("Gene100", "treated vs control")
    assert best["log2_fold_change"] == pytest.approx(2, abs=0.3)
    said = capsys.readouterr().err
    assert "T1 (down)" in said
    assert "In each of 6 batches" in said
    assert "treated" in (tmp_path / "r_report.html").read_text(encoding="utf-8")

    (names := tmp_path / "n.csv").write_text("level,group,name\nname,T1,Mine\n")
    again = ["--names", names, "--markers", tmp_path / "lists.csv", "-o", tmp_path / "b.h5ad"]
    assert run("cluster", tmp_path / "r.h5ad", *design, *again, *QUICK) == 0
    corrected = pd.read_csv(tmp_path / "b_abundance.csv")
    pd.testing.assert_frame_equal(corrected, shares.replace("T1", "Mine"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--compare condition --reference placebo", "placebo"),
        ("--compare conditon", "conditon"),
        ("--report-genes Gene1,Gene2 Gne3", "'Gne3' is in --report-genes"),
    ],
)
def test_a_wrong_option_is_refused_before_training(study, monkeypatch, capsys, words, cause):
    monkeypatch.setattr(sd.tl, "dha_embed", None)
    assert run("cluster", *study, *words.split()) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.usefixtures("brief_training")
def test_a_sheet_describes_the_samples_within_one_file(tmp_path, study):
    adata = counts()
    adata.obs["library"] = [f"s{i % 6}" for i in range(180)]
    adata.write_h5ad(path := tmp_path / "in.h5ad")
    words = ["--sample-key", "library", "--no-batches", "--compare", "condition", *QUICK]
    assert run("cluster", path, *study[1:], *words) == 0
    result = ad.read_h5ad(tmp_path / "r.h5ad")
    assert list(result.obs["condition"][:6]) == ["treated"] * 3 + ["control"] * 3
    assert result.uns["dha"]["params"].get("batch_key") is None
    assert result.uns["dha_compare"]["params"]["reference"] == "treated"


@pytest.fixture
def unclean(tmp_path, monkeypatch):
    """Known calls, so that what the command does with them is tested apart from the check."""
    adata, check = counts(), sd.pp.dha_quality
    calls = np.array(["empty"] * 4 + ["doublet"] * 5 + ["damaged"] * 5 + ["ok"] * 166)
    values = adata.X.toarray()
    values[:4], values[4:14, 200] = 0, 40
    adata.X = sparse.csr_matrix(values)
    adata.write_h5ad(tmp_path / "in.h5ad")

    def planted(adata, **options):
        check(adata, **options)
        adata.obs["dha_quality"] = pd.Categorical(calls, adata.obs["dha_quality"].cat.categories)

    monkeypatch.setattr(sd.pp, "dha_quality", planted)
    return adata, calls


@pytest.mark.parametrize("on_disk", [False, True])
def test_doublets_get_a_cluster_but_shape_nothing(tmp_path, unclean, monkeypatch, on_disk):
    adata, calls = unclean
    if on_disk:
        monkeypatch.setattr("scdha_scanpy.cli.files._LAZY_BYTES", 0)
        monkeypatch.setattr("scdha_scanpy.cli.subsets._SPILLED_BYTES", 0)
        monkeypatch.setattr("scdha_scanpy.cli.subsets._BLOCK_CELLS", 50)
    assert run("cluster", tmp_path / "in.h5ad", "-o", tmp_path / "r.h5ad", *QUICK) == 0
    sd.tl.dha_embed(alone := adata[calls == "ok"].copy())
    sd.tl.dha_cluster(alone)
    sd.tl.dha_markers(alone)

    result = ad.read_h5ad(tmp_path / "r.h5ad")
    assert list(result.obs["dha_quality"]) == list(calls)
    assert list(result.obs["dha_cluster"].isna()) == list(calls == "empty")
    np.testing.assert_array_equal(result.obsm["X_dha"][calls == "ok"], alone.obsm["X_dha"])
    pd.testing.assert_frame_equal(*(a.uns["dha_markers"]["table"] for a in (result, alone)))
    assert ari(cells := result[calls != "empty"].copy()) == 1
    assert sd.report(cells, tmp_path / "again.html").exists()  # no result is taken for stale


@pytest.mark.parametrize("genes", [[], ["--report-genes", "gene3,gene200"]])
def test_the_report_sums_only_the_cells_that_the_markers_left_out(
    tmp_path, unclean, monkeypatch, genes
):
    adata, calls = unclean
    monkeypatch.setattr("scdha_scanpy._input.matrix.BLOCK_CELLS", 16)
    monkeypatch.setattr(expression, "_MAX_VALUES", 500)  # so that some blocks have no drawn cell
    monkeypatch.setattr(expression, "block_sums", sums := Mock(wraps=expression.block_sums))
    monkeypatch.setattr(document, "gene_data", packed := Mock(wraps=document.gene_data))
    words = ["-o", tmp_path / "r.h5ad", "--no-figures", *genes]
    assert run("cluster", tmp_path / "in.h5ad", *words) == 0
    assert sum((call.args[1] >= 0).sum() for call in sums.call_args_list) == 10

    found, values = packed.call_args.args[0], adata[calls != "empty"].to_df()
    depths = values.sum(axis=1)
    logs = np.log1p(values.div(depths, axis=0) * depths[10:].median())[list(found.genes)]
    result = ad.read_h5ad(tmp_path / "r.h5ad")[calls != "empty"]
    expected = logs.groupby(result.obs["dha_cluster_fine"], observed=True).sum()
    np.testing.assert_allclose(found.stats.sums, expected, rtol=1e-3)
    np.testing.assert_allclose(found.values.toarray(), logs.iloc[found.cells], rtol=1e-3)
    np.testing.assert_array_equal(found.columns["/depth"].values, depths)


@pytest.mark.usefixtures("brief_training")
def test_keep_all_uses_every_cell(tmp_path, unclean):
    assert (
        run("cluster", tmp_path / "in.h5ad", "-o", tmp_path / "r.h5ad", "--keep-all", *QUICK) == 0
    )
    result = ad.read_h5ad(tmp_path / "r.h5ad")
    assert "dha_quality" not in result.obs
    assert result.uns["dha_cluster"]["tree"]["sizes"].sum() == 176


@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("on_disk", [False, True])
def test_very_many_empty_barcodes_get_no_rows(tmp_path, unclean, monkeypatch, capsys, on_disk):
    adata, calls = unclean
    monkeypatch.setattr("scdha_scanpy.cli.inputs._MAX_EMPTY_ROWS", 3)
    monkeypatch.setattr("scdha_scanpy._input.matrix.BLOCK_CELLS", 64)
    if on_disk:
        monkeypatch.setattr("scdha_scanpy.cli.files._LAZY_BYTES", 0)
    adata.obs[calls != "empty"].add_prefix("my_").to_csv(obs := tmp_path / "cells.csv")
    assert (
        run("cluster", tmp_path / "in.h5ad", "--obs", obs, "-o", tmp_path / "r.h5ad", *QUICK) == 0
    )
    assert_holds(result := ad.read_h5ad(tmp_path / "r.h5ad"), adata[calls != "empty"])
    assert list(result.obs["my_label"]) == list(result.obs["label"])
    assert "4 empty barcodes are too many" in capsys.readouterr().err


@pytest.mark.usefixtures("brief_training")
def test_logs_and_placeholder_genes_skip_their_steps_with_a_note(tmp_path, capsys):
    adata = counts()
    adata.X = np.log1p(1e4 * adata.X.toarray() / adata.X.toarray().sum(axis=1, keepdims=True))
    adata.X[3] = 1.0
    adata.write_h5ad(tmp_path / "in.h5ad")
    assert run("cluster", tmp_path / "in.h5ad", "-o", tmp_path / "r.h5ad", *QUICK) == 0
    said, obs = capsys.readouterr().err, ad.read_h5ad(tmp_path / "r.h5ad").obs
    assert "needs counts" in said
    assert "were not named" in said
    assert "dha_type" not in obs
    assert list(np.flatnonzero(obs["dha_cluster"].isna())) == [3]


def test_blood_is_named_by_default_and_corrections_come_back(tmp_path, real, capsys, monkeypatch):
    real("pbmc3k")[::3].copy().write_h5ad(path := tmp_path / "in.h5ad")
    assert run("cluster", path, "-o", tmp_path / "r.h5ad", *QUICK) == 0
    first = ad.read_h5ad(tmp_path / "r.h5ad")
    b_cells = first.obs[first.obs["label"] == "B"]
    assert "B" in (name := b_cells["dha_type"].mode()[0])
    assert name in capsys.readouterr().err

    group, mark = b_cells["dha_cluster"].mode()[0], clustering_mark(first, "dha_cluster")
    (names := tmp_path / "n.csv").write_text(
        f"level,group,name,clustering\ntype,{group},Mine,{mark}"
    )
    assert run("cluster", path, "--names", names, "-o", tmp_path / "r.h5ad", "--force", *QUICK) == 0
    cells = pd.read_csv(tmp_path / "r_cells.csv")
    assert list(cells["dha_type"] == "Mine") == list(first.obs["dha_cluster"] == group)

    monkeypatch.setattr(sd.tl, "dha_embed", None)  # the output's own clusters are kept
    again = ["--names", names, "--seed", 1, "--no-figures", "-o", tmp_path / "again.h5ad"]
    assert run("cluster", tmp_path / "r.h5ad", *again) == 0
    good = cells["dha_quality"] == "ok"
    kept = pd.read_csv(tmp_path / "again_cells.csv")
    pd.testing.assert_frame_equal(kept[good], cells[good])
    assert "Mine" in (tmp_path / "again_report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("brief_training")
def test_inputs_that_each_hold_several_samples_keep_them(tmp_path):
    for name in "ab":
        adata = counts(seed=ord(name))
        adata.obs["sample"] = [f"{name}{i % 2}" for i in range(180)]
        adata.write_h5ad(tmp_path / f"{name}.h5ad")
    words = [tmp_path / "a.h5ad", tmp_path / "b.h5ad", "--sample-key", "sample", *QUICK]
    assert run("cluster", *words, "--compare", "input", "-o", tmp_path / "r.h5ad") == 0
    assert set(pd.read_csv(tmp_path / "r_proportions.csv")["sample"]) == {"a0", "a1", "b0", "b1"}


def test_a_matrix_with_no_cell_is_refused(tmp_path, capsys):
    ad.AnnData(np.zeros((60, 20))).write_h5ad(tmp_path / "in.h5ad")
    assert run("cluster", tmp_path / "in.h5ad", "-o", tmp_path / "r.h5ad") == 1
    assert "No usable cell" in capsys.readouterr().err
