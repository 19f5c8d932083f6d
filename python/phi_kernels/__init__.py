"""Deep-learning kernels for CPU and GPU, on any DLPack tensors.

Each op is a function, as in `conv2d(x, w, strides=2)`. `ops()` lists them.
"""

from collections.abc import Callable
from typing import Any

from phi_kernels import _core, _functions
from phi_kernels._core import (
    AlreadyExistsError,
    Context,
    DeviceError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    PackedWeights,
    Plan,
    ResourceExhaustedError,
    Skip,
    Tensor,
    TensorMeta,
    TuningTable,
    Verdict,
    call,
    cuda_device_count,
    explain,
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
    "Context",
    "DeviceError",
    "Error",
    "InvalidArgumentError",
    "NotFoundError",
    "PackedWeights",
    "Plan",
    "ResourceExhaustedError",
    "Tensor",
    "TensorMeta",
    "TuningTable",
    "Verdict",
    "call",
    "cuda_device_count",
    "explain",
    "infer_meta",
    "load_plugin",
    "ops",
    "plan",
    "tune_range",
    "version",
]


def __getattr__(name: str) -> Callable[..., Any]:
    """An op's function is made on first use, so a plug-in's ops have theirs too."""
    try:
        op = _core.definition(name)
    except NotFoundError as error:
        raise AttributeError(f"module 'phi_kernels' has no attribute '{name}': {error}") from None
    function = globals()[name] = _functions.function(name, op)
    return function


def __dir__() -> list[str]:
    return sorted({*__all__, *ops(), "__version__"})
