"""The rows of workloads/*.csv, each as a call to this library and the same call to PyTorch."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import phi_kernels as phi

WORKLOADS = Path(__file__).parent / "workloads"
PASSES = ("forward", "input_grad", "filter_grad", "fused")
LAYOUTS = ("last", "first")

Row = dict[str, str]


@dataclass
class Calls:
    """Both sides on one set of operands. Each returns a tensor or a tuple of them."""

    ours: Callable[..., Any]
    """A convolution's also takes another `context`."""
    peer: Callable[[], Any]
    bytes_moved: int
    flops: float = 0
    rivals: Sequence[Callable[[], Any]] = ()
    """Other ways to the peer's result. The fastest of all counts as the peer."""
    reference: Callable[[], Any] | None = None
    """What our result is checked against, where the peer's own is too coarse."""


@dataclass
class Contest:
    name: str
    group: str
    """Contests of one group share a geometric mean."""
    make: Callable[[phi.Context], Calls]
    """Allocates a fresh set of operands."""


def read_rows(name: str) -> list[Row]:
    with (WORKLOADS / name).open(newline="") as file:
        return list(csv.DictReader(file))


def sizes(text: str) -> list[int]:
    return [int(size) for size in text.split("x")]


def size_in_bytes(*tensors: Tensor) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def conv_calls(
    row: Row,
    layout: str,
    which: str,
    dtype: torch.dtype,
    device: str,
    peer: str,
    context: phi.Context,
) -> Calls:
    rank = len(sizes(row["kernel"]))
    last = torch.channels_last if rank == 2 else torch.channels_last_3d
    order = last if layout == "last" else torch.contiguous_format

    def draw(*shape: int) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=device, memory_format=order).normal_()

    transposed = row["transposed"] == "1"
    groups, inputs, outputs = (int(row[key]) for key in ("groups", "in_channels", "out_channels"))
    x = draw(
        int(row["cpu_batch" if device == "cpu" else "gpu_batch"]), inputs, *sizes(row["input"])
    )
    channels = (inputs, outputs // groups) if transposed else (outputs, inputs // groups)
    w = draw(*channels, *sizes(row["kernel"])).mul_(1 / 16)
    stride, padding, dilation = (sizes(row[key]) for key in ("stride", "padding", "dilation"))
    geometry = (stride, padding, dilation, transposed, [0] * rank, groups)
    attributes: dict[str, Any] = {
        "strides": stride,
        "paddings": padding,
        "dilations": dilation,
        "groups": groups,
    }
    call = partial(phi.call, context=context, **attributes)
    op = f"conv{rank}d" + ("_transpose" if transposed else "")
    y = draw(*torch.convolution(x.to("meta"), w.to("meta"), None, *geometry).shape)
    moved, flops = (
        size_in_bytes(x, w, y),
        2.0 * (x if transposed else y).numel() * math.prod(w.shape[1:]),
    )

    if which == "fused":
        bias = torch.randn(outputs, dtype=dtype, device=device)
        return Calls(
            partial(call, f"fused_{op}_add_act", x, w, bias, y),
            lambda: torch.convolution(x, w, bias, *geometry).add_(y).relu_(),
            moved + size_in_bytes(y),
            flops,
        )
    if which == "forward":
        calls = Calls(
            partial(call, op, x, w), lambda: torch.convolution(x, w, None, *geometry), moved, flops
        )
    else:
        index = 0 if which == "input_grad" else 1
        out = (None, phi.SKIP) if index == 0 else (phi.SKIP, None)
        mask = [index == 0, index == 1, False]
        calls = Calls(
            lambda **options: call(f"{op}_grad", x, w, y, out=out, **options)[index],
            lambda: torch.ops.aten.convolution_backward(y, x, w, None, *geometry, mask)[index],
            moved,
            flops,
        )
    if peer == "paddle":
        from benchmarks.paddle_peer import paddle_call  # The other peer does not need Paddle.

        calls.peer = paddle_call(op, which, layout, attributes, x, w, y)
    return calls


def conv_contests(
    rows: Iterable[Row], dtype: torch.dtype, device: str, peer: str, batch: int | None
) -> Iterator[Contest]:
    for row in rows:
        if batch is not None:
            row["cpu_batch"] = row["gpu_batch"] = str(batch)
        for which in PASSES:
            for layout in LAYOUTS:
                if which != "fused" or (row["family"] == "dense" and peer == "torch"):
                    make = partial(conv_calls, row, layout, which, dtype, device, peer)
                    yield Contest(row["name"], f"{row['family']}/{which}/{layout}", make)


def elementwise_inputs(row: Row, device: str) -> list[Tensor]:
    def draw(shape: list[int], dtype: str, offset: int = 0) -> Tensor:
        flat = torch.empty(math.prod(shape) + offset, dtype=getattr(torch, dtype), device=device)
        return flat.uniform_(-2, 2)[offset:].view(shape)

    inputs = [draw(sizes(row["x_shape"]), row["x_dtype"])]
    if row["y_shape"]:
        y = draw(sizes(row["y_shape"]), row["y_dtype"], offset=int(row["y_view"] == "offset_1"))
        inputs.append(y.mT if row["y_view"] == "transposed" else y)
    return [inputs[0] > 0, *inputs] if row["op"] == "where" else inputs


PEER_OPS: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "greater_than": torch.gt,
    "where": torch.where,
    "gelu": torch.ops.aten.gelu.out,
    "cast": lambda x, out: out.copy_(x),
}


def elementwise_calls(row: Row, device: str, context: phi.Context) -> Calls:
    op, inputs = row["op"], elementwise_inputs(row, device)
    attributes: dict[str, Any] = {"dtype": row["y_dtype"]} if op == "cast" else {}
    ours = torch.from_dlpack(phi.call(op, *inputs, context=context, **attributes)).zero_()
    theirs = torch.zeros_like(ours)
    return Calls(
        lambda: phi.call(op, *inputs, out=ours, context=context, **attributes),
        lambda: PEER_OPS[op](*inputs, out=theirs),
        size_in_bytes(*inputs, ours),
    )


def multiply_grad_calls(row: Row, device: str, context: phi.Context) -> Calls:
    x, y = elementwise_inputs(row, device)
    grad = (x * y).uniform_(-1, 1)
    return Calls(
        lambda: phi.call("multiply_grad", x, y, grad, context=context),
        lambda: ((grad * y).sum_to_size(x.shape), (grad * x).sum_to_size(y.shape)),
        size_in_bytes(x, y, grad, x, y),
    )


def elementwise_contests(device: str) -> Iterator[Contest]:
    for group in "elementwise", "elementwise_more":
        for row in read_rows(f"{group}.csv"):
            yield Contest(row["name"], group, partial(elementwise_calls, row, device))
            if row["op"] == "multiply":
                yield Contest(
                    row["name"], "elementwise_grad", partial(multiply_grad_calls, row, device)
                )
