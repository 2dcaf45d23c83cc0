"""The Hemberg collection's SingleCellExperiment files.

rdata parses them but cannot convert them whole: the assays sit in an R environment among
closures and promises. So the parsed tree is walked, and only the data is converted.
"""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata
from anndata import AnnData
from rdata.parser import RObjectType
from scipy import sparse

_ASSAYS = ("counts", "normcounts", "logcounts")  # least processed first
_VECTORS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)


def read_experiment(paths: Sequence[Path]) -> AnnData:
    """The least processed assay, with the cell annotations; `cell_type1` becomes `label`."""
    experiment = rdata.parser.parse_file(paths[0]).object
    assays = _named(_slot(_assay_list(_slot(experiment, "assays")), "listData"))
    name = next((name for name in _ASSAYS if name in assays), None)
    if name is None:
        raise ValueError(f"its assays are {list(assays)}, and none of {_ASSAYS}")
    n_genes, n_cells = _slot(assays[name], "dim").value
    # R stores genes by cells, column after column: read in order, that is cells by genes.
    values = np.ma.filled(assays[name].value.astype(np.float32), np.nan).reshape(n_cells, n_genes)

    obs = _columns(_slot(experiment, "colData")).rename(columns={"cell_type1": "label"})
    if "label" not in obs:
        raise ValueError("it has no cell_type1 column")
    obs.index = _convert(_slot(experiment, "colData", "rownames")).astype(str)
    genes = _columns(_slot(experiment, "rowRanges", "elementMetadata"))["feature_symbol"]
    adata = AnnData(sparse.csr_matrix(values), obs=obs, uns={"assay": name})
    adata.var_names = genes.astype(str).to_numpy()
    adata.var_names_make_unique()
    return adata


def _assay_list(assays: Any) -> Any:
    """It is a plain slot in files saved by newer versions, and in an environment in older."""
    with contextlib.suppress(ValueError):
        return _slot(assays, "data")
    fields = _slot(assays, ".xData").value
    return _find([fields.frame, *(fields.hash_table.value or ())], ".->data")


def _convert(node: Any) -> Any:
    return rdata.conversion.convert(node, default_encoding="utf-8")


def _find(pairlists: Sequence[Any], name: str) -> Any:
    for pair in pairlists:
        while pair is not None and pair.info.type is RObjectType.LIST:
            value, rest = pair.value
            if _convert(pair.tag) == name:
                return value.referenced_object or value
            pair = rest
    raise ValueError(f"it has no {name}, so it is not a SingleCellExperiment of this collection")


def _slot(node: Any, *path: str) -> Any:
    for name in path:
        node = _find([node.attributes], name)
    return node


def _named(r_list: Any) -> dict[str, Any]:
    return dict(zip(map(str, _convert(_slot(r_list, "names"))), r_list.value, strict=True))


def _columns(data_frame: Any) -> pd.DataFrame:
    """The plain columns of an S4 DataFrame, in types and under names that .h5ad can hold."""
    columns = {}
    for name, node in _named(_slot(data_frame, "listData")).items():
        if node.info.type in _VECTORS:
            column = pd.Series(_convert(node))
            if column.dtype.kind not in "biuf":
                column = column.astype(object).map(str, na_action="ignore").astype("category")
            columns[name.replace("/", "_")] = column
    return pd.DataFrame(columns)
