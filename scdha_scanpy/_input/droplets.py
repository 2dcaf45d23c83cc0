"""Refusing to fit a model on a matrix that still holds its empty droplets."""

from .._core.quality.guard import empty_share
from .source import Source


def refuse_empty_droplets(source: Source) -> None:
    """They would take the genes and the components, and leave the cells as one type."""
    if share := empty_share(source.cells):
        raise ValueError(
            f"About {share:.0%} of the barcodes in {source.matrix.name} are empty droplets, with "
            "only a few molecules of ambient RNA, and a model of them would miss the cell types. "
            "Run sd.pp.dha_quality(adata) on the counts, with `sample_key` if there are several "
            'samples, and keep adata[adata.obs["dha_quality"] == "ok"].copy(). If the counts '
            "are lost, use sc.pp.filter_cells(adata, min_genes=200)."
        )
