"""Rewrites an ATen graph as calls of our segments, with PyTorch's own ops between them."""

import functools
import itertools
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from phi_kernels.torch._claims import base_of, is_ours, is_view, readers_of
from phi_kernels.torch._converter import op_of
from phi_kernels.torch._cuts import first_calls
from phi_kernels.torch._joint import is_written
from phi_kernels.torch._segment import CACHED_SIZES, Segment, kind_of_products
from phi_kernels.torch._sizes import Sizes, is_symbolic, sources


def _tensor_inputs(node: Node) -> list[Node]:
    return [each for each in node.all_input_nodes if not is_symbolic(each.meta.get("val"))]


def _device_of(node: Node) -> torch.device:
    return base_of(_tensor_inputs(node)[0]).meta["val"].device


def _write_back(targets: list[torch.Tensor], values: list[torch.Tensor]) -> None:
    torch._foreach_copy_(targets, values)


def _count_up(counters: list[torch.Tensor]) -> None:
    torch._foreach_add_(counters, 1)


def _is_increment(node: Node) -> bool:
    """Whether it only adds 1 to a counter in place, such as a batch norm's count of batches."""
    return (
        op_of(node) == "add"
        and node.args[1:] == (1,)
        and not node.kwargs
        and node.meta["val"].dtype == torch.int64
        and [(op_of(user), user.args, len(user.users)) for user in node.users]
        == [("copy_", (node.args[0], node), 0)]
    )


class Splitter:
    def __init__(
        self,
        module: GraphModule,
        *,
        list_steps: bool,
        is_backward: bool = False,
        frozen: Collection[int] = (),
    ) -> None:
        self._module = module
        self._list_steps = list_steps
        self._inputs = module.graph.find_nodes(op="placeholder")
        self._frozen = {self._inputs[i] for i in frozen if not is_written(self._inputs[i])}
        self._first_calls = first_calls(module.graph, is_backward)
        self._outer = Graph()
        self._placed: dict[Node, Node] = {}
        """Each node's counterpart in the outer graph."""
        self._open: dict[Node, None] = {}
        """The calls of the segment that is growing."""
        self._products: set[str] = set()
        self._writes: list[Node] = []
        self._counters: list[Node] = []

    def run(self) -> Callable[[list[Any]], Any]:
        """The result empties its list of arguments, so that each is freed after its last use."""
        arguments = self._outer.placeholder("arguments")
        for node in reversed(self._inputs):
            self._placed[node] = self._outer.call_method("pop", (arguments,))
        self._sizes = self._bind_sizes()
        for node in self._module.graph.nodes:
            if node in self._placed or node in self._open or self._is_made_on_demand(node):
                continue
            if _is_increment(node):
                continue
            if is_ours(node):
                self._extend(node)
            else:
                self._leave(node)
        compiled = GraphModule(self._module, self._outer).forward

        def call(arguments: list[Any]) -> Any:
            return compiled(arguments)

        call._boxed_call = True  # type: ignore[attr-defined]
        return call

    def _bind_sizes(self) -> Node:
        found = list(sources(self._module.graph))
        expressions = [size.node.expr for size, *_ in found]

        @functools.lru_cache(CACHED_SIZES)
        def sizes(*values: int) -> Sizes:
            return Sizes(dict(zip(expressions, values, strict=True)))

        values = [
            self._placed[node]
            if dim is None
            else self._outer.call_method("size", (self._placed[node], dim))
            for _, node, dim in found
        ]
        return self._call(sizes, *values)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Node:
        def call(*values: Any) -> Any:
            return function(*values)

        return self._outer.call_function(call, arguments)

    def _is_made_on_demand(self, node: Node) -> bool:
        return is_view(node) or bool(node.meta.get("phi_is_size"))

    def _place(self, node: Node) -> Node:
        if node not in self._placed:
            number = node.meta["val"]
            self._placed[node] = (
                self._outer.node_copy(node, self._place)
                if is_view(node)
                else self._call(lambda sizes: sizes.of(number), self._sizes)
            )
        return self._placed[node]

    def _extend(self, node: Node) -> None:
        self._flush_writes()
        products = kind_of_products(node)
        if self._open and (
            node in self._first_calls
            or _device_of(node) != _device_of(next(iter(self._open)))
            or (products and self._products - {products})
        ):
            self._close()
        self._products.update([products] if products else ())
        items = () if torch.is_tensor(node.meta["val"]) else node.users
        self._open.update(dict.fromkeys([node, *items]))

    def _leave(self, node: Node) -> None:
        """A call that needs nothing of the open segment runs before it, and so does not end it."""
        has_effects = node.op == "output" or node.is_impure(impure_random=False)
        if has_effects or any(base_of(each) in self._open for each in _tensor_inputs(node)):
            self._close()
        if op_of(node) == "copy_" and _is_increment(node.args[1]):
            self._counters.append(self._place(node.args[0]))
            return
        if (
            op_of(node) == "copy_"
            and not node.users
            and is_ours(node.args[1])
            and not is_view(node.args[1])
        ):
            self._writes.append(node)
            return
        self._flush_writes()
        self._placed[node] = self._outer.node_copy(node, self._place)

    def _flush_writes(self) -> None:
        """Running statistics go back in one launch for each dtype."""

        def kind(write: Node) -> str:
            return f"{write.meta['val'].dtype} {write.meta['val'].device}"

        for _, group in itertools.groupby(sorted(self._writes, key=kind), kind):
            pairs = [[self._place(each) for each in write.args[:2]] for write in group]
            self._outer.call_function(_write_back, tuple(map(list, zip(*pairs, strict=True))))
        if self._counters:
            self._outer.call_function(_count_up, (self._counters,))
        self._writes, self._counters = [], []

    def _close(self) -> None:
        if not self._open:
            return
        calls: dict[Node, None] = {}
        inputs: dict[Node, None] = {}

        def gather(node: Node) -> None:
            if node not in self._open and not is_view(node):
                inputs[node] = None
            elif node not in calls:
                for each in _tensor_inputs(node):
                    gather(each)
                calls[node] = None

        for node in self._open:
            gather(node)
        outputs = [
            node
            for node in self._open
            if any(reader not in self._open for reader in readers_of(node))
        ]
        if outputs:
            segment = Segment(list(calls), list(inputs), outputs, self._frozen, self._list_steps)
            results = self._call(segment, self._sizes, *map(self._place, inputs))
            for index, node in enumerate(outputs):
                self._placed[node] = self._outer.call_function(operator.getitem, (results, index))
        self._open, self._products = {}, set()
