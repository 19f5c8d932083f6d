"""The rows of workloads/transformer.csv, and the convolutions in int8, beside the faster floats."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import phi_kernels as phi
from benchmarks.contests import Calls, Contest, Row, read_rows, size_in_bytes, sizes

UNIT = 127
"""The int8 value that a scale stands for."""


def row_count(row: Row, device: str) -> int:
    return int(row["cpu_rows" if device == "cpu" else "gpu_rows"])


def held(
    context: phi.Context, op: str, weight_name: str, *tensors: Tensor, **attributes: Any
) -> Callable[[], Any]:
    """Runs a plan that has packed its weights, which are the second tensor."""
    plan = phi.plan(op, *tensors, context=context, **attributes)
    return partial(
        plan.packed(weight_name, tensors[1], context=context).run, *tensors, context=context
    )


def draw_int8(*shape: int, device: str) -> Tensor:
    return torch.randint(-UNIT, UNIT + 1, shape, dtype=torch.int8, device=device)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def linear_calls(
    group: str, row: Row, dtype: torch.dtype, device: str, context: phi.Context
) -> Calls:
    rows, terms, columns = row_count(row, device), int(row["width"]), int(row["outputs"])
    x_int8, w_int8 = draw_int8(rows, terms, device=device), draw_int8(columns, terms, device=device)
    # Each row reaches its scale, so that quantizing it gives these integers back.
    x_int8[:, 0] = UNIT
    x_scale = torch.rand(rows, device=device) + 1
    w_scale = (torch.rand(columns, device=device) + 1) / math.sqrt(terms)
    bias = torch.randn(columns, device=device)
    x, w = (
        (x_int8 * x_scale[:, None] / UNIT).to(dtype),
        (w_int8 * w_scale[:, None] / UNIT).to(dtype),
    )
    float_bias, activation = bias.to(dtype), row["option"]
    call = partial(phi.call, context=context)
    flops = 2.0 * rows * terms * columns
    result_bytes = rows * columns * x.element_size()

    product = held(context, "matmul", "y", x, w, transpose_y=True)
    if group == "matmul":
        return Calls(product, lambda: x @ w.T, size_in_bytes(x, w) + result_bytes, flops)

    scaled = held(
        context,
        "quantized_matmul",
        "y",
        x_int8,
        w_int8,
        x_scale,
        w_scale,
        bias,
        transpose_y=True,
        activation=activation,
        out_dtype=dtype_name(dtype),
    )

    def quantize_first() -> Any:
        call("quantize_rows", x, out=(x_int8, x_scale))
        return scaled()

    def torch_linear() -> Tensor:
        y = functional.linear(x, w, float_bias)
        return functional.gelu(y) if activation == "gelu" else y

    def our_float_linear() -> Any:
        y = product()
        call("add", y, float_bias, out=y)
        return call("gelu", y, out=y) if activation == "gelu" else y

    rivals: list[Callable[[], Any]] = []
    if device == "cpu":
        rivals.append(our_float_linear)
    elif activation == "gelu":
        rivals.append(lambda: torch._addmm_activation(float_bias, x, w.T, use_gelu=True))
    ours = scaled if group == "int8_linear" else quantize_first
    return Calls(ours, torch_linear, size_in_bytes(x_int8, w_int8) + result_bytes, flops, rivals)


def softmax_calls(row: Row, dtype: torch.dtype, device: str, context: phi.Context) -> Calls:
    x = torch.randn(row_count(row, device), int(row["width"]), dtype=dtype, device=device)
    return Calls(
        lambda: phi.call("softmax", x, context=context), lambda: x.softmax(-1), size_in_bytes(x, x)
    )


def layer_norm_calls(row: Row, dtype: torch.dtype, device: str, context: phi.Context) -> Calls:
    width, option = int(row["width"]), row["option"]
    x, residual = (
        torch.randn(row_count(row, device), width, dtype=dtype, device=device) for _ in range(2)
    )
    bias, weight, shift = (torch.randn(width, dtype=dtype, device=device) for _ in range(3))
    out = (None, None if option == "residual_out" else phi.SKIP, phi.SKIP, phi.SKIP)
    quant_scale = 1 / 4 if option == "int8" else -1
    norm = partial(
        phi.call,
        "fused_bias_residual_layernorm",
        x,
        bias,
        residual,
        weight.float(),
        shift.float(),
        out=out,
        quant_scale=quant_scale,
        context=context,
    )

    def ours() -> Any:
        return tuple(each for each in norm() if each is not None)

    def peer() -> Any:
        total = (x + bias).add_(residual)
        y = functional.layer_norm(total, [width], weight, shift)
        if option == "int8":
            return y.mul_(UNIT * quant_scale).round_().clamp_(-UNIT, UNIT).to(torch.int8)
        return (y, total) if option == "residual_out" else y

    written = {"": x.nbytes, "residual_out": 2 * x.nbytes, "int8": x.numel()}[option]
    return Calls(ours, peer, size_in_bytes(x, residual) + written)


def int8_conv_calls(row: Row, dtype: torch.dtype, device: str, context: phi.Context) -> Calls:
    groups, inputs, outputs = (int(row[key]) for key in ("groups", "in_channels", "out_channels"))
    batch = int(row["cpu_batch" if device == "cpu" else "gpu_batch"])
    x_int8 = draw_int8(batch, *sizes(row["input"]), inputs, device=device).movedim(-1, 1)
    w_int8 = draw_int8(outputs, *sizes(row["kernel"]), inputs // groups, device=device).movedim(
        -1, 1
    )
    x, w = (x_int8 / UNIT).to(dtype), (w_int8 / UNIT).to(dtype)
    bias, one = torch.randn(outputs, device=device), torch.ones(1, device=device)
    stride, padding, dilation = (sizes(row[key]) for key in ("stride", "padding", "dilation"))
    layer = {
        "strides": stride,
        "paddings": padding,
        "dilations": dilation,
        "groups": groups,
        "activation": "relu",
    }
    operands = x_int8, w_int8, one, one, bias
    ours = held(
        context, "quantized_conv2d", "filter", *operands, out_dtype=dtype_name(dtype), **layer
    )
    conv = partial(functional.conv2d, x, w, bias.to(dtype), stride, padding, dilation, groups)
    our_floats = held(context, "fused_conv2d_add_act", "filter", x, w, bias.to(dtype), **layer)
    y = torch.from_dlpack(ours())
    return Calls(
        ours,
        lambda: conv().relu_(),
        size_in_bytes(x_int8, w_int8, y),
        2.0 * y.numel() * w[0].numel(),
        [our_floats],
    )


def transformer_contests(dtype: torch.dtype, device: str, layers: str) -> Iterator[Contest]:
    for row in read_rows("transformer.csv"):
        if row["op"] != "linear":
            make = softmax_calls if row["op"] == "softmax" else layer_norm_calls
            yield Contest(row["name"], row["op"], partial(make, row, dtype, device))
            continue
        for group in "int8_linear", "int8_dynamic", "matmul":
            if group != "matmul" or row["option"] == "identity":
                yield Contest(row["name"], group, partial(linear_calls, group, row, dtype, device))
    for row in read_rows(layers):
        if row["transposed"] == "0" and len(sizes(row["kernel"])) == 2:
            yield Contest(row["name"], "int8_conv", partial(int8_conv_calls, row, dtype, device))
