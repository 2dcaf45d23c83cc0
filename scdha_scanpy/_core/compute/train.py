"""The one training loop. Several models train at once, stacked along their first axis."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from .runtime import one_thread, progress


def uniform(rng: np.random.Generator, bound: float, *shape: int) -> Tensor:
    """Starting weights between -bound and bound, the same on every device."""
    return torch.from_numpy((rng.random(shape, dtype=np.float32) * 2 - 1) * np.float32(bound))


def train(
    weights: Sequence[Tensor],
    loss: Callable[[Tensor, int], Tensor],
    data: Tensor,
    *,
    steps: int,
    batch_size: int,
    rate: float | Callable[[int], float],
    rng: np.random.Generator,
    decay: float = 0.0,
    after_step: Callable[[int], object] | None = None,
    label: str | None = None,
) -> np.ndarray:
    """Update `weights` in place with AdamW, and return the losses as steps by models.

    `loss(rows, step)` gives one value for each model. Minibatches run through reshuffled
    epochs end to end, so the last one is never short.
    """
    batch_size = min(batch_size, len(data))
    epochs = math.ceil(steps * batch_size / len(data))
    order = np.concatenate([rng.permutation(len(data)) for _ in range(epochs)])
    batches = torch.from_numpy(order[: steps * batch_size]).view(steps, -1).to(data.device)
    weights = [w.requires_grad_() for w in weights]
    means, squares = ([torch.zeros_like(w) for w in weights] for _ in range(2))
    counts = [torch.zeros((), device=w.device) for w in weights]
    history = []
    with one_thread(), torch.enable_grad():
        for step in progress(range(steps), label):
            losses = loss(data[batches[step]], step)
            slopes = torch.autograd.grad(losses.sum(), weights, materialize_grads=True)
            with torch.no_grad():
                # The functional form: torch.optim.AdamW spends 1.4 s importing a compiler.
                adamw(
                    weights,
                    [slope.contiguous() for slope in slopes],
                    means,
                    squares,
                    [],
                    counts,
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=rate(step) if callable(rate) else rate,
                    weight_decay=decay,
                    eps=1e-8,
                    maximize=False,
                )
                if after_step is not None:
                    after_step(step)
            history.append(losses.detach())
    for w in weights:
        w.requires_grad_(False)
    return torch.stack(history).cpu().numpy()


def annealed(rate: float, steps: int, share: float) -> Callable[[int], float]:
    """A constant rate that falls to zero over the last `share` of the steps."""
    return lambda step: rate * min(1.0, (1 - step / steps) / share) if share else rate
