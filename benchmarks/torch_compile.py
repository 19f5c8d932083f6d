"""Times whole PyTorch models under our backend, beside eager PyTorch and torch.compile's own.

A training step is the forward pass, the backward pass and an update by SGD. A GPU trains under
autocast, infers with 16-bit weights, and is timed by replaying CUDA graphs and by the wall clock.
"""

import argparse
import copy
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from benchmarks.models import Model, add_choice, chosen
from benchmarks.timing import Clock, gpu_clock, median_seconds
from phi_kernels.torch import Backend

Step = Callable[[], torch.Tensor]

SMALLER_BATCHES = {"unet": 8, "deeplabv3": 8, "vae_decoder": 64}
"""What the batch is divided by, for the models whose images are large."""


def make_step(
    side: str, exact: torch.nn.Module, x: torch.Tensor, options: Any, *, learns: bool = True
) -> Step:
    dtype = getattr(torch, options.dtype)
    layout = torch.contiguous_format if options.channels_first else torch.channels_last
    style = {"dtype": dtype if options.inference else torch.float32, "memory_format": layout}
    network = copy.deepcopy(exact).to(**style).train(not options.inference)
    if x.is_floating_point():
        x = x.to(**style) if x.dim() == 4 else x.to(style["dtype"])
    ours = Backend(freeze=options.freeze, list_steps=options.steps)
    backend = ours if side == "ours" else side
    model = network if side == "eager" else torch.compile(network, backend=backend)
    # With a rate of 0, every step has the same numbers to work on.
    optimizer = torch.optim.SGD(network.parameters(), lr=0, foreach=True)

    def forward() -> torch.Tensor:
        is_mixed = dtype != style["dtype"]
        with torch.autocast(options.device, dtype, is_mixed, cache_enabled=False):
            return model(x)

    def train() -> torch.Tensor:
        result = forward()
        result.float().square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        return result.detach()

    return train if learns and not options.inference else torch.no_grad()(forward)


def wall_clock(step: Step, device: str) -> Clock:
    def seconds() -> float:
        step()
        times: list[float] = []
        while sum(times) < 0.5:
            getattr(torch, device).synchronize()
            start = time.perf_counter()
            step()
            getattr(torch, device).synchronize()
            times.append(time.perf_counter() - start)
        return statistics.median_low(times)

    return seconds


def peak_megabytes(step: Step) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def first_result(step: Step) -> torch.Tensor:
    torch.manual_seed(0)
    result = step().float()
    # The other models' processes share the GPU's memory.
    torch.cuda.empty_cache()
    return result


def checked_steps(name: str, model: Model, batch: int, options: Any) -> list[Step]:
    """Our result must be as close to eager float32's as eager's in the same dtype is."""
    exact = model.build(options.device)
    # A cumulative average would read its count on the host.
    for layer in exact.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.1
    x = model.example(batch, options.device)
    steps = {side: make_step(side, exact, x, options) for side in ("ours", *options.peers)}
    full = argparse.Namespace(**{**vars(options), "dtype": "float32"})
    result, *_ = map(first_result, steps.values())
    # These need no timing of cuDNN's kernels. They come last, since PyTorch keeps its first choice.
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):
        best, rounded = (
            first_result(make_step("eager", exact, x, each, learns=False))
            for each in (full, options)
        )
    eager, ours = ((each - best).norm() / best.norm() for each in (rounded, result))
    if not ours <= max(2 * eager, 1e-3):
        raise ValueError(f"{name} is off by {ours:.2g}, and eager PyTorch by {eager:.2g}")
    return list(steps.values())


def contest(name: str, batch: int, options: Any, compiled: Any, turn: Any) -> dict[str, float]:
    """Gives each peer's time over ours. Processes compile side by side, and time in turn."""
    model = options.models[name]
    on_gpu = options.device == "cuda"
    batch = max(batch // SMALLER_BATCHES.get(name, 1), 1)
    try:
        if on_gpu:
            torch.cuda.set_stream(torch.cuda.Stream())
            torch.backends.cudnn.benchmark = True
            model = replace(model, shape=(4, 64, 64)) if name == "vae_decoder" else model
        steps = checked_steps(name, model, batch, options)
    finally:
        compiled.wait()
    speedups = {}
    with turn:
        clocks: dict[str, Callable[[Step], Clock]] = {
            "wall clock": lambda step: wall_clock(step, options.device)
        }
        if on_gpu:
            clocks["replay"] = lambda step: gpu_clock([step])
            print(name, "peaks at", *(f"{peak_megabytes(step):.0f}" for step in steps), "MB")
        for method, clock in clocks.items():
            ours, *others = median_seconds([clock(step) for step in steps], options.rounds)
            cells = "".join(f"{other * 1e3:11.2f}{other / ours:6.2f}" for other in others)
            print(f"{name:24}{batch:6}  {method:12}{ours * 1e3:9.2f}{cells}", flush=True)
            for peer, other in zip(options.peers, others, strict=True):
                speedups[f"beside {peer}, by {method}"] = other / ours
        torch.cuda.empty_cache()
    return speedups


def parse_arguments() -> argparse.Namespace:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    add = parser.add_argument
    add_choice(parser)
    add("--device", choices=["cpu", "cuda"], default="cuda" if on_gpu else "cpu")
    add(
        "--dtype",
        choices=["float32", "bfloat16", "float16"],
        help="bfloat16 on a GPU, else float32",
    )
    add("--batch", type=int, help="128 on a GPU, else 16")
    add("--inference", action="store_true")
    add("--freeze", action="store_true", help="our option of that name")
    add("--channels-first", action="store_true")
    add("--peers", nargs="+", choices=["eager", "inductor"], default=["eager", "inductor"])
    add("--rounds", type=int, default=3)
    add("--steps", action="store_true", help="list our steps, with their times")
    options = parser.parse_args()
    if options.device == "cuda" and not on_gpu:
        parser.error("PyTorch finds no GPU")
    options.models = chosen(parser, options)
    options.dtype = options.dtype or ("bfloat16" if options.device == "cuda" else "float32")
    options.batch = options.batch or (128 if options.device == "cuda" else 16)
    return options


def main() -> None:
    options = parse_arguments()
    names = [name for name in options.models if options.pattern.search(name)]
    if not names:
        sys.exit(f"no model matches '{options.pattern.pattern}'")
    peers = "".join(f"{peer:>11}{'ratio':>6}" for peer in options.peers)
    print(f"{'ms':24}{'batch':>6}{'':14}{'ours':>9}{peers}", flush=True)
    together = len(names) if options.device == "cuda" else 1
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(len(os.sched_getaffinity(0)) // together + 1)
    processes = multiprocessing.get_context("spawn")
    with processes.Manager() as manager, processes.Pool(together, maxtasksperchild=1) as pool:
        shared = options.batch, options, manager.Barrier(together), manager.Lock()
        rows = pool.starmap(contest, [(name, *shared) for name in names], chunksize=1)
    for title in rows[0]:
        some = [row[title] for row in rows]
        print(f"{title}: {statistics.geometric_mean(some):.2f} (worst {min(some):.2f})")


if __name__ == "__main__":
    main()
