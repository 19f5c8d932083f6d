"""Arithmetic, comparisons and activations, with their gradients."""

import math
from functools import partial
from typing import Any

from phi_kernels._core import Value
from phi_kernels.torch._converter import Builder, converts, require


def promoted(g: Builder, op: str, *operands: Any, **attributes: Any) -> Any:
    """Operands of mixed dtypes meet at full width, as in PyTorch's kernels."""
    if any(isinstance(each, Value) and each.dtype != g.dtype for each in operands):
        require("float" in g.dtype, "it mixes integer dtypes")
        wide = "float64" if g.dtype == "float64" else "float32"
        operands = tuple(g.typed(each, wide) for each in operands)
    return g.call(op, *operands, **attributes)


def plain(op: str, g: Builder, *operands: Any) -> Any:
    return promoted(g, op, *operands)


def scaled_sum(op: str, g: Builder, x: Any, y: Any, alpha: float) -> Any:
    if alpha != 1:
        y = promoted(g, "multiply", y, alpha) if isinstance(y, Value) else y * alpha
    return promoted(g, op, x, y)


def compare(op: str, g: Builder, x: Any, y: Any) -> Any:
    require(not isinstance(y, Value) or x.dtype == y.dtype, "it compares two dtypes")
    return g.call(op, x, y)


def slope(op: str, g: Builder, grad: Any, point: Any) -> Any:
    return promoted(g, op, point, grad)


for _op in (
    *("abs", "ceil", "cos", "erf", "exp", "expm1", "floor", "hardswish", "log", "log1p", "mish"),
    *("reciprocal", "relu", "rsqrt", "sigmoid", "silu", "sin", "sqrt", "tanh"),
    *("maximum", "minimum"),
):
    converts(f"{_op}.default")(partial(plain, _op))
for _op in ("hardswish", "mish", "sigmoid", "tanh"):
    converts(f"{_op}_backward")(partial(slope, f"{_op}_grad"))
for _name, _op in {
    **{"eq": "equal", "ge": "greater_equal", "gt": "greater_than", "le": "less_equal"},
    **{"lt": "less_than", "ne": "not_equal", "logical_and": "logical_and"},
}.items():
    converts(_name)(partial(compare, _op))

converts("add.Tensor", "add.Scalar")(partial(scaled_sum, "add"))
converts("sub.Tensor", "sub.Scalar")(partial(scaled_sum, "subtract"))
converts("rsub")(lambda g, x, y, alpha: scaled_sum("subtract", g, y, x, alpha))
converts("mul.Tensor", "mul.Scalar")(partial(plain, "multiply"))
converts("div.Tensor", "div.Scalar")(partial(plain, "divide"))
converts("neg")(lambda g, x: g.multiply(x, -1))
converts("sgn", "sign")(partial(plain, "sign"))
converts("pow.Tensor_Tensor")(partial(plain, "elementwise_pow"))

converts("gelu")(lambda g, x, form: g.gelu(x, form == "tanh"))
converts("gelu_backward")(lambda g, grad, x, form: g.gelu_grad(x, grad, form == "tanh"))
converts("leaky_relu")(lambda g, x, leak: g.leaky_relu(x, leak))
converts("leaky_relu_backward")(lambda g, grad, x, leak, _: g.leaky_relu_grad(x, grad, leak))
converts("softplus")(lambda g, x, *limits: g.softplus(x, *limits))
converts("softplus_backward")(lambda g, grad, x, *limits: g.softplus_grad(x, grad, *limits))
converts("hardsigmoid")(lambda g, x: g.hardsigmoid(x, 1 / 6))
converts("hardsigmoid_backward")(lambda g, grad, x: g.divide(g.clip_grad(x, grad, -3, 3), 6))
# The gradient reads no `out`.
converts("silu_backward")(lambda g, grad, x: g.silu_grad(x, x, grad))


@converts("addcmul")
def addcmul(g: Builder, x: Any, first: Any, second: Any, factor: float) -> Any:
    return scaled_sum("add", g, x, promoted(g, "multiply", first, second), factor)


@converts("pow.Tensor_Scalar")
def power(g: Builder, x: Any, exponent: float) -> Any:
    x = g.typed(x, g.dtype)
    if exponent in (1, 3):
        return x if exponent == 1 else g.multiply(g.square(x), x)
    op = {-1: "reciprocal", -0.5: "rsqrt", 0.5: "sqrt", 2: "square"}.get(exponent)
    return g.call(op, x) if op else g.pow(x, exponent)


@converts("clamp.default", "clamp_min.default", "hardtanh")
def clamp(g: Builder, x: Any, low: float | None, high: float | None = None) -> Any:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    require(low <= high, "its bounds are out of order")
    return promoted(g, "clip", x, min=low, max=high)


converts("clamp_max.default")(lambda g, x, high: clamp(g, x, None, high))


@converts("hardtanh_backward")
def hardtanh_backward(g: Builder, grad: Any, x: Any, low: float, high: float) -> Any:
    return g.relu6_grad(x, grad) if (low, high) == (0, 6) else g.clip_grad(x, grad, low, high)


@converts("threshold_backward")
def threshold_backward(g: Builder, grad: Any, x: Any, threshold: float) -> Any:
    require(threshold == 0, "its threshold is not 0")
    return slope("relu_grad", g, grad, x)


@converts("elu")
def elu(g: Builder, x: Any, alpha: float, scale: float, input_scale: float) -> Any:
    require(scale == input_scale == 1, "it has a scale")
    return g.elu(x, alpha)


@converts("elu_backward")
def elu_backward(g: Builder, grad: Any, alpha: float, *rest: Any) -> Any:
    scale, input_scale, is_result, x = rest
    require(scale == input_scale == 1, "it has a scale")
    if is_result:
        return g.where(g.greater_than(x, 0), grad, g.multiply(grad, g.add(x, alpha)))
    return g.elu_grad(x, g.elu(x, alpha), grad, alpha)


@converts("_prelu_kernel")
def prelu(g: Builder, x: Any, leak: Any) -> Any:
    return g.add(g.relu(x), g.multiply(g.minimum(x, 0), leak))


@converts("_prelu_kernel_backward")
def prelu_backward(g: Builder, grad: Any, x: Any, leak: Any) -> Any:
    return (
        g.where(g.greater_than(x, 0), grad, g.multiply(grad, leak)),
        g.multiply(grad, g.minimum(x, 0)),
    )


@converts("where.self")
def where(g: Builder, condition: Any, x: Any, y: Any) -> Any:
    return g.where(condition, g.typed(x, g.dtype), g.typed(y, g.dtype))


@converts("masked_fill.Scalar")
def masked_fill(g: Builder, x: Any, mask: Any, value: float) -> Any:
    if value != 0 or mask.shape == g.shape or x.shape != g.shape:
        return g.where(mask, float(value), x)
    # A chain reads no bools, but it has this choice between x and 0.
    return g.relu_grad(g.expand(g.cast(g.logical_not(mask), x.dtype), x.shape), x)


@converts("native_dropout_backward")
def dropout_backward(g: Builder, grad: Any, mask: Any, scale: float) -> Any:
    return g.multiply(g.multiply(grad, g.typed(mask, g.dtype)), scale)
