"""The rows of workloads/layers*.csv, forward and backward, beside PyTorch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
from torch import Tensor
from torch.nn import functional

import phi_kernels as phi
from benchmarks.contests import LAYOUTS, Calls, Contest, Row, size_in_bytes, sizes


@dataclass
class Layer:
    """One op on both sides. Its inputs are by our names."""

    op: str
    inputs: dict[str, Any]
    attributes: dict[str, Any]
    peer: Callable[..., Tensor]
    constants: dict[str, Tensor] = field(default_factory=dict)
    """More inputs of ours, which have no gradient."""


def norm_layer(row: Row, x: Tensor) -> Layer:
    channels = x.shape[1]
    # PyTorch's batch norm alone takes float32 parameters beside 16-bit data.
    dtype = torch.float32 if row["op"] == "batch_norm" else x.dtype
    scale, bias = (torch.randn(channels, device=x.device, dtype=dtype) for _ in range(2))
    inputs = {"x": x, "scale": scale, "bias": bias}
    if row["op"] == "batch_norm":
        mean, variance = torch.zeros_like(scale), torch.ones_like(scale)
        return Layer(
            "batch_norm",
            inputs,
            {},
            lambda x, *affine: functional.batch_norm(x, mean, variance, *affine, training=True),
            {"mean": mean, "variance": variance},
        )
    if row["op"] == "group_norm":
        groups = int(row["setting"])
        return Layer(
            "group_norm",
            inputs,
            {"groups": groups},
            lambda x, *affine: functional.group_norm(x, groups, *affine),
        )
    if row["op"] == "instance_norm":
        return Layer(
            "instance_norm",
            inputs,
            {},
            lambda x, *affine: functional.instance_norm(x, None, None, *affine),
        )
    inputs["x"] = x.movedim(1, -1)
    return Layer(
        "layer_norm",
        inputs,
        {"begin_norm_axis": -1},
        lambda x, *affine: functional.layer_norm(x, [channels], *affine),
    )


def pool_layer(row: Row, x: Tensor, trains: bool) -> Layer:
    rank = x.dim() - 2
    peer = getattr(functional, f"{row['op']}{rank}d")
    settings = row["setting"].split("/")
    window = [sizes(each) * (rank // len(sizes(each))) for each in settings[:3]]
    if row["op"] == "adaptive_avg_pool":
        attributes = {"kernel_size": window[0], "adaptive": True, "pooling_type": "avg"}
        return Layer(f"pool{rank}d", {"x": x}, attributes, lambda x: peer(x, *window))
    peer = partial(peer, ceil_mode="ceil" in settings)
    attributes = dict(zip(("kernel_size", "strides", "paddings"), window, strict=True))
    attributes["ceil_mode"] = "ceil" in settings
    op = f"pool{rank}d"
    if row["op"] == "avg_pool":
        attributes |= {"pooling_type": "avg", "exclusive": False}
    elif trains:
        op = f"max_{op}_with_index"
    return Layer(op, {"x": x}, attributes, lambda x: peer(x, *window))


def resampling_layer(row: Row, x: Tensor) -> Layer:
    op, settings = row["op"], row["setting"].split("/")
    size = sizes(settings[0])
    if op == "pixel_shuffle":
        return Layer(
            op, {"x": x}, {"upscale_factor": size[0]}, lambda x: functional.pixel_shuffle(x, *size)
        )
    if len(size) == 1:
        size = [side * size[0] for side in x.shape[2:]]
    corners = "corners" in settings
    attributes = dict(zip(("out_w", "out_h", "out_d"), reversed(size), strict=False))
    return Layer(
        f"{op}_interp",
        {"x": x},
        attributes | {"align_corners": corners, "align_mode": 0},
        partial(functional.interpolate, size=size, mode=op, align_corners=corners or None),
    )


def other_layer(row: Row, x: Tensor, layout: str) -> Layer:
    op = row["op"]
    if op == "channel_sum":
        return Layer("sum", {"x": x}, {"axis": [0, 2, 3]}, lambda x: x.sum([0, 2, 3]))
    if op == "channel_softmax":
        return Layer("softmax", {"x": x}, {"axis": 1}, lambda x: x.softmax(1))
    numbers = [int(each) for each in row["setting"].split("/") if each]
    if op == "concat":
        shapes = [(len(x), channels, *x.shape[2:]) for channels in numbers or [x.shape[1]]]
        parts = [x, *(laid_out(x.new_empty(shape).normal_(), layout) for shape in shapes)]
        return Layer(op, {"x": parts}, {"axis": 1}, lambda *x: torch.cat(x, 1))
    borders, mode = numbers * (4 // len(numbers)), op.removesuffix("_pad")
    return Layer(
        "pad3d",
        {"x": x},
        {"paddings": borders, "mode": mode},
        lambda x: functional.pad(x, borders, mode),
    )


def laid_out(x: Tensor, layout: str) -> Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if layout == "last" else x


def flat(values: Any) -> list[Any]:
    """The tensors among some that may be lists or missing."""
    lists = (each if isinstance(each, list) else [each] for each in values)
    return [tensor for each in lists for tensor in each if tensor is not None]


def reads(layer: Layer) -> int:
    """How often the data must be read: twice where a norm's statistics span more than a cache."""
    x = layer.inputs["x"]
    if layer.op not in ("batch_norm", "group_norm", "instance_norm"):
        return 1
    return 2 if size_in_bytes(x if layer.op == "batch_norm" else x[0]) > 25e6 else 1


def gradient_calls(
    layer: Layer, rival: Callable[..., Tensor], outputs: dict[str, Any], context: phi.Context
) -> Calls:
    leaves = [each.detach().requires_grad_() for each in flat(layer.inputs.values())]
    result = rival(*leaves)
    first = next(iter(outputs))
    grad = torch.randn_like(torch.from_dlpack(outputs[first]))
    # Each side gets the gradient in the layout of its own output.
    peer_grad = torch.empty_like(result).copy_(grad)
    known = layer.inputs | outputs | {f"{first}_grad": grad}
    op = f"{layer.op}_grad"
    inputs = [known.get(each.name) for each in phi._core.definition(op).inputs]

    def ours() -> tuple[Any, ...]:
        grads = phi.call(op, *inputs, **layer.attributes, context=context)
        return tuple(flat(grads if isinstance(grads, tuple) else [grads]))

    def peer() -> tuple[Tensor, ...]:
        grads = torch.autograd.grad(result, leaves, peer_grad, retain_graph=True)
        # Where PyTorch gives views, whichever op reads them next pays for the copy.
        is_view = layer.op in ("concat", "sum")
        return (
            tuple(
                torch.empty_like(leaf).copy_(each) for leaf, each in zip(leaves, grads, strict=True)
            )
            if is_view
            else grads
        )

    # On the GPU, PyTorch's batch norm rounds each product of its scale's gradient to 16 bits, and
    # its channels-last average pooling leaves the padding out of its gradient.
    def plainly() -> tuple[Tensor, ...]:
        wide = [leaf.detach().float().contiguous().requires_grad_() for leaf in leaves]
        return torch.autograd.grad(layer.peer(*wide), wide, grad.float().contiguous())

    read = [grad] * (2 * reads(layer) if layer.op.endswith(("norm", "softmax")) else 1)
    read += [torch.from_dlpack(outputs["mask"])] if "mask" in outputs else []
    return Calls(
        ours,
        peer,
        size_in_bytes(*read, *leaves),
        reference=plainly,
    )


def layer_calls(
    row: Row,
    layout: str,
    trains: bool,
    dtype: torch.dtype,
    device: str,
    compiles: bool,
    context: phi.Context,
) -> Calls:
    batch = int(row["cpu_batch" if device == "cpu" else "gpu_batch"])
    x = torch.randn(batch, int(row["channels"]), *sizes(row["input"]), dtype=dtype, device=device)
    x = laid_out(x, layout)
    if row["family"] == "pool":
        layer = pool_layer(row, x, trains)
    elif row["family"] == "resample":
        layer = resampling_layer(row, x)
    else:
        layer = norm_layer(row, x) if row["family"] == "norm" else other_layer(row, x, layout)
    names = [each.name for each in phi._core.definition(layer.op).outputs]
    rival = torch.compile(layer.peer, dynamic=False) if compiles else layer.peer

    def forward() -> dict[str, Any]:
        results = phi.call(
            layer.op, **layer.inputs, **layer.constants, **layer.attributes, context=context
        )
        return dict(zip(names, results if len(names) > 1 else [results], strict=True))

    if trains:
        return gradient_calls(layer, rival, forward(), context)
    tensors = flat(layer.inputs.values())
    moved = size_in_bytes(*tensors * reads(layer), layer.peer(*tensors))
    return Calls(lambda: forward()[names[0]], lambda: rival(*tensors), moved)


def layer_contests(
    rows: Iterable[Row], dtype: torch.dtype, device: str, compiles: bool = False
) -> Iterator[Contest]:
    if compiles:
        # Rows share their functions, and each gradient is taken many times.
        torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
        torch._functorch.config.donated_buffer = False
    for row in rows:
        for which in ("forward", "backward"):
            for layout in LAYOUTS:
                make = partial(
                    layer_calls, row, layout, which == "backward", dtype, device, compiles
                )
                yield Contest(
                    f"{row['op']}_{row['name']}", f"layer_{row['family']}/{which}/{layout}", make
                )
