"""Labelled cells arranged into batches, in ways that tempt an alignment to merge types."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from .common import load

# The alignment's constants were chosen on arrangements of these. docs/benchmarks/batches.md says
# which rules the others' failures led to.
TUNED_ON = (
    "kang_ifnb",
    "pancreas",
    "cellbench",
    "yazar_onek1k",
    "pbmc3k",
    "baron_human1",
    "tumours",
)
_FOLD_SD, _KEPT = 0.5, 0.8  # a simulated effect keeps a log-normal share of each gene's molecules

Arrange = Callable[[pd.DataFrame], pd.Series]  # each cell's batch, or NaN to leave it out


@dataclass(frozen=True)
class Arrangement:
    kind: str  # "published", "lone", "sorted" or "cut"
    source: str
    what: str = ""
    arrange: Arrange = lambda obs: obs["batch"]
    effect: str = "real"  # or "none", or "simulated"
    lone: str | None = None  # the type that one batch has

    @property
    def name(self) -> str:
        parts = self.source, self.what, "with an effect" * (self.effect == "simulated")
        return ", ".join(filter(None, parts))

    def cells(self) -> ad.AnnData:
        whole = source(self.source)
        batch = self.arrange(whole.obs)
        adata = whole[batch.notna().to_numpy()].copy()
        adata.obs["batch"] = pd.Categorical(batch.dropna().astype(str))
        return with_effect(adata) if self.effect == "simulated" else adata


@cache
def source(name: str) -> ad.AnnData:
    if name == "pancreas":
        parts = [load("baron_human_quarter"), load("segerstolpe_part_sub")]
        adata = ad.concat(parts, index_unique="-")
    elif name == "tumours":
        adata = _tumours()
    else:
        adata = load(name)
    adata.X = sparse.csr_matrix(adata.X, dtype=np.float32)
    return adata


def _tumours() -> ad.AnnData:
    """Five patients, each with a lung cancer line, thinned to 6,000 counts, and some of pbmc3k."""
    lines, blood = load("cellbench"), load("pbmc3k")
    lines = lines[lines.obs["batch"].str.contains("5cl")].copy()
    for part in (lines, blood):
        part.var_names_make_unique()
    rng, counts = np.random.default_rng(0), sparse.csr_matrix(lines.X, dtype=np.int64)
    shares = (6_000 / np.asarray(counts.sum(axis=1)).ravel()).clip(max=1)
    counts.data = rng.binomial(counts.data, np.repeat(shares, np.diff(counts.indptr)))
    counts.eliminate_zeros()
    lines.X, lines.obs["batch"] = counts, lines.obs["label"]
    blood.obs["batch"] = rng.choice(lines.obs["label"].unique().tolist(), blood.n_obs)
    return ad.concat([lines, blood], index_unique="-")


def with_effect(adata: ad.AnnData) -> ad.AnnData:
    rng, codes, counts = np.random.default_rng(1), adata.obs["batch"].cat.codes, adata.X
    shares = (_KEPT * rng.lognormal(0, _FOLD_SD, (codes.max() + 1, adata.n_vars))).clip(max=1)
    shares = shares[np.repeat(codes, np.diff(counts.indptr)), counts.indices]
    counts.data = rng.binomial(counts.data.astype(np.int64), shares).astype(np.float32)
    counts.eliminate_zeros()
    return adata


def _in_one_batch(kind: str, obs: pd.DataFrame) -> pd.Series:
    own = obs["label"] == kind
    return obs["batch"].where(~own | (obs["batch"] == obs["batch"][own].mode()[0]))


def _lone(name: str, kind: str) -> Arrangement:
    return Arrangement("lone", name, f"lone {kind}", partial(_in_one_batch, kind), lone=kind)


def _only(patterns: dict[str, str]) -> Arrange:
    """The batches that match each key keep only the types that match its value."""

    def arrange(obs: pd.DataFrame) -> pd.Series:
        batch = obs["batch"]
        for batches, types in patterns.items():
            batch = batch.mask(
                obs["batch"].str.contains(batches) & ~obs["label"].str.contains(types)
            )
        return batch

    return arrange


def _two_types_each(obs: pd.DataFrame) -> pd.Series:
    batch, label = (pd.factorize(obs[column], sort=True)[0] for column in ("batch", "label"))
    return obs["batch"].where((label - batch) % (label.max() + 1) < 2)


def _sort(types: str) -> Arrange:
    return lambda obs: obs["label"].str.contains(types).astype(str)


def _halves(first: str, second: str) -> Arrange:
    """Random halves, but for the types that match `first` and `second`, which one half has."""

    def arrange(obs: pd.DataFrame) -> pd.Series:
        half = np.random.default_rng(0).random(len(obs)) < 0.5
        label = obs["label"].str
        return (label.contains(first) | (half & ~label.contains(second))).astype(str)

    return arrange


def _cuts() -> list[Arrangement]:
    both = [
        ("pbmc3k", "CD3+ and CD3-", _sort(" T")),
        ("pbmc3k", "B or NK", _halves("^B", "NK")),
        ("baron_human1", "alpha or beta", _halves("alpha", "beta")),
        ("tumours", "five patients", lambda obs: obs["batch"]),
        ("zeisel_sub", "neurons and glia", _sort("pyramidal|interneurons")),
        ("zeisel_sub", "astrocytes or microglia", _halves("astro", "microglia")),
    ]
    plain = [
        ("pbmc3k", "myeloid and lymphoid", _sort("Mono|DC|Platelet")),
        ("pbmc3k", "CD14 or CD16", _halves("CD14", "FCGR3A")),
        ("baron_human1", "a batch for each type", lambda obs: obs["label"]),
        ("zheng_sorted", "by sample", lambda obs: obs["label"]),
        ("haber_intestine", "secretory and the rest", _sort("Goblet|Paneth|Tuft|Endocrine")),
        ("marques_oligo", "mature and young", _sort("^MOL")),
    ]
    return [
        *(Arrangement("cut", *one, effect="none") for one in both + plain),
        *(Arrangement("cut", *one, effect="simulated") for one in both),
    ]


PUBLISHED = (
    *("cellbench", "kang_ifnb", "pancreas", "yazar_onek1k"),
    *("baron_mouse", "chen_snare_cortex", "kang_full", "shahan_root"),
)
_LYMPHOID, _MYELOID = " T|^T |NK|^B", "Mono|DC"
ARRANGEMENTS = [
    *(Arrangement("published", name) for name in PUBLISHED),
    _lone("cellbench", "A549"),
    _lone("kang_ifnb", "NK"),
    _lone("kang_ifnb", "CD16 Mono"),
    _lone("pancreas", "delta"),
    _lone("yazar_onek1k", "bmem"),
    _lone("baron_mouse", "delta"),
    _lone("shahan_root", "cortex"),
    Arrangement("sorted", "cellbench", "two lines each", _two_types_each),
    Arrangement("sorted", "kang_ifnb", "stimulated lymphocytes", _only({"STIM": _LYMPHOID})),
    Arrangement("sorted", "kang_ifnb", "B or NK", _only({"CTRL": "^(?!NK)", "STIM": "^(?!B)"})),
    Arrangement(
        "sorted", "pancreas", "alpha or beta", _only({"HP": "^(?!beta)", "human": "^(?!alpha)"})
    ),
    Arrangement("sorted", "yazar_onek1k", "two types each", _two_types_each),
    Arrangement("sorted", "shahan_root", "outer layers", _only({"sc11": "tricho|cap|cortex"})),
    *_cuts(),
    Arrangement(
        "cut", "kang_ifnb", "myeloid or lymphoid", _only({"CTRL": _MYELOID, "STIM": _LYMPHOID})
    ),
]
