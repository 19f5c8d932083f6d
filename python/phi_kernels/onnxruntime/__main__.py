"""Times an ONNX model on phi kernels and on ONNX Runtime alone, and lists the nodes left to it."""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

from phi_kernels.onnxruntime import LeftNode, session

Feed = dict[str, np.typing.NDArray[Any]]


def given_shape(text: str) -> tuple[str, list[int]]:
    """Reads NAME=1,3,224,224."""
    name, _, sizes = text.rpartition("=")
    return name, [int(size) for size in sizes.replace("x", ",").split(",") if size.strip()]


def sample_inputs(model: onnxruntime.InferenceSession, shapes: dict[str, list[int]]) -> Feed:
    """Floats are uniform from 0 to 1, and the rest are ones. A first dim that is open is 1."""
    names = [each.name for each in model.get_inputs()]
    for name in shapes.keys() - names:
        raise ValueError(f"the model has no input {name!r}; it has {', '.join(map(repr, names))}")
    feed = {}
    for each in model.get_inputs():
        shape = shapes.get(each.name) or [
            size if isinstance(size, int) or dim > 0 else 1 for dim, size in enumerate(each.shape)
        ]
        if not all(isinstance(size, int) for size in shape):
            raise ValueError(
                f"input {each.name!r} has the shape {each.shape}; give it with --shape"
            )
        element = each.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype("float32" if element == "float" else element)
        noise = np.random.default_rng(0).random(shape) if dtype.kind == "f" else np.ones(shape)
        feed[each.name] = np.asarray(noise, dtype)
    return feed


def median_seconds(run: Callable[[], object], budget: float) -> float:
    """Of as many runs as fit in `budget` seconds, and at least three."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def difference(ours: Any, theirs: Any) -> str:
    """The largest, over the largest of the runtime's values."""
    if not isinstance(theirs, np.ndarray) or theirs.dtype.kind not in "biuf":
        return "not compared"
    if ours.shape != theirs.shape:
        return f"shape {ours.shape}, and not {theirs.shape}"
    gap = np.abs(ours.astype(float) - theirs).max(initial=0)
    return f"differs by {gap / (np.abs(theirs.astype(float)).max(initial=0) or 1):.1e}"


def print_left(nodes: list[LeftNode]) -> None:
    """A line for each op and reason."""
    print(f"{len(nodes)} nodes are left to the runtime")
    kinds = defaultdict(list)
    for node in nodes:
        kinds[node.op, node.reason].append(node.name)
    for (op, reason), names in kinds.items():
        print(f"  {len(names)} {op!r}, such as {names[0]!r}: {reason!r}")


def compare(options: argparse.Namespace) -> None:
    """Runs the model on both."""
    load = partial(
        session, options.model, options.device, options.threads, precision=options.precision
    )
    ours = load()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    theirs = onnxruntime.InferenceSession(options.model, settings, ["CPUExecutionProvider"])
    feed = sample_inputs(theirs, dict(options.shape))
    results = zip(theirs.get_outputs(), ours.run(None, feed), theirs.run(None, feed), strict=True)
    for output, result, expected in results:
        print(f"output {output.name!r}: {difference(result, expected)}")
    peer = median_seconds(lambda: theirs.run(None, feed), options.seconds)
    own = median_seconds(lambda: ours.run(None, feed), options.seconds)
    print(f"ONNX Runtime on the CPU: {peer * 1e3:.2f} ms")
    print(f"phi kernels on {options.device}: {own * 1e3:.2f} ms, {peer / own:.2f} times as fast")
    print_left(ours.left_nodes)
    if options.steps:
        load(list_steps=True).run(None, feed)


def main() -> None:
    """The command."""
    parser = argparse.ArgumentParser(prog="phi-onnx", description=__doc__)
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--threads", type=int, default=0, help="default: one for each processor")
    parser.add_argument("--precision", default="float32", help="or tf32, float16 or bfloat16")
    parser.add_argument("--steps", action="store_true", help="list each step, with its time")
    parser.add_argument("--seconds", type=float, default=1, help="to time each side for")
    parser.add_argument(
        "--shape",
        type=given_shape,
        action="append",
        default=[],
        metavar="NAME=1,3,224,224",
        help="of an input that has open dims",
    )
    options = parser.parse_args()
    try:
        compare(options)
    except Exception as error:  # The runtime's errors have no narrower base.
        sys.exit(f"phi-onnx: {error}")


if __name__ == "__main__":
    main()
