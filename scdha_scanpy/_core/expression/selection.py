"""Choosing the genes to embed, on a sample of the cells."""

from dataclasses import replace

import numpy as np

from ..embed.settings import Settings
from .cells import Cells
from .gene_filter import GeneScores, score_genes
from .gene_stats import top_genes


def select_genes(
    cells: Cells,
    allowed: np.ndarray,
    count: int,
    settings: Settings,
    rng: np.random.Generator,
    device: str,
) -> tuple[GeneScores, np.ndarray]:
    """The scores of the `allowed` genes, and the positions among those of the `count` best.

    Batches play no part: a gene that differs between them may mark a type that only one has.
    """
    cells = replace(cells, batches=np.zeros_like(cells.batches))
    found = score_genes(
        lambda some: cells.pool(allowed[some]), cells.stats(allowed), count, settings, rng, device
    )
    return found, top_genes(found.score, count)
