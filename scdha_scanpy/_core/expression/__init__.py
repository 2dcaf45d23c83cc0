"""Units, normalisation, the sample, gene statistics, the gene filter and markers."""
