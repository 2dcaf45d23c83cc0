from unittest.mock import Mock

import pytest
import torch

from scdha_scanpy._core.compute.device import pick_device


@pytest.fixture
def card(monkeypatch):
    """A card that torch finds. Set `side_effect` to what happens when a kernel starts on it."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", start := Mock(return_value=torch.ones(2, 2)))
    return start


def test_a_working_card_is_taken(card):
    assert pick_device("auto") == pick_device("cuda") == "cuda"


def test_a_card_that_torch_has_no_kernels_for_is_passed_over(card):
    card.side_effect = RuntimeError("CUDA error: no kernel image is available\nFor debugging...")
    assert pick_device("auto") == "cpu"
    with pytest.raises(ValueError, match=r"no kernel image is available\). Use 'cpu'"):
        pick_device("cuda")
