"""Deep-learning kernels for CPU and GPU, on any DLPack tensors.

Each op is a function, as in `conv2d(x, w, strides=2)`. `ops()` lists them.
"""

import importlib
from typing import Any

from phi_kernels import _core, _functions
from phi_kernels._core import (
    AlreadyExistsError,
    CompiledGraph,
    Context,
    DeviceError,
    Error,
    Graph,
    GraphPlan,
    GraphStep,
    InvalidArgumentError,
    NotFoundError,
    PackedWeights,
    Plan,
    ResourceExhaustedError,
    Skip,
    Tensor,
    TensorMeta,
    TuningTable,
    Value,
    Verdict,
    call,
    cuda_device_count,
    explain,
    graph_passes,
    infer_meta,
    load_plugin,
    ops,
    plan,
    tune_range,
    version,
)

__version__: str = version()

SKIP: Skip = Skip()
"""In `out=`, leaves that output out."""

# The ops are left out, since some have the names of Python's built-in functions.
__all__ = [
    "SKIP",
    "AlreadyExistsError",
    "CompiledGraph",
    "Context",
    "DeviceError",
    "Error",
    "Graph",
    "GraphPlan",
    "GraphStep",
    "InvalidArgumentError",
    "NotFoundError",
    "PackedWeights",
    "Plan",
    "ResourceExhaustedError",
    "Tensor",
    "TensorMeta",
    "TuningTable",
    "Value",
    "Verdict",
    "call",
    "cuda_device_count",
    "explain",
    "graph_passes",
    "infer_meta",
    "load_plugin",
    "ops",
    "plan",
    "tune_range",
    "version",
]


def __getattr__(name: str) -> Any:
    """An op's function is made on first use, so a plug-in's ops have theirs too."""
    if name in ("onnxruntime", "torch"):
        return importlib.import_module(f"phi_kernels.{name}")
    try:
        op = _core.definition(name)
    except NotFoundError as error:
        raise AttributeError(f"module 'phi_kernels' has no attribute '{name}': {error}") from None
    function = globals()[name] = _functions.function(name, op)
    return function


def __dir__() -> list[str]:
    return sorted({*__all__, *ops(), "__version__"})
