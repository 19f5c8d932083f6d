"""Convolutions, products, pooling, resampling and reductions, with their gradients."""

import math
from functools import partial
from typing import Any

from phi_kernels.torch._converter import Builder, converts, require


def conv_call(x: Any, *geometry: Any) -> tuple[str, dict[str, Any]]:
    strides, paddings, dilations, transposed, output_padding, groups = geometry
    op = f"conv{len(x.shape) - 2}d"
    window = {"strides": strides, "paddings": paddings, "dilations": dilations, "groups": groups}
    return (
        (f"{op}_transpose", {**window, "output_padding": output_padding})
        if transposed
        else (op, window)
    )


@converts("convolution")
def convolution(g: Builder, x: Any, weight: Any, bias: Any, *geometry: Any) -> Any:
    op, window = conv_call(x, *geometry)
    return g.call(f"fused_{op}_add_act", x, weight, bias, activation="identity", **window)


@converts("convolution_backward")
def convolution_backward(g: Builder, grad: Any, x: Any, weight: Any, _: Any, *rest: Any) -> Any:
    op, window = conv_call(x, *rest[:-1])
    bias_grad = g.sum(grad, [0, *range(2, len(x.shape))])
    return *g.call(f"{op}_grad", x, weight, grad, **window), bias_grad


converts("mm.default", "bmm.default")(lambda g, x, y: g.matmul(x, y))


@converts("_scaled_dot_product_flash_attention_for_cpu")
def attention(g: Builder, query: Any, key: Any, value: Any, *rest: Any) -> Any:
    dropout, is_causal, bias, scale = rest
    require(not g.wants(1) and not dropout, "it trains")
    require(query.dtype == "float32", "it is not in float32")
    require(not is_causal, "it is causal, and PyTorch skips half of the work")
    require(scale != 0, "its scale is 0")
    out = g.attention(query, key, value, bias, scale=scale or 0)
    if bias is not None:
        # A query that sees no key gives zeros, but a NaN in the operands must show.
        out = g.where(g.equal(g.max(bias, -1, keepdim=True), -math.inf), 0, out)
    return out, None


@converts("addmm.default")
def addmm(g: Builder, bias: Any, x: Any, y: Any, beta: float, alpha: float) -> Any:
    require(alpha == beta == 1, "it has a scale")
    return g.matmul(x, y, bias) if bias.shape == g.shape[1:] else g.add(g.matmul(x, y), bias)


def window_of(
    size: list[int], strides: list[int], paddings: list[int], **more: Any
) -> dict[str, Any]:
    return {"kernel_size": size, "strides": strides or size, "paddings": paddings or 0, **more}


def max_window(*window: Any) -> dict[str, Any]:
    return window_of(*window[:3], dilations=window[3] or 1, ceil_mode=window[4])


def mean_window(*window: Any) -> dict[str, Any]:
    ceil_mode, counts_padding, divisor = window[3:]
    require(divisor is None, "it has a divisor of its own")
    return window_of(
        *window[:3], ceil_mode=ceil_mode, exclusive=not counts_padding, pooling_type="avg"
    )


def adaptive_window(size: Any) -> dict[str, Any]:
    return {"kernel_size": size, "adaptive": True, "pooling_type": "avg"}


def register_pooling(rank: int) -> None:
    pool, indexed = f"pool{rank}d", f"max_pool{rank}d_with_index"

    @converts(f"max_{pool}_with_indices")
    def largest(g: Builder, x: Any, *window: Any) -> Any:
        if g.wants(1):
            return g.call(indexed, x, **max_window(*window))
        return (g.call(pool, x, **max_window(*window)),)

    @converts(f"max_{pool}_with_indices_backward")
    def largest_backward(g: Builder, grad: Any, x: Any, *rest: Any) -> Any:
        mask = g.typed(rest[-1], "int32")
        return g.call(f"{indexed}_grad", x, mask, grad, **max_window(*rest[:-1]))

    converts(f"avg_{pool}")(lambda g, x, *window: g.call(pool, x, **mean_window(*window)))
    converts(f"avg_{pool}_backward")(
        lambda g, grad, x, *window: g.call(f"{pool}_grad", x, None, grad, **mean_window(*window))
    )
    converts(f"_adaptive_avg_{pool}")(lambda g, x, size: g.call(pool, x, **adaptive_window(size)))
    converts(f"_adaptive_avg_{pool}_backward")(
        lambda g, grad, x: g.call(f"{pool}_grad", x, None, grad, **adaptive_window(grad.shape[2:]))
    )


register_pooling(2)
register_pooling(3)


def resampling(
    g: Builder, x: Any, size: Any, scales: Any, mode: str, corners: bool
) -> dict[str, Any]:
    attributes: dict[str, Any] = {"align_corners": corners, "align_mode": 0}
    attributes.update(zip(("out_d", "out_h", "out_w")[-len(size) :], size, strict=True))
    if scales is not None:
        # PyTorch copies an axis whose size stays, whatever its scale. A GPU's weighted modes
        # do so only if every size stays.
        stays = [old == new for old, new in zip(x.shape[2:], size, strict=True)]
        copies = all(stays) or "nearest" in mode or not g.node.meta["val"].is_cuda
        axes = zip(scales, stays, strict=True)
        attributes["scale"] = [1 if copies and same else scale for scale, same in axes]
    if mode == "nearest-exact":
        attributes["coordinate_mode"] = "half_pixel"
    return attributes


@converts("phi_kernels::resample")
def resample(g: Builder, x: Any, size: Any, scales: Any, mode: str, corners: bool) -> Any:
    op = f"{mode.removesuffix('-exact')}_interp"
    return g.call(op, x, **resampling(g, x, size, scales, mode, corners))


@converts("phi_kernels::resample_backward")
def resample_backward(g: Builder, grad: Any, x: Any, scales: Any, mode: str, corners: bool) -> Any:
    op = f"{mode.removesuffix('-exact')}_interp_grad"
    return g.call(op, x, grad, **resampling(g, x, grad.shape[2:], scales, mode, corners))


def reduce(op: str, g: Builder, x: Any, dims: Any, keeps_dims: bool, *_: Any) -> Any:
    return g.call(op, g.typed(x, g.dtype), axis=dims or [], keepdim=keeps_dims)


converts("sum.dim_IntList")(partial(reduce, "sum"))
converts("mean.dim")(partial(reduce, "mean"))
converts("amax")(partial(reduce, "amax"))
converts("amin")(partial(reduce, "amin"))
converts("sum.default")(lambda g, x, _: reduce("sum", g, x, None, False))
converts("mean.default")(lambda g, x, _: reduce("mean", g, x, None, False))


@converts("linalg_vector_norm")
def vector_norm(g: Builder, x: Any, order: float, dims: Any, keeps_dims: bool, _: Any) -> Any:
    require(order == 2, "its order is not 2")
    return g.sqrt(g.sum(g.square(g.widened(g.typed(x, g.dtype))), dims or [], None, keeps_dims))


@converts("var.correction", "var_mean.correction")
def variance(g: Builder, x: Any, dims: Any, correction: float | None, keeps_dims: bool) -> Any:
    x = g.widened(x)
    mean = g.mean(x, dims or [], True)
    count = math.prod(x.shape) // math.prod(mean.shape) - (1 if correction is None else correction)
    squares = g.sum(g.square(g.subtract(x, mean)), dims or [], None, keeps_dims)
    result = g.divide(squares, max(count, 0))
    has_mean = isinstance(g.node.meta["val"], tuple)
    return (result, g.shaped(mean, result.shape)) if has_mean else result


for _op in ("softmax", "log_softmax"):
    converts(f"_{_op}")(lambda g, x, dim, _, op=_op: g.call(op, g.typed(x, g.dtype), dim))
    converts(f"_{_op}_backward_data")(
        lambda g, grad, out, dim, _, op=_op: g.call(f"{op}_grad", out, grad, dim)
    )
