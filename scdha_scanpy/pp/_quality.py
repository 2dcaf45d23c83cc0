"""Calling empty droplets, damaged cells and doublets."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.compute.runtime import info, notice, one_thread, parallel
from .._core.expression.cells import shuffled
from .._core.expression.repair import Repair
from .._core.quality.ambient import PANEL_GENES
from .._core.quality.barcodes import Barcodes, count_barcodes
from .._core.quality.check import CALLS, EMPTY, FEWEST_CELLS, Checked, check_sample
from .._core.quality.summary import drawn_barcodes, sample_row
from .._input.batches import BatchKey, read_batches
from .._input.counts import Counts, open_counts
from .._input.fields import Seed, as_seed
from .._results import keys as _keys
from .._results.provenance import claim
from .._results.tools.words import text


def dha_quality(
    adata: AnnData,
    *,
    sample_key: BatchKey = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    rng: Seed = 0,
    key_added: str = _keys.QUALITY,
    copy: bool = False,
) -> AnnData | None:
    """Call each barcode a cell, an empty droplet, a damaged cell or a doublet.

    There is no threshold to set, and nothing is removed: keep the cells with
    `adata[adata.obs["dha_quality"] == "ok"].copy()`. The matrix may be filtered or not, and dense,
    sparse, backed or dask. What cannot be judged, as in TPM or logs, is skipped with a note.

    Parameters
    ----------
    adata
        Barcodes by genes, as counts.
    sample_key
        Column of `obs`, or several, with each barcode's library, such as a 10x channel. Each has
        its own ambient RNA and its own doublets. Donors pooled in one channel are one sample.
    layer
        Layer to read instead of `X`.
    use_raw
        Whether to read `.raw`. By default it is read only if it holds counts and `X` does not.
    rng, key_added, copy
        As in :func:`~scdha_scanpy.tl.dha_embed`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Fields written:

    `obs["dha_quality"]`
        `"ok"`, `"empty"`, `"damaged"` or `"doublet"`.
    `obs["dha_quality_doublet"]`
        The probability of being a doublet, which is called above 0.5. It is 0 for an empty
        droplet, and NaN where it could not be judged.
    `uns["dha_quality"]`
        `params`, with any `notes`; `samples`, a table of each one's calls and cut-offs; and
        `barcodes`, which :func:`~scdha_scanpy.pl.dha_quality` draws.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(2, (100, 200))
    >>> counts[:5] = 0
    >>> adata = sc.AnnData(counts)
    >>> sd.pp.dha_quality(adata)
    >>> int(adata.uns["dha_quality"]["samples"].loc[0, "empty"])
    5
    """
    target = claim(adata, "pp.dha_quality", key_added, copy)
    seed, samples = as_seed(rng), read_batches(adata, sample_key)
    names = adata.obs_names.to_numpy()
    with one_thread():
        counts = open_counts(adata, layer, use_raw)
        barcodes = count_barcodes(counts.matrix, counts.mitochondrial)
        sizes = np.bincount(samples.codes)
        members = np.split(np.argsort(samples.codes, kind="stable"), np.cumsum(sizes)[:-1])
        members = [rows[barcodes.genes[rows] > 0] for rows in members]
        members = [rows[shuffled(names[rows], seed)] for rows in members]
        found = parallel(
            lambda rows: _check(counts, barcodes, rows, seed), members, "Checking samples"
        )
        calls = np.full(adata.n_obs, EMPTY, np.int8)
        doublet = np.zeros(adata.n_obs, np.float32)
        figures, drawn, too_small = [], [], []
        for name, size, rows, checked in zip(samples.names, sizes, members, found, strict=True):
            calls[rows], doublet[rows] = checked.calls, checked.doublet
            own = barcodes[rows]
            figures.append({"sample": name, **sample_row(own, checked, size - len(rows))})
            drawn.append(drawn_barcodes(own, checked).assign(sample=name))
            if checked.too_small:
                too_small.append(name)
    table = pd.DataFrame(figures)
    params: dict[str, Any] = {"sample_key": samples.key, "layer": layer, "use_raw": counts.use_raw}
    params["rng"] = seed
    if notes := _notes(adata, counts, table, too_small):
        params["notes"] = notes
    for note in notes:
        notice(note)
    info(", ".join(f"{table[call].sum():,} {call}" for call in CALLS))
    shown = pd.concat(drawn, ignore_index=True)
    shown["sample"] = pd.Categorical(shown["sample"], pd.unique(table["sample"]))
    return target.write(
        {"params": params, "samples": table, "barcodes": shown},
        obs={
            key_added: pd.Categorical.from_codes(calls, pd.Index(CALLS)),
            _keys.doublet(key_added): doublet,
        },
    )


def _check(counts: Counts, barcodes: Barcodes, rows: np.ndarray, seed: int) -> Checked:
    nuclear = Repair(counts.matrix.name, counts.mitochondrial)

    def read(some: np.ndarray) -> sparse.csr_array:
        return counts.matrix.rows(rows[some])

    def read_nuclear(some: np.ndarray) -> sparse.csr_array:
        return nuclear(read(some), some) if counts.mitochondrial.any() else read(some)

    whole_transcriptome, rng = counts.n_genes > PANEL_GENES, np.random.default_rng(seed)
    return check_sample(rows, barcodes[rows], read, read_nuclear, whole_transcriptome, rng)


def _notes(adata: AnnData, counts: Counts, table: pd.DataFrame, too_small: list[str]) -> list[str]:
    """What was not judged, and why."""

    def where(names: Any) -> str:
        return "" if len(names) == len(table) else f" in sample {text(names)}"

    notes = []
    unread = table["sample"][~table["judged"] & (table["ok"] > 0)]
    if len(unread):
        layers = [name for name in adata.layers if name is not None]
        notes.append(
            f"Empty droplets, damaged cells and doublets were not looked for{where(unread)}: that "
            "needs counts, and these values are normalised, logged or scaled."
            + (f" If one of the layers {layers} has counts, pass it as `layer`." if layers else "")
        )
    if too_small:
        notes.append(
            f"Damaged cells and doublets were not looked for{where(too_small)}: that needs "
            f"{FEWEST_CELLS} cells, with more than a few genes each."
        )
    if table["judged"].sum() <= len(too_small):
        return notes
    panel = f"the {counts.n_genes:,} genes are a panel or a selection"
    if counts.n_genes <= PANEL_GENES and table["median_mitochondrial"].isna().all():
        notes.append(
            f"Damaged cells were not looked for: there are no mitochondrial genes, and {panel}."
        )
    elif counts.n_genes <= PANEL_GENES:
        notes.append(f"Only cells with a high mitochondrial share were called damaged: {panel}.")
    elif table["median_mitochondrial"].isna().all():
        notes.append(
            "No mitochondrial genes (MT-...) were found, so damaged cells were called by their "
            "few genes alone, which finds only the worst."
        )
    return notes
