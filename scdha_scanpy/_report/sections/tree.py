"""The cluster tree as lines and nodes: across in percent, to fit any width, and down in rows."""

from typing import Any

import numpy as np

from ..._core.layout.dendrogram import dendrogram
from ..._results import keys as _keys
from ..._results.markers import SubtypeTree, read_tree
from ..._results.tool import Result
from ..analysis import Analysis
from ..blocks import Block, Column, Piece, Section, Table, Text, numbers, texts
from ..results import CLUSTER, MARKERS

_MAX_LEAVES = 2_000
_ABOVE_TYPES = "#8792a0"


def section(analysis: Analysis) -> Section:
    result = analysis.found.first(CLUSTER)
    drawable = result is not None and {result.key, _keys.fine(result.key)} <= set(analysis.columns)
    return Section("tree", "Tree", _blocks(analysis, result) if result and drawable else [])


def _blocks(analysis: Analysis, result: Result) -> list[Block]:
    if (tree := read_tree(analysis.adata, result.key, None)) is None:
        why = f"these clusters come from the {result.params['method']} method, which builds none"
        if result.params["method"] == "hierarchy":
            why = (
                f"the analyst asked for {result.params['n_clusters']} clusters, which is more than "
                "the tree had branches, so some were cut in half without it"
            )
        return [Text(f"There is no tree: {why}.")]
    if len(tree.subtypes) == 1:
        return [Text("There is no tree: the cells are of one type, with no subtypes.")]
    if len(tree.subtypes) > _MAX_LEAVES:
        return [Text(f"The tree has {len(tree.subtypes):,} subtypes, which is too many to draw.")]
    return [Piece("tree.html", _drawing(analysis, result.key, tree)), *_genes(analysis, tree)]


def _drawing(analysis: Analysis, key: str, tree: SubtypeTree) -> dict[str, Any]:
    """What page/scripts/tree.js draws."""
    columns, shape, n = analysis.columns, dendrogram(tree.linkage), len(tree.subtypes)
    # By the rank of each height, so that splits at nearly one height can each be clicked.
    rank = np.arange(1 - n, n).clip(0)
    x, y = (100 * (1 - rank / (n - 1))).round(2), (100 * (shape.place + 0.5) / n).round(3)
    types = columns.labels(key)
    color_of = dict(zip(types.names, types.colors, strict=True))
    only_type = list(tree.types)  # under each node, or None
    first, last = (shape.place[:n].astype(int).tolist() for _ in range(2))  # rows under each node
    for upper, lower in shape.children:
        only_type.append(only_type[upper] if only_type[upper] == only_type[lower] else None)
        first.append(first[upper])
        last.append(last[lower])
    colors = [color_of.get(name, _ABOVE_TYPES) for name in only_type]
    lines, splits = [], []
    for node, (upper, lower) in enumerate(shape.children, n):
        lines.append((x[node], y[upper], x[node], y[lower], colors[node]))
        lines += [
            (x[node], y[child], x[child], y[child], colors[child]) for child in (upper, lower)
        ]
        splits.append(
            {
                "x": x[node],
                "y": y[node],
                "rows": [first[upper], first[lower], last[lower] + 1],
                "support": round(float(tree.support[node - n]), 3),
                "within_type": only_type[node] is not None,
            }
        )
    below = int((tree.linkage[:, 2] <= tree.type_level).sum())
    return {
        "cut": 100 * (1 - (below + 0.5) / (n - 1)) if 0 < below < n - 1 else None,
        "drawing": {
            "leaves": columns.numbers(_keys.fine(key), tree.subtypes[shape.order]),
            "clusters": columns.numbers(key, tree.types[shape.order]),
            "lines": lines,
            "splits": splits,
        },
    }


def _genes(analysis: Analysis, tree: SubtypeTree) -> list[Block]:
    """Those that `dha_markers` found at each split. Without them, the page works some out."""
    records = (result.record for result in analysis.found.of(MARKERS))
    rows = next((r["splits"] for r in records if str(r.get("tree_tag")) == tree.tag), None)
    if rows is None:
        return []
    splits = np.column_stack([rows["split"], rows["side"]])
    columns = [
        Column("Higher in", "side", splits.tolist()),
        Column("Than in", "side", (splits ^ [0, 1]).tolist()),
        texts("Gene", rows["gene"], "gene"),
        numbers("Effect", rows["score"], decimals=2),
        numbers("Log2 fold change", rows["log2_fold_change"], decimals=1),
        numbers("Share there", rows["share"], "share"),
        numbers("Share on the other side", rows["share_other"], "share"),
    ]
    return [Table("splits", columns, {"folded": "The genes of every split"})]
