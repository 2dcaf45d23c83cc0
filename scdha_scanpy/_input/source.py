"""Choosing which matrix of an AnnData holds the expression, its genes, and what unit it is in."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.compute.memory import require_memory
from .._core.compute.runtime import info, notice
from .._core.compute.sampling import stratified
from .._core.expression.cells import Cells, Reader, shuffled
from .._core.expression.gaps import detections, unmeasured_genes
from .._core.expression.gene_stats import column_sums
from .._core.expression.repair import STRAY_REMEDY, Repair
from .._core.expression.units import (
    TRANSFORMS,
    Unit,
    could_be_logs,
    find_unit,
    median_depth,
    mixed_bases,
    negative_cause,
)
from .batches import Batches, BatchKey, find_lacking, likely_batches, read_batches
from .features import gene_names, name_ranks, other_features
from .fields import Mask, masked_columns, one_of, read_layer, read_uns
from .matrix import Matrix

MAX_GENES = 1_000_000
DECLARED_TRANSFORM = "dha_transform"  # in `uns`: what `X` holds, where its values cannot say
_CELL_BYTES = 700  # the latents, and a few numbers more
_SMALL_BATCH = 0.05  # of the cells; a smaller batch does not set the depth
_SAME_DEPTH = 1.5  # a factor by which the types of one sample differ too
_PROBE_CELLS = 200
_FEWEST_SHARED = 50  # genes; batches with fewer in common name their genes differently
_UNREAD = ("scaled", "unclear")


@dataclass(frozen=True)
class Source:
    matrix: Matrix  # in one unit, and with 0 in the columns that are left out
    cells: Cells
    var: Any  # of the matrix that is read: `adata.var` or `adata.raw.var`
    params: dict[str, Any]
    probe: sparse.csr_array  # a few rows, the same for every seed, to notice changed values
    batches: Batches

    @property
    def genes(self) -> np.ndarray:
        """The names of the genes, in the order in which `cells` hands them out."""
        return gene_names(self.var)[self.cells.read.columns]


@dataclass
class _Reading:
    """A matrix while its sample is examined, and what has been decided about it so far."""

    matrix: Matrix
    var: Any
    index: np.ndarray
    sample: sparse.csr_array
    repair: Repair
    left_out: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def amend(self, **steps: Any) -> None:
        self.sample = Repair(self.matrix.name, **steps)(self.sample, self.index)
        if self.repair.left_out is not None and "left_out" in steps:
            steps["left_out"] = steps["left_out"] | self.repair.left_out
        self.repair = replace(self.repair, **steps)

    def leave_out(self, columns: np.ndarray, reason: str, what: str) -> np.ndarray:
        """Note that `columns` are not used, and return them as a mask."""
        if len(columns):
            self.left_out[reason] = self.left_out.get(reason, 0) + len(columns)
            examples = ", ".join(map(repr, np.sort(gene_names(self.var)[columns])[:3]))
            self.notes.append(f"Left out {len(columns):,} {what}, such as {examples}.")
        return np.isin(np.arange(self.matrix.shape[1]), columns)


def open_source(
    adata: AnnData,
    *,
    layer: str | None,
    use_raw: bool | None,
    transform: str,
    size: int,
    seed: int,
    batch_key: BatchKey = None,
    mask_var: Mask = None,
    asked: Collection[str] = (),
    quiet: bool = False,
    owner: str = "adata",
) -> Source:
    """Sample up to `size` cells and read their unit. Gene-scaled `X` gives way to `.raw`.

    Columns that are not genes are left out unless `mask_var` or `asked` names them, and genes
    that a batch lacks unless `asked` does. `params["notes"]` says so, printed unless `quiet`.
    """
    one_of("transform", transform, TRANSFORMS)
    if use_raw and layer is not None:
        raise ValueError("`use_raw=True` and `layer` name two different matrices. Pass one.")
    if use_raw and adata.raw is None:
        raise ValueError(f"`use_raw=True`, but {owner}.raw is empty. Pass `use_raw=False`.")
    remedy = "Use fewer cells, or a machine with more memory."
    require_memory(
        _CELL_BYTES * adata.n_obs * (owner == "adata"), f"Embedding {adata.n_obs:,} cells", remedy
    )
    batches = read_batches(adata, batch_key, owner)
    index = stratified(shuffled(adata.obs_names.to_numpy(), seed), batches.codes, size)
    probed = np.linspace(0, adata.n_obs - 1, min(adata.n_obs, _PROBE_CELLS)).astype(int)
    masked = () if mask_var is None else gene_names(adata.var)[masked_columns(adata, mask_var)]
    may_switch = use_raw is None and layer is None and adata.raw is not None
    for raw in (False, True) if may_switch else (bool(use_raw),):
        matrix = Matrix(adata.raw.X, f"{owner}.raw.X") if raw else read_layer(adata, layer, owner)
        if not 2 <= matrix.shape[1] <= MAX_GENES:
            raise ValueError(
                f"{matrix.name} has {matrix.shape[1]:,} gene(s); scDHA takes 2 to {MAX_GENES:,}. "
                "Check the gene filters, and that cells are in rows."
            )
        sample = matrix.repaired(None).rows(np.concatenate([index, probed]))
        probe = sample[len(index) :]
        sample.resize(len(index), sample.shape[1])
        var = adata.raw.var if raw else adata.var
        reading = _Reading(matrix, var, index, sample, Repair(matrix.name))
        _keep_genes(reading, [*masked, *asked])
        unit = _read_unit(reading, batches, transform)
        if unit.name != "scaled":
            break
    if unit.name in _UNREAD and (declared := _declared(adata, layer, raw)):
        unit, transform = _read_unit(reading, batches, declared), declared
        reading.notes.append(f"Read with transform={declared!r}, as `uns` records for it.")
    if unit.name in _UNREAD:
        raise ValueError(_why_unread(reading, unit, batches, adata, owner))
    joined = batches if batches.key else likely_batches(adata, index, reading.sample)
    lacks_genes = _keep_shared_genes(reading, joined, asked)
    scaling, sample, repair = unit.scaling, reading.sample, reading.repair
    if scaling.depth and (lacks_genes or len(batches.names) > 1):
        scaling = replace(scaling, depth=_least_depth(sample, batches.codes[index], scaling.base))
    if scaling.depth or scaling.log:
        repair = replace(repair, negatives="zero" if transform in ("linear", "log") else "refuse")

    info(f"Reading {matrix.name} as {unit.name} values.")
    params: dict[str, Any] = {"layer": layer, "use_raw": raw, "transform": transform}
    params |= {"unit": unit.name, "batch_key": batches.key}
    found = {"left_out": reading.left_out, "notes": reading.notes}
    params.update({name: value for name, value in found.items() if value})
    for note in () if quiet else reading.notes:
        notice(f"{matrix.name}: {note}")
    columns = _in_order(gene_names(var), sample)
    if repair.left_out is not None:
        columns = columns[~repair.left_out[columns]]
    matrix = matrix.repaired(repair)
    cells = Cells(matrix, Reader(scaling, columns), batches.codes, index, sample)
    return Source(matrix, cells, var, params, repair(probe, probed), batches)


def _in_order(names: np.ndarray, sample: sparse.csr_array) -> np.ndarray:
    """The columns by name, and by expression where names repeat: not as they were stored."""
    ranks = name_ranks(names)
    repeats = ranks.max() + 1 < len(ranks)
    return np.lexsort((-column_sums(sample), ranks)) if repeats else np.argsort(ranks)


def _keep_genes(reading: _Reading, asked: list[str]) -> None:
    """Leave out what is not a gene, and what an outer join of dense matrices has set to NaN."""
    others = other_features(reading.var)
    if asked and len(others):
        others = others[~pd.Index(gene_names(reading.var)[others.index]).isin(asked)]
    what = f"column(s) that are not genes ({', '.join(sorted(set(others)))})"
    unused = reading.leave_out(others.index.to_numpy(), "not_genes", what)
    gaps = np.setdiff1d(unmeasured_genes(reading.sample), others.index)
    unused |= reading.leave_out(gaps, "not_in_every_batch", "gene(s) that are NaN in some batches")
    if len(gaps):
        _require_shared(reading, unused)
    reading.amend(left_out=unused if unused.any() else None)


def _keep_shared_genes(reading: _Reading, batches: Batches, asked: Collection[str]) -> bool:
    """Leave out the genes that a batch lacks, and say whether there were any."""
    matrix = reading.matrix.repaired(reading.repair)
    lacking = find_lacking(matrix, batches, reading.index, reading.sample)
    if not lacking:
        return False
    columns = np.unique(np.concatenate(list(lacking.values())))
    columns = columns[~pd.Index(gene_names(reading.var)[columns]).isin(list(asked))]
    what = f"gene(s) that are common elsewhere and absent from {batches.listed(list(lacking))}"
    unused = reading.leave_out(columns, "not_in_every_batch", what)
    reading.amend(left_out=unused)
    detected = detections(reading.sample, batches.codes[reading.index], len(batches.names))
    _require_shared(reading, detected.sign().sum(axis=0) < 2)
    return True


def _require_shared(reading: _Reading, unused: np.ndarray) -> None:
    if (kept := int((~unused).sum())) < min(_FEWEST_SHARED, max(2, len(unused) // 20)):
        raise ValueError(
            f"The batches of {reading.matrix.name} have only {kept} expressed gene(s) in common; "
            "the rest are 0 or NaN in a whole batch. Give the batches one kind of gene name, in "
            "one letter case, before joining them."
        )


def _read_unit(reading: _Reading, batches: Batches, transform: str) -> Unit:
    values = reading.sample.data
    if transform != "none" and values.min(initial=0) < 0:
        if transform not in ("linear", "log") or negative_cause(reading.sample) != "stray":
            return find_unit(reading.sample, transform)
        share = _share(int((values < 0).sum()), len(values))
        reading.notes.append(f"Read negative values as 0: {share}.")
        reading.amend(negatives="zero")
    codes = batches.codes[reading.index]
    unit = find_unit(reading.sample, transform)
    judged = transform in ("auto", "paper") and unit.name != "counts"
    bases = mixed_bases(reading.sample, codes, len(batches.names)) if judged else None
    if bases is None:
        return unit
    if len(odd := np.flatnonzero(np.isnan(bases))):
        raise ValueError(
            f"In {reading.matrix.name}, {batches.listed(odd)} seems to be in another unit than the "
            "rest, such as logs beside fractional counts. Bring the batches to one unit; if they "
            "are in one, pass transform='linear' or transform='log'."
        )
    logged = could_be_logs(reading.sample) & (bases[codes] > 0)
    where = batches.listed(np.unique(codes[logged])) if batches.key else "some cells"
    reading.notes.append(
        f"The units differ, with logs in {where} ({logged.mean():.0%} of cells). Each part was "
        "read in its own unit."
    )
    reading.amend(bases=bases[batches.codes])
    unit = find_unit(reading.sample, "linear" if transform == "auto" else transform)
    return replace(unit, name="mixed")


def _least_depth(sample: sparse.csr_array, codes: np.ndarray, base: float) -> float:
    """Deep batches are scaled down to the shallowest: scaling up would inflate its noise."""
    large = np.flatnonzero(np.bincount(codes) >= _SMALL_BATCH * len(codes))
    depths = [median_depth(sample[codes == batch], base) for batch in large]
    usual = median_depth(sample, base)
    return min((depth for depth in depths if 0 < _SAME_DEPTH * depth < usual), default=usual)


def _declared(adata: AnnData, layer: str | None, raw: bool) -> str | None:
    """The `transform` that an earlier call was given for this matrix, or that the file states."""
    stated = [read_uns(adata, DECLARED_TRANSFORM)] if layer is None else []
    for key, record in adata.uns.items():
        if isinstance(record, Mapping) and "transform" in record.get("params", ()):
            params = read_uns(adata, key)["params"]
            if (params.get("layer"), bool(params.get("use_raw"))) == (layer, raw):
                stated.append(params["transform"])
    return next((str(s) for s in reversed(stated) if str(s) in ("linear", "log", "none")), None)


def _share(count: int, total: int) -> str:
    return f"{count:,} of {total:,} sampled values"


def _why_unread(reading: _Reading, unit: Unit, batches: Batches, adata: AnnData, owner: str) -> str:
    name, sample = reading.matrix.name, reading.sample
    if unit.name == "unclear":
        return (
            f"The values of {name} are fractions up to {sample.data.max():.3g} that could be logs "
            "or not. Pass transform='log' for log(x + 1), or transform='linear' for corrected "
            "counts, TPM and the like."
        )
    cause, negative = negative_cause(sample), sample.data < 0
    share = _share(int(negative.sum()), sample.nnz)
    if cause == "stray":
        return (
            f"{name} has a few stray negative values ({share}), as removing ambient RNA can leave. "
            f"{STRAY_REMEDY}"
        )
    having = np.unique(np.repeat(batches.codes[reading.index], np.diff(sample.indptr))[negative])
    where = f" in {batches.listed(having)}" if 0 < len(having) < len(batches.names) else ""
    layers = [name for name in adata.layers if name is not None]
    remedy = f"the `layer` that holds counts or log-normalised values; {owner}.layers has {layers}."
    if cause == "z-scores":
        return (
            f"{name} has {'negative, ' * bool(negative.any())}gene-scaled values{where} (as after "
            f"sc.pp.scale), not expression. Pass {remedy}"
        )
    as_it_is = "" if where else "transform='none' to take them as they are, or "
    return (
        f"{name} has many negative values{where} ({share}), as centred or batch-corrected logs "
        f"do. Pass {as_it_is}{remedy}"
    )


def refuse_flat(adata: AnnData, flat: np.ndarray) -> None:
    """`flat` holds the positions of cells that have the same value for every gene."""
    if len(flat):
        raise ValueError(
            f"{len(flat)} cell(s), such as {adata.obs_names[flat.min()]!r}, are all zero or "
            "constant, so nothing tells their type. Remove them first, for example with "
            "sc.pp.filter_cells(adata, min_genes=1). If the matrix is unfiltered, "
            "sd.pp.dha_quality calls these and the other empty droplets."
        )
