"""Attention in inference, which the backend takes on the CPU."""

import pytest
import torch
from torch.nn import functional as f

from phi_kernels.torch import Backend


@pytest.mark.parametrize(
    ("heads", "options", "is_ours"),
    [
        (4, {}, True),
        (4, {"scale": 0.5, "attn_mask": torch.ones(20, 20, dtype=torch.bool).tril(-1)}, True),
        (4, {"attn_mask": torch.linspace(-3, 3, 40).view(2, 1, 1, 20)}, True),
        (4, {"is_causal": True}, False),
        (4, {"scale": 0.0}, False),
        (2, {"enable_gqa": True}, False),
    ],
)
def test_it_matches_eager(heads, options, is_ours):
    def function(*inputs):
        return f.scaled_dot_product_attention(*inputs, **options)

    inputs = [torch.randn(2, 20, each, 8).transpose(1, 2) for each in (4, heads, heads)]
    inputs[0][0, 0, 5, 0] = torch.nan
    backend = Backend()
    result, expected = torch.compile(function, backend=backend)(*inputs), function(*inputs)
    torch.testing.assert_close(result, expected, equal_nan=True)
    assert result.stride() == expected.stride()
    assert any("attention" in each.op for each in backend.left_ops) != is_ours
