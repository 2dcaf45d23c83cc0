"""Filling the template, and putting the file in place."""

import base64
import hashlib
import math
import tempfile
from datetime import date
from pathlib import Path
from typing import Any

import jinja2

from .. import __version__

_SCRIPTS = ("tables.js", "map.js")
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


def render(title: str, contents: dict[str, Any]) -> str:
    loader = jinja2.PackageLoader(__package__, "page")
    pages = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["number"] = _number
    script = "".join(loader.get_source(pages, name)[0] for name in _SCRIPTS)
    # The page's policy lets the browser run this script alone, and fetch nothing.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    fixed = {"script": script, "script_hash": script_hash, "version": __version__}
    template = pages.get_template("report.html")
    return template.render(contents, title=title, day=date.today(), **fixed)


def _number(value: float, style: str = ",.0f") -> str:
    return format(value, style) if math.isfinite(value) else "NA"


def write(path: Path, page: str) -> None:
    """All of the file or none. A link keeps pointing to it."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".scdha") as folder:
        draft = Path(folder, "report.html")
        draft.write_text(page, encoding="utf-8", newline="\n")
        draft.replace(path)
