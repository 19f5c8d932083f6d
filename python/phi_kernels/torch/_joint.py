"""Reads and edits AOTAutograd's joint graph of both passes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from phi_kernels.torch._converter import is_item, op_of

Call = tuple[Any, list[Any]]
"""A target and its arguments."""

NORMS = {
    "_native_batch_norm_legit": "native_batch_norm_backward",
    "_native_batch_norm_legit_functional": "native_batch_norm_backward",
    "_native_batch_norm_legit_no_training": "native_batch_norm_backward",
    "native_group_norm": "native_group_norm_backward",
}
"""The norms that an activation is fused with, and their gradients."""


def escapes(node: Node) -> bool:
    """Whether the caller gets it, or a view of it."""
    return any(user.op == "output" or (may_alias(user) and escapes(user)) for user in node.users)


def may_alias(node: Node) -> bool:
    return getattr(node.target, "is_view", False) or op_of(node) == "_unsafe_view" or is_item(node)


def passes(graph: Graph) -> tuple[list[Node], list[Node]]:
    nodes = list(graph.nodes)
    forward = [i for i, n in enumerate(nodes) if n.meta.get("partitioner_tag") == "is_forward"]
    end = max(forward, default=0) + 1
    return nodes[:end], nodes[end:-1]


def add_like(
    graph: Graph, like: Node, target: Any, args: Sequence[Any], kwargs: Any = None
) -> Node:
    node = graph.call_function(target, tuple(args), kwargs)
    node.meta = {"val": like.meta["val"], "partitioner_tag": "is_backward"}
    return node


def is_written(node: Node) -> bool:
    """Whether it is an input that the forward pass changes."""
    return any(op_of(user) == "copy_" and user.args[0] is node for user in node.users)


def as_repeated(node: Node) -> Call | None:
    """A call for the backward pass with the same first result, unless its inputs have changed."""
    target, args = node.target, list(node.args)
    if op_of(node) == "_native_batch_norm_legit_functional":
        if not args[5]:
            return None
        target, args[3:5] = torch.ops.aten._native_batch_norm_legit.no_stats, ()
    is_stale = any(isinstance(each, Node) and is_written(each) for each in args)
    return None if is_stale else (target, args)
