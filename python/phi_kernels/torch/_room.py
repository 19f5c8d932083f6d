"""Computes a few activations again in the backward pass, so that memory peaks below eager's.

Our segments need arenas, which eager PyTorch does not. Most networks leave room for those, since
an activation after a norm saves nothing. The others give up some results that are cheap to make.
"""

from collections.abc import Collection

import torch
from torch.fx import Graph, Node, map_arg

from phi_kernels.torch._claims import is_ours, is_view
from phi_kernels.torch._converter import is_item, op_of
from phi_kernels.torch._joint import (
    NORMS,
    Call,
    add_like,
    as_repeated,
    escapes,
    may_alias,
    passes,
)
from phi_kernels.torch._sizes import Sizes

_ROOM = 1 / 32
"""The least share of what eager PyTorch saves that we do not."""

_MOST_RECOMPUTED_CALLS = 12


def _storage_of(node: Node) -> Node:
    while may_alias(node) and (not is_item(node) or may_alias(node.args[0])):
        node = node.args[0]
    return node


def saved_bytes(graph: Graph) -> dict[Node, int]:
    """The forward pass's results that the backward pass reads, in order, with their bytes."""
    sizes = Sizes.as_traced(graph)
    forward, backward = passes(graph)
    read = {_storage_of(each) for node in backward for each in node.all_input_nodes}
    return {
        node: sizes.bytes_of(node) for node in forward if node in read and node.op != "placeholder"
    }


def _sources(node: Node) -> list[Node] | None:
    """The results that it is made from, if it takes no more than a pass over them."""
    inputs = node.all_input_nodes
    if is_view(node) or (is_item(node) and node.args[1] == 0):
        return inputs[:1]
    if op_of(node) == "_native_batch_norm_legit_no_training":
        return None  # PyTorch would not notice if its running statistics changed.
    if op_of(node) in (*NORMS, "native_layer_norm"):
        return inputs[:1] if all(each.op == "placeholder" for each in inputs[1:]) else None
    is_cheap = not is_item(node) and torch.Tag.pointwise in node.target.tags
    return inputs if is_cheap or op_of(node) == "_to_copy" else None


def _recipe(value: Node, saved: Collection[Node]) -> dict[Node, Call] | None:
    """The few calls that make it from other values that are saved, in order."""
    calls: dict[Node, Call] = {}

    def add(node: Node, depth: int) -> bool:
        if node in calls or (node in saved and node is not value):
            return True
        if depth > _MOST_RECOMPUTED_CALLS or not is_ours(node):
            return False
        call, sources = as_repeated(node), _sources(node)
        if call is None or sources is None or not all(add(each, depth + 1) for each in sources):
            return False
        calls[node] = call
        return len(calls) <= _MOST_RECOMPUTED_CALLS

    return calls if add(value, 0) else None


def _recompute(graph: Graph, value: Node, calls: dict[Node, Call], readers: list[Node]) -> None:
    copies: dict[Node, Node] = {}
    with graph.inserting_before(readers[0]):
        for node, (target, args) in calls.items():
            given = map_arg((args, node.kwargs), lambda each: copies.get(each, each))
            copies[node] = add_like(graph, node, target, *given)
    for reader in readers:
        reader.replace_input_with(value, copies[value])


def make_room(graph: Graph, eager_bytes: int) -> None:
    """Takes the activations that are nearest in size to what is missing, and are needed late."""
    saved = saved_bytes(graph)
    missing = sum(saved.values()) - eager_bytes * (1 - _ROOM)
    forward, backward = passes(graph)
    # These stay saved, for a view that the forward pass made or for another value's recipe.
    views = set(forward) & {each for node in backward for each in node.all_input_nodes}
    needed = {_storage_of(each) for each in views if each not in saved}
    early = list(saved)[: len(saved) // 2]
    for value in sorted(early, key=lambda each: abs(saved[each] - missing)):
        if missing <= 0:
            return
        readers = [node for node in backward if node in value.users]
        if not readers or value in needed or escapes(value):
            continue
        if calls := _recipe(value, saved):
            _recompute(graph, value, calls, readers)
            needed.update(each for node in calls for each in node.all_input_nodes)
            missing -= saved.pop(value)
