"""The norms and their gradients."""

import math
from typing import Any

from phi_kernels.torch._converter import Builder, converts


@converts("_native_batch_norm_legit_functional")
def batch_norm(g: Builder, x: Any, scale: Any, bias: Any, *rest: Any) -> Any:
    mean, variance, trains, momentum, epsilon = rest
    out, new_mean, new_variance, *saved, _ = g.batch_norm(
        *(x, mean, variance, scale, bias),
        is_test=not trains,
        momentum=1 - momentum,
        epsilon=epsilon,
        unbiased_variance=mean is not None,
    )
    return out, *(saved if trains else (None, None)), new_mean, new_variance


@converts("_native_batch_norm_legit.no_stats")
def batch_norm_alone(g: Builder, x: Any, scale: Any, bias: Any, *rest: Any) -> Any:
    return batch_norm(g, x, scale, bias, None, None, *rest)


@converts("_native_batch_norm_legit_no_training")
def batch_norm_inference(g: Builder, *arguments: Any) -> Any:
    return batch_norm(g, *arguments[:5], False, *arguments[5:])


def bias_like(g: Builder, scale: Any) -> Any:
    """A gradient reads nothing of the bias, but gives one only for a bias that it is given."""
    return scale if g.wants(2) else None


@converts("native_batch_norm_backward")
def batch_norm_backward(g: Builder, grad: Any, x: Any, scale: Any, *rest: Any) -> Any:
    mean, variance, saved_mean, saved_inverse, trains, epsilon, _ = rest
    given = (None, None, saved_mean, saved_inverse) if trains else (mean, variance, None, None)
    return g.batch_norm_grad(
        x, scale, bias_like(g, scale), *given, None, grad, is_test=not trains, epsilon=epsilon
    )


def spread_of(g: Builder, variance: Any, epsilon: float) -> Any:
    """PyTorch's result is the inverse deviation. If only our gradient reads it, it is not made."""
    return variance if g.node.meta.get("phi_has_variance") else g.rsqrt(g.add(variance, epsilon))


def variance_of(g: Builder, spread: Any) -> tuple[Any, float]:
    """Any epsilon gives the same gradient, but only the forward op's lets the two be fused."""
    epsilon = g.node.meta.get("phi_epsilon", 0.0)
    if g.node.meta.get("phi_has_variance"):
        return spread, epsilon
    return g.subtract(g.reciprocal(g.square(g.widened(spread))), epsilon), epsilon


@converts("native_group_norm")
def group_norm(g: Builder, x: Any, scale: Any, bias: Any, *rest: Any) -> Any:
    groups, epsilon = rest[-2:]
    out, mean, variance = g.group_norm(x, scale, bias, epsilon, groups)
    return out, mean, spread_of(g, variance, epsilon)


@converts("native_group_norm_backward")
def group_norm_backward(g: Builder, grad: Any, x: Any, mean: Any, spread: Any, *rest: Any) -> Any:
    scale, *_, groups, _ = rest
    variance, epsilon = variance_of(g, spread)
    return g.group_norm_grad(
        x, scale, bias_like(g, scale), None, mean, variance, grad, epsilon, groups
    )


@converts("native_layer_norm")
def layer_norm(g: Builder, x: Any, row: list[int], scale: Any, bias: Any, epsilon: float) -> Any:
    flat = (math.prod(row),)
    axis = len(x.shape) - len(row)
    out, mean, variance = g.layer_norm(
        x, g.shaped(scale, flat), g.shaped(bias, flat), epsilon, axis
    )
    kept = x.shape[:axis] + (1,) * len(row)
    return out, g.shaped(mean, kept), g.shaped(spread_of(g, variance, epsilon), kept)


@converts("native_layer_norm_backward")
def layer_norm_backward(g: Builder, grad: Any, x: Any, row: list[int], *rest: Any) -> Any:
    mean, spread, scale, bias, _ = rest
    variance, epsilon = variance_of(g, spread)
    flat = (math.prod(row),)
    axis = len(x.shape) - len(row)
    x_grad, *others = g.layer_norm_grad(
        x,
        *(g.shaped(each, flat) for each in (scale, bias)),
        *(g.shaped(each, x.shape[:axis]) for each in (mean, variance)),
        *(grad, epsilon, axis),
    )
    return x_grad, *(g.shaped(each, tuple(row)) for each in others)
