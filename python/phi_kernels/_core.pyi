from collections.abc import Sequence
from os import PathLike
from typing import Any

class Error(Exception): ...
class AlreadyExistsError(Error): ...
class DeviceError(Error): ...
class InvalidArgumentError(Error): ...
class NotFoundError(Error): ...
class ResourceExhaustedError(Error): ...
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
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class PackedWeights(Tensor):
    def __init__(self, weights: Any, *, context: Context | None = None) -> None: ...
    @property
    def nbytes(self) -> int: ...

class TensorMeta:
    def __init__(
        self,
        shape: Sequence[int],
        dtype: Any = "float32",
        *,
        strides: Sequence[int] | None = None,
        device: Any = "cpu",
    ) -> None: ...
    @property
    def device(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...

class InputDef:
    name: str
    optional: bool
    is_list: bool

class OutputDef:
    name: str
    is_list: bool

class AttributeDef:
    name: str
    type: int
    default: Any

class OpDef:
    name: str
    aliases: list[str]
    summary: str
    inputs: list[InputDef]
    outputs: list[OutputDef]
    attributes: list[AttributeDef]
    samples: list[str]

class Verdict:
    candidate: str
    outputs: str
    accepted: bool
    chosen: bool
    reason: str
    kernels: list[str]
    seconds: float

class TuningTable:
    def load(self, file: str | PathLike[str]) -> None: ...
    def save(self, file: str | PathLike[str]) -> None: ...
    def __len__(self) -> int: ...

class Context:
    stream: int | None
    def __init__(
        self,
        *,
        cuda_device: int = 0,
        stream: int | None = None,
        threads: int = 0,
        max_isa: str = "avx512",
        deterministic: bool = False,
        strict: bool = False,
        allow_tf32: bool = False,
        promotion: str = "paddle",
        mixed_precision: str = "off",
        low_dtype: Any = "float16",
        use_promote: bool = True,
        precision_lists: dict[str, str] = ...,
        workspace_limit: int = ...,
        cache_capacity: int = ...,
        tuning: bool = False,
        tuning_table: TuningTable | None = None,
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
    def run(
        self, *inputs: Any, context: Context | None = None, out: Any = None, **named: Any
    ) -> Any: ...
    def tuned(self, *, context: Context | None = None) -> Plan: ...
    def packed(self, input: str, value: Any, *, context: Context | None = None) -> Plan: ...

def call(
    op: str, /, *arguments: Any, context: Context | None = None, out: Any = None, **keywords: Any
) -> Any: ...
def plan(
    op: str, /, *arguments: Any, context: Context | None = None, out: Any = None, **keywords: Any
) -> Plan: ...
def explain(
    op: str, /, *arguments: Any, context: Context | None = None, out: Any = None, **keywords: Any
) -> list[Verdict]: ...
def infer_meta(
    op: str, /, *arguments: Any, context: Context | None = None, out: Any = None, **keywords: Any
) -> list[TensorMeta | None]: ...
def definition(op: str, /) -> OpDef: ...
def tune_range(first: str, last: str, *, context: Context) -> None: ...
def ops() -> list[str]: ...
def cuda_device_count() -> int: ...
def load_plugin(file: str | PathLike[str]) -> None: ...
def version() -> str: ...
