"""The stored form of a trained model: plain arrays in `uns`, with a version and a checksum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._core.cluster.assign import Mixture
from .._core.embed.model import Model
from .._core.embed.parts import Part, Place
from .._core.embed.vae import Encoder
from .._core.expression.gene_stats import column_sums
from .._core.expression.normalize import Scaling
from .._input.genes import other_names
from .._input.source import Source
from .embedding import stored_parts
from .hashes import digest

FORMAT = 3
SHARE_CELLS = 1_000  # of the sample, on which each gene's share of the molecules is taken
_FORMAT_1 = (
    *("all_genes", "other_names", "gene_shares", "positions", "scaling", "centre", "basis"),
    *("landmarks", "hidden_weight", "hidden_bias", "mean_weight", "mean_bias"),
)
# The arrays of each format, in the order of its checksum. Format 2 also adds "minmax" to "scaling".
_FORMAT_2 = (*_FORMAT_1, "skip_weight", "view_weight", "view_bias")
_ARRAYS = {1: _FORMAT_1, 2: _FORMAT_2, 3: _FORMAT_2}
# Format 3 adds "parts": an entry with these arrays for each, under its number.
_PART = (
    *("parent", "origin", "weight", "bias", "leaves", "positions", "depth", "anchor", "frame"),
    *_FORMAT_2[_FORMAT_2.index("centre") :],
)


@dataclass(frozen=True)
class Saved:
    model: Model
    scaling: Scaling
    names: list[np.ndarray]  # of all the reference's genes: var_names, then any other kind
    shares: np.ndarray  # each gene's share of the reference's molecules
    positions: np.ndarray  # the model's genes among them
    version: int  # the format that it was stored in
    parts: tuple[Part, ...]  # their genes are positions too


def pack(model: Model, parts: Sequence[Part], source: Source, genes: np.ndarray) -> dict[str, Any]:
    read, sample = source.cells.read, source.cells.sample[:SHARE_CELLS]
    sample.data = read.scaling.linear(sample.data)
    totals = np.abs(column_sums(sample)[read.columns]) + 1e-30
    others = other_names(source.var)
    stored = {
        "all_genes": source.genes,
        "other_names": others[0][read.columns] if others else np.array([""], dtype=object),
        "gene_shares": totals / totals.sum(),
        "positions": genes.astype(np.int64),
        "scaling": np.array(
            [read.scaling.depth, read.scaling.log, read.scaling.minmax], np.float64
        ),
        **_model_arrays(model),
        "parts": {str(number): _part_arrays(part) for number, part in enumerate(parts, 1)},
    }
    checksum = _checksum(stored, _ARRAYS[FORMAT])
    return {"format_version": FORMAT, "genes": source.genes[genes], "checksum": checksum, **stored}


def unpack(stored: Any, where: str) -> Saved:
    version = stored.get("format_version") if isinstance(stored, Mapping) else None
    if isinstance(version, int | np.integer) and version > FORMAT:
        raise ValueError(
            f"{where} is in format {version}, and this scdha_scanpy reads up to format {FORMAT}. "
            "Upgrade scdha_scanpy."
        )
    arrays = _ARRAYS.get(int(version), ()) if isinstance(version, int | np.integer) else ()
    if (
        not arrays
        or any(name not in stored for name in ("genes", *arrays))
        or _checksum(stored, arrays) != stored.get("checksum")
        or not np.array_equal(stored["genes"], stored["all_genes"][stored["positions"]])
    ):
        raise ValueError(
            f"{where} is damaged: parts are missing or have changed since training. Get the "
            "file again, or run tl.dha_embed on the reference."
        )
    depth, log, minmax = [*stored["scaling"], True][:3]  # format 1 always took min-max
    names = [np.asarray(stored[name], dtype=object) for name in ("all_genes", "other_names")]
    return Saved(
        _model(stored, arrays),
        Scaling(depth=float(depth), log=bool(log), minmax=bool(minmax)),
        [kind for kind in names if len(kind) == len(names[0])],
        stored["gene_shares"],
        stored["positions"],
        int(stored["format_version"]),
        tuple(map(_part, stored_parts(stored))),
    )


def _checksum(stored: Mapping[str, Any], arrays: Sequence[str]) -> str:
    of_parts = (part.get(name) for part in stored_parts(stored) for name in _PART)
    return digest(*(stored[name] for name in arrays), *of_parts)


def _model_arrays(model: Model) -> dict[str, np.ndarray]:
    arrays = {"centre": model.centre, "basis": model.basis, "landmarks": model.landmarks}
    return arrays | vars(model.encoder)


def _model(stored: Mapping[str, Any], arrays: Sequence[str]) -> Model:
    encoder = Encoder(**{f.name: stored[f.name] for f in fields(Encoder) if f.name in arrays})
    return Model(stored["centre"], stored["basis"], encoder, stored["landmarks"])


def _part_arrays(part: Part) -> dict[str, Any]:
    return {
        "parent": np.int64(part.parent),
        "leaves": part.leaves,
        "positions": part.genes.astype(np.int64),
        "depth": np.float64(part.depth),
        **vars(part.router),
        **vars(part.place),
        **_model_arrays(part.model),
    }


def _part(stored: Mapping[str, Any]) -> Part:
    return Part(
        int(stored["parent"]),
        Mixture(stored["origin"], stored["weight"], stored["bias"]),
        stored["leaves"],
        stored["positions"],
        float(stored["depth"]),
        _model(stored, _PART),
        Place(stored["anchor"], stored["frame"]),
    )
