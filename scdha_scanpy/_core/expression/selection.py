"""Choosing the genes to embed, on a sample of the cells."""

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
    """The scores of the `allowed` genes, and the positions among those of the `count` best."""
    found = score_genes(
        lambda some: cells.pool(allowed[some]), cells.stats(allowed), count, settings, rng, device
    )
    return found, top_genes(found.score, count)
