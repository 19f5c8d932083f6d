"""Deep-learning kernels for CPU and GPU, on any DLPack tensors."""

from phi_kernels._core import (
    AlreadyExistsError,
    Context,
    DeviceError,
    Error,
    InvalidArgumentError,
    NotFoundError,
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
    load_plugin,
    ops,
    plan,
    tune_range,
    version,
)

__version__: str = version()

SKIP: Skip = Skip()
"""In `out=`, leaves that output out."""

__all__ = [
    "SKIP",
    "AlreadyExistsError",
    "Context",
    "DeviceError",
    "Error",
    "InvalidArgumentError",
    "NotFoundError",
    "Plan",
    "ResourceExhaustedError",
    "Tensor",
    "TensorMeta",
    "TuningTable",
    "Verdict",
    "call",
    "cuda_device_count",
    "explain",
    "load_plugin",
    "ops",
    "plan",
    "tune_range",
    "version",
]
