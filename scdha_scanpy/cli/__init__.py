"""`scdha`: files in, files out, through `tl` and `pl`. Nothing heavy loads before it must."""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from .. import __version__

if TYPE_CHECKING:
    from anndata import AnnData

Figures = dict[str, Callable[..., Any]]
_FORMATS = ".h5ad, .zarr, 10x .h5 or folder, or a CSV or TSV table, gzipped or not"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"scdha: error: {message}. See `{self.prog} --help`.\n")


def _parser() -> argparse.ArgumentParser:
    shared = _Parser(add_help=False)
    add = shared.add_argument
    add("input", type=Path, help=_FORMATS)
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT.h5ad",
        help="also names the table of cells and the figures",
    )
    add("--genes-in", choices=["rows", "columns"], help="for a table whose names do not tell")
    add("--obs", type=Path, metavar="TABLE", help="columns to add, beside one of cell names")
    add("--layer", help="layer to read instead of X")
    add("--batch-key", help="column with each cell's batch")
    add("--seed", type=int, default=0)
    add("--device", default="auto", help="auto, cpu or cuda")
    add("--no-figures", action="store_true")
    add("--force", action="store_true", help="replace earlier output")

    parser = _Parser(prog="scdha", description="Cell types, labels and pseudotime with scDHA.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(work: Callable[..., Figures]) -> Callable[..., Any]:
        name, summary = work.__name__.lstrip("_"), work.__doc__
        sub = commands.add_parser(name, parents=[shared], help=summary, description=summary)
        sub.set_defaults(work=work, reference=None, reference_obs=None, groupby=None)
        return sub.add_argument

    add = command(_cluster)
    add("--n-clusters", type=int, help="found from the data if left out")
    add("--preset", choices=["default", "paper"], default="default")
    add = command(_classify)
    add("--reference", type=Path, required=True, help="labelled cells, in any input format")
    add("--label-key", required=True, help="column of the reference with its labels")
    add("--reference-obs", type=Path, metavar="TABLE", help="as --obs, for the reference")
    add("--reference-genes-in", choices=["rows", "columns"], help="as --genes-in")
    add("--route", choices=["auto", "joint", "saved"], default="auto")
    add = command(_pseudotime)
    add("--root", nargs="+", required=True, help="cell names, or groups of --groupby")
    add("--groupby", help="column that holds the root group")
    return parser


def _common(options: argparse.Namespace) -> dict[str, Any]:
    return {"rng": options.seed, "device": options.device}


def _embed(adata: "AnnData", options: argparse.Namespace, **settings: Any) -> None:
    from .. import tl

    reading = {"layer": options.layer, "batch_key": options.batch_key, "write_layer": False}
    tl.dha_embed(adata, **reading, **settings, **_common(options))
    tl.dha_layout(adata, **_common(options))


def _cluster(adata: "AnnData", options: argparse.Namespace) -> Figures:
    """Embed the cells, find their types and map them."""
    from .. import pl, tl
    from .._adata import keys as _keys

    _embed(adata, options, preset=options.preset)
    tl.dha_cluster(adata, n_clusters=options.n_clusters, **_common(options))
    return {"map": lambda **kw: pl.dha(color=_keys.CLUSTER, **kw), "evidence": pl.dha_cluster}


def _classify(adata: "AnnData", options: argparse.Namespace) -> Figures:
    """Label the cells from a reference."""
    from .. import pl, tl
    from .files import read

    reference = read(
        options.reference,
        options.reference_genes_in,
        options.reference_obs,
        [options.label_key],
        "reference-",
    )
    reading = {"layer": options.layer, "batch_key": options.batch_key, "route": options.route}
    tl.dha_classify(adata, reference, options.label_key, **reading, **_common(options))
    return {"confidence": pl.dha_label_confidence}


def _pseudotime(adata: "AnnData", options: argparse.Namespace) -> Figures:
    """Embed the cells and order them from a root."""
    from .. import pl, tl
    from ..tl._pseudotime import root_cells

    root_cells(adata, options.root, options.groupby)  # a wrong name is refused before the work
    _embed(adata, options)
    tl.dha_pseudotime(adata, options.root, groupby=options.groupby, **_common(options))
    return {"pseudotime": pl.dha_pseudotime}


def _run(options: argparse.Namespace) -> None:
    from .files import read
    from .outputs import check_outputs, write_outputs

    inputs = [options.input, options.obs, options.reference, options.reference_obs]
    check_outputs(options.output, [path for path in inputs if path], options.force)
    adata = read(options.input, options.genes_in, options.obs, [options.batch_key, options.groupby])
    figures = options.work(adata, options)
    for path in write_outputs(adata, options.output, {} if options.no_figures else figures):
        print(path)


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings(action="ignore"):
            _run(options)
    except KeyboardInterrupt:
        print("scdha: interrupted; nothing was written.", file=sys.stderr)
        return 130
    except Exception as error:
        text = error.args[0] if isinstance(error, KeyError) else str(error) or type(error).__name__
        print("scdha: error:", *str(text).split(), file=sys.stderr)
        return 1
    return 0
