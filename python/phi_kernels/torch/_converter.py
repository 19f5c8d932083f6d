"""What a converter is, and how one ATen call is added to a graph."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from phi_kernels._core import Graph, Value
from phi_kernels.torch._sizes import Sizes, is_symbolic

Converter = Callable[..., Any]
"""Takes a Builder and all the op's arguments in order, and gives a Value or a tuple of them."""

CONVERTERS: dict[str, Converter] = {}
"""By the op's name. A name without an overload stands for all of its overloads."""

VIEWS: set[str] = set()
"""The ops whose results share their first argument's memory in PyTorch."""


class UnsupportedError(Exception):
    """Says why PyTorch must run a call."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def converts(*ops: str, view: bool = False) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(ops, converter))
        VIEWS.update(ops if view else ())
        return converter

    return register


def op_of(node: Node) -> str:
    """Such as "add" for aten.add.Tensor. An op from outside ATen keeps its namespace."""
    schema = getattr(node.target, "_schema", None)
    return schema.name.removeprefix("aten::") if schema is not None else ""


def converter_of(node: Node) -> Converter | None:
    op = op_of(node)
    return CONVERTERS.get(op and f"{op}.{node.target._overloadname}") or CONVERTERS.get(op)


def is_item(node: Node) -> bool:
    """Whether it picks one of another node's results."""
    return node.target is operator.getitem


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Builder:
    """Has a graph's methods, which add nodes under the ATen call's name."""

    def __init__(self, graph: Graph, node: Node, sizes: Sizes) -> None:
        self._graph = graph
        self.node = node
        self.sizes = sizes

    def __getattr__(self, op: str) -> Callable[..., Any]:
        return partial(getattr(self._graph, op), name=self.node.name)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the call's one result."""
        return self.sizes.of_all(self.node.meta["val"].shape)

    @property
    def dtype(self) -> str:
        """Of the call's first result."""
        predicted = self.node.meta["val"]
        return name_of((predicted if torch.is_tensor(predicted) else predicted[0]).dtype)

    def wants(self, index: int) -> bool:
        return any(user.args[1] == index for user in self.node.users)

    def shaped(self, x: Any, shape: tuple[int, ...]) -> Any:
        return x if x is None or x.shape == shape else self.reshape(x, shape)

    def typed(self, x: Any, dtype: str) -> Any:
        """Leaves numbers and None as they are."""
        return self.cast(x, dtype) if isinstance(x, Value) and x.dtype != dtype else x

    def widened(self, x: Any) -> Any:
        return self.typed(x, "float64" if x.dtype == "float64" else "float32")


def convert(graph: Graph, node: Node, sizes: Sizes, value_of: Callable[[Node], Any]) -> Any:
    """Adds the call, and checks its result against the one that PyTorch predicts."""
    builder = Builder(graph, node, sizes)

    def argument(each: Node) -> Any:
        return sizes.of(each.meta["val"]) if is_symbolic(each.meta["val"]) else value_of(each)

    args, kwargs = map_arg((node.args, node.kwargs), argument)
    if is_item(node):
        result = args[0][args[1]]
    else:
        converter = converter_of(node)
        assert converter is not None
        rest = node.target._schema.arguments[len(args) :]
        result = converter(
            builder, *args, *(kwargs.get(each.name, each.default_value) for each in rest)
        )
    if not torch.is_tensor(node.meta["val"]):
        return result
    require(result is not None, "one of its results is not computed")
    require(result.shape == builder.shape, "its result would have another shape")
    return result if node.meta.get("phi_keeps_dtype") else builder.typed(result, builder.dtype)
