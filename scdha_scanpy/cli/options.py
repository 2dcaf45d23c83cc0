"""The command's options."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__

_FORMATS = ".h5ad, .zarr, 10x .h5, a Matrix Market folder, or a table (CSV, TSV, .xlsx)"
_TRANSFORMS = ["auto", "linear", "log", "none", "paper"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"scdha: error: {message}. See `{self.prog} --help`.\n")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _several(metavar: str) -> dict[str, Any]:
    return {"action": "extend", "nargs": "+", "default": [], "metavar": metavar}


def _shared() -> _Parser:
    shared = _Parser(add_help=False)
    add = shared.add_argument
    inputs = f"{_FORMATS}. Several, or a folder of them, are the samples of a study"
    add("input", type=Path, nargs="+", help=inputs).required = False  # `parse` requires it
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT.h5ad",
        help="also names the report, the tables and the figures",
    )
    add("--genes-in", choices=["rows", "columns"], help="for a table whose names do not tell")
    add("--obs", type=Path, metavar="TABLE", help="columns to add, beside one of cell names")
    add("--layer", help="layer to read instead of X")
    add("--transform", choices=_TRANSFORMS, help="what the values are, if they cannot show it")
    add("--samples", type=Path, metavar="SHEET", help="a table with a row for each sample")
    add("--sample-key", metavar="COLUMN", help="each cell's sample, if one input holds several")
    batches = shared.add_mutually_exclusive_group().add_argument
    batches("--batch-key", **_several("COLUMN"), help="each cell's batch; by default its sample")
    batches("--no-batches", action="store_true", help="do not align the samples")
    add("--keep-all", action="store_true", help="no check for empty, damaged or doubled barcodes")
    add("--seed", type=int, default=0)
    add("--device", default="auto", help="auto, cpu or cuda")
    add("--threads", type=_positive, metavar="N", help="cores to use at most")
    add("-q", "--quiet", action="store_true", help="print only errors and the paths written")
    add("--no-figures", action="store_true", help="write no PNG files")
    add("--no-report", action="store_true", help="write no HTML report")
    add(
        "--report-genes",
        **_several("GENE"),
        help="the genes whose expression the report holds, or `markers` or `none`; by default all",
    )
    add("--force", action="store_true", help="replace earlier output")
    return shared


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="scdha", description="Cell types, labels and pseudotime with scDHA.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, summary: str) -> Callable[..., Any]:
        sub = commands.add_parser(name, parents=[_shared()], help=summary, description=summary)
        sub.set_defaults(reference=None, reference_obs=None, groupby=None, markers=None)
        sub.set_defaults(root=[], terminals=None, names=None)
        sub.set_defaults(compare=None, control=None, covariates=[], sheet_columns=[], kept=[])
        return sub.add_argument

    add = command("cluster", "Find and name the cell types, map them, and compare conditions.")
    add("--markers", type=Path, metavar="FILE", help="each type's genes, instead of ours")
    add("--tissue", **_several("TISSUE"), help="narrows the built-in types; inferred if left out")
    add("--names", type=Path, metavar="FILE", help="your own names, as the report saves them")
    add("--compare", metavar="COLUMN", help="each sample's condition")
    add(
        "--reference", dest="control", metavar="CONDITION", help="the control; by default the first"
    )
    add("--covariates", **_several("COLUMN"), help="such as the donor of paired samples, or age")
    add("--n-clusters", type=int, help="found from the data if left out")
    add("--preset", choices=["default", "paper"], default="default")
    add = command("classify", "Label the cells from a reference.")
    add("--reference", type=Path, required=True, help="labelled cells, in any input format")
    add("--label-key", required=True, help="column of the reference with its labels")
    add("--reference-obs", type=Path, metavar="TABLE", help="as --obs, for the reference")
    add("--reference-genes-in", choices=["rows", "columns"], help="as --genes-in")
    add("--reference-layer", help="as --layer")
    add("--reference-transform", choices=_TRANSFORMS, help="as --transform")
    add("--unknown", default="Unknown", metavar="LABEL", help="for types that the reference lacks")
    add(
        "--no-unknown",
        dest="unknown",
        action="store_const",
        const=None,
        default=argparse.SUPPRESS,
        help="give such cells their likeliest known label",
    )
    add("--route", choices=["auto", "joint", "saved"], default="auto")
    add = command(
        "pseudotime", "Order the cells from a root, and find their fates and gene trends."
    )
    add("--root", nargs="+", required=True, help="cell names, or groups of --groupby")
    add("--terminals", nargs="+", help="end states, named as --root is; found if left out")
    add("--groupby", help="column that holds the groups, and names the end states")

    options = parser.parse_args(arguments)
    options.input = options.input or _inputs_after_a_list(options)
    if not options.input:
        parser.error("the following arguments are required: input")
    if (options.control or options.covariates) and not options.compare:
        parser.error("--reference and --covariates need --compare")
    if options.command == "cluster" and options.preset == "paper":
        options.transform = options.transform or "paper"
    return options


def _inputs_after_a_list(options: argparse.Namespace) -> list[Path]:
    """An option with several words takes the inputs too, in `--batch-key donor cells.h5ad`."""
    inputs: list[Path] = []
    for option in ("batch_key", "covariates", "tissue", "report_genes"):
        words = getattr(options, option, [])
        while len(words) > 1 and Path(words[-1]).exists():
            inputs.insert(0, Path(words.pop()))
    return inputs


def as_options(message: str) -> str:
    """A function's remedy, in the words of the command."""
    start = "--reference-" if re.search(r"\breference\.(X|raw|layers)", message) else "--"
    message = re.sub(r"\btransform='(\w+)'", rf"`{start}transform \1`", message)
    message = message.replace("`layer`", f"`{start}layer`")
    unfiltered = "Pass the counts, without `--keep-all`, or else a filtered matrix."
    message = re.sub(r"Run sd\.pp\.dha_quality\(.*", unfiltered, message)
    named = r"`(batch_key|sample_key|covariates|markers|names|tissue)`"
    return re.sub(named, lambda found: f"`--{found[1].replace('_', '-')}`", message)
