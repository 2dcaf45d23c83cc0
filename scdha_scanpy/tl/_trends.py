"""The genes that change along each lineage, and those that differ between lineages."""

from numbers import Integral

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.compute.runtime import notice, one_thread
from .._core.expression.markers import best_genes
from .._core.trajectory.trends import along, between
from .._input.source import gene_names
from .._results import keys as _keys
from .._results.expression import log_stats, open_expression
from .._results.lineages import read_stretches
from .._results.provenance import claim


def dha_trends(
    adata: AnnData,
    *,
    key: str = _keys.PSEUDOTIME,
    n_genes: int = 100,
    layer: str | None = None,
    use_raw: bool | None = None,
    transform: str = "auto",
    key_added: str = _keys.TRENDS,
    copy: bool = False,
) -> AnnData | None:
    """Rank the genes that change along each lineage, and those that set it apart from the others.

    A lineage is the cells from the root to one end state, less those on the way that are unlikely
    to get there. The matrix is read in one pass. There are no p-values: those are far too small
    when pseudotime came from the same genes.

    Parameters
    ----------
    adata
        The result of `tl.dha_pseudotime`.
    key
        That call's `key_added`.
    n_genes
        How many genes of each kind to keep for each lineage, at most.
    layer, use_raw
        The matrix to read. By default `X`, or `.raw` if that has more genes or `X` is scaled.
    transform, copy
        As in :func:`dha_embed`.
    key_added
        Replaces `"dha_trends"`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `uns["dha_trends"]`
        `genes`, a table with the best first for each `lineage` and `kind`: `"between"` for genes
        that are higher in it than in the other lineages, `"along"` for those that change along
        it, with a negative `log2_fold_change` if they fall. `curves` has each row's smoothed log
        expression, at the `times` of its `lineages`. `seen` says at which of those there are
        cells, and `across_gap` which lineages are a guess.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> sd.tl.dha_pseudotime(adata, "CD34+", groupby="bulk_labels", use_rep="X_pca")
    >>> sd.tl.dha_trends(adata)
    >>> list(adata.uns["dha_trends"]["genes"])
    ['lineage', 'kind', 'gene', 'score', 'log2_fold_change', 'peak']
    """
    target = claim(adata, "tl.dha_trends", key_added, copy)
    if not isinstance(n_genes, Integral) or n_genes < 1:
        raise ValueError(f"`n_genes` must be a whole number of at least 1, not {n_genes!r}.")
    stretches, ends, on_lineages = read_stretches(adata, key)
    source = open_expression(adata, layer, use_raw, transform)
    stats = log_stats(source, stretches.codes, len(stretches.time))
    columns = np.sort(source.cells.read.columns)
    if len(seen_genes := columns[stats.squares.any(axis=0)[columns]]) > 1:  # often half of them
        columns = seen_genes
    stats, genes = stats.genes(columns), np.asarray(gene_names(source.var), dtype=object)[columns]

    tables: list[dict[str, np.ndarray]] = []
    curves, times, seen = [], [], []
    with one_thread():
        apart = between(stats, stretches, ends["branch"].to_numpy()) if len(ends) > 1 else None
        for number, (name, on) in enumerate(zip(ends["name"], on_lineages, strict=True)):
            trend = along(stats, stretches.time, on)
            kinds = {} if apart is None else {"between": (apart[0][number], apart[1][number])}
            kinds["along"] = trend.scores, trend.changes
            for kind, (scores, change) in kinds.items():
                best = best_genes(scores[None], n_genes)[1]
                table = {"lineage": np.full(len(best), name, object)}
                table["kind"] = np.full(len(best), kind, object)
                table |= {"gene": genes[best], "score": scores[best]}
                table["log2_fold_change"] = change[best] / np.log(2)
                table["peak"] = trend.times[trend.curves[best].argmax(axis=1)]
                tables.append(table)
                curves.append(trend.curves[best])
            times.append(trend.times)
            seen.append(trend.seen)

    notes = []
    if len(guessed := ends["name"][ends["across_gap"]]):
        notes.append(
            f"These lineages cross a gap, so their trends are a guess: {', '.join(guessed)}."
        )
        notice(notes[0])
    record = {
        "params": {**source.params, "key": key, "n_genes": int(n_genes), "notes": notes},
        "genes": pd.DataFrame(_joined(tables)),
        "curves": np.concatenate(curves),
        "lineages": ends["name"].to_numpy(object),
        "times": np.array(times),
        "seen": np.array(seen),
        "across_gap": ends["across_gap"].to_numpy(),
    }
    return target.write(record, reads=[f"obs/{key}", f"obs/{_keys.branch(key)}"], summary=True)


def _joined(tables: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {column: np.concatenate([table[column] for table in tables]) for column in tables[0]}
