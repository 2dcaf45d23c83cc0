"""Joining samples into one AnnData, on the genes that all of them list."""

from collections.abc import Mapping

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from .._core.compute.memory import require_memory
from .._input.genes import match_genes, name_kinds
from .._results.provenance import results
from .on_disk import JOIN_ON_DISK, stored_bytes

_LEAST_SHARED = 0.5  # of the shorter list; two annotations of one genome share far more


def join_samples(parts: Mapping[str, ad.AnnData], key: str, notes: list[str]) -> ad.AnnData:
    """`obs[key]` names each cell's sample. Each sample's earlier results are left out."""
    needed = sum(stored_bytes(part.X) for part in parts.values())
    require_memory(needed, f"Joining {len(parts)} samples", JOIN_ON_DISK)
    columns = _shared_genes(parts, notes)
    first = next(iter(parts))
    var = parts[first].var.iloc[columns[first]].drop(columns=_written(parts[first], "var"))
    layers = [name for name in parts[first].layers if all(name in p.layers for p in parts.values())]

    def stacked(layer: str | None) -> sparse.csr_matrix:
        blocks = []
        for name, part in parts.items():
            block = sparse.csr_matrix(part.X if layer is None else part.layers[layer])
            same = np.array_equal(columns[name], np.arange(part.n_vars))
            blocks.append(block if same else block[:, columns[name]].sorted_indices())
        return sparse.vstack(blocks, format="csr")

    ours = [None, *_written(parts[first], "layers")]
    joined = ad.AnnData(
        stacked(None),
        obs=_joined_obs(parts, key, notes),
        var=var,
        layers={name: stacked(name) for name in layers if name not in ours},
    )
    if all(part.raw is not None for part in parts.values()):
        raws = {name: ad.AnnData(part.raw.X, var=part.raw.var) for name, part in parts.items()}
        joined.raw = join_samples(raws, key, [])
    return joined


def _written(part: ad.AnnData, slot: str) -> list[str]:
    """The names in `slot` that are our results."""
    fields = {field for found in results(part).values() for field in found["fields"]}
    return [name for name in getattr(part, slot) if f"{slot}/{name}" in fields]


def _shared_genes(parts: Mapping[str, ad.AnnData], notes: list[str]) -> dict[str, np.ndarray]:
    """Each sample's columns. IDs match where symbols have changed between annotations."""
    first, known = next(iter(parts.items()))
    places = {}
    for name, part in parts.items():
        places[name] = np.arange(known.n_vars)
        if part.var_names.equals(known.var_names):
            continue
        match = match_genes(name_kinds(part.var), name_kinds(known.var))
        unnamed = match.numbered and part.var_names.str.isdecimal().all()
        if unnamed or len(match.known) < _LEAST_SHARED * min(part.n_vars, known.n_vars):
            raise ValueError(
                f"The samples {first!r} and {name!r} do not list the same genes: one has "
                f"{list(known.var_names[:2])} and the other {list(part.var_names[:2])}. Use "
                "samples of one species, with symbols in all or Ensembl IDs in all."
            )
        places[name] = np.full(known.n_vars, -1)
        places[name][match.known] = match.query
    shared = np.min(list(places.values()), axis=0) >= 0
    columns = {name: place[shared] for name, place in places.items()}
    longest = max(parts, key=lambda name: parts[name].n_vars)
    if len(lost := parts[longest].var_names.delete(columns[longest])):
        notes.append(
            f"The samples list different genes. Kept the {shared.sum():,} that all have, which "
            f"leaves out {len(lost):,} of {longest!r}, such as {', '.join(map(repr, lost[:3]))}."
        )
    return columns


def _joined_obs(parts: Mapping[str, ad.AnnData], key: str, notes: list[str]) -> pd.DataFrame:
    obs = pd.concat([part.obs.drop(columns=_written(part, "obs")) for part in parts.values()])
    codes = np.repeat(np.arange(len(parts)), [part.n_obs for part in parts.values()])
    samples = pd.Categorical.from_codes(codes, pd.Index(list(parts), dtype=object))
    # Text, and also columns whose type differs between samples.
    for name in [name for name in obs if pd.api.types.is_string_dtype(obs[name].dtype)]:
        obs[name] = obs[name].map(str, na_action="ignore").astype("category")
    if key in obs and not np.array_equal(obs[key].astype(str), samples):
        other = f"{key}_original"
        while other in obs:
            other += "_"
        obs = obs.rename(columns={key: other})
        notes.append(f"The column {key!r} names the inputs, so their own is kept as {other!r}.")
    obs[key] = samples
    if obs.index.has_duplicates:
        obs.index = pd.Index(
            obs.index.to_numpy(object) + ("-" + samples.categories).to_numpy()[codes]
        )
    return obs.rename_axis(None)
