"""Translates a PyTorch network in inference into a phi Graph. It has the benchmarks' ops only."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import phi_kernels as phi

Converter = Callable[..., Any]
"""Takes the graph, and then the ATen op's arguments in order, with their defaults filled in."""


def convolution(op: str, g: phi.Graph, x: Any, w: Any, bias: Any, **window: Any) -> Any:
    return g.call(op, x, w, bias, activation="identity", **window)


def pool(kind: str, g: phi.Graph, x: Any, size: Any, step: Any, pad: Any, **more: Any) -> Any:
    return g.pool2d(
        x, kernel_size=size, strides=step or size, paddings=pad, pooling_type=kind, **more
    )


def resize(op: str, g: phi.Graph, x: Any, size: Any, scale: Any, corners: bool) -> Any:
    height, width = size or (0, 0)
    return g.call(
        op, x, out_h=height, out_w=width, scale=scale, align_corners=corners, align_mode=0
    )


def linear(g: phi.Graph, x: Any, w: Any, bias: Any) -> Any:
    return g.matmul(x, w, bias, transpose_y=True)


def unary(op: str) -> Converter:
    return lambda g, x: g.call(op, x)


CONVERTERS: dict[str, Converter] = {
    **{op: unary(op) for op in ("relu", "silu", "sigmoid", "hardswish")},
    "adaptive_avg_pool2d": lambda g, x, size: g.pool2d(
        x, kernel_size=size, pooling_type="avg", adaptive=True
    ),
    "add": lambda g, x, y, alpha: g.add(x, y if alpha == 1 else g.multiply(y, alpha)),
    "batch_norm": lambda g, x, scale, bias, mean, variance, training, _, epsilon, __: g.batch_norm(
        x, mean, variance, scale, bias, is_test=not training, epsilon=epsilon
    )[0],
    "cat": lambda g, parts, axis: g.concat(parts, axis),
    "conv2d": lambda g, x, w, bias, step, pad, dilation, groups: convolution(
        "fused_conv2d_add_act",
        g,
        x,
        w,
        bias,
        strides=step,
        paddings=pad,
        dilations=dilation,
        groups=groups,
    ),
    "conv_transpose2d": lambda g, x, w, bias, step, pad, *_: convolution(
        "fused_conv2d_transpose_add_act", g, x, w, bias, strides=step, paddings=pad
    ),
    "dropout": lambda g, x, *_: x,
    "flatten": lambda g, x, first, _: g.reshape(x, [0] * first + [-1]),
    "gelu": lambda g, x, form: g.gelu(x, form == "tanh"),
    "group_norm": lambda g, x, groups, scale, bias, epsilon, _: g.group_norm(
        x, scale, bias, epsilon, groups
    )[0],
    "hardsigmoid": lambda g, x: g.hardsigmoid(x, 1 / 6),
    "layer_norm": lambda g, x, row, scale, bias, epsilon, _: g.layer_norm(
        x, scale, bias, epsilon, -len(row)
    )[0],
    "linear": linear,
    "max_pool2d": lambda g, x, size, step, pad, dilation, ceil: pool(
        "max", g, x, size, step, pad, dilations=dilation, ceil_mode=ceil
    ),
    "mul": lambda g, x, y: g.multiply(x, y),
    "permute": lambda g, x, order: g.transpose(x, order),
    "upsample_bilinear2d": lambda g, x, size, corners, scale: resize(
        "bilinear_interp", g, x, size, scale, corners
    ),
    "upsample_nearest2d": partial(resize, "nearest_interp", corners=False),
}


class Translator(torch.fx.Interpreter):
    """Runs an exported module on a graph's values."""

    def __init__(self, module: torch.fx.GraphModule) -> None:
        super().__init__(module)
        self.phi_graph = phi.Graph()

    def get_attr(self, target: str, args: Any, kwargs: Any) -> Any:
        return self.phi_graph.constant(super().get_attr(target, args, kwargs).detach())

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        schema = target._schema
        defaults = [kwargs.get(each.name, each.default_value) for each in schema.arguments]
        # An op that works in place has a name that ends with an underscore.
        convert = CONVERTERS[schema.name.removeprefix("aten::").removesuffix("_")]
        return convert(self.phi_graph, *args, *defaults[len(args) :])


def translate(network: torch.nn.Module, example: torch.Tensor) -> phi.Graph:
    """For a network with one input and one output."""
    translator = Translator(torch.export.export(network, (example,)).module(check_guards=False))
    graph = translator.phi_graph
    graph.output(translator.run(graph.input(example.shape, example.dtype)))
    return graph
