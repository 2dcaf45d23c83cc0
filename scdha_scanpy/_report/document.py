"""Filling the template, and putting the file in place."""

import base64
import hashlib
import json
import tempfile
from datetime import date
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from .. import __version__
from .contents import Contents
from .gene_data import MAX_BYTES, gene_data

# They share one scope, and each uses only those before it until the reader acts.
_SCRIPTS = (
    *("data", "save", "names", "genes", "cells", "tables", "map_draw", "map", "map_gestures"),
    *("figures", "map_figure", "dot_figure", "gene_box", "versus", "tree", "corrections"),
)
_STYLES = ("page", "map", "tables", "tree", "phone", "print")
_TAG_BYTES = 100  # of the element around the genes' data
_SIGNATURE = b'<meta name="generator" content="scdha_scanpy'
_HEAD_BYTES = 1_000  # the signature lies within these


def check_path(path: Path) -> None:
    """Fail before the work starts if the report could not be written, or would destroy a file."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"`path` must name an .html file, such as 'report.html', not '{path}'.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Make it first.")
    if path.exists() and not _is_replaceable(path):
        raise FileExistsError(
            f"{path} exists and is not an earlier report. Choose another `path`, or remove it."
        )


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return not head or _SIGNATURE in head


def render(title: str, contents: Contents) -> str:
    """The page. Expression comes last, and gets the room that the rest has left."""
    pages = _templates()
    # Browsers turn CRLF into LF before they hash a script, and so does `read_text`.
    script = "".join(_source(f"scripts/{name}.js") for name in _SCRIPTS)
    script = f'(async () => {{\n"use strict";\n{script}}})();'
    # The page's policy lets the browser run this script alone, and fetch nothing.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    fixed = {"script_hash": script_hash, "version": __version__, "day": date.today()}
    fixed["style"] = "".join(_source(f"styles/{name}.css") for name in _STYLES)
    page = pages.get_template("report.html").render(vars(contents), title=title, **fixed)
    page += _data_tag("report-data", contents.data)
    end = f"<script>{script}</script>\n</body>\n</html>\n"
    room = MAX_BYTES - len(page.encode()) - len(end.encode()) - _TAG_BYTES
    return page + _data_tag("gene-data", gene_data(contents.expression, room)) + end


def _source(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _data_tag(name: str, data: dict[str, Any]) -> str:
    # With no "<" in it, no text of the user's can end the element.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'\n<script type="application/json" id="{name}">{text}</script>\n'


def write(path: Path, page: str) -> None:
    """All of the file or none. A link keeps pointing to it."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".scdha") as folder:
        draft = Path(folder, "report.html")
        draft.write_text(page, encoding="utf-8", newline="\n")
        draft.replace(path)
