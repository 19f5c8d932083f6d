"""Times whole networks on a GPU beside torch.compile, in 16 bits, by replaying CUDA graphs."""

import argparse
import copy
import multiprocessing
import re
import statistics
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import phi_kernels as phi
from benchmarks.models import TUNING
from benchmarks.timing import make_clock, measure_limits, median_seconds
from benchmarks.torch_graph import translate

LARGE_BATCHES = {"unet": 16, "deeplabv3": 16, "vae_decoder": 2}
"""The other networks' is 128."""

CHAINS = {
    "relu(add(x0,x1))": 2,
    "add(multiply(x0,sigmoid(x1)),x2)": 3,
    "tanh(scale(abs(x0),2,1))": 1,
    "add(x0,x1);multiply(t0,t0);scale(t1,0.5,1);sqrt(t2);divide(t0,t3);relu(t4);"
    "subtract(t5,x2);clip(t6,-1,1)": 3,
}
"""With how many inputs each has."""


def time_chains(dtype: torch.dtype) -> None:
    torch.cuda.set_stream(torch.cuda.Stream())
    limits = measure_limits("cuda", dtype)
    for expression, count in CHAINS.items():
        inputs = [torch.randn(1 << 26, device="cuda", dtype=dtype) for _ in range(count)]
        calls = [partial(phi.elementwise_chain, inputs, expression)] * 4
        (seconds,) = median_seconds([make_clock("cuda", calls)], 5)
        limit = limits.seconds((count + 1) * inputs[0].nbytes, 0)
        print(f"{seconds / limit:.2f} times the limit in {dtype}: {expression}")


def contest(name: str, batch: int, options: argparse.Namespace, compiled: Any, turn: Any) -> float:
    """Gives torch.compile's time over ours. Processes compile side by side, and time in turn."""
    try:
        torch.cuda.set_stream(torch.cuda.Stream())
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        model = replace(TUNING[name], shape=(4, 64, 64)) if name == "vae_decoder" else TUNING[name]
        exact = model.build("cuda")
        style = {"dtype": getattr(torch, options.dtype), "memory_format": torch.channels_last}
        network = copy.deepcopy(exact).to(**style)
        x = torch.randn(batch, *model.shape, device="cuda").to(**style)
        ours, peer = phi.CompiledGraph(translate(network, x)), torch.compile(network)
        expected = exact(x.float())
        own_error, peer_error = (
            (torch.from_dlpack(run(x)) - expected).norm() / expected.norm() for run in (ours, peer)
        )
        if not own_error <= 2 * peer_error:
            raise ValueError(f"{name} is off by {own_error:.2g}, and the peer by {peer_error:.2g}")
        torch.cuda.synchronize()
    finally:
        compiled.wait()
    with turn:
        own, other = median_seconds(
            [make_clock("cuda", [partial(run, x)]) for run in (ours, peer)], 5
        )
        print(
            f"{name:24}{batch:6}{own * 1e3:10.3f}{other * 1e3:15.3f}{other / own:9.2f}", flush=True
        )
        if options.steps:
            plan = ours.plan(x)
            print(plan.describe(plan.time(x)), flush=True)
    return other / own


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev replay", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", type=re.compile, help="sought in names")
    parser.add_argument("--dtype", choices=["bfloat16", "float16"], default="bfloat16")
    parser.add_argument("--steps", action="store_true", help="list our steps, with their times")
    parser.add_argument("--chains", action="store_true", help="time elementwise chains instead")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    if options.chains:
        for dtype in (getattr(torch, options.dtype), torch.float32):
            time_chains(dtype)
        return
    names = [name for name in TUNING if options.pattern.search(name)]
    if not names:
        sys.exit(f"no network matches '{options.pattern.pattern}'")
    rows = [(name, batch) for name in names for batch in (1, LARGE_BATCHES.get(name, 128))]
    print(f"{'ms':24}{'batch':>6}{'ours':>10}{'torch.compile':>15}{'speedup':>9}", flush=True)
    processes = multiprocessing.get_context("spawn")
    with processes.Manager() as manager, processes.Pool(len(rows)) as pool:
        shared = options, manager.Barrier(len(rows)), manager.Lock()
        speedups = pool.starmap(contest, [(*row, *shared) for row in rows], chunksize=1)
    for title, some in (("batch 1", speedups[::2]), ("large batches", speedups[1::2])):
        print(f"{title}: {statistics.geometric_mean(some):.2f} (worst {min(some):.2f})")


if __name__ == "__main__":
    main()
