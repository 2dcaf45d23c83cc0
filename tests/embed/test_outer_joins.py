"""Zeros are gaps of an outer join only where a batch came with another list of genes."""

import anndata as ad
import numpy as np
import pytest
from planted import counts

from scdha_scanpy._input.source import open_source


def genes_of(adata, batch_key=None):
    options = {"layer": None, "use_raw": None, "transform": "auto", "size": 1_000, "seed": 0}
    return set(open_source(adata, batch_key=batch_key, **options).genes)


def test_a_gene_in_every_cell_of_one_tissue_and_none_of_another_is_kept():
    blood, pancreas = counts(), counts(seed=1)
    blood.X, pancreas.X = blood.X.toarray(), pancreas.X.toarray()
    blood.X[:, -4:], pancreas.X[:, -4:] = 0, 50
    assert len(genes_of(ad.concat([blood, pancreas], label="tissue"), "tissue")) == 300


@pytest.mark.parametrize("column", ["sample", "species", "x"])
def test_an_outer_join_is_found_whatever_its_column_is_called(column):
    order = np.random.default_rng(0).permutation(300)
    first, second = counts()[:, order[:240]], counts(seed=1)[:, order[60:]]
    outer = ad.concat([first, second], join="outer", label=column)
    assert genes_of(outer) == set(first.var_names) & set(second.var_names)


def test_markers_that_are_exactly_zero_elsewhere_are_no_gaps():
    adata = counts(markers=30)
    adata.X = adata.X.toarray()
    adata.X[:, :90] *= adata.obs["label"].cat.codes.to_numpy()[:, None] == np.arange(90) // 30
    assert len(genes_of(adata)) == 300


def test_cells_stored_type_by_type_keep_their_markers():
    rng = np.random.default_rng(0)
    rates = np.tile(rng.lognormal(-2, 1.5, 2_000), (3, 1))
    rates[:, :120] = 2 * (np.arange(120) // 40 == np.arange(3)[:, None])
    adata = ad.AnnData(rng.poisson(rates.repeat(40, axis=0)))
    adata.obs["kind"] = np.repeat(["a", "b", "c"], 40)
    assert len(genes_of(adata)) == len(genes_of(adata, "kind")) == 2_000


def test_a_type_with_few_genes_is_not_taken_for_another_list():
    adata = ad.concat([counts(), counts((40,), seed=1, depth=15)], label="kind")
    assert len(genes_of(adata)) == len(genes_of(adata, "kind")) == 300
