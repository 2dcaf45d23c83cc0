"""The manual. It runs the tutorials whose data are in $SCDHA_DATA, and shows the others as code."""

import json
import os
import shutil
from pathlib import Path

project = "scdha_scanpy"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_preserve_defaults = False
napoleon_use_rtype = False
html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["tables.css"]

# Sphinx reads only its own folder, so the notebooks are copied into it, and run there.
_COPIES = Path(__file__).parent / "tutorials"
shutil.rmtree(_COPIES, ignore_errors=True)
_COPIES.mkdir()
if _DATA := os.environ.get("SCDHA_DATA"):
    os.environ["SCDHA_DATA"] = _DATA = str((_COPIES.parents[1] / _DATA).resolve())

nb_execution_mode = "force"
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_output_stderr = "remove"  # progress bars
nb_execution_excludepatterns = []
for _source in (_COPIES.parents[1] / "tutorials").glob("*.ipynb"):
    _notebook = json.loads(_source.read_text("utf-8"))
    _file = _notebook["metadata"]["scdha_data"]
    if not (_DATA and Path(_DATA, _file).exists()):
        nb_execution_excludepatterns.append(_source.name)
        _note = f"This page has no outputs: it was built without `{_file}` in `$SCDHA_DATA`."
        _notebook["cells"][0]["source"].append(f"\n\n```{{note}}\n{_note}\n```")
    (_COPIES / _source.name).write_text(json.dumps(_notebook), "utf-8")


def _publish_reports(app, error):
    for report in _COPIES.glob("*.html") if error is None else ():
        shutil.copy(report, Path(app.outdir, _COPIES.name))


def setup(app):
    app.connect("build-finished", _publish_reports)
