"""The convolution rows as calls to Paddle's CPU kernels."""

from collections.abc import Callable
from typing import Any

import paddle
import torch
from torch import Tensor


def paddle_call(
    op: str, which: str, layout: str, attributes: dict[str, Any], x: Tensor, w: Tensor, y: Tensor
) -> Callable[[], Tensor]:
    """Paddle's tensors are row-major, so channels-last is its NHWC format."""
    axes = "DHW"[5 - x.dim() :]
    channel_dim = -1 if layout == "last" else 1

    def convert(tensor: Tensor, wants_grad: bool) -> Any:
        return paddle.to_tensor(tensor.contiguous().numpy(), stop_gradient=not wants_grad)

    image = convert(x.movedim(1, channel_dim), which == "input_grad")
    weights = convert(w, which == "filter_grad")
    grad = convert(y.movedim(1, channel_dim), False)

    def forward() -> Any:
        return getattr(paddle.nn.functional, op)(
            image,
            weights,
            stride=attributes["strides"],
            padding=attributes["paddings"],
            dilation=attributes["dilations"],
            groups=attributes["groups"],
            data_format=f"N{axes}C" if layout == "last" else f"NC{axes}",
        )

    if which == "forward":
        return lambda: torch.from_dlpack(forward()).movedim(channel_dim, 1)
    out = forward()
    wanted, dim = (image, channel_dim) if which == "input_grad" else (weights, 1)
    return lambda: torch.from_dlpack(paddle.grad(out, wanted, grad, retain_graph=True)[0]).movedim(
        dim, 1
    )
