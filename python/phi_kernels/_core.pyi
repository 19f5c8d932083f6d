from typing import Any

class Error(Exception): ...
class Skip: ...

class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class TensorMeta:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...

class Verdict:
    candidate: str
    outputs: str
    accepted: bool
    chosen: bool
    reason: str

class Context:
    stream: int
    def __init__(
        self,
        *,
        cuda_device: int = 0,
        stream: int = 0,
        threads: int = 0,
        max_isa: str = "avx512",
        deterministic: bool = False,
        strict: bool = False,
        allow_tf32: bool = False,
        promotion: str = "paddle",
        mixed_precision: str = "off",
        low_dtype: str = "float16",
        use_promote: bool = True,
        precision_lists: dict[str, str] = ...,
        workspace_limit: int = ...,
        cache_capacity: int = ...,
        tuning: bool = False,
        force_kernel: str = "",
    ) -> None: ...
    @property
    def threads(self) -> int: ...
    def synchronize(self) -> None: ...

class Plan:
    @property
    def problem(self) -> str: ...
    @property
    def outputs(self) -> list[TensorMeta | None]: ...
    @property
    def kernel(self) -> str: ...
    @property
    def workspace_bytes(self) -> int: ...
    def run(self, *tensors: Any, context: Context | None = None, out: Any = None) -> Any: ...
    def tuned(self, *, context: Context | None = None) -> Plan: ...
    def packed(self, input: str, value: Any, *, context: Context | None = None) -> Plan: ...

def call(
    op: str, /, *tensors: Any, context: Context | None = None, out: Any = None, **attributes: Any
) -> Any: ...
def plan(
    op: str, /, *tensors: Any, context: Context | None = None, out: Any = None, **attributes: Any
) -> Plan: ...
def explain(
    op: str, /, *tensors: Any, context: Context | None = None, out: Any = None, **attributes: Any
) -> list[Verdict]: ...
def ops() -> list[str]: ...
def cuda_device_count() -> int: ...
