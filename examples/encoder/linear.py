"""A linear layer with its activation, in float32 and in int8."""

from typing import Any

import torch
from torch import Tensor

import phi_kernels as phi
from examples.encoder.checkpoint import Affine


def call(op: str, *operands: Any, **attributes: Any) -> Tensor:
    return torch.from_dlpack(phi.call(op, *operands, **attributes))


class Linear:
    def __init__(self, affine: Affine, activation: str = "identity") -> None:
        self.weight, self.bias = affine
        self.activation = activation
        self.input_range: Tensor | None = None
        """While it is set, it gathers each input channel's largest magnitude."""

    def __call__(self, x: Tensor) -> Tensor:
        if self.input_range is not None:
            call(
                "maximum", self.input_range, call("abs_max", x, quant_axis=1), out=self.input_range
            )
        y = call("matmul", x, self.weight, transpose_y=True)
        call("add", y, self.bias, out=y)
        return y if self.activation == "identity" else call(self.activation, y, out=y)


class Int8Linear:
    """Weights have a scale for each output, and inputs one for each token, measured at run time.

    A few channels of a BERT are far larger than the rest, and would take all of a token's range.
    So each channel is divided by a factor that its weights are multiplied by, which leaves the two
    with equal ranges (SmoothQuant: Xiao and others, 2023).
    """

    def __init__(self, layer: Linear, input_range: Tensor) -> None:
        weight_range = call("abs_max", layer.weight, quant_axis=1)
        ranges = (call("clip", each, min=1e-5) for each in (input_range, weight_range))
        self.smoothing = call("sqrt", call("divide", *ranges))
        smoothed = call("multiply", layer.weight, self.smoothing)
        self.weight, self.weight_scale = call("quantize_rows", smoothed)
        self.bias, self.activation = layer.bias, layer.activation

    def __call__(self, x: Tensor) -> Tensor:
        x, scale = call("quantize_rows", call("divide", x, self.smoothing))
        return call(
            "quantized_matmul",
            x,
            self.weight,
            scale,
            self.weight_scale,
            self.bias,
            transpose_y=True,
            activation=self.activation,
        )
