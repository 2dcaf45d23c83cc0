"""The built-in tree: its terms, and that each of its types can be found."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from planted import counts
from scipy import sparse

import scdha_scanpy as sd
from scdha_scanpy._core.names import CELL_TYPES
from scdha_scanpy._input.marker_lists import UnknownGenes

TREE = pd.read_csv(CELL_TYPES, index_col="type", keep_default_na=False)
GENES = sorted({gene.upper() for genes in TREE["on"] + " " + TREE["off"] for gene in genes.split()})


def lineage(kind):
    return [kind, *lineage(TREE.at[kind, "parent"])] if kind else []


def tissues(kind):
    return next((own.split("; ") for own in TREE.loc[lineage(kind), "tissues"] if own), [])


def sample(kinds, ambient="", size=30, seed=0):
    """Cells of these types, each with its lineage's genes on, among 2,000 genes that all share."""
    rng = np.random.default_rng(seed)
    genes = pd.Index([*GENES, *(f"OTHER{i}" for i in range(2_000))])
    rates = np.tile(
        np.append(np.full(len(GENES), 0.01), rng.lognormal(-2, 1.5, 2_000)), (len(kinds), 1)
    )
    for row, kind in zip(rates, kinds, strict=True):
        for name in lineage(kind)[::-1]:
            row[genes.isin(TREE.at[name, "off"].upper().split())] = 0.01
            row[genes.isin(TREE.at[name, "on"].upper().split())] = 2
    rates[:, genes.isin(TREE.at[ambient, "on"].upper().split() if ambient else [])] += 1
    values = sparse.csr_matrix(rng.poisson(rates.repeat(size, axis=0)), dtype=np.float32)
    labels = np.repeat([kind or "nothing" for kind in kinds], size)
    obs = pd.DataFrame({"label": labels}, index=np.arange(len(labels)).astype(str))
    return ad.AnnData(values, obs=obs, var=pd.DataFrame(index=genes))


def named(adata, markers=None, **options):
    sd.tl.dha_annotate(adata, markers, groupby="label", **options)
    return adata.uns["dha_type"]["clusters"].set_index("cluster")["type"].to_dict()


def test_ids_and_parents_are_those_of_the_cell_ontology():
    parser = pytest.importorskip("cellxgene_ontology_guide.ontology_parser").OntologyParser()
    assert len(TREE) >= 150
    assert TREE["id"].is_unique
    for row in TREE.itertuples():
        assert parser.is_valid_term_id(row.id, "CL"), row
        assert not parser.is_term_deprecated(row.id), row
        if row.parent:
            assert TREE.at[row.parent, "id"] in parser.get_term_ancestors(row.id), row


@pytest.mark.parametrize("tissue", ["", *sorted({t for kind in TREE.index for t in tissues(kind)})])
def test_every_type_is_found_among_the_others_of_its_tissue(tissue):
    own = [k for k in TREE.index if TREE.at[k, "on"] and tissue in (tissues(k) or [""])]
    kinds = list(dict.fromkeys([*own, "T cell", "Macrophage", "Endothelial cell", "Pericyte"]))
    found = named(sample(kinds), tissue=tissue or None)
    assert not {
        kind: name
        for kind, name in found.items()
        if kind not in lineage(name.replace("Unknown", ""))
    }


def test_the_tissue_is_inferred_from_the_other_groups_or_given():
    duct, others = "Pancreatic duct cell", ["T cell", "Endothelial cell"]
    assert named(sample([duct, *others]))[duct] == "Epithelial cell"
    adata = sample([duct, "Beta cell", *others])
    assert named(adata)[duct] == duct
    assert adata.uns["dha_type"]["params"]["tissue"] == ["pancreas"]
    assert named(sample([duct, "Hepatocyte", *others]))[duct] == "Cholangiocyte"
    assert named(sample([duct, *others]), tissue="Islets")[duct] == duct
    assert named(sample(["Microglia", *others]), tissue="PBMC")["Microglia"] == "Macrophage"
    with pytest.raises(ValueError, match=r"no tissue 'lungs'.*liver, lung"):
        named(adata, tissue="lungs")


@pytest.mark.parametrize("kind", ["Regulatory T cell", "Hepatocyte", "Microglia", "Beta cell"])
def test_a_sample_of_one_type_is_named(kind):
    adata = sample([kind])
    assert named(adata) == {kind: kind}
    assert set(adata.obs["dha_type_id"]) == {TREE.at[kind, "id"]}


def test_ambient_rna_names_nothing():
    found = named(sample(["", "T cell", "Fibroblast"], ambient="Hepatocyte"))
    assert found == {"nothing": "Unknown", "T cell": "T cell", "Fibroblast": "Fibroblast"}


def test_one_gene_of_a_list_gives_no_name():
    adata = sample(["", "T cell", "Fibroblast"])
    adata.var_names = adata.var_names.str.replace("^ALB$", "GONE", regex=True)
    adata.var_names = [*adata.var_names[:-1], "ALB"]
    adata.X = sparse.hstack(
        [adata.X[:, :-1], 9.0 * (adata.obs[["label"]] == "nothing").to_numpy()], "csr"
    )
    assert named(adata)["nothing"] == "Unknown"


def test_a_copy_of_the_file_gives_the_same_names_and_an_edit_shows(tmp_path):
    adata = sample(["Naive B cell", "cDC1", "Alpha cell", "Pancreatic stellate cell"])
    expected = named(adata)
    (path := tmp_path / "mine.csv").write_text(
        CELL_TYPES.read_text("utf-8").replace("\ncDC1,", "\nMy DC,"), "utf-8"
    )
    with pytest.warns(UserWarning, match="not among the genes"):
        assert named(adata[:, adata.var_names != "ALB"].copy(), path) == expected | {
            "cDC1": "My DC"
        }


def test_mouse_symbols_in_a_column_of_var_work():
    adata = sample(["Beta cell", "Classical monocyte", "T cell"])
    symbols = adata.var_names.str.capitalize()
    adata.var["symbol"] = symbols.to_series().replace({"Ins": "Ins2", "Lyz": "Lyz2"}).to_numpy()
    adata.var_names = [f"ENSMUSG{i:011}" for i in range(adata.n_vars)]
    assert all(kind == name for kind, name in named(adata).items())
    assert "Ins2" in set(adata.uns["dha_type"]["evidence"]["gene"])


def test_other_genes_are_refused_with_the_cause_unless_the_user_gives_names():
    fish = sample(["T cell", "Neuron"])
    fish.var_names = fish.var_names.str.lower()
    with pytest.raises(UnknownGenes, match="lower case"):
        named(fish)
    with pytest.raises(UnknownGenes, match=r"human or mouse gene symbols.*'Gene0'"):
        named(adata := counts())
    assert not adata.uns
    expected = {"type0": "Unknown", "type1": "Mine", "type2": "Unknown"}
    assert named(adata, names={"type1": "Mine"}) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pbmc3k", {"B": "B cell", "NK": "NK cell", "Naive CD4 T": "CD4 T cell"}),
        ("baron_mouse", {"beta": "Beta cell", "ductal": "Pancreatic duct cell"}),
    ],
)
def test_real_cells_get_their_labels_type(real, name, expected):
    found = named(real(name))
    assert all(kind in lineage(found[label]) for label, kind in expected.items())
