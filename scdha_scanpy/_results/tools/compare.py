"""What differs between conditions."""

from anndata import AnnData

from .. import keys as _keys
from ..tool import Figure, Result, Tool
from .words import text

_SUMS = {
    "counts": "each sample's summed counts, with TMM library sizes",
    "none": "each sample's mean values",
}
_OTHER_SUMS = "each sample's summed depth-normalised values, with TMM library sizes"


def _compare(adata: AnnData, result: Result) -> str:
    params, record = result.params, result.record
    covariates, sums = text(params["covariates"]), _SUMS.get(params["unit"], _OTHER_SUMS)
    opening = (
        f"Within each group ({params['groupby']}), {text(params['conditions'][1:])} was compared "
        f"with {params['reference']} ({params['condition_key']})"
        + (f", adjusting for {covariates}" if covariates else "")
    )
    if record["genes"]["pvalue"].isna().all() and record["abundance"]["pvalue"].isna().all():
        return f"{opening}, by fold changes of {sums}; for lack of replicates, nothing was tested."
    abundance = (
        " Abundance was tested by a moderated t-test on the logits of each sample's proportions "
        "(Phipson et al. 2022)."
    )
    source = "Smyth 2004" if params["unit"] == "none" else "Lund et al. 2012"
    return (
        f"{opening}, with the {record['proportions']['sample'].nunique()} samples "
        f"({params['sample_key']}) as replicates. Genes were tested by a {params['test']} "
        f"({source}) on {sums}.{abundance * bool(len(record['abundance']))} P-values were "
        "adjusted by the Benjamini-Hochberg method, for genes within each group and contrast."
    )


COMPARE = Tool(
    "tl.dha_compare",
    _keys.COMPARE,
    lambda key: {},
    _compare,
    figures={
        "abundance": Figure(
            "dha_compare", {"kind": "abundance"}, when=lambda record: len(record["abundance"]) > 0
        ),
        "compare": Figure(
            "dha_compare", {"kind": "genes"}, when=lambda record: len(record["genes"]) > 0
        ),
    },
    tables={
        "comparisons": lambda record: record["comparisons"],
        "abundance": lambda record: record["abundance"] if len(record["abundance"]) else None,
        "proportions": lambda record: record["proportions"],
        "compare_genes": lambda record: record["genes"],
    },
)
