"""Empty, damaged and doubled barcodes."""

from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Result, Tool


def _quality(adata: AnnData, result: Result) -> str:
    table = result.record["samples"]
    if not table["judged"].any():
        return "Barcodes were not checked for artefacts, since the values were not counts."
    where = f" in each of {len(table):,} samples" if len(table) > 1 else ""
    calls = [f"{table['empty'].sum():,} were called empty"]
    if table["ambient_counts"].notna().any():
        calls[0] += " (their size and genes were those of ambient RNA)"
    if table["damaged"].any():
        signs = "a high mitochondrial share or " * bool(table["median_mitochondrial"].notna().any())
        calls.append(f"{table['damaged'].sum():,} damaged ({signs}few genes, beside similar cells)")
    if table["doublet"].any():
        calls.append(
            f"{table['doublet'].sum():,} doublets (by logistic regression against simulated sums "
            "of two cells)"
        )
    return (
        f"Barcodes were checked{where}, a step that the scDHA paper does not have: of "
        f"{table['n_barcodes'].sum():,}, {', '.join(calls)}, and {table['ok'].sum():,} passed."
    )


QUALITY = Tool(
    "pp.dha_quality",
    _keys.QUALITY,
    lambda key: {"obs": [key, _keys.doublet(key)]},
    _quality,
    figures={
        "quality": Figure("dha_quality", when=lambda record: record["samples"]["judged"].any())
    },
    tables={"quality": lambda record: record["samples"]},
)
