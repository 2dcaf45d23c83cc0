"""What page/scripts/corrections.js needs to write a file that `dha_annotate(names=...)` reads."""

from typing import Any

from .._results.names import clustering_mark
from .analysis import Analysis
from .results import ANNOTATE


def correction_data(analysis: Analysis) -> dict[str, Any] | None:
    if (naming := analysis.naming) is None:
        return None
    parts = []
    if naming.type and (result := analysis.found.first(ANNOTATE)):
        table = result.record["parts"]
        parts = table[["cluster", "suggested", "type"]].astype(str).to_numpy().tolist()
    return {
        **vars(naming),
        "level": "subtype" if naming.cluster else "type",
        "mark": clustering_mark(analysis.adata, naming.unit),
        # Earlier corrections are saved again, so that the newest file alone holds them all.
        "suggested": parts,
    }
