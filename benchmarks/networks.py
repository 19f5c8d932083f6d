"""Times whole ONNX networks on the CPU beside ONNX Runtime and OpenVINO, after checking them."""

import argparse
import importlib
import io
import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download

from benchmarks.models import TUNING, Model, add_choice, chosen
from benchmarks.quantization import FORMS, Feed, quantized
from benchmarks.timing import median_seconds
from phi_kernels.onnxruntime import session

Run = Callable[[], Any]


def export(model: Model, batch: int) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        example = (model.example(batch),)
        torch.onnx.export(
            model.build(), example, file, input_names=["x"], opset_version=17, dynamo=False
        )
    return file.getvalue()


def on_onnxruntime(model: bytes, feed: Feed, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    peer = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: peer.run(None, feed)[0]


def on_openvino(model: bytes, feed: Feed, threads: int) -> Run:
    core = importlib.import_module("openvino").Core()
    # Left alone, it computes in bfloat16 wherever the processor can.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]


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


@dataclass
class Case:
    model: bytes
    feed: Feed
    unquantized: bytes | None = None


def exported_case(model: Model, batch: int, form: str | None) -> Case:
    exported = export(model, batch)
    feeds = [{"x": model.example(batch).numpy()} for _ in range(3)]
    if form is None:
        return Case(exported, feeds[0])
    return Case(quantized(exported, feeds[1:], form), feeds[0], exported)


def minilm_case(batch: int, form: str | None) -> Case:
    """The published files, whose quantization is dynamic whatever the form, on 128 tokens."""

    def read(name: str) -> bytes:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")).read_bytes()

    ids = np.random.default_rng(0).integers(1000, 20000, (batch, 128))
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    return Case(read("model_quantized"), feed, read("model")) if form else Case(read("model"), feed)


def distance(result: Any, expected: Any) -> float:
    return float(np.linalg.norm(result - expected) / np.linalg.norm(expected))


def contest(name: str, case: Case, batch: int, options: argparse.Namespace) -> float:
    """Prints a row, and gives the faster peer's time over ours."""
    start = time.perf_counter()
    ours = session(case.model, threads=options.threads)
    runs: list[Run] = [lambda: ours.run(None, case.feed)[0]]
    result = runs[0]()
    first = time.perf_counter() - start
    runs += [PEERS[peer](case.model, case.feed, options.threads) for peer in options.peers]
    for run in runs[1:]:
        bound = 1e-3
        if case.unquantized:
            # One step that rounds the other way grows as far as the quantization's own error.
            exact = on_onnxruntime(case.unquantized, case.feed, options.threads)()
            bound = math.sqrt(2) * distance(run(), exact)
        if not (error := distance(result, run())) < bound:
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
    add_choice(parser)
    parser.add_argument("--quantized", choices=FORMS, help="by ONNX Runtime's tool, in that form")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cases: dict[str, Callable[[int, str | None], Case]] = {
        name: partial(exported_case, model) for name, model in chosen(parser, options).items()
    }
    if options.quantized and cases.keys() == TUNING.keys():
        cases["minilm"] = minilm_case
    models = {name: make for name, make in cases.items() if options.pattern.search(name)}
    if not models:
        sys.exit(f"no network matches '{options.pattern.pattern}'")
    sides = "".join(f"{side:>13}" for side in ["ours", *options.peers])
    title = f"ms on {options.threads} threads"
    print(f"{title:24}{'batch':>6}{sides}{'speedup':>9}{'first s':>9}{'left':>6}")
    for batch in options.batches:
        speedups = [
            contest(name, make(batch, options.quantized), batch, options)
            for name, make in models.items()
        ]
        print(
            f"batch {batch}: {statistics.geometric_mean(speedups):.2f} (worst {min(speedups):.2f})"
        )


if __name__ == "__main__":
    main()
