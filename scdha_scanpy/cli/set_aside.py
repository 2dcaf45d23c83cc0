"""Damaged cells and doublets shape no result. Afterwards they take those of their neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import tl
from .._core.compute.pca import compactor
from .._core.compute.runtime import one_thread, options
from .._core.compute.sampling import sample_rows
from .._core.neighbors.landmarks import inverse_distance
from .._core.neighbors.search import nearest
from .._input.fields import read_field
from .._input.groups import read_grouping
from .._results import keys as _keys
from .._results.markers import names_now
from .._results.provenance import Claim, provenance_of
from .subsets import cell_fields, put_back, some_cells

_VOTERS = 30_000  # good cells, with every subtype among them; an exact search stays quick
_NEIGHBORS = 10
_PLACED = (_keys.LATENT, _keys.obsm(_keys.LAYOUT))


def extend_results(
    cells: AnnData, good: AnnData, is_good: np.ndarray, new: Sequence[str], **reading: Any
) -> None:
    """Give all `cells` the `new` results of the `good` ones, in records that are valid for all."""
    placed = [f"obsm/{name}" for name in _PLACED]
    fields = {f: read_field(good, f) for f in cell_fields(good, new) if f not in placed}
    labels = {field: v for field, v in fields.items() if _is_labels(v)}
    kinds = (
        pd.DataFrame(labels).groupby(list(labels), observed=True, dropna=False).ngroup().to_numpy()
    )
    voters, aside = sample_rows(kinds, _VOTERS), np.flatnonzero(~is_good)
    obsm = {name: good.obsm[name][voters] for name in _PLACED}
    reference = AnnData(obs=good.obs.iloc[voters], obsm=obsm, uns=good.uns)
    query = some_cells(cells, aside, results=False)
    with options(messages=False):  # that a handful of doublets has no partners is no news
        tl.dha_project(query, reference, **reading)
    latent = query.obsm[_keys.obsm(_keys.REFERENCE)]
    with one_thread():
        compact = compactor(obsm[_keys.LATENT])
        index, distance = nearest(compact(obsm[_keys.LATENT]), _NEIGHBORS, compact(latent))
    near = voters[index]
    # All labels come from one neighbour, so that a subtype stays within its type.
    alike = kinds[near] == inverse_distance(kinds[near], distance)[:, None]
    model = near[np.arange(len(near)), alike.argmax(axis=1)]
    spots = query.obsm[_keys.obsm(_keys.layout(_keys.REFERENCE))]
    given: dict[str, Any] = dict(zip(placed, (latent, spots), strict=True))
    for field, values in fields.items():
        if field in labels:
            given[field] = values.array[model]
        else:
            given[field] = inverse_distance(np.asarray(values)[near], distance)
    if (clusters := labels.get(f"obs/{_keys.CLUSTER}")) is not None:
        codes = clusters.cat.codes.to_numpy()
        agreed = (codes[near] == codes[model, None]).mean(axis=1)
        given[f"obs/{_keys.confidence(_keys.CLUSTER)}"] *= agreed
    orders = {
        name: names_now(good, good.uns[name]) for name in new if "group_tags" in good.uns[name]
    }
    put_back(cells, good, np.flatnonzero(is_good), new, (aside, given))
    for name in new:
        _record_again(cells, name, orders.get(name))


def _is_labels(values: Any) -> bool:
    return isinstance(values, pd.Series) and values.dtype.kind != "f"


def _record_again(cells: AnnData, name: str, groups: np.ndarray | None) -> None:
    """Tie the record to all the cells, so that the output can be plotted and reported as it is."""
    found = provenance_of(cells, name)
    record = cells.uns[name]
    if groups is not None:
        now = read_grouping(cells, str(record["params"]["groupby"]))
        record["group_tags"] = now.tags(cells)[pd.Index(now.names).get_indexer(pd.Index(groups))]
    if "cell_tags" not in found and "all_cells" not in found:
        return
    fields, slots = list(found["fields"]), dict[str, dict[str, Any]]()
    for slot, key in (field.split("/", 1) for field in fields[1:]):
        slots.setdefault(slot, {})[key] = getattr(cells, slot)[key]
    Claim(cells, found["tool"], found["key"], False, fields).write(
        record, reads=list(found.get("reads", ())), summary="all_cells" in found, **slots
    )
