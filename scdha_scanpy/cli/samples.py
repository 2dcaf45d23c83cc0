"""Finding the samples among the command's inputs, and naming them."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .tenx import holds_genomes, matrices_in

MAX_SAMPLES = 5_000
_DEPTH = 4  # as in study/sample/Solo.out/Gene/filtered
_FILES = (".h5", ".h5ad", ".zarr")
# Where Cell Ranger and STARsolo put a sample's counts, best first.
_PIPELINE_PARTS = (
    "per_sample_outs",
    *(
        f"{cells}_{matrix}"
        for cells in ("sample_filtered", "filtered", "raw")
        for matrix in ("feature_bc_matrix.h5", "feature_bc_matrix", "gene_bc_matrices")
    ),
    *("outs", "count", "Solo.out", "Gene", "GeneFull"),
)
_ENDING = re.compile(r"(?i)(\.(h5|h5ad|zarr|mtx|csv|tsv|txt|tab|xlsx))?(\.gz)?$")
_USUAL_WORDS = re.compile(
    r"(?i)[_.-]?((sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?|matrix)$"
    r"|^(outs|counts?|filtered|raw|Solo\.out|Gene(Full)?)$"
)


@dataclass(frozen=True)
class Sample:
    name: str
    path: Path
    asked: Path  # the input that it is, or was found in


def find_samples(inputs: Sequence[Path], output: Path) -> list[Sample]:
    """Each input is a sample, or a folder that holds samples."""
    found = []
    for asked in inputs:
        if not asked.exists():
            raise FileNotFoundError(f"{asked} does not exist. Check the path.")
        paths = [
            p for p in _matrices(asked, _DEPTH) if p == asked or p.resolve() != output.resolve()
        ]
        if not paths:
            raise ValueError(
                f"{asked} holds no .mtx, .h5 or .h5ad file. Pass the folder that has "
                "matrix.mtx(.gz), or name each table."
            )
        found += [(path, asked) for path in paths]
    if len(found) > MAX_SAMPLES:
        raise ValueError(
            f"The inputs hold {len(found):,} samples, and the limit is {MAX_SAMPLES:,}."
        )
    names = _names([path for path, _ in found])
    return [Sample(name, *where) for name, where in zip(names, found, strict=True)]


def _matrices(path: Path, depth: int) -> list[Path]:
    if path.is_file() or path.suffix.lower() == ".zarr":
        return [path]
    if files := matrices_in(path):
        return files if len(files) > 1 else [path]
    inside = {part.name: part for part in sorted(path.iterdir()) if part.name[0] != "."}
    # STARsolo names its two matrices "filtered" and "raw". Elsewhere those words may name samples.
    parts = (*_PIPELINE_PARTS, *("filtered", "raw") * path.name.startswith("Gene"))
    if part := next((inside[name] for name in parts if name in inside), None):
        return _matrices(part, depth)
    if holds_genomes(path):
        return [path]
    within = (p for p in inside.values() if p.suffix.lower() in _FILES or (p.is_dir() and depth))
    return [found for part in within for found in _matrices(part, depth - 1)]


def _names(paths: list[Path]) -> list[str]:
    """The last part of each path that is not a pipeline's usual name, or more if those repeat."""
    if len(set(map(Path.resolve, paths))) < len(paths):
        twice = next(p for p in paths if [q.resolve() for q in paths].count(p.resolve()) > 1)
        raise ValueError(f"{twice} is among the inputs twice. Pass each sample once.")
    words = []
    for path in paths:
        *folders, last = Path(os.path.abspath(path)).parts
        parts = [_USUAL_WORDS.sub("", part) for part in (*folders, _ENDING.sub("", last, count=1))]
        words.append(list(filter(None, reversed(parts))))
    levels = list(zip(*words, strict=False))
    for level in levels:
        if len(set(level)) == len(paths):
            return list(level)
    telling = [level for level in reversed(levels) if len(set(level)) > 1]
    names = ["_".join(parts) for parts in zip(*telling, strict=True)] or list(levels[0])
    if len(set(names)) < len(paths):
        first, second, *_ = (p for p, n in zip(paths, names, strict=True) if names.count(n) > 1)
        raise ValueError(
            f"{first} and {second} look like one sample in two forms. Pass one of them, or "
            "rename one."
        )
    return names
