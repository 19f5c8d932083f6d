"""Runs ONNX models on phi kernels, through ONNX Runtime."""

import ctypes
import itertools
import os
import threading
from pathlib import Path
from typing import NamedTuple

import onnxruntime

PROVIDER = "PhiExecutionProvider"

LIBRARY = Path(__file__).parent.with_name("libphi_onnxruntime.so")
"""The plug-in, for `onnxruntime.register_execution_provider_library`."""

_registering = threading.Lock()


class LeftNode(NamedTuple):
    """A node that ONNX Runtime runs itself."""

    name: str
    op: str
    reason: str


class Session(onnxruntime.InferenceSession):
    """An InferenceSession that can say what the provider did not take."""

    left_nodes: list[LeftNode]


def _devices() -> list[onnxruntime.OrtEpDevice]:
    def ours() -> list[onnxruntime.OrtEpDevice]:
        return [each for each in onnxruntime.get_ep_devices() if each.ep_name == PROVIDER]

    with _registering:
        if not ours():
            onnxruntime.register_execution_provider_library(PROVIDER, str(LIBRARY))
        return ours()


def _left_nodes() -> list[LeftNode]:
    field = ctypes.CDLL(str(LIBRARY)).PhiLeftNode
    field.argtypes = [ctypes.c_size_t, ctypes.c_int]
    field.restype = ctypes.c_char_p
    indices = itertools.takewhile(lambda index: field(index, 0) is not None, itertools.count())
    return [
        LeftNode(*(field(index, part).decode(errors="replace") for part in range(3)))
        for index in indices
    ]


def session(
    model: str | os.PathLike[str] | bytes,
    device: str = "cpu",
    threads: int = 0,
    *,
    precision: str = "float32",
    list_steps: bool = False,
    options: onnxruntime.SessionOptions | None = None,
) -> Session:
    """A session for a model's file or its bytes, on "cpu", "cuda" or "cuda:N".

    `threads` of 0 is one for each processor. `precision` is "float32", "tf32", "float16" or
    "bfloat16"; inputs and outputs keep the model's dtypes. With `list_steps`, each run also times
    its steps and prints them. The provider is added to `options`, so they serve one session.
    """
    if options is None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = max(threads, 0)
        # The runtime's idle threads would take the cores that the kernels' threads need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    settings = {"device": device, "threads": str(threads), "precision": precision}
    settings["list_steps"] = str(int(list_steps))
    options.add_provider_for_devices(_devices(), settings)
    # With its fallback, the runtime would answer an error of ours by running on its own kernels.
    created = Session(model, options, enable_fallback=False)
    created.left_nodes = _left_nodes()
    return created
