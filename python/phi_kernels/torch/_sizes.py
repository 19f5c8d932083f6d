"""The values of a graph's symbolic sizes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

_NUMBERS: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


def is_symbolic(value: Any) -> bool:
    return type(value) in _NUMBERS


def sources(graph: Graph) -> Iterator[tuple[torch.SymInt, Node, int | None]]:
    """Each size that a call reveals, with the input that has it, and the dim of a tensor."""
    seen = set()
    for node in graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        for dim, size in enumerate(value.shape) if torch.is_tensor(value) else [(None, value)]:
            if isinstance(size, torch.SymInt) and size.node.expr not in seen:
                seen.add(size.node.expr)
                if size.node.has_hint() and size.node.expr.free_symbols:
                    yield size, node, dim


class UnknownSizeError(Exception):
    """The number depends on more than the inputs' shapes."""


class Sizes:
    """Gives numbers for symbolic expressions."""

    def __init__(self, values: Mapping[Any, int]) -> None:
        self._values = dict(values)
        self._known: dict[Any, Any] = {}

    @classmethod
    def as_traced(cls, graph: Graph) -> "Sizes":
        return cls({size.node.expr: size.node.hint for size, *_ in sources(graph)})

    def of(self, number: Any) -> Any:
        if not is_symbolic(number):
            return number
        expression = number.node.expr
        if expression not in self._known:
            value = expression.xreplace(self._values)
            if getattr(value, "free_symbols", None):
                raise UnknownSizeError
            self._known[expression] = _NUMBERS[type(number)](value)
        return self._known[expression]

    def of_all(self, numbers: Iterable[Any]) -> tuple[int, ...]:
        return tuple(map(self.of, numbers))

    def bytes_of(self, node: Node) -> int:
        """0 unless its result is a tensor whose size follows from the inputs' shapes."""
        value = node.meta.get("val")
        if not isinstance(value, torch.Tensor):
            return 0
        try:
            return torch.Size(self.of_all(value.shape)).numel() * value.element_size()
        except UnknownSizeError:
            return 0

    def knows(self, node: Node) -> bool:
        """Whether the node's result is a number that follows from the inputs' shapes."""
        try:
            return is_symbolic(node.meta.get("val")) and self.of(node.meta["val"]) is not None
        except UnknownSizeError:
            return False
