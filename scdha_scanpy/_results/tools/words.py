"""Recorded parameters in words, for the sentences of the methods."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import keys as _keys
from ..tool import Record

UNITS = {
    "counts": "counts",
    "linear": "normalised values such as TPM",
    "log": "log-normalised values",
    "mixed": "values whose unit differs between batches",
    "none": "values to be used as they are",
}
_LISTED = 8  # values of one parameter


def read_as(params: Record) -> str:
    """What follows "read as". The paper's rule looks at the range alone, and so finds no unit."""
    if params.get("transform") != "paper" or params["unit"] == "mixed":
        return UNITS.get(params["unit"], str(params["unit"]))
    if params["unit"] == "none":
        return "values to be used without a log, by the paper's rule, since none was over 100"
    return "values to be logged, by the paper's rule, since some were over 100"


def text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{k} = {text(v)}" for k, v in value.items() if v is not None and text(v))
    values = [str(one) for one in np.ravel(np.asarray(value, dtype=object))]
    more = len(values) - _LISTED
    return ", ".join(values[:_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def space(params: Record) -> str:
    """What `use_rep` named."""
    name = params.get("use_rep", _keys.LATENT)
    return "the embedding" if name == _keys.LATENT else str(name)


def among(params: Record) -> str:
    """The column and groups of `restrict_to`, if it was given."""
    given = params.get("restrict_to")
    return f"{given['key']} {text(given['categories'])}" if given else ""
