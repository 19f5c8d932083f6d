"""Keeps `interpolate` one op. PyTorch's tracing would spell it out as gathers and arithmetic."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import functional

_MODES = ("nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic")


def _eager(x: Tensor, size: Any, scales: Any, mode: str, corners: bool) -> Tensor:
    size = size if scales is None else None
    return functional.interpolate(x, size, scales, mode, corners or None)


def _result_like(x: Tensor, size: Any, *_: Any) -> Tensor:
    memory_format = torch._prims_common.suggest_memory_format(x)
    return torch.empty(
        (*x.shape[:2], *size), dtype=x.dtype, device=x.device, memory_format=memory_format
    )


# The two bodies run only where the backend leaves a call to PyTorch.
@torch.library.custom_op("phi_kernels::resample", mutates_args=())
def _resample(
    x: Tensor, size: list[int], scales: list[float] | None, mode: str, corners: bool
) -> Tensor:
    return _result_like(x, size).copy_(_eager(x, size, scales, mode, corners))


@torch.library.custom_op("phi_kernels::resample_backward", mutates_args=())
def _resample_backward(
    grad: Tensor, x: Tensor, scales: list[float] | None, mode: str, corners: bool
) -> Tensor:
    rank = x.dim() - 2
    name = "_upsample_nearest_exact" if mode == "nearest-exact" else f"upsample_{mode}"
    flags = () if mode.startswith("nearest") else (corners,)
    op = getattr(torch.ops.aten, f"{name}{rank}d_backward")
    return torch.empty_like(x).copy_(op(grad, grad.shape[2:], x.shape, *flags, *(scales or ())))


def _remember(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.shape, ctx.attributes = inputs[0].shape, inputs[2:]


def _backward(ctx: Any, grad: Tensor) -> Any:
    # Only the shape of x is read, so x need not be kept.
    order = (0, *range(2, grad.dim()), 1)
    blank = torch.empty_permuted(ctx.shape, order, dtype=grad.dtype, device=grad.device)
    return _resample_backward(grad, blank, *ctx.attributes), None, None, None, None


_resample.register_fake(_result_like)
_resample_backward.register_fake(lambda grad, x, *_: torch.empty_like(x))
_resample.register_autograd(_backward, setup_context=_remember)


def _interpolate(
    dtype: torch.dtype,
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Takes the result's dtype and then interpolate's arguments, which tracing has checked."""
    rank = input.dim() - 2

    def for_each_axis(given: Any) -> list[Any]:
        return list(given) if isinstance(given, list | tuple) else [given] * rank

    given = for_each_axis(scale_factor if size is None else size)
    kinds = (int, float) if size is None else (int, torch.SymInt)
    if antialias or mode not in _MODES or not all(isinstance(each, kinds) for each in given):
        return functional.interpolate(
            input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
        )
    scales = None
    if size is None:
        scales = None if recompute_scale_factor else [float(each) for each in given]
        given = [
            old * int(scale) if scale == int(scale) else torch.sym_int(old * scale)
            for old, scale in zip(input.shape[2:], given, strict=True)
        ]
    return _resample(input.to(dtype), given, scales, mode, bool(align_corners))


def keep_whole(module: GraphModule) -> None:
    """Rewrites a graph that Dynamo captured, and those inside it."""
    for each in module.modules():
        if not isinstance(each, GraphModule):
            continue
        for node in each.graph.find_nodes(op="call_function", target=functional.interpolate):
            # Under autocast, it may not be the input's.
            dtype = getattr(node.meta.get("example_value"), "dtype", None)
            if dtype is not None and dtype.is_floating_point:
                node.target, node.args = _interpolate, (dtype, *node.args)
        each.recompile()
