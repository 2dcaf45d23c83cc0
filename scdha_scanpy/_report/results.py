"""The results that an AnnData holds, each checked against the cells as they are now."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from .._input.fields import has_field
from .._results import keys as _keys
from .._results.comparison import read_comparison
from .._results.markers import read_markers
from .._results.names import read_names
from .._results.provenance import current, results
from .._results.registry import TOOLS
from .._results.tool import Result

EMBED, CLUSTER, LAYOUT = "tl.dha_embed", "tl.dha_cluster", "tl.dha_layout"
MARKERS, ANNOTATE = "tl.dha_markers", "tl.dha_annotate"
CLASSIFY, PROJECT = "tl.dha_classify", "tl.dha_project"
QUALITY, COMPARE = "pp.dha_quality", "tl.dha_compare"
PSEUDOTIME, TRENDS = "tl.dha_pseudotime", "tl.dha_trends"

# `anndata.concat` keeps these and drops their records, and the samples' values do not compare.
_NEED_RECORDS = {
    CLUSTER: f"obs/{_keys.CLUSTER}",
    LAYOUT: f"obsm/{_keys.obsm(_keys.LAYOUT)}",
    PSEUDOTIME: f"obs/{_keys.PSEUDOTIME}",
}
# These follow groups that were renamed since.
_READERS = {MARKERS: read_markers, ANNOTATE: read_names, COMPARE: read_comparison}


class OutOfDate(ValueError):
    """Results no longer belong to the cells."""


class Results(list[Result]):
    """In the order of the analysis. Of one tool's results, that under the default key is first."""

    def of(self, tool: str) -> list[Result]:
        return [result for result in self if result.tool == tool]

    def first(self, tool: str, groupby: str | None = None) -> Result | None:
        fitting = (r for r in self.of(tool) if groupby in (None, r.params.get("groupby")))
        return next(fitting, None)


def read_results(adata: AnnData) -> Results:
    """Every result that the report shows. Stale ones raise one error that says what to rerun."""
    known, wanted = results(adata), []
    for tool, entry in TOOLS.items():
        if entry.sentence is None:
            continue
        if tool in _NEED_RECORDS and has_field(adata, _NEED_RECORDS[tool]):
            wanted += [(entry, entry.key)] * (entry.key not in known)
        names = [name for name, by in known.items() if (by["tool"], by["key"]) == (tool, name)]
        for name in sorted(names, key=lambda name: (name != entry.key, name)):
            result = known[name].get("result")
            if result is None or has_field(adata, result):  # else the user has deleted it
                wanted.append((entry, name))
    found, stale = Results(), []
    for entry, name in wanted:
        try:
            record = _read(adata, name, entry.name)
        except ValueError as error:
            stale.append(str(error))
        else:
            found.append(Result(entry, name, known[name]["version"], record))
    if len(stale) > 1:
        raise OutOfDate("\n- ".join([f"{len(stale)} results are out of date:", *stale]))
    if stale:
        raise OutOfDate(stale[0])
    if not found:
        raise ValueError(
            "The AnnData holds no embedding, clusters, markers or labels. Run `tl.dha_embed`, "
            "`tl.dha_cluster` and `tl.dha_layout` first."
        )
    return found


def _read(adata: AnnData, name: str, tool: str) -> Mapping[str, Any]:
    return _READERS[tool](adata, name) if tool in _READERS else current(adata, name, tool)
