"""The written-out gradients against torch's autograd, and the loop against torch's AdamW."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from planted import counts
from torch.nn import functional

import scdha_scanpy as sd
from scdha_scanpy._core.compute.device import fetched, on
from scdha_scanpy._core.compute.train import annealed, train
from scdha_scanpy._core.embed.vae import Loss
from scdha_scanpy._core.expression.gene_filter import filter_gradient
from scdha_scanpy._core.waveforms.shallow import shallow_gradient

DEVICES = ["cpu", "cpu:0"]  # any name but "cpu" goes through torch, as a GPU does


def normal(*shapes):
    rng = np.random.default_rng(len(shapes))
    return [rng.standard_normal(shape, np.float32) / 2 for shape in shapes]


def assert_as_autograd(found, loss, weights):
    tensors = [torch.tensor(w, dtype=torch.float64, requires_grad=True) for w in weights]
    losses = loss(*tensors)
    losses.sum().backward()
    np.testing.assert_allclose(fetched(found[0]), losses.detach(), rtol=1e-5)
    for slope, tensor in zip(found[1], tensors, strict=True):
        np.testing.assert_allclose(fetched(slope).ravel(), tensor.grad.ravel(), atol=2e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("biased", [False, True])
def test_the_filters_gradient(device, biased):
    values, *weights = normal((7, 11), (2, 3, 11), (2, 3, 11), *[(2, 1, 11)] * biased)
    x = torch.tensor(values).double()

    def loss(encoder, decoder, bias=0):
        return (x @ encoder.mT @ decoder + bias - x).square().mean(dim=(1, 2))

    found = filter_gradient(*(on(device, array) for array in (values, *weights)))
    assert_as_autograd(found, loss, weights)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("linear", "absolute"), [(True, False), (False, False), (False, True)])
def test_the_ensembles_gradient(device, linear, absolute):
    views, samples = (3, 1) if linear else (1, 2)
    layers = (3, 9, 6), (3, 1, 6), (3, 6, 4), (3, 1, 4), *[(3, 9, 4)] * linear, (3, 6, 4), (3, 1, 4)
    weights = normal(*layers, (3, samples, 4, 9), (3, samples, 1, 9))
    data = normal((views, 5, 9), (views, 5, 9), (3, samples, 5, 4))
    rows, wanted, draws = (torch.tensor(array).double() for array in data)

    def loss(*w):
        hidden = functional.selu(rows @ w[0] + w[1])
        mean = hidden @ w[2] + w[3] + (rows @ w[4] if linear else 0)
        sd = 0.25 * torch.exp((hidden @ w[-4] + w[-3]) / 2)
        out = (mean[:, None] + sd[:, None] * draws) @ w[-2] + w[-1]
        error = (out if linear else functional.selu(out)) - wanted[:, None]
        if absolute:
            return error.abs().mean(dim=(1, 2, 3))
        normals = torch.distributions.Normal(mean, sd), torch.distributions.Normal(0, 1)
        divergence = torch.distributions.kl_divergence(*normals).mean(dim=(1, 2))
        return error.square().mean(dim=(1, 2, 3)) + 0.3 * divergence

    found = Loss(0.3, 0.25, linear, absolute).gradient(
        [on(device, w) for w in weights], *(on(device, array) for array in data)
    )
    assert_as_autograd(found, loss, weights)


def test_the_shallow_autoencoders_gradient():
    inputs, *weights = normal((5, 8), (2, 8, 3), (2, 1, 3), (2, 3, 8), (2, 1, 8))
    targets = np.random.default_rng(0).random((5, 8), np.float32)
    x, y = (torch.tensor(array).double() for array in (inputs, targets))

    def loss(*w):
        out = torch.sigmoid(torch.tanh(x @ w[0] + w[1]) @ w[2] + w[3])
        return torch.stack([functional.binary_cross_entropy(one, y) for one in out])

    assert_as_autograd(shallow_gradient(weights, inputs, targets), loss, weights)


@pytest.mark.parametrize("device", DEVICES)
def test_the_loop_is_adamw(device):
    start, rate = normal((3, 4), (5,)), annealed(0.05, 30, 0.5)

    def gradient(weights, rows, step):
        return weights[1][:1] * 1, [w * w * w - math.sin(step) for w in weights]

    options = {"steps": 30, "batch_size": 2, "rate": rate, "decay": 0.1, "device": device}
    found, losses = train(start, gradient, 9, rng=np.random.default_rng(0), **options)
    tensors = [torch.tensor(w) for w in start]
    optimiser = torch.optim.AdamW(tensors, weight_decay=0.1)
    for step in range(30):
        optimiser.param_groups[0]["lr"] = rate(step)
        for tensor in tensors:
            tensor.grad = tensor**3 - math.sin(step)
        optimiser.step()
    assert losses.shape == (30, 1)
    for weight, tensor in zip(found, tensors, strict=True):
        np.testing.assert_allclose(weight, tensor, atol=1e-5)


def test_the_route_of_a_gpu_gives_the_same_embedding():
    first, second = counts((150, 100)), counts((150, 100))
    sd.tl.dha_embed(first, device="cpu")
    sd.tl.dha_embed(second, device="cpu:0")
    np.testing.assert_allclose(first.obsm["X_dha"], second.obsm["X_dha"], atol=0.02)


def test_an_analysis_on_the_cpu_does_not_import_torch():
    code = (
        "import sys, anndata, numpy as np, scdha_scanpy as sd;"
        "a = anndata.AnnData(np.random.default_rng(0).poisson(2, (200, 80)));"
        "[f(a, device='cpu') for f in (sd.tl.dha_embed, sd.tl.dha_cluster, sd.tl.dha_layout)];"
        "print('X_dha_2d' in a.obsm, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", "False"]
