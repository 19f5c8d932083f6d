"""Chooses what the forward graph saves for the backward one.

It saves what eager PyTorch does, less what our graphs get for nothing: views, copies, widening
casts, the input of an activation that follows a norm, and scaled copies of what is saved anyway.
"""

import operator
from typing import Any

import torch
from torch._functorch.partitioners import default_partition
from torch.fx import Graph, GraphModule, Node

from phi_kernels.torch._claims import (
    base_of,
    claim,
    is_ours,
    is_pointwise,
    is_view,
    mark_private,
    readers_of,
    reason_to_leave,
)
from phi_kernels.torch._converter import is_item, op_of
from phi_kernels.torch._joint import NORMS, add_like, as_repeated, escapes, is_written, passes
from phi_kernels.torch._room import make_room, saved_bytes
from phi_kernels.torch._sizes import Sizes

aten = torch.ops.aten

_SLOPES = tuple(
    f"{name}_backward"
    for name in ("gelu", "hardswish", "hardtanh", "leaky_relu", "silu", "threshold")
)
"""The gradients that the library fuses with a norm's."""


def _drop_unread_statistics(graph: Graph) -> None:
    """A batch norm's gradient is given two pairs, and reads one. The other may be empty."""
    sizes = Sizes.as_traced(graph)
    for node in graph.find_nodes(
        op="call_function", target=aten.native_batch_norm_backward.default
    ):
        given = node.args
        first = 3 if given[7] else 5
        node.args = (*given[:first], None, None, *given[first + 2 :])
        if reason_to_leave(node, sizes):
            node.args = given
    graph.eliminate_dead_code()


def _is_copy(node: Node) -> bool:
    """Whether it holds the very numbers of its first argument, in the same places."""
    if not is_ours(node) or op_of(node) not in ("alias", "detach", "clone", "_to_copy"):
        return False
    old, new = node.args[0].meta["val"].dtype, node.meta["val"].dtype
    return old == new or (old.is_floating_point and old.itemsize < new.itemsize)


def _original(node: Node) -> Node:
    while _is_copy(node):
        node = node.args[0]
    return node


def _is_free(node: Node) -> bool:
    """The caller may write to a tensor of its own, which is why a copy of it was saved."""
    if is_view(node):
        return not is_written(base_of(node))
    if not _is_copy(node):
        return False
    base = base_of(node.args[0])
    return base.op == "call_function" and not escapes(base)


def _activated(slope: Node) -> Node | None:
    """The input of the activation that `slope` is the gradient of, if that can be fused."""
    op, point = op_of(slope), _original(slope.args[1])
    if op == "hardtanh_backward" and slope.args[2:] != (0, 6):
        return None
    if op == "threshold_backward" or (op == "leaky_relu_backward" and slope.args[3]):
        # These are given the activation's result.
        expected = "relu" if op == "threshold_backward" else "leaky_relu"
        return _original(point.args[0]) if op_of(point) == expected else None
    return point


def _sole_reader(node: Node) -> Node | None:
    reader = next(iter(node.users)) if len(node.users) == 1 else None
    return _sole_reader(reader) if reader is not None and op_of(reader) == "clone" else reader


class _Recomputer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._backward = passes(graph)[1]
        self._in_backward = set(self._backward)
        self._rebuilt: dict[Node, Node] = {}

    def run(self) -> None:
        for node in self._backward:
            if not is_ours(node) or is_view(node) or is_item(node):
                continue
            with self._graph.inserting_before(node):
                if op_of(node) in _SLOPES:
                    self._recompute_norm(node)
                elif "pool" in op_of(node) and op_of(node).endswith("_backward"):
                    self._forget_pooled(node)
                for each in node.all_input_nodes:
                    node.replace_input_with(each, self._rebuild(each))
        self._graph.eliminate_dead_code()

    def _rebuild(self, node: Node) -> Node:
        """The same value, from a node that stands in the backward graph."""
        if node not in self._rebuilt and _is_free(node):
            source = self._rebuild(node.args[0])
            if source is not node.args[0] or node not in self._in_backward:
                copy = add_like(
                    self._graph, node, node.target, (source, *node.args[1:]), node.kwargs
                )
                self._rebuilt[node] = copy
        return self._rebuilt.get(node, node)

    def _recompute_norm(self, slope: Node) -> None:
        """The library's fused gradient then drops this norm, and reads one tensor less."""
        point, reader = _activated(slope), _sole_reader(slope)
        if point is None or reader is None or not (is_item(point) and point.args[1] == 0):
            return
        norm = point.args[0]
        if not (is_ours(norm) and is_ours(reader) and op_of(reader) == NORMS.get(op_of(norm))):
            return
        if _original(reader.args[1]) is not _original(norm.args[0]):
            return
        if (call := as_repeated(norm)) is None:
            return
        target, args = call
        if op_of(norm) == "native_group_norm":
            reader.meta["phi_epsilon"] = args[-1]
        reader.update_arg(1, args[0])
        again = add_like(
            self._graph,
            norm,
            target,
            [self._rebuild(each) if isinstance(each, Node) else each for each in args],
        )
        slope.update_arg(1, add_like(self._graph, point, operator.getitem, (again, 0)))

    def _forget_pooled(self, grad: Node) -> None:
        """A pooling's gradient reads only the shape of x."""
        x = grad.args[1].meta["val"]
        if all(type(size) is int for size in x.shape):
            order = (0, *range(2, x.dim()), 1)
            options = {"dtype": x.dtype, "device": x.device}
            grad.update_arg(
                1,
                add_like(
                    self._graph,
                    grad.args[1],
                    aten.empty_permuted.default,
                    (list(x.shape), order),
                    options,
                ),
            )


def _rescale(graph: Graph) -> None:
    """A reader's chain can scale a saved tensor itself, as cheaply as it would read the result."""
    sizes = Sizes.as_traced(graph)
    backward = set(passes(graph)[1])

    def count(node: Node) -> int:
        return sizes.bytes_of(node) and sizes.bytes_of(node) // node.meta["val"].element_size()

    def joins_a_chain(reader: Node, value: Node) -> bool:
        return is_pointwise(reader) and count(reader) == count(value)

    for value in saved_bytes(graph):
        if not is_ours(value) or op_of(value) not in ("mul", "div"):
            continue
        operands = value.all_input_nodes
        readers = [each for each in value.users if each in backward]
        if (
            [count(each) for each in operands].count(count(value)) == 1
            and not any(backward.isdisjoint(each.users) for each in operands)
            and not any(is_written(each) or escapes(each) for each in (value, *operands))
            and all(joins_a_chain(each, value) for each in readers)
        ):
            for reader in readers:
                with graph.inserting_before(reader):
                    again = add_like(graph, value, value.target, value.args, value.kwargs)
                reader.replace_input_with(value, again)


def _hoist_sums(graph: Graph) -> None:
    """A bias's gradient then stays in one segment with the chain that makes its terms."""
    backward = passes(graph)[1]
    chained = set(filter(is_pointwise, backward))
    for node in backward:
        if is_ours(node) and op_of(node) == "sum" and base_of(node.args[0]) in chained:
            node.args[0].append(node)


def _save_variances(graph: Graph) -> None:
    """PyTorch saves an inverse deviation. Our gradients take the variance, as our norms give it."""
    for item in filter(is_item, graph.nodes):
        norm = item.args[0]
        is_spread = item.args[1] == 2 and op_of(norm) in ("native_group_norm", "native_layer_norm")
        if is_spread and item.meta.get("phi_keeps_dtype"):
            for node in norm, *readers_of(item):
                node.meta.update(phi_has_variance=True, phi_epsilon=norm.args[-1])


def partition(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """Cuts AOTAutograd's joint graph into the forward and the backward one."""
    _drop_unread_statistics(joint.graph)
    claim(joint.graph)
    eager_bytes = sum(saved_bytes(joint.graph).values())
    _rescale(joint.graph)
    claim(joint.graph)
    _Recomputer(joint.graph).run()
    _hoist_sums(joint.graph)
    make_room(joint.graph, eager_bytes)
    claim(joint.graph)
    mark_private(joint.graph)
    _save_variances(joint.graph)
    joint.recompile()
    return default_partition(joint, inputs, **options)
