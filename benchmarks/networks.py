"""Times whole ONNX networks on the CPU beside ONNX Runtime and OpenVINO, after checking them."""

import argparse
import importlib
import io
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch

from benchmarks.models import REPORTED, TUNING, Model
from benchmarks.timing import median_seconds
from phi_kernels.onnxruntime import session

Run = Callable[[], Any]


def export(model: Model, batch: int) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        example = (torch.zeros(batch, *model.shape),)
        torch.onnx.export(
            model.build(), example, file, input_names=["x"], opset_version=17, dynamo=False
        )
    return file.getvalue()


def on_onnxruntime(model: bytes, x: Any, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    peer = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: peer.run(None, {"x": x})[0]


def on_openvino(model: bytes, x: Any, threads: int) -> Run:
    core = importlib.import_module("openvino").Core()
    # Left alone, it computes in bfloat16 wherever the processor can.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


PEERS = {"onnxruntime": on_onnxruntime, "openvino": on_openvino}


def clock(run: Run) -> Callable[[], float]:
    def seconds() -> float:
        time.sleep(0.1)  # The other sides' threads stop spinning.
        times: list[float] = []
        while sum(times) < 0.25:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return statistics.median_low(times)

    return seconds


def contest(name: str, model: Model, batch: int, options: argparse.Namespace) -> float:
    """Prints a row, and gives the faster peer's time over ours."""
    exported = export(model, batch)
    x = np.random.default_rng(0).standard_normal((batch, *model.shape), "float32")
    start = time.perf_counter()
    ours = session(exported, threads=options.threads)
    runs: list[Run] = [lambda: ours.run(None, {"x": x})[0]]
    result = runs[0]()
    first = time.perf_counter() - start
    runs += [PEERS[peer](exported, x, options.threads) for peer in options.peers]
    for run in runs[1:]:
        if not (error := np.linalg.norm(run() - result) / np.linalg.norm(result)) < 1e-3:
            sys.exit(f"{name}: the results differ by {error:.2g} (relative L2)")
    times = median_seconds([clock(run) for run in runs], options.rounds)
    speedup = min(times[1:]) / times[0]
    cells = "".join(f"{seconds * 1e3:13.2f}" for seconds in times)
    print(
        f"{name:24}{batch:6}{cells}{speedup:9.2f}{first:9.2f}{len(ours.left_nodes):6}", flush=True
    )
    return speedup


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev networks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", type=re.compile, help="sought in names")
    parser.add_argument(
        "--reported", action="store_true", help="the networks that nothing is tuned on"
    )
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    models = {
        name: model
        for name, model in (REPORTED if options.reported else TUNING).items()
        if options.pattern.search(name)
    }
    if not models:
        sys.exit(f"no network matches '{options.pattern.pattern}'")
    sides = "".join(f"{side:>13}" for side in ["ours", *options.peers])
    title = f"ms on {options.threads} threads"
    print(f"{title:24}{'batch':>6}{sides}{'speedup':>9}{'first s':>9}{'left':>6}")
    for batch in options.batches:
        speedups = [contest(name, model, batch, options) for name, model in models.items()]
        print(
            f"batch {batch}: {statistics.geometric_mean(speedups):.2f} (worst {min(speedups):.2f})"
        )


if __name__ == "__main__":
    main()
