"""Which of a graph's calls are ours, and which of their results PyTorch never sees."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from phi_kernels import _core
from phi_kernels.torch import _converters  # noqa: F401
from phi_kernels.torch._converter import (
    VIEWS,
    UnsupportedError,
    convert,
    converter_of,
    is_item,
    name_of,
    op_of,
    require,
)
from phi_kernels.torch._sizes import Sizes, UnknownSizeError, is_symbolic

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_PLUMBING = ("copy_", "empty", "fill", "full", "ones", "scalar_tensor", "zeros")
"""How the names of the ops start that compute nothing."""
_WITHOUT_FLOATS = ("add", "logical_and")
"""For a batch norm's count of batches, and the masks of gradients."""


def is_ours(node: Node) -> bool:
    return node.op == "call_function" and node.meta.get("phi_reason", "") is None


def is_view(node: Node) -> bool:
    """Whether it is a view that our graphs have too. Each side makes those that it reads."""
    if is_item(node):
        return is_ours(node) and is_view(node.args[0])
    return is_ours(node) and _is_a_view_op(node)


def is_pointwise(node: Node) -> bool:
    """A copy is not, since it only changes how a tensor lies."""
    if not is_ours(node) or is_item(node):
        return False
    return torch.Tag.pointwise in node.target.tags and op_of(node) != "clone"


def _is_a_view_op(node: Node) -> bool:
    return not VIEWS.isdisjoint((op_of(node), f"{op_of(node)}.{node.target._overloadname}"))


def base_of(node: Node) -> Node:
    while is_view(node):
        node = node.args[0]
    return node


def readers_of(node: Node) -> Iterator[Node]:
    """The nodes that read it or a view of it."""
    for user in node.users:
        if is_view(user):
            yield from readers_of(user)
        elif not user.meta.get("phi_is_size"):
            yield user


def _check_operands(node: Node, sizes: Sizes) -> None:
    read = [each.meta.get("val") for each in node.all_input_nodes]
    results = [node] if torch.is_tensor(node.meta["val"]) else node.users
    tensors = [
        each
        for each in tree_leaves([read, [r.meta["val"] for r in results]])
        if torch.is_tensor(each)
    ]
    require(len({each.device for each in tensors}) == 1, "its tensors are on several devices")
    for each in tensors:
        require(each.device.type in ("cpu", "cuda"), f"it runs on {each.device.type}")
        require(each.layout == torch.strided, "a tensor is sparse")
        require(
            each.dtype in (*_FLOATS, torch.bool, torch.int64), f"a tensor is {name_of(each.dtype)}"
        )
        require(0 not in sizes.of_all(each.shape), "a tensor is empty")
    require(
        any(each.dtype in _FLOATS for each in tensors)
        or op_of(node) in _WITHOUT_FLOATS
        or _is_a_view_op(node),
        "it has no floats",
    )


def reason_to_leave(node: Node, sizes: Sizes) -> str | None:
    """Converts the call alone, to find out."""
    graph = _core.Graph()

    def as_input(each: Node) -> Any:
        return graph.input(sizes.of_all(each.meta["val"].shape), each.meta["val"].dtype)

    try:
        require(converter_of(node), "it has no converter")
        require(not node.target._schema.is_mutable, "it writes to an argument")
        _check_operands(node, sizes)
        result = convert(graph, node, sizes, as_input)
        for item in () if torch.is_tensor(node.meta["val"]) else node.users:
            convert(graph, item, sizes, lambda _: result)
    except UnknownSizeError:
        return "a size or a number depends on data"
    except (UnsupportedError, _core.InvalidArgumentError, _core.NotFoundError) as error:
        return str(error)
    return None


def claim(graph: Graph) -> None:
    """Decides on each call that is still open. The graphs that are cut from this one inherit it."""
    sizes = Sizes.as_traced(graph)
    for node in graph.nodes:
        if node.op != "call_function" or "phi_reason" in node.meta:
            continue
        node.meta["phi_is_size"] = sizes.knows(node)
        if is_item(node):
            node.meta["phi_reason"] = None if is_ours(node.args[0]) else ""
        else:
            node.meta["phi_reason"] = reason_to_leave(node, sizes)


def mark_private(graph: Graph) -> None:
    """A result that only our calls read may lie as it suits them, also once it is saved."""
    for node in filter(is_ours, graph.nodes):
        readers = list(readers_of(node))
        node.meta["phi_is_private"] = all(map(is_ours, readers))
        # A norm's statistics keep their precision, and a pooling's indices their 32 bits.
        node.meta["phi_keeps_dtype"] = (
            is_item(node)
            and node.args[1] > 0
            and op_of(node.args[0]).startswith(("native_", "_native_", "max_pool"))
            and not op_of(node.args[0]).endswith("_backward")
            and all(is_ours(each) and op_of(each).endswith("_backward") for each in readers)
        )


def left_in(graph: Graph) -> Iterator[tuple[str, str]]:
    """Each call that PyTorch computes, and why."""
    for node in graph.nodes:
        reason = node.meta.get("phi_reason") if node.op == "call_function" else None
        if (
            reason
            and not op_of(node).startswith(_PLUMBING)
            and not is_symbolic(node.meta.get("val"))
        ):
            yield str(node.target), reason
