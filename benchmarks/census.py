"""Writes workloads/census_*.csv: every distinct convolution of the networks in census_networks.py.

Half of each task's networks are for tuning, and the other half only for reporting. A layer in both
halves goes to the first, so that the second has none that was tuned on.
"""

import csv
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from benchmarks.census_networks import Network, networks
from benchmarks.contests import WORKLOADS

Layer = tuple[tuple[str, object], ...]

MAX_ELEMENTS = 1 << 29
"""The GPU's batch is halved until no image has more, since a run holds several copies."""


def describe(
    transposed: bool, x: torch.Tensor, w: torch.Tensor, y: torch.Tensor, options: dict[str, Any]
) -> Layer:
    def axes(sizes: int | Sequence[int], added: int) -> str:
        """A 1-D layer is written as a 2-D one that is one row high."""
        each = [sizes] if isinstance(sizes, int) else list(sizes)
        each *= (x.ndim - 2) // len(each)
        return "x".join(map(str, [added, *each] if len(each) == 1 else each))

    padding = options.get("padding", 0)
    if isinstance(padding, str):
        padding = [taps // 2 * (padding == "same") for taps in w.shape[2:]]
    gpu_batch = 64 if math.prod(x.shape[2:]) <= 128 * 128 else 32
    while gpu_batch * max(x[0].numel(), y[0].numel()) > MAX_ELEMENTS:
        gpu_batch //= 2
    return (
        ("transposed", int(transposed)),
        ("gpu_batch", gpu_batch),
        ("cpu_batch", 4),
        ("in_channels", x.shape[1]),
        ("out_channels", y.shape[1]),
        ("input", axes(x.shape[2:], 1)),
        ("kernel", axes(w.shape[2:], 1)),
        ("stride", axes(options.get("stride", 1), 1)),
        ("padding", axes(padding, 0)),
        ("dilation", axes(options.get("dilation", 1), 1)),
        ("groups", options.get("groups", 1)),
    )


class Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.layers: list[Layer] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name.removeprefix("conv_transpose").removeprefix("conv") in ("1d", "2d", "3d"):
            transposed = "transpose" in name
            tail = (
                ("output_padding", "groups", "dilation") if transposed else ("dilation", "groups")
            )
            names = ("input", "weight", "bias", "stride", "padding", *tail)
            given = dict(zip(names, args, strict=False)) | (kwargs or {})
            self.layers.append(describe(transposed, given["input"], given["weight"], result, given))
        return result


def layers_of(network: Network) -> list[Layer]:
    with torch.device("meta"), torch.no_grad():
        run = network.build()
        with Recorder() as recorder:
            for shape in network.inputs:
                run(torch.empty(1, *shape))
    return recorder.layers


def main() -> None:
    by_task = defaultdict(list)
    for network in sorted(networks(), key=lambda each: zlib.crc32(each.name.encode())):
        by_task[network.task].append(network)
    seen: set[Layer] = set()
    for parity, half in enumerate(("tuning", "reported")):
        members = [network for group in by_task.values() for network in group[parity::2]]
        rows = []
        for network in members:
            fresh = [layer for layer in dict.fromkeys(layers_of(network)) if layer not in seen]
            seen.update(fresh)
            rows += [
                {"name": f"{network.name}_{index}", "family": network.task, **dict(layer)}
                for index, layer in enumerate(fresh)
            ]
        with (WORKLOADS / f"census_{half}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        print(f"{half}: {len(rows)} layers of {len(members)} networks")


if __name__ == "__main__":
    main()
