"""Between AnnData and arrays: reading matrices, matching genes, provenance and writing."""
