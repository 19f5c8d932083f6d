"""Runs a model three ways: in float64, eagerly, and under the backend."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves

from phi_kernels.torch import Backend

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def step(model, inputs, autocast=None, call=None):
    """The outputs, the gradients and the buffers after one step, by name."""
    inputs = [x.detach().clone().requires_grad_() for x in inputs]
    torch.manual_seed(1)
    with torch.autocast(inputs[0].device.type, autocast, enabled=autocast is not None):
        outputs = tree_leaves((model if call is None else call)(*inputs))
    learning = [each for each in outputs if each.requires_grad]
    random = torch.Generator().manual_seed(2)
    weights = [torch.randn(each.shape, generator=random).bfloat16().to(each) for each in learning]
    torch.autograd.backward(learning, weights)
    return {
        **{f"output {i}": each.detach() for i, each in enumerate(outputs)},
        **{f"gradient of input {i}": x.grad for i, x in enumerate(inputs)},
        **{f"gradient of {name}": each.grad for name, each in model.named_parameters()},
        **{f"buffer {name}": each for name, each in model.named_buffers()},
    }


def three_ways(model, batches, autocast=None, **options):
    """Gives the results in float64, eager PyTorch's, ours, and the backend. Gradients add up."""
    wide, eager, ours, backend = *(copy.deepcopy(model) for _ in range(3)), Backend()
    compiled = torch.compile(ours, backend=backend, **options)
    for inputs in batches:
        results = (
            # With the channels last, a GPU's padded average pooling has a wrong gradient.
            step(wide.double(), [x.double().contiguous() for x in inputs]),
            step(eager, inputs, autocast),
            step(ours, inputs, autocast, compiled),
        )
    return *results, backend


def distance(tensors, exact):
    """Relative, in the L2 norm."""
    gaps = sum(
        (a.double() - b.double()).square().sum() for a, b in zip(tensors, exact, strict=True)
    )
    return float(gaps / sum(each.double().square().sum() for each in exact).clamp(1e-30)) ** 0.5


def assert_alike(ours, eager):
    assert ours.keys() == eager.keys()
    for name, expected in eager.items():
        assert (ours[name] is None) == (expected is None), name
        if expected is not None:
            assert (ours[name].shape, ours[name].dtype) == (expected.shape, expected.dtype), name


def check(model, *inputs, autocast=None, **options):
    """Each tensor must be about as close to float64 as eager PyTorch's is."""
    exact, eager, ours, backend = three_ways(model, [inputs], autocast, **options)
    assert_alike(ours, eager)
    rounding = torch.finfo(autocast or inputs[0].dtype).eps
    for name, expected in exact.items():
        if expected is not None:
            theirs = distance([eager[name]], [expected])
            assert distance([ours[name]], [expected]) <= 4 * max(
                theirs, 8 * rounding if rounding < 1e-6 else rounding
            ), name
    assert backend.left_ops == [], backend.left_ops
    return ours, eager
