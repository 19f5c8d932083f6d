"""Times the workloads beside PyTorch or Paddle, after checking that the results agree."""

import argparse
import csv
import random
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch

import phi_kernels as phi
from benchmarks.contests import Calls, Contest, conv_contests, elementwise_contests, read_rows
from benchmarks.layer_contests import layer_contests
from benchmarks.random_layers import random_rows
from benchmarks.timing import Limits, make_clock, measure_limits, median_seconds
from benchmarks.transformer_contests import transformer_contests

ROTATION_BYTES = 256 << 20
"""GPU runs rotate over this many bytes of operands, several times the size of L2."""

RELATIVE_ERRORS = {
    torch.float32: 2e-4,
    torch.float16: 3e-3,
    torch.bfloat16: 2e-2,
    torch.int8: 2e-2,
    torch.bool: 0,
}
"""Between the two sides, so each bound has room for PyTorch's error too."""


@dataclass
class Result:
    group: str
    name: str
    ours_us: float
    peer_us: float
    limit_us: float
    first_call_us: float
    """Ours, with its planning, until the result is there."""
    regret: float
    """Our time over that of the kernel that tuning finds; 1 unless it is asked for."""

    @property
    def speedup(self) -> float:
        return self.peer_us / self.ours_us


def check_agreement(label: str, calls: Calls, allow_tf32: bool) -> None:
    results = calls.ours(), (calls.reference or calls.peer)()
    ours, theirs = (each if isinstance(each, tuple) else (each,) for each in results)
    for result, expected in zip(map(torch.from_dlpack, ours), theirs, strict=True):
        finite = expected.float().nan_to_num(0, 0, 0)
        error = (result.float() - expected.float()).where(
            expected.isfinite(), 0
        ).norm() / finite.norm().clamp(min=torch.finfo().tiny)
        coarser = min(expected.dtype, result.dtype, key=lambda dtype: dtype.itemsize)
        if not error <= max(RELATIVE_ERRORS[coarser], 3e-3 * allow_tf32):
            sys.exit(f"{label}: the results differ by {error:.2g} (relative L2)")


def run_contest(
    contest: Contest,
    new_context: Callable[..., phi.Context],
    limits: Limits,
    options: argparse.Namespace,
) -> Result:
    context = new_context()
    sets = [contest.make(context)]
    context.synchronize()
    start = time.perf_counter()
    sets[0].ours()
    context.synchronize()
    first_call = time.perf_counter() - start
    check_agreement(f"{contest.group}/{contest.name}", sets[0], options.tf32)
    if options.device == "cuda":
        count = min(max(ROTATION_BYTES // sets[0].bytes_moved + 1, 4), 512)
        sets += [contest.make(context) for _ in range(count - 1)]
    sides = [*zip(*([calls.ours, calls.peer, *calls.rivals] for calls in sets), strict=True)]
    if options.regret:
        tuning = new_context(tuning=True)
        sides.append(tuple(partial(calls.ours, context=tuning) for calls in sets))
    clocks = [make_clock(options.device, side) for side in sides]
    if options.device == "cuda":
        # A capture empties PyTorch's cache, after which memory is slower for some milliseconds.
        time.sleep(0.05)
    ours, *peers = median_seconds(clocks, options.rounds)
    best = min(ours, peers.pop()) if options.regret else ours
    limit = limits.seconds(sets[0].bytes_moved, sets[0].flops)
    return Result(
        contest.group,
        contest.name,
        ours * 1e6,
        min(peers) * 1e6,
        limit * 1e6,
        first_call * 1e6,
        ours / best,
    )


def print_summary(results: list[Result], options: argparse.Namespace) -> None:
    groups = defaultdict(list)
    for result in results:
        # A sample has too few rows for each family.
        groups[result.group.partition("/")[2] if options.sample else result.group].append(result)
    print(f"\n{'geometric means':38}{'rows':>5}{'speedup':>9}{'worst':>7}{'x limit':>9}")
    for group, rows in [*sorted(groups.items()), ("all", results)]:
        speedups = [row.speedup for row in rows]
        distance = statistics.geometric_mean(row.ours_us / row.limit_us for row in rows)
        print(
            f"{group:38}{len(rows):5}{statistics.geometric_mean(speedups):9.2f}{min(speedups):7.2f}{distance:9.2f}"
        )
    first_call_us = statistics.median(row.first_call_us for row in results)
    print(f"our first call takes {first_call_us:.0f} us (median)")
    losses = sorted((row for row in results if row.speedup < 0.9), key=lambda row: row.speedup)
    print(f"{len(losses)} rows ({len(losses) / len(results):.1%}) are under 0.9")
    for row in losses[:10]:
        print(f"  {row.speedup:.2f} {row.group}/{row.name}")
    if options.regret:
        regrets = [row.regret for row in results]
        print(f"our choice's regret is {statistics.mean(regrets):.3f} (worst {max(regrets):.2f})")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    parser.add_argument(
        "pattern",
        nargs="?",
        default="",
        type=re.compile,
        help="a regular expression, sought in group/name",
    )
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument(
        "--dtype",
        choices=["float32", "float16", "bfloat16"],
        help="of all but the elementwise rows (default: float32 on the CPU, else bfloat16)",
    )
    parser.add_argument(
        "--layers",
        default="conv.csv",
        help="the convolutions: a file of benchmarks/workloads, or an absolute path",
    )
    parser.add_argument(
        "--census",
        choices=["tuning", "reported"],
        help="time a sample of that half's convolutions, and give the regret of our choice",
    )
    parser.add_argument(
        "--cliffs", action="store_true", help="the same, on random shapes far from the census"
    )
    parser.add_argument(
        "--between",
        choices=["tuning", "reported"],
        help="time a sample of that half's layers between convolutions",
    )
    parser.add_argument(
        "--sample", type=int, help="so many random rows (default: all, or 100 with any of those)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--batch", type=int, help="of every convolution, in place of its row's")
    parser.add_argument(
        "--peer",
        choices=["torch", "paddle"],
        default="torch",
        help="Paddle runs float32 convolutions on the CPU; OMP_NUM_THREADS sets its threads",
    )
    parser.add_argument(
        "--compile", action="store_true", help="the peer of the layers between is torch.compile"
    )
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="turn this library's tuning on")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 on both sides")
    parser.add_argument("--csv", type=Path, help="also write the rows to this file")
    options = parser.parse_args()
    options.regret = options.census is not None or options.cliffs
    if options.census:
        options.layers = f"census_{options.census}.csv"
    if options.regret or options.between:
        options.sample = options.sample or 100
    if options.between and (options.regret or options.peer == "paddle"):
        parser.error("--between takes no --census, --cliffs or --peer paddle")
    if options.peer == "paddle" and (options.device != "cpu" or options.dtype):
        parser.error("--peer paddle needs --device cpu, and takes no --dtype")
    return options


def chosen_contests(options: argparse.Namespace, dtype: torch.dtype) -> Iterator[Contest]:
    device = options.device
    if options.between:
        layers = read_rows(f"layers_{options.between}.csv")
        yield from layer_contests(layers, dtype, device, options.compile)
        return
    rows = (
        random_rows(options.seed, options.sample) if options.cliffs else read_rows(options.layers)
    )
    yield from conv_contests(rows, dtype, device, options.peer, options.batch)
    if options.peer == "torch" and not options.regret:
        yield from elementwise_contests(device)
        yield from layer_contests(read_rows("layers.csv"), dtype, device, options.compile)
        yield from transformer_contests(dtype, device, options.layers)


def main() -> None:
    options = parse_options()
    device = options.device
    dtype = getattr(torch, options.dtype or ("float32" if device == "cpu" else "bfloat16"))
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = options.tf32
    if device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())
    stream = torch.cuda.current_stream().cuda_stream if device == "cuda" else 0
    new_context = partial(
        phi.Context,
        stream=stream,
        threads=options.threads,
        tuning=options.tuning,
        allow_tf32=options.tf32,
    )

    contests = [
        each
        for each in chosen_contests(options, dtype)
        if options.pattern.search(f"{each.group}/{each.name}")
    ]
    if not contests:
        sys.exit(f"no row matches '{options.pattern.pattern}'")
    if options.sample:
        contests = random.Random(options.seed).sample(contests, min(options.sample, len(contests)))
    limits = measure_limits(device, dtype)
    where = f"{options.threads} CPU threads" if device == "cpu" else torch.cuda.get_device_name()
    print(
        f"{where}, PyTorch {torch.__version__}: the limits are "
        f"{limits.bytes_per_second / 1e9:.0f} GB/s and {limits.flops_per_second / 1e9:.0f} GFLOP/s"
    )
    print(f"{'':56}{'ours us':>10}{options.peer + ' us':>10}{'speedup':>9}{'x limit':>9}")
    results = []
    for contest in contests:
        row = run_contest(contest, new_context, limits, options)
        results.append(row)
        print(
            f"{row.group + '/' + row.name:56}{row.ours_us:10.1f}{row.peer_us:10.1f}"
            f"{row.speedup:9.2f}{row.ours_us / row.limit_us:9.2f}",
            flush=True,
        )
    print_summary(results, options)
    if options.csv:
        with options.csv.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(asdict(results[0])))
            writer.writeheader()
            writer.writerows(asdict(row) for row in results)


if __name__ == "__main__":
    main()
