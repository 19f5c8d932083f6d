"""Convolution and elementwise kernels for CPU and GPU, on any DLPack tensors."""

from phi_kernels._core import (
    Context,
    Error,
    Plan,
    Skip,
    Tensor,
    TensorMeta,
    TuningTable,
    Verdict,
    call,
    cuda_device_count,
    explain,
    ops,
    plan,
    tune_range,
)

SKIP: Skip = Skip()
"""In `out=`, leaves that output out."""

__all__ = [
    "SKIP",
    "Context",
    "Error",
    "Plan",
    "Tensor",
    "TensorMeta",
    "TuningTable",
    "Verdict",
    "call",
    "cuda_device_count",
    "explain",
    "ops",
    "plan",
    "tune_range",
]
