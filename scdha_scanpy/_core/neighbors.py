"""The one nearest-neighbour search: graph, vote, tree, layout and classification all use it."""

import numpy as np

from .runtime import parallel, spans

_BLOCK_DISTANCES = 2**21


def nearest(
    points: np.ndarray, k: int, queries: np.ndarray | None = None, *, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Indices into `points` and Euclidean distances, nearest first, for each query.

    Without `queries`, each point gets its nearest other points. `k` is cut to what exists.
    """
    import torch

    own = queries is None
    k = min(k, len(points) - own)
    centre = points.mean(axis=0)
    base = torch.from_numpy(np.ascontiguousarray(points - centre, dtype=np.float32)).to(device)
    norms = base.square().sum(dim=1)
    asked = points if queries is None else queries

    def search(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        block = torch.from_numpy((asked[rows] - centre).astype(np.float32)).to(device)
        scores = torch.addmm(norms, block, base.T, alpha=-2)
        if own:
            scores.diagonal(rows.start).fill_(torch.inf)
        best, index = scores.topk(k, dim=1, largest=False)
        best = (best + block.square().sum(dim=1, keepdim=True)).clamp_(min=0).sqrt_()
        return index.int().cpu().numpy(), best.cpu().numpy()

    found = list(parallel(search, spans(len(asked), max(64, _BLOCK_DISTANCES // len(points)))))
    return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])
