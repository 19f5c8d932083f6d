"""phi kernels as torch.autograd.Functions that can be differentiated twice."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

import phi_kernels as phi

Attributes = dict[str, Any]


def call(
    op: str, *tensors: Tensor | None, wanted: tuple[bool, ...] = (True,), **attributes: Any
) -> tuple[Any, ...]:
    """The op's outputs, with None for those that are not wanted."""
    results = phi.call(
        op, *tensors, out=[None if each else phi.SKIP for each in wanted], **attributes
    )
    return tuple(
        None if each is None else torch.from_dlpack(each)
        for each in (results if len(wanted) > 1 else [results])
    )


class Binary(Function):
    """Any convolution, add, subtract or multiply."""

    @staticmethod
    def forward(ctx: Any, op: str, attributes: Attributes, x: Tensor, y: Tensor) -> Tensor:
        ctx.op, ctx.attributes = op, attributes
        ctx.save_for_backward(x, y)
        return call(op, x, y, **attributes)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return (
            None,
            None,
            *BinaryGrad.apply(
                ctx.op, ctx.attributes, ctx.needs_input_grad[2:], *ctx.saved_tensors, grad
            ),
        )


class BinaryGrad(Function):
    @staticmethod
    def forward(
        ctx: Any,
        op: str,
        attributes: Attributes,
        wanted: tuple[bool, ...],
        x: Tensor,
        y: Tensor,
        grad: Tensor,
    ) -> tuple[Tensor | None, ...]:
        ctx.op, ctx.attributes = op, attributes
        ctx.save_for_backward(x, y, grad)
        ctx.set_materialize_grads(False)
        return call(f"{op}_grad", x, y, grad, wanted=wanted, **attributes)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        x, y, grad = ctx.saved_tensors
        op = f"{ctx.op}_double_grad"
        if ctx.op in ("add", "subtract"):
            return None, None, None, None, None, *call(op, y, grad, *tangents, **ctx.attributes)
        return (
            None,
            None,
            None,
            *call(op, x, y, grad, *tangents, wanted=ctx.needs_input_grad[3:], **ctx.attributes),
        )


class Tanh(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        (out,) = call("tanh", x)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (out,) = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return call("tanh_grad", out, grad)[0]
        # The same gradient, from ops that have a gradient of their own.
        return binary("subtract", grad, binary("multiply", grad, binary("multiply", out, out)))


def binary(op: str, x: Tensor, y: Tensor, **attributes: Any) -> Tensor:
    return Binary.apply(op, attributes, x, y)


def tanh(x: Tensor) -> Tensor:
    return Tanh.apply(x)
