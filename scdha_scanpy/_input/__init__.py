"""What we read: matrices in row blocks, their unit, batches, gene names and tables."""
