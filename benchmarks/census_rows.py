"""A call of PyTorch's as a row of the census: as in workloads/conv.csv, or as in layers.csv."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

Columns = tuple[tuple[str, object], ...]

MAX_ELEMENTS = 1 << 29
"""The GPU's batch is halved until no image has more, since a run holds several copies."""


@dataclass
class Call:
    name: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    result: Any

    def arguments(self, *names: str) -> dict[str, Any]:
        """Those that were given. `names` are in the function's order."""
        return dict(zip(names, self.args, strict=False)) | self.kwargs


def axes(x: Tensor, sizes: int | Sequence[int], added: int) -> str:
    """A 1-D layer is written as a 2-D one that is one row high."""
    each = [sizes] if isinstance(sizes, int) else list(sizes)
    each *= (x.ndim - 2) // len(each)
    return "x".join(map(str, [added, *each] if len(each) == 1 else each))


def batches(x: Tensor, y: Tensor) -> Columns:
    gpu_batch = 64 if math.prod(x.shape[2:]) <= 128 * 128 else 32
    while gpu_batch * max(x[0].numel(), y[0].numel()) > MAX_ELEMENTS:
        gpu_batch //= 2
    return ("gpu_batch", gpu_batch), ("cpu_batch", 4)


def conv_columns(call: Call) -> Columns | None:
    if not re.fullmatch("conv(_transpose)?[123]d", call.name):
        return None
    transposed = "transpose" in call.name
    tail = ("output_padding", "groups", "dilation") if transposed else ("dilation", "groups")
    given = call.arguments("input", "weight", "bias", "stride", "padding", *tail)
    x, taps, padding = given["input"], given["weight"].shape[2:], given.get("padding", 0)
    if isinstance(padding, str):
        padding = [each // 2 * (padding == "same") for each in taps]
    return (
        ("transposed", int(transposed)),
        *batches(x, call.result),
        ("in_channels", x.shape[1]),
        ("out_channels", call.result.shape[1]),
        ("input", axes(x, x.shape[2:], 1)),
        ("kernel", axes(x, taps, 1)),
        ("stride", axes(x, given.get("stride", 1), 1)),
        ("padding", axes(x, padding, 0)),
        ("dilation", axes(x, given.get("dilation", 1), 1)),
        ("groups", given.get("groups", 1)),
    )


def pool_setting(call: Call, x: Tensor) -> str:
    tail = ("dilation", "ceil_mode") if call.name.startswith("max") else ("ceil_mode",)
    given = call.arguments("input", "kernel_size", "stride", "padding", *tail)
    taps = given["kernel_size"]
    window = [(taps, 1), (given.get("stride") or taps, 1), (given.get("padding", 0), 0)]
    setting = "/".join(axes(x, *each) for each in window)
    return setting + "/ceil" * given.get("ceil_mode", False)


def image_op(call: Call, x: Tensor, y: Tensor) -> tuple[str, str, object] | None:
    """Its family, op and setting."""
    name = re.sub("[123]d$", "", call.name)
    size = axes(y, y.shape[2:], 1) if y.ndim > 2 else ""
    if name in ("batch_norm", "instance_norm"):
        return "norm", name, ""
    if name == "group_norm":
        return "norm", name, call.arguments("input", "num_groups")["num_groups"]
    if name in ("max_pool", "avg_pool"):
        return "pool", name, pool_setting(call, x)
    if name == "adaptive_avg_pool":
        return "pool", name, size
    if name == "mean" and x.ndim > 3 and y.numel() == math.prod(x.shape[:2]):
        return "pool", "adaptive_avg_pool", axes(x, 1, 1)
    if name == "interpolate" and x.ndim > 3:
        given = call.arguments("input", "size", "scale_factor", "mode", "align_corners")
        corners = "/corners" * bool(given.get("align_corners"))
        return "resample", given.get("mode", "nearest"), size + corners
    if name == "pixel_shuffle":
        return "resample", name, y.shape[2] // x.shape[2]
    if name == "pad" and x.ndim == 4 and x.shape[:2] == y.shape[:2] and x.shape != y.shape:
        given = call.arguments("input", "pad", "mode")
        borders = [*given["pad"], 0, 0][:4]
        return "move", f"{given.get('mode', 'constant')}_pad", "/".join(map(str, borders))
    if name in ("cat", "concat") and x.ndim > 3 and x.shape[1] != y.shape[1]:
        return "move", "concat", "/".join(str(part.shape[1]) for part in call.args[0][1:])
    return None


def layer_columns(call: Call) -> Columns | None:
    x, y = next(iter(call.args), None), call.result
    x = x[0] if isinstance(x, list | tuple) and x else x
    if not (isinstance(x, Tensor) and isinstance(y, Tensor) and x.ndim > 2 and x.numel() > 0):
        return None
    op: tuple[str, str, object] | None
    if call.name == "layer_norm":
        op, channels = ("norm", "layer_norm", ""), math.prod(call.args[1])
    elif call.name == "softmax":
        op, channels = ("reduce", "channel_softmax", ""), x.shape[call.arguments("x", "dim")["dim"]]
    else:
        op, channels = image_op(call, x, y) if x.shape[0] == 1 else None, 0
    if op is None or not x.is_floating_point():
        return None
    if channels:
        # Each line is a pixel's channels.
        x = y = x.reshape(1, channels, -1)
    return (
        *zip(("family", "op"), op, strict=False),
        *batches(x, y),
        ("channels", x.shape[1]),
        ("input", axes(x, x.shape[2:], 1)),
        ("setting", op[2]),
    )
