"""The one nearest-neighbour search: graph, vote, tree, layout and classification all use it."""

from typing import Any

import numpy as np

from .runtime import n_workers, parallel, progress, spans

Found = tuple[np.ndarray, np.ndarray]

# An index pays off only with both many points and many queries, and never on a GPU.
_EXACT_POINTS, _EXACT_PAIRS = 20_000, 4e8
_CPU_DISTANCES, _GPU_DISTANCES, _INDEX_BLOCK = 2**20, 2**28, 4_000
_LABEL = "Finding neighbours"


def nearest(
    points: np.ndarray, k: int, queries: np.ndarray | None = None, *, device: str = "cpu"
) -> Found:
    """Indices into `points` and Euclidean distances, nearest first, for each query.

    Without `queries`, each point gets its nearest other points. `k` is cut to what exists.
    """
    k = min(k, len(points) - (queries is None))
    pairs = len(points) * len(points if queries is None else queries)
    if device == "cpu" and len(points) > _EXACT_POINTS and pairs > _EXACT_PAIRS:
        return _approximate(points, k, queries)
    return _exact(points, k, queries, device)


def _exact(points: np.ndarray, k: int, queries: np.ndarray | None, device: str) -> Found:
    import torch

    centre = points.mean(axis=0)  # float32 loses small distances between far-out points
    base = torch.from_numpy(np.ascontiguousarray(points - centre, dtype=np.float32)).to(device)
    norms = base.square().sum(dim=1)
    asked = points if queries is None else queries
    found = np.empty((len(asked), k), np.int32), np.empty((len(asked), k), np.float32)

    def search(rows: slice) -> None:
        block = torch.from_numpy((asked[rows] - centre).astype(np.float32)).to(device)
        scores = torch.addmm(norms, block, base.T, alpha=-2)
        if queries is None:
            scores.diagonal(rows.start).fill_(torch.inf)
        best, index = scores.topk(k, dim=1, largest=False)
        best = (best + block.square().sum(dim=1, keepdim=True)).clamp_(min=0).sqrt_()
        found[0][rows], found[1][rows] = index.cpu().numpy(), best.cpu().numpy()

    if device == "cpu":
        list(parallel(search, spans(len(asked), max(64, _CPU_DISTANCES // len(points))), _LABEL))
    else:
        list(map(search, progress(spans(len(asked), _GPU_DISTANCES // len(points)), _LABEL)))
    return found


def _approximate(points: np.ndarray, k: int, queries: np.ndarray | None) -> Found:
    """HNSW by USearch. Faiss is as fast, but crashes beside torch on macOS (two OpenMPs)."""
    from usearch.index import Index

    own = queries is None
    asked = points if queries is None else queries
    graph = Index(
        ndim=points.shape[1],
        metric="l2sq",
        dtype="f32",
        expansion_add=40,
        expansion_search=max(40, 2 * k),
    )
    # Cells go in grouped by region, which keeps the part of the graph in use in the cache.
    order = np.argsort(
        _exact(points[:: len(points) // 256 + 1], 1, points, "cpu")[0][:, 0], kind="stable"
    )
    rng, jitter = np.random.default_rng(0), 1e-4 * float(points[:_INDEX_BLOCK].std())
    for span in progress(spans(len(points), _INDEX_BLOCK), "Indexing cells"):
        # Identical cells would link only to each other and trap the search.
        block = points[order[span]].astype(np.float32)
        block += jitter * (rng.random(block.shape, np.float32) - 0.5)
        # One thread: with more, the graph depends on their timing.
        graph.add(order[span], block, threads=1)
    index, distance = np.empty((len(asked), k), np.int32), np.empty((len(asked), k), np.float32)
    for span in progress(spans(len(asked), _INDEX_BLOCK), _LABEL):
        rows = order[span] if own else np.arange(span.start, span.stop)
        # Two queries at least, since USearch answers one in another form.
        block = np.ascontiguousarray(asked[np.append(rows, rows[0])], np.float32)
        matches: Any = graph.search(block, k + own, threads=n_workers())
        keys, gaps = matches.keys[:-1].astype(np.int64), np.sqrt(matches.distances[:-1].clip(0))
        if (short := matches.counts[:-1] < k + own).any():
            keys[short], gaps[short] = _exact(points, k + own, block[:-1][short], "cpu")
        keep = np.argsort((keys == rows[:, None]) & own, axis=1, kind="stable")[:, :k]
        index[rows] = np.take_along_axis(keys, keep, axis=1)
        distance[rows] = np.take_along_axis(gaps, keep, axis=1)
    return index, distance
