"""What page/scripts/corrections.js needs to write a file that `dha_annotate(names=...)` reads."""

from typing import Any

from .._results.names import clustering_mark
from .analysis import Analysis
from .results import ANNOTATE


def correction_data(analysis: Analysis) -> dict[str, Any] | None:
    if (naming := analysis.naming) is None:
        return None
    earlier: list[str] = []
    if naming.type and (result := analysis.found.first(ANNOTATE)):
        table = result.record["clusters"]
        earlier = table["cluster"][table["verdict"] == "corrected"].astype(str).tolist()
    return {
        **vars(naming),
        "level": "subtype" if naming.cluster else "type",
        "mark": clustering_mark(analysis.adata, naming.unit),
        "corrected": earlier,  # saved again, so that the newest file alone holds every correction
    }
