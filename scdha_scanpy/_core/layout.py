"""The 2-D map: fitted on landmarks, and extended to other cells by their neighbours."""

import numpy as np

from .neighbors import nearest
from .runtime import parallel, spans

_PLACERS, _BLOCK = 10, 2**13


def place(
    points: np.ndarray, coordinates: np.ndarray, new_points: np.ndarray, device: str = "cpu"
) -> np.ndarray:
    """Coordinates for `new_points` on the map where `points` have `coordinates`.

    A plain mean of the neighbours' places can fall in the void between two islands. So each
    cell is anchored at its neighbours' medoid, and averages only those that lie near that.
    """
    index, distance = nearest(points, _PLACERS, new_points, device=device)
    coordinates = np.asarray(coordinates, np.float32)

    def settle(rows: slice) -> np.ndarray:
        spots, far = coordinates[index[rows]], distance[rows]
        weights = np.square((far[:, :1] + 1e-9) / (far + 1e-9)) ** 2
        apart = np.sqrt(
            sum(np.square(c[:, :, None] - c[:, None]) for c in spots.transpose(2, 0, 1))
        )
        anchor = (apart * weights[:, None]).sum(axis=2).argmin(axis=1)
        reach = apart[np.arange(len(spots)), anchor]
        # The anchor has half of the weight on its side, so this radius stays on its island.
        order = reach.argsort(axis=1)
        held = np.take_along_axis(weights, order, 1).cumsum(axis=1)
        inner = np.take_along_axis(reach, order, 1) * (held <= held[:, -1:] / 2)
        weights *= reach <= 2 * inner.max(axis=1, keepdims=True)
        return (spots * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)

    return np.concatenate(list(parallel(settle, spans(len(new_points), _BLOCK))))
