"""One model for a reference and a query, trained on both."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..expression.gene_filter import score_genes
from ..expression.gene_stats import block_sums, gene_stats, top_genes
from .model import Model, fit_inputs, fit_model
from .settings import DEFAULT

# The model serves one vote, so a shorter training is enough.
_JOINT = replace(DEFAULT, filter_steps=50, steps=50)


def fit_joint(
    reference: sparse.csr_array,
    query: sparse.csr_array,
    query_batches: np.ndarray,
    rng: np.random.Generator,
    device: str,
) -> tuple[Model, np.ndarray]:
    """The model and its genes, from normalised values of the same genes on both sides.

    The reference is the model's batch 0, and stays where it is. The query's batches count from 1.
    """
    batches = np.concatenate([np.zeros(reference.shape[0], np.intp), query_batches + 1])
    mixed = rng.permutation(len(batches))
    values, batches = sparse.vstack([reference, query], format="csr")[mixed], batches[mixed]
    stats = gene_stats([block_sums(values, batches, batches.max() + 1)])
    found = score_genes(
        lambda some: (values[:, some], batches), stats, _JOINT.genes, _JOINT, rng, device
    )
    genes = top_genes(found.score, _JOINT.genes)
    inputs = fit_inputs(values[:, genes], batches, found.weight[genes], _JOINT, rng, 0)
    return fit_model(inputs, _JOINT, rng, device)[0], genes
