"""The method itself: arrays in, arrays out. Nothing here imports anndata or scanpy."""
