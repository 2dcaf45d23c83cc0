"""References and queries for label transfer: those that set its constants, and the rest."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import anndata as ad
import numpy as np
from scipy import sparse

from scdha_scanpy._input.genes import is_numbered

from .common import load, sets_for

LEAST_TYPE = 25  # cells; smaller types are not left out or queried alone
HELD_OUT_SETS = ("pbmc3k", "baron_human1", "zeisel_sub")
TUNING_SETS = (
    "baron_mouse",
    "zheng_sorted",
    "han_bladder",
    "cbmc_cite",
    "hepler_adipose",
    "darmanis",
)
TUNING_STUDY = "segerstolpe"  # the pancreas pairs without it are held out
_MOST_CELLS = 3_000
_EVERYWHERE = r"endothelial|macrophage|mast|[bt]_cell|immune|microglia|mural|schwann|endocrine"
_BLOOD_NAMES = {
    r".*CD4.*|T activated": "CD4 T",
    r"CD14.*": "CD14 Mono",
    r"FCGR3A.*": "CD16 Mono",
    r"Platelet": "Mk",
    r"B Activated": "B",
}


@dataclass(frozen=True)
class Pair:
    name: str
    reference: ad.AnnData
    query: ad.AnnData
    halves: bool = False  # of one data set

    def types(self) -> list[str]:
        """Those with enough cells in the query, or in the whole set if the two are its halves."""
        theirs, ours = (side.obs["label"].value_counts() for side in (self.reference, self.query))
        shared = ours[ours > 0].index.intersection(theirs[theirs > 0].index)
        sizes = ours[shared] + theirs[shared] * self.halves
        return sorted(sizes.index[sizes >= LEAST_TYPE])

    def without(self, kind: str) -> "Pair":
        return replace(self, reference=self.reference[self.reference.obs["label"] != kind].copy())

    def alone(self, kind: str) -> "Pair":
        return replace(self, query=self.query[self.query.obs["label"] == kind].copy())


@cache
def cells(name: str, merged: bool = False) -> ad.AnnData:
    """With `merged`, labels that other sets do not tell apart become one."""
    adata = load(name)
    if is_numbered(adata.var_names.to_numpy()):
        adata.var_names += "x"  # placeholders, which do mean the same genes in two halves
    labels = adata.obs["label"].astype(str)
    names = {r".*_stellate": "stellate", "T_cell": "t_cell", **_BLOOD_NAMES} if merged else {}
    adata.obs["label"] = labels.replace({f"^(?:{k})$": v for k, v in names.items()}, regex=True)
    return adata


def halves(names: tuple[str, ...], seed: int = 0) -> Iterator[Pair]:
    for name in names:
        order = np.random.default_rng(seed).permutation(cells(name).n_obs)[:_MOST_CELLS]
        sides = (cells(name)[rows].copy() for rows in np.array_split(order, 2))
        yield Pair(name, *sides, halves=True)


def pancreas_pairs(names: list[str] | None = None) -> Iterator[Pair]:
    names = sets_for("pancreas") if names is None else names
    sets = {name.split("_")[0]: cells(name, True) for name in names}
    for (a, reference), (b, query) in itertools.permutations(sets.items(), 2):
        if len(reference.var_names.intersection(query.var_names)) >= 100:
            yield Pair(f"{a} > {b}", reference, query)


def held_out(name: str, column: str) -> Iterator[Pair]:
    """Each value of a column is labelled from all the others."""
    adata = cells(name)
    for value in sorted(adata.obs[column].unique()):
        inside = (adata.obs[column] == value).to_numpy()
        yield Pair(f"{name} > {value}", adata[~inside].copy(), adata[inside].copy())


def _both_ways(**sides: ad.AnnData) -> list[Pair]:
    return [Pair(f"{a} > {b}", sides[a], sides[b]) for a, b in itertools.permutations(sides)]


def harder_pairs() -> list[Pair]:
    mouse, human = cells("baron_mouse", True), cells("baron_human_quarter", True)
    return [*_both_ways(mouse=mouse, human=human), *held_out("kang_ifnb", "batch")]


def batch_pairs() -> list[Pair]:
    """Other donors, protocols and studies."""
    kang = cells("kang_ifnb", True)
    blood = _both_ways(pbmc3k=cells("pbmc3k", True)[:1500], kang=kang[kang.obs["batch"] == "CTRL"])
    donors = list(held_out("baron_human_quarter", "batch"))[2:]
    return [*donors, *held_out("cellbench", "protocol"), *blood]


def nuclei() -> Pair:
    """Nuclei of mouse cortex from whole cells of it, on 179 genes. No type is absent."""
    whole, query = cells("zeisel_sub")[::2].copy(), cells("chen_snare_cortex")[::5].copy()
    whole.obs["label"] = whole.obs["label"].str.replace("ca1|s1", "", regex=True)
    kinds = {"As": "astrocytes", "Ol": "oligodendrocytes", "In": "interneurons"}
    kinds |= {f"E{layer}": "pyramidal" for layer in range(2, 7)}
    query.obs["label"] = query.obs["label"].str[:2].map(kinds)
    return Pair("nuclei", whole, query[query.obs["label"].notna()].copy())


def shallow(pair: Pair, depth: int, seed: int = 0) -> Pair:
    """With the query's counts thinned to a median of `depth`."""
    query = pair.query.copy()
    query.X = values = sparse.csr_matrix(query.X)
    kept = min(1, depth / np.median(np.ravel(values.sum(axis=1))))
    values.data[:] = np.random.default_rng(seed).binomial(values.data.astype(int), kept)
    values.eliminate_zeros()
    return Pair(f"{pair.name}, {depth} counts", pair.reference, query, pair.halves)


def distorted(pair: Pair, genes: int, seed: int = 0) -> Pair:
    """As if by a very different protocol: a panel of `genes`, each captured at its own rate."""
    rng, values = np.random.default_rng(seed), sparse.csr_matrix(pair.query.X)
    seen = np.argsort(-np.ravel((values > 0).sum(axis=0)), kind="stable")[:6_000]
    query = pair.query[:, np.sort(rng.permutation(seen)[:genes])].copy()
    query.X = values = sparse.csr_matrix(query.X)
    rates = rng.lognormal(0, 1.5, query.n_vars)
    values.data[:] = rng.binomial(values.data.astype(int), (rates / 8).clip(max=1)[values.indices])
    values.eliminate_zeros()
    query = query[np.diff(values.indptr) > 0].copy()
    return Pair(f"{pair.name}, distorted on {genes} genes", pair.reference, query, pair.halves)


def other_tissues(tuning: bool) -> Iterator[Pair]:
    """The queries lose the types that every tissue has, and the references their blood cells."""
    names = {
        True: "baron_mouse>zeisel_sub darmanis>kang_ifnb baron_mouse>haber_intestine "
        "segerstolpe_part_sub>darmanis xin_part_sub>zeisel_sub zheng_sorted>cellbench "
        "zheng_sorted>darmanis zheng_sorted>trapnell_hsmm kang_ifnb>cellbench baron_mouse>deng "
        "darmanis>yan lymph_node>pancreas_endocrinogenesis pancreas_endocrinogenesis>lymph_node",
        False: "pbmc3k>baron_human1 baron_human1>pbmc3k zeisel_sub>baron_mouse "
        "zheng_sorted>pollen marques_oligo>paul15 haber_intestine>tasic_interneurons",
    }
    for pair in names[tuning].split():
        sides = (cells(name) for name in pair.split(">"))
        reference, query = (s[~s.obs["label"].str.contains(_EVERYWHERE, case=False)] for s in sides)
        query = query[:: query.n_obs // 1_000 + 1].copy()
        query.obs["label"] = "foreign"
        yield Pair(pair.replace(">", " > "), reference.copy(), query)
