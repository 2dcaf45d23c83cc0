"""Reading the comparison of conditions, under the groups' present names."""

from typing import Any

import pandas as pd
from anndata import AnnData

from . import keys as _keys
from .markers import names_now
from .provenance import current

_COMPARE = "tl.dha_compare"
_TABLES = ("comparisons", "abundance", "genes", "proportions")


def read_comparison(adata: AnnData, key: str = _keys.COMPARE) -> dict[str, Any]:
    """The record of `tl.dha_compare`. Renamed groups get their new names; other changes raise."""
    record = current(adata, key, _COMPARE)
    if (names := names_now(adata, record)) is None:
        raise ValueError(
            f"The groups of adata.obs[{str(record['params']['groupby'])!r}] no longer have the "
            f"cells that {key!r} was computed from. Run `{_COMPARE}` again, or "
            f"`del adata.uns[{key!r}]`."
        )
    now = dict(zip(record["group_names"], names, strict=True))
    for table in _TABLES:
        groups = pd.Categorical(record[table]["group"]).rename_categories(now)
        record[table] = record[table].assign(group=groups)
    return {**record, "group_names": names}
