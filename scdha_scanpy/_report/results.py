"""The results that an AnnData holds, each checked against the cells as they are now."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from anndata import AnnData

from .._adata import keys as _keys
from .._adata.fields import has_field
from .._adata.markers import read_markers, read_names
from .._adata.provenance import current, results

EMBED, CLUSTER, LAYOUT = "tl.dha_embed", "tl.dha_cluster", "tl.dha_layout"
MARKERS, ANNOTATE = "tl.dha_markers", "tl.dha_annotate"
CLASSIFY, PROJECT = "tl.dha_classify", "tl.dha_project"
PSEUDOTIME, TRENDS = "tl.dha_pseudotime", "tl.dha_trends"

# The tools whose results are shown, in the order in which they are run, with their default keys.
_SHOWN = {
    EMBED: _keys.EMBED,
    CLUSTER: _keys.CLUSTER,
    MARKERS: _keys.MARKERS,
    ANNOTATE: _keys.TYPE,
    LAYOUT: _keys.LAYOUT,
    CLASSIFY: _keys.LABEL,
    PROJECT: _keys.REFERENCE,
    PSEUDOTIME: _keys.PSEUDOTIME,
    TRENDS: _keys.TRENDS,
}
# `anndata.concat` keeps these and drops their records, and the samples' values do not compare.
_NEED_RECORDS = {
    CLUSTER: f"obs/{_keys.CLUSTER}",
    LAYOUT: f"obsm/{_keys.obsm(_keys.LAYOUT)}",
    PSEUDOTIME: f"obs/{_keys.PSEUDOTIME}",
}


@dataclass(frozen=True)
class Result:
    tool: str
    key: str
    version: str
    record: Mapping[str, Any]

    @property
    def params(self) -> Mapping[str, Any]:
        return self.record.get("params", {})

    @property
    def is_default(self) -> bool:
        return self.key == _SHOWN[self.tool]


class Results(list[Result]):
    """In the order of the analysis. Of one tool's results, that under the default key is first."""

    def of(self, tool: str) -> list[Result]:
        return [result for result in self if result.tool == tool]

    def first(self, tool: str, groupby: str | None = None) -> Result | None:
        fitting = (r for r in self.of(tool) if groupby in (None, r.params.get("groupby")))
        return next(fitting, None)


def read_results(adata: AnnData) -> Results:
    """Every result that the report shows. A stale one raises an error that says what to rerun."""
    known = results(adata)
    for tool, field in _NEED_RECORDS.items():
        if has_field(adata, field) and _SHOWN[tool] not in known:
            current(adata, _SHOWN[tool], tool)
    found = Results()
    for tool, default in _SHOWN.items():
        names = [name for name, by in known.items() if (by["tool"], by["key"]) == (tool, name)]
        for name in sorted(names, key=lambda name: (name != default, name)):
            result = known[name].get("result")
            if result is None or has_field(adata, result):  # else the user has deleted it
                found.append(Result(tool, name, known[name]["version"], _read(adata, name, tool)))
    if not found:
        raise ValueError(
            "The AnnData holds no embedding, clusters, markers or labels. Run `tl.dha_embed`, "
            "`tl.dha_cluster` and `tl.dha_layout` first."
        )
    return found


def _read(adata: AnnData, name: str, tool: str) -> Mapping[str, Any]:
    if tool == MARKERS:
        return read_markers(adata, name)
    return read_names(adata, name) if tool == ANNOTATE else current(adata, name, tool)
