"""Writes the package's __init__.pyi, which declares a function for each op. The build runs it."""

import inspect
from pathlib import Path

import phi_kernels
from phi_kernels._core import definition


def declaration(name: str) -> str:
    """The stub of one op's function."""
    function = getattr(phi_kernels, name)
    signature = inspect.signature(function)
    # Stubs cannot spell an infinite default.
    parameters = [
        each.replace(default=...) if repr(each.default).endswith("inf") else each
        for each in signature.parameters.values()
    ]
    return f"def {name}{signature.replace(parameters=parameters)}:\n    {function.__doc__!r}\n"


def main() -> None:
    """Writes the file beside this one."""
    exported = ", ".join(f"{name} as {name}" for name in phi_kernels.__all__ if name != "SKIP")
    names = [name for op in phi_kernels.ops() for name in (op, *definition(op).aliases)]
    header = (
        "from collections.abc import Sequence\nfrom typing import Any\n"
        f"from phi_kernels._core import Skip as Skip, {exported}\n"
        "from phi_kernels import onnxruntime as onnxruntime, torch as torch\n"
        "__version__: str\nSKIP: Skip\n"
    )
    stubs = Path(__file__).with_name("__init__.pyi")
    stubs.write_text("\n".join([header, *map(declaration, names)]), encoding="utf-8")


if __name__ == "__main__":
    main()
