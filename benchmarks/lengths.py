"""Times ONNX models on inputs whose lengths keep changing, beside ONNX Runtime.

The second round has new inputs too, but most of its lengths have come before.
"""

import argparse
import sys
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from benchmarks.quantization import Feed
from phi_kernels.onnxruntime import session

RANDOM = np.random.default_rng(0)


def sentence(length: int) -> Feed:
    ids = RANDOM.integers(1000, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}


def phonemes(length: int) -> Feed:
    return {
        "input": RANDOM.integers(1, 60, (1, length)),
        "input_lengths": np.array([length]),
        "scales": np.array([0, 1, 0], "float32"),  # With no noise, it repeats.
    }


MODELS: dict[str, tuple[str, str, Callable[[int], Feed], int]] = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", sentence, 500),
    "piper": (
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        phonemes,
        50,
    ),
}


def mean_seconds(runner: onnxruntime.InferenceSession, feeds: list[Feed]) -> float:
    time.sleep(0.1)  # The other side's threads stop spinning.
    start = time.perf_counter()
    for feed in feeds:
        runner.run(None, feed)
    return (time.perf_counter() - start) / len(feeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--longest", type=int, default=128)
    options = parser.parse_args()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    print(f"{'mean ms':10}{'runs':>6}{'round':>7}{'ours':>9}{'onnxruntime':>13}{'speedup':>9}")
    for name, (repository, file, draw, runs) in MODELS.items():
        path = hf_hub_download(repository, file)
        sides = session(path, threads=options.threads), onnxruntime.InferenceSession(path, settings)
        longest = draw(options.longest)
        result, expected = (side.run(None, longest)[0] for side in sides)
        if not np.linalg.norm(result - expected) < 1e-3 * np.linalg.norm(expected):
            sys.exit(f"{name}: the results differ")
        for turn in (1, 2):
            feeds = [draw(length) for length in RANDOM.integers(5, options.longest, runs)]
            ours, peer = (mean_seconds(side, feeds) for side in sides)
            print(f"{name:10}{runs:6}{turn:7}{ours * 1e3:9.2f}{peer * 1e3:13.2f}{peer / ours:9.2f}")


if __name__ == "__main__":
    main()
