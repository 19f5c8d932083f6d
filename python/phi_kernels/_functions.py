"""Makes each op's function from its definition in the registry."""

import keyword
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from phi_kernels._core import OpDef, call

# In the order of C++'s AttributeType. A name may be a framework's dtype.
ATTRIBUTE_TYPES = (
    "bool",
    "int",
    "float",
    "complex",
    "str | Any",
    "int | Sequence[int]",
    "int | Sequence[int]",
    "float | Sequence[float]",
)


class Source(str):
    """Text that a signature prints without quotes."""

    __repr__ = str.__str__


def parameter(name: str, annotation: str, default: object) -> Parameter:
    """An argument that comes by position or by keyword."""
    is_taken = keyword.iskeyword(name) or name in ("out", "context")
    return Parameter(
        f"{name}_" if is_taken else name,
        Parameter.POSITIONAL_OR_KEYWORD,
        default=default,
        annotation=Source(annotation),
    )


def signature(op: OpDef) -> Signature:
    """Inputs, then attributes, then `out` and `context`."""
    last_required = max(i for i, each in enumerate(op.inputs) if not each.optional)
    parameters = [
        parameter(
            each.name,
            "Sequence[Any]" if each.is_list else "Any",
            None if i > last_required else Parameter.empty,
        )
        for i, each in enumerate(op.inputs)
    ]
    parameters += [
        parameter(each.name, f"{ATTRIBUTE_TYPES[each.type]} | None", each.default)
        for each in op.attributes
    ]
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Source(annotation))
        for name, annotation in (("out", "Any"), ("context", "Context | None"))
    ]
    results = ["list[Any]" if each.is_list else "Any" for each in op.outputs]
    returned = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    return Signature(parameters, return_annotation=Source(returned))


def docstring(op: OpDef) -> str:
    """The op's summary, its outputs and a problem that it solves."""
    outputs = ", ".join(
        f"the list {each.name}" if each.is_list else each.name for each in op.outputs
    )
    example = [f"A valid problem: {op.name} {sample}" for sample in op.samples[:1]]
    return "\n\n".join(filter(None, [op.summary, f"Returns {outputs}.", *example]))


def function(name: str, op: OpDef) -> Callable[..., Any]:
    """The function for `op`, under its own name or an alias."""

    def run(*arguments: Any, **keywords: Any) -> Any:
        return call(name, *arguments, **keywords)

    run.__name__ = run.__qualname__ = name
    run.__module__ = "phi_kernels"
    run.__doc__ = docstring(op)
    run.__dict__["__signature__"] = signature(op)
    return run
