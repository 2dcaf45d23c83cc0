"""What the tutorials showed when `make docs` last ran them."""

import os
import re
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not os.environ.get("SCDHA_DATA"), reason="SCDHA_DATA is not set")


def outputs(name):
    notebook = nbformat.read(ROOT / "jupyter_execute" / "tutorials" / f"{name}.ipynb", 4)
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text(name):
    return "\n".join(o.get("text") or o["data"].get("text/plain", "") for o in outputs(name))


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tutorials/*.ipynb")))
def test_its_figures_are_in_the_manual(name):
    figures = [output for output in outputs(name) if "image/png" in output.get("data", {})]
    page = (ROOT / "site" / "tutorials" / f"{name}.html").read_text("utf-8")
    assert 0 < len(figures) == page.count("<img ")


def test_the_blood_cells_are_named_and_the_report_is_linked():
    shown = text("1_cell_types")
    assert 19_900 <= int(re.search(r"empty +(\d+)", shown)[1]) <= 20_020
    assert int(re.search(r"ok +(\d+)", shown)[1]) >= 2_400
    for name in ("T", "NK", "B", "Monocyte", "Dendritic", "Platelet"):
        assert re.search(rf"\d +{name} +named", shown), name
    assert "pbmc3k.html" in (ROOT / "site" / "tutorials" / "1_cell_types.html").read_text("utf-8")
    page = (ROOT / "site" / "tutorials" / "pbmc3k.html").read_text("utf-8")
    assert all(name in page for name in ("CD8 T cell", "Classical monocyte"))


def test_the_results_are_what_the_text_says():
    assert int(re.search(r"(\d+)% of the cells get", text("2_batches_and_labels"))[1]) >= 85
    assert re.search("CD79A|MS4A1|CD74", text("2_batches_and_labels"))
    assert re.search(r"Alpha +between +Gcg", text("3_pseudotime"))
    assert re.search(r"Beta +between +Ins2", text("3_pseudotime"))
    assert "100% of the cells are in the same cluster" in text("5_large_data")
    assert re.search(r"Tumour +panobinostat vs ctrl +(MT1X|MT2A)", text("6_study"))
