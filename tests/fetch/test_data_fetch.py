"""data_fetch, against a loopback server. No test reaches a publisher."""

import gzip
import shutil
import struct
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import anndata as ad
import numpy as np
import pytest

import scdha_scanpy as sd
from data_fetch import CATALOGUE, TABLE_1, FetchError, fetch
from data_fetch.__main__ import main
from data_fetch.tables import read_waveforms

NIL = struct.pack(">i", 254)


def r_node(kind, body, attributes):
    """One object in R's serialisation format (R Internals, "Serialization Formats")."""
    flags = kind | bool(attributes) << 9 | ("class" in attributes) << 8
    return struct.pack(">i", flags) + body + (r_pairs(attributes) if attributes else b"")


def r_text(text):
    return struct.pack(">ii", 9 | 8 << 12, len(text.encode())) + text.encode()


def r_pairs(pairs):
    return b"".join(struct.pack(">ii", 1026, 1) + r_text(k) + v for k, v in pairs.items()) + NIL


def r_vector(values, **attributes):
    kind, pack = {
        str: (16, r_text),
        int: (13, struct.Struct(">i").pack),
        float: (14, struct.Struct(">d").pack),
        bytes: (19, bytes),
    }[type(values[0])]
    return r_node(kind, struct.pack(">i", len(values)) + b"".join(map(pack, values)), attributes)


def r_object(**slots):
    return r_node(25, b"", slots)


def r_columns(columns, **slots):
    return r_object(listData=r_vector([*columns.values()], names=r_vector([*columns])), **slots)


def experiment(cells, logs=None, **columns):
    """Three genes; cell i has the counts 3i, 3i + 1 and 3i + 2.

    With `logs`, those are the only assay, and it is stored as newer versions do.
    """
    dim = r_vector([3, len(cells)])
    assays = {
        "logcounts": r_vector([0.5] * 3 * len(cells), dim=dim),
        "counts": r_vector(list(range(3 * len(cells))), dim=dim),
    }
    environment = struct.pack(">ii", 4, 0) + NIL + r_pairs({".->data": r_columns(assays)}) + NIL * 2
    holder = {".xData": environment}
    if logs is not None:
        holder = {"data": r_columns({"logcounts": r_vector(logs.ravel().tolist(), dim=dim)})}
    whole = r_object(
        rowRanges=r_object(elementMetadata=r_columns({"feature_symbol": r_vector(list("ABA"))})),
        colData=r_columns(columns, rownames=r_vector(cells)),
        assays=r_object(**holder),
    )
    return gzip.compress(b"X\n" + struct.pack(">iii", 2, 0x30400, 0x20300) + whole)


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, destination):
        self.server.served.append(self.path)
        body = source.read()
        destination.write(body[: len(body) // 2] if self.server.cut else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    root = tmp_path / "site"
    root.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.root, server.folder, server.served, server.cut = root, tmp_path / "data", [], False
        address = f"http://127.0.0.1:{server.server_port}"
        server.fetch = partial(fetch, folder=server.folder, mirror=address)
        server.run = lambda *a: main([*a, "--folder", str(server.folder), "--mirror", address])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def yan(site):
    stages = ["zygote", "2cell", "4cell", "8cell", "16cell", "blast"] * 15
    cells = [f"cell{i}" for i in range(90)]
    (site.root / "yan.rds").write_bytes(experiment(cells, cell_type1=r_vector(stages)))


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def write_subject(root, subject, waveforms, units):
    tables = root / "sofroniew" / subject / "tables"
    tables.mkdir(parents=True)
    header = ",sourceId,cellType,layer,spkWidth,spkAmp,waveformSNR,numSpikes\n"
    (tables / "waveforms.csv").write_text(f"sourceId,-0.0240001,0.0\n{waveforms}")
    (tables / "units.csv").write_text(header + "".join(f"0,{u},Layer4,1,1,1,1\n" for u in units))
    return [tables / "waveforms.csv", tables / "units.csv"]


def test_the_list_shows_table_1_and_what_is_in_the_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SCDHA_DATA", str(tmp_path))
    (tmp_path / "chen.h5ad").touch()
    assert main(["--list"]) == 0
    lines = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines()[1:]}
    assert len(TABLE_1) == 24
    assert list(lines) == [*TABLE_1, "waveforms_sofroniew"]
    assert lines["chen"][-4:] == ["12089", "46", "GSE87544", "yes"]
    assert lines["yan"][-1] == "no"


def test_a_set_is_downloaded_once_with_progress(site, yan, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert site.run("yan") == 0
    assert "100%" in capsys.readouterr().err
    adata = ad.read_h5ad(site.folder / "yan.h5ad")
    np.testing.assert_array_equal(adata.X.toarray(), np.arange(270).reshape(90, 3))
    assert list(adata.var_names) == ["A", "B", "A-1"]
    assert list(adata.obs["stage"][:7]) == [0, 1, 2, 3, 4, 5, 0]
    assert site.run("yan", "--force") == 0
    assert site.served == ["/yan.rds"]
    assert files_in(site.folder) == ["yan.h5ad", "yan.rds"]


def test_labels_are_dropped_donors_are_found_and_a_mismatch_is_reported(site, capsys):
    levels = r_vector(["alpha", "not applicable", "β"])
    factor = r_vector([3, 2, 1], levels=levels, **{"class": r_vector(["factor"])})
    plates = r_vector([1, 2, -(2**31)])  # the last is R's NA
    rds = experiment(["AZ_A1", "AZ_A2", "HP15_A1"], cell_type1=factor, batch=plates)
    (site.root / "segerstolpe.rds").write_bytes(rds)
    assert site.run("segerstolpe") == 1
    assert "found 2 cells in 2 classes, but 2,209 cells in 14" in capsys.readouterr().err
    adata = ad.read_h5ad(site.folder / "segerstolpe.h5ad")
    assert adata.X.toarray().tolist() == [[0, 1, 2], [6, 7, 8]]
    assert list(adata.obs["label"]) == ["β", "alpha"]
    assert list(adata.obs["label"].cat.categories) == ["alpha", "β"]
    assert list(adata.obs["batch"]) == ["AZ", "HP15"]
    np.testing.assert_array_equal(adata.obs["published_batch"], [1, np.nan])


def test_each_address_is_tried_in_turn_and_named_if_all_fail(site, yan, monkeypatch, capsys):
    gone, copy = (f"http://127.0.0.1:{site.server_port}/{name}.rds" for name in ("gone", "yan"))
    listed = {"yan": [gone, copy], "deng": [gone, copy + ".old"]}
    for name, addresses in listed.items():
        entry = replace(CATALOGUE[name], files={f"{name}.rds": addresses})
        monkeypatch.setitem(CATALOGUE, name, entry)
    assert main(["yan", "deng", "--folder", str(site.folder)]) == 1
    (line,) = capsys.readouterr().err.splitlines()  # and no progress bar, since this is no terminal
    assert all(f"{address} (404" in line for address in listed["deng"])
    assert ad.read_h5ad(site.folder / "yan.h5ad").n_obs == 90


def test_every_set_of_the_collection_has_a_copy_at_the_authors():
    copies = [a for entry in TABLE_1.values() for some in entry.files.values() for a in some[1:]]
    assert len({address.replace("-reads", "") for address in copies}) == 23
    assert all(address.startswith("https://bioinformatics.cse.unr.edu/") for address in copies)


def test_a_set_of_centred_logs_is_read_as_it_is(site):
    logs = np.random.default_rng(0).normal(0, 2, (30, 3))
    rds = experiment([f"c{i}" for i in range(30)], logs, cell_type1=r_vector(["MGH26"] * 30))
    (site.root / "patel.rds").write_bytes(rds)
    adata = ad.read_h5ad(site.fetch("patel"))
    np.testing.assert_allclose(adata.X.toarray(), logs, rtol=1e-6)
    sd.tl.dha_embed(adata)
    assert adata.uns["dha"]["params"]["unit"] == "none"
    assert np.isfinite(adata.obsm["X_dha"]).all()


def test_a_cut_download_leaves_no_file_and_can_be_repeated(site, yan):
    site.cut = True
    with pytest.raises(FetchError, match="Could not download"):
        site.fetch("yan")
    assert files_in(site.folder) == []
    site.cut = False
    assert ad.read_h5ad(site.fetch("yan")).n_obs == 90


def test_an_interrupted_write_keeps_the_old_file(site, yan, monkeypatch):
    before = site.fetch("yan").read_bytes()

    def interrupted(self, path, **_):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(ad.AnnData, "write_h5ad", interrupted)
    with pytest.raises(KeyboardInterrupt):
        site.fetch("yan", force=True)
    assert (site.folder / "yan.h5ad").read_bytes() == before
    assert files_in(site.folder) == ["yan.h5ad", "yan.rds"]


def test_one_missing_set_does_not_stop_the_next(site, yan, capsys):
    assert site.run("deng", "yan") == 1
    assert "404" in capsys.readouterr().err
    assert files_in(site.folder) == ["yan.h5ad", "yan.rds"]


def test_a_set_too_large_to_read_is_not_downloaded(site, yan, monkeypatch, capsys):
    monkeypatch.setitem(CATALOGUE, "yan", replace(CATALOGUE["yan"], memory=2**60))
    assert site.run("yan") == 1
    assert "larger machine" in capsys.readouterr().err
    assert site.served == []


def test_an_unknown_name_stops_before_any_download(site, yan, capsys):
    with pytest.raises(SystemExit):
        site.run("yan", "baron")
    assert "baron_human" in capsys.readouterr().err
    assert site.served == []


@pytest.mark.filterwarnings("ignore:Unknown file type|Wrong extension")
@pytest.mark.parametrize(
    "body",
    [
        b"<html>Sign in</html>",
        b"",
        experiment(["a"], cell_type1=r_vector(["x"]))[:-20],
        experiment(["a"], other=r_vector(["x"])),
    ],
    ids=["web page", "empty", "truncated", "unlabelled"],
)
def test_a_wrong_file_is_named(site, body):
    (site.root / "yan.rds").write_bytes(body)
    with pytest.raises(FetchError, match=r"Could not read .*yan\.rds.*Delete it"):
        site.fetch("yan")
    assert files_in(site.folder) == ["yan.rds"]


def test_montoro_takes_mouse_and_type_from_the_cell_names(site):
    table = "M1_ACGT_Club\tM2_TTGA_Basal\nKrt5\t0\t7\nNA\t9\t1\n"
    (site.root / next(iter(TABLE_1["montoro"].files))).write_bytes(gzip.compress(table.encode()))
    adata = ad.read_h5ad(site.fetch("montoro"))
    assert adata.to_df().to_dict("list") == {"Krt5": [0, 7], "NA": [9, 1]}
    assert adata.obs.to_dict("list") == {"label": ["Club", "Basal"], "batch": ["M1", "M2"]}


def test_waveforms_are_joined_by_source_id_and_not_by_position(site):
    for subject in range(13):
        units = ["2.0,RegularSpiker", "9.0,RegularSpiker", "7.0,FastSpiker"]
        write_subject(site.root, f"{subject:02}", f"7.0,1,{subject}\n2.0,3,4\n", units)
    adata = ad.read_h5ad(site.fetch("waveforms_sofroniew"))
    assert list(adata.var_names) == ["-0.024", "0.000"]
    assert adata["12_7"].X.tolist() == [[1, 12]]
    assert list(adata.obs["label"]) == ["FastSpiker", "RegularSpiker"] * 13
    assert adata.obs.loc["03_2", ["subject", "batch"]].tolist() == ["03", "03"]


@pytest.mark.parametrize(
    ("waveforms", "message"),
    [("5,1,2\n", "sourceId 5"), ("1,1,2\n1,3,4\n", "their own"), ("1,1\n", "missing values")],
)
def test_waveforms_that_cannot_be_joined_are_refused(tmp_path, waveforms, message):
    with pytest.raises(ValueError, match=message):
        read_waveforms(write_subject(tmp_path, "00", waveforms, ["1,FastSpiker"]))


def test_the_published_waveform_tables(site, data_folder, real, monkeypatch):
    entry = CATALOGUE["waveforms_sofroniew"]
    two_subjects = replace(entry, files=dict(list(entry.files.items())[:4]))
    monkeypatch.setitem(CATALOGUE, "waveforms_sofroniew", two_subjects)
    for file in two_subjects.files:
        (site.root / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data_folder / "raw" / file, site.root / file)
    ours, theirs = ad.read_h5ad(site.fetch("waveforms_sofroniew")), real("waveforms_sofroniew")[:60]
    assert ours.to_df().equals(theirs.to_df())
    assert ours.obs.to_dict() == theirs.obs.to_dict()


def test_a_published_single_cell_experiment(site, data_folder):
    shutil.copyfile(data_folder / "raw" / "treutlein.rds", site.root / "pollen.rds")
    adata = ad.read_h5ad(site.fetch("pollen"))
    assert (adata.shape, adata.uns["assay"]) == ((80, 23271), "normcounts")
    means = adata[:, ["Sftpc", "Ager", "Foxj1"]].to_df().groupby(adata.obs["label"], observed=True)
    assert list(means.mean().idxmax()) == ["AT2", "AT1", "ciliated"]  # their known markers
