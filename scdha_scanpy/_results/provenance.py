"""The provenance record: which function wrote each result, and from what.

Every record that a call leaves in `uns` has a `"provenance"` entry:

=====================  ==========================================================================
`tool`, `version`      who wrote it, such as "tl.dha_cluster"
`key`, `fields`        the call's `key_added`, and all that it wrote, such as "obs/dha_cluster"
`reads`, `result`      the per-cell fields that it was computed from, and its first numeric result
`cell_tags`            a hash of those for each cell, so subsets and new orders still match
`all_cells`            instead of tags, one hash, for a summary that any change of cells outdates
=====================  ==========================================================================

A tool calls `claim` before it works and `Claim.write` after. A reader calls `current`.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import __version__
from .._input.fields import has_field, loaded, read_field
from . import keys as _keys
from .hashes import as_rows, digest, label_tags, row_tags
from .registry import TOOLS
from .unrecorded import looks_written, tagged_in_0_2, version_0_2

# Three stages of one pipeline: each may replace the others' layer and gene selection.
_SHARING = {"pp.dha_normalize", "tl.dha_filter", "tl.dha_embed"}


def provenance_of(adata: AnnData, name: str) -> Mapping[str, Any]:
    """The provenance of `uns[name]`. It is empty if that entry is absent or not ours."""
    record = adata.uns.get(name)
    if not isinstance(record, Mapping):
        return {}
    found = record.get("provenance")
    found = loaded(found if isinstance(found, Mapping) else version_0_2(str(name), record) or {})
    ours = {"key", "fields"} <= set(found) and str(found.get("tool")).startswith(("pp.", "tl."))
    return found if ours else {}


def results(adata: AnnData) -> dict[str, Mapping[str, Any]]:
    """The provenance of each of our records, by its name in `uns`."""
    return {name: found for name in adata.uns if (found := provenance_of(adata, name))}


@dataclass(frozen=True)
class Claim:
    """The fields that a call may write, as "slot/name". The first is its record in `uns`."""

    adata: AnnData
    tool: str
    key: str
    copy: bool
    fields: list[str]

    def write(
        self,
        record: Mapping[str, Any],
        *,
        reads: Sequence[str] = (),
        summary: bool = False,
        **slots: Mapping[str, Any],
    ) -> AnnData | None:
        """Store finished results, as the last step of a call. Returns the copy, if one is made.

        `reads` names the per-cell inputs, such as "obsm/X_dha". A `summary` describes all the
        cells together. Claimed fields that are not given are removed, since they would be stale.
        """
        given = {f"{slot}/{name}": v for slot, part in slots.items() for name, v in part.items()}
        if unclaimed := set(given).difference(self.fields):
            raise RuntimeError(f"{self.tool} did not claim {sorted(unclaimed)}.")
        provenance: dict[str, Any] = {"tool": self.tool, "version": __version__, "key": self.key}
        provenance["fields"] = np.array([self.fields[0], *given], dtype=object)
        for field in (field for field in given if field.startswith("uns/")):
            given[field] = {"provenance": dict(provenance), **given[field]}
        tied = [read_field(self.adata, field) for field in reads]
        if reads:
            provenance["reads"] = np.array(reads, dtype=object)
        if summary:
            provenance["all_cells"] = _summary_hash(self.adata, tied)
        elif result := next((f for f in given if _is_numeric_by_cell(f, given[f])), None):
            provenance |= {"result": result, "cell_tags": _tags([*tied, given[result]])}
        elif tied:
            provenance["cell_tags"] = _tags(tied)
        given[self.fields[0]] = {**record, "provenance": provenance}

        out = self.adata.copy() if self.copy else self.adata
        if out.is_view:
            out.uns = deepcopy(dict(out.uns))  # ends the view, without a warning for each field
        for field in self.fields:
            slot, name = field.split("/", 1)
            if field in given:
                getattr(out, slot)[name] = given[field]
            elif has_field(out, field):
                del getattr(out, slot)[name]
            if slot == "obs":
                out.uns.pop(_keys.colors(name), None)
        return out if self.copy else None


def claim(adata: AnnData, tool: str, key: str, copy: bool) -> Claim:
    """Fail before the work starts if `tool` could not write its registered fields, or may not.

    A field that exists may be replaced only if `tool` wrote it under the same `key`.
    """
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, not {type(adata).__name__}. Use AnnData(matrix).")
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"`key_added` must be a name with no slash, not {key!r}.")
    if adata.isbacked and (copy or adata.is_view):
        raise ValueError(
            "anndata cannot copy a backed AnnData or write to a subset of one. Use the whole "
            "object with copy=False, or open the file with anndata.experimental.read_lazy."
        )
    if adata.n_obs == 0:
        raise ValueError("The AnnData has no cells. Check the filters applied before this call.")
    fields = TOOLS[tool].claims(key)
    known, record = results(adata), fields[0].removeprefix("uns/")
    allies = _SHARING if tool in _SHARING else {tool}
    for field in (field for field in fields if has_field(adata, field)):
        writers = {(p["tool"], p["key"]) for p in known.values() if field in list(p["fields"])}
        if any(writer in allies and under == key for writer, under in writers):
            continue
        if writers or record in known or not looks_written(adata, tool, key, adata.uns.get(record)):
            slot, name = field.split("/", 1)
            origin = f"was written by {min(writers)[0]}" if writers else f"is not from {tool}"
            raise ValueError(
                f"adata.{slot}[{name!r}] {origin}, and key_added={key!r} would overwrite it. "
                f"Pass another `key_added`, or first `del adata.{slot}[{name!r}]`."
            )
    return Claim(adata, tool, key, copy, fields)


def current(adata: AnnData, name: str, tool: str, owner: str = "adata") -> dict[str, Any]:
    """`uns[name]`, if `tool` wrote it and these cells' results still match what it read."""
    provenance = provenance_of(adata, name)
    if provenance.get("tool") != tool or not is_current(adata, provenance):
        inputs = " or ".join(provenance.get("reads", ())) or "its values"
        key = str(provenance["key"]) if provenance.get("tool") == tool else None
        named = "" if key is None or TOOLS[tool].is_default(key) else f", with key_added={key!r}"
        raise ValueError(
            f"{name!r} in {owner} does not belong to these cells as they are now: the cells or "
            f"{inputs} have changed, or samples were concatenated. Run `{tool}` again{named}."
        )
    return loaded(adata.uns[name])


def is_current(adata: AnnData, provenance: Mapping[str, Any]) -> bool:
    """Whether the result still matches its inputs. A deleted input contradicts nothing."""
    reads = list(provenance.get("reads", ()))
    result = [provenance["result"]] if "result" in provenance else []
    if not all(has_field(adata, field) for field in result):
        return False
    if not all(has_field(adata, field) for field in reads):
        return True
    tied = [read_field(adata, field) for field in (*reads, *result)]
    if "all_cells" in provenance:
        return _summary_hash(adata, tied) == provenance["all_cells"]
    return not tied or covers(provenance, tied)


def covers(provenance: Mapping[str, Any], tied: Sequence[Any]) -> bool:
    """Whether every row of the arrays `tied` is one that was tagged in `provenance`."""
    if (recorded := provenance.get("cell_tags")) is None:
        return False
    if "eight_columns" in provenance:
        tied = [tagged_in_0_2(as_rows(values)) for values in tied]
    tags = _tags(tied)
    return np.array_equal(recorded, tags) or bool(pd.Index(tags).isin(recorded).all())


def fingerprint(*inputs: Any) -> str:
    """What a stored intermediate result must match to be reused: all its inputs, and our code."""
    return digest([__version__], *inputs)


def _is_numeric_by_cell(field: str, values: Any) -> bool:
    """Labels are not tagged: people rename and merge them."""
    return field.startswith(("obs/", "obsm/")) and (
        isinstance(values, pd.DataFrame) or getattr(values, "dtype", np.dtype(object)).kind == "f"
    )


def _tags(tied: Sequence[Any]) -> np.ndarray:
    return np.bitwise_xor.reduce(
        [
            label_tags(values).astype(np.uint32) if _is_labels(values) else row_tags(values)
            for values in tied
        ]
    )


def _is_labels(values: Any) -> bool:
    return isinstance(values, pd.Series) and values.dtype.kind != "f"


def _summary_hash(adata: AnnData, tied: Sequence[Any]) -> str:
    """A hash of which cell has which values, whatever the order of the cells."""
    tags = []
    for values in tied or [np.zeros(adata.n_obs)]:
        if not isinstance(values, pd.Series):
            values = pd.Series(row_tags(values), adata.obs_names)
        tags.append(np.sort(label_tags(values.dropna())))
    return digest(*tags)
