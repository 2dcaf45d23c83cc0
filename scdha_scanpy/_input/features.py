"""The names of a matrix's columns, and which of them are not genes."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

_KIND_COLUMN = re.compile(r"feature[ _.]?(bio)?type|modality", re.IGNORECASE)
_GENE_KIND = r"gene[\s_.]?expression|gex"
# For columns that hold biotypes too, where any other word may well describe a gene.
_OTHER_KIND = (
    r"antibod.*|antigen.*|crispr.*|guides?|multiplexing.*|custom|peaks?|atac|adt|hto|ab|prot"
    r"|proteins?|protein expression|spike.?ins?|ercc|negative control.*|.* codeword"
)
_UNDECLARED = ["", "na", "nan", "none", "unknown"]
_OTHER_NAMES = {
    "spike-ins": r"(ERCC[-_.]\d{2,}|SIRV\d).*",
    # HTSeq's, also as R and Seurat rename them, and STAR's.
    "read tallies": r"X?__.*|(X?[-.]{2})?(no.feature|ambiguous|too.low.aQual|not.aligned"
    r"|alignment.not.unique)|N.(unmapped|multimapping|noFeature|ambiguous)",
    "peaks": r"(chr\w+[-:_]|\w++:)\d+[-_]\d+",
    "antibodies or tags": r"(HTO|[Hh]ash[Tt]ag)[-_. ]?\w.*|CMO\d{3}|ADT[-_].+"
    r"|.*+(?:(?<=[-_]ADT)|(?<=\|pAbO))|.*Total[Ss]eq.*",
    "control probes": r"(NegControl|NegPrb|SystemControl|(Unassigned|Deprecated)Codeword).*"
    r"|(BLANK|Blank)[-_]\d+",
}
_OTHER_NAME = re.compile(f"\n({'|'.join(_OTHER_NAMES.values())})(?=\n)")


def gene_names(var: Any) -> np.ndarray:
    """The index as text. SeuratDisk leaves it numbered, with the names in a column `_index`."""
    names = pd.Index(var.index).astype(str)
    if "_index" in var.columns and names.str.isdigit().all():
        names = pd.Index(np.asarray(var["_index"])).astype(str)
    return np.asarray(names, dtype=object)


def name_ranks(names: np.ndarray) -> np.ndarray:
    """Each name's place in alphabetical order. Equal names share one."""
    return _ranks(tuple(names.tolist()))


@lru_cache(maxsize=2)  # each tool of an analysis opens the same genes
def _ranks(names: tuple[str, ...]) -> np.ndarray:
    ranks = np.unique(np.array(names, dtype=str), return_inverse=True)[1]
    ranks.flags.writeable = False
    return ranks


@lru_cache(maxsize=2)
def _odd_names(lines: str) -> tuple[str, ...]:
    """One search of all names is several times faster than a search of each."""
    return tuple(match[1] for match in _OTHER_NAME.finditer(lines))


def other_features(var: Any) -> pd.Series:
    """What each column that is not a gene is, by position: as declared, or else by its name.

    A matrix that holds no genes was passed for what it does hold, so nothing of it is listed.
    """
    names = gene_names(var)
    odd = _odd_names("\n".join(["", *names.tolist(), ""]))
    found = {
        int(at): next(kind for kind, form in _OTHER_NAMES.items() if re.fullmatch(form, names[at]))
        for at in (np.flatnonzero(pd.Index(names).isin(odd)) if odd else ())
    }
    declared: dict[int, str] = {}
    for column in filter(_KIND_COLUMN.match, map(str, var.columns)):
        codes, kinds = pd.factorize(np.asarray(var[column], dtype=object))
        kinds = pd.Index(kinds, dtype=object).map(str).str.strip()
        genes = kinds.str.fullmatch(_GENE_KIND, case=False)
        other = ~genes if genes.any() else kinds.str.fullmatch(_OTHER_KIND, case=False)
        given = ~kinds.str.lower().isin(_UNDECLARED)
        places = np.flatnonzero(np.isin(codes, np.flatnonzero(other & given)))
        declared.update(zip(places.tolist(), kinds[codes[places]], strict=True))
        found = {at: kind for at, kind in found.items() if codes[at] < 0 or not given[codes[at]]}
    found |= declared
    if len(var.index) - len(found) < 2:
        found = {}
    return pd.Series(list(found.values()), np.array(list(found), np.intp), dtype=object)
