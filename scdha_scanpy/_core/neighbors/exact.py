"""Nearest neighbours by comparing blocks of queries with every point."""

from typing import TYPE_CHECKING

import numpy as np

from ..compute.runtime import parallel, progress, spans

if TYPE_CHECKING:
    from torch import Tensor

Found = tuple[np.ndarray, np.ndarray]

LABEL = "Finding neighbours"
CPU_DISTANCES, _GPU_DISTANCES, _GROUP = 2**20, 2**28, 16


def exact_search(
    points: np.ndarray, k: int, queries: np.ndarray | None, device: str = "cpu"
) -> Found:
    import torch

    centre = points.mean(axis=0)  # float32 loses small distances between far-out points
    padded = np.zeros((len(points) + -len(points) % _GROUP, points.shape[1]), np.float32)
    np.subtract(points, centre, out=padded[: len(points)])
    base = torch.from_numpy(padded).to(device)
    norms = torch.einsum("ij,ij->i", base, base)
    norms[len(points) :] = torch.inf
    asked = points if queries is None else queries
    found = np.empty((len(asked), k), np.int32), np.empty((len(asked), k), np.float32)

    def search(rows: slice) -> None:
        block = torch.from_numpy((asked[rows] - centre).astype(np.float32)).to(device)
        scores = torch.addmm(norms, block, base.T, alpha=-2)
        if queries is None:
            scores.diagonal(rows.start).fill_(torch.inf)
        best, index = _smallest(scores, k)
        best = (best + block.square().sum(dim=1, keepdim=True)).clamp_(min=0).sqrt_()
        found[0][rows], found[1][rows] = index.cpu().numpy(), best.cpu().numpy()

    if device == "cpu":
        list(parallel(search, spans(len(asked), max(64, CPU_DISTANCES // len(points))), LABEL))
    else:
        list(map(search, progress(spans(len(asked), _GPU_DISTANCES // len(points)), LABEL)))
    return found


def _smallest(scores: "Tensor", k: int) -> tuple["Tensor", "Tensor"]:
    """`topk`, up to four times faster: the k least lie in the k groups with the least minima."""
    size = next((size for size in (_GROUP, 8, 4) if scores.shape[1] >= k * size**2), 0)
    if not size:
        return scores.topk(k, dim=1, largest=False)
    groups = scores.unflatten(1, (size, -1))
    chosen = groups.amin(dim=1).topk(k, dim=1, largest=False, sorted=False).indices
    candidates = groups.gather(2, chosen[:, None].expand(-1, size, -1)).flatten(1)
    best, place = candidates.topk(k, dim=1, largest=False)
    return best, place // k * groups.shape[2] + chosen.gather(1, place % k)
