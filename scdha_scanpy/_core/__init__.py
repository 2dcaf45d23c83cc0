"""The method itself: arrays in, arrays out. Nothing here imports anndata or scanpy."""

import os

THREADS_AT_IMPORT = os.environ.get("OMP_NUM_THREADS", "")
