"""Where a segment ends although PyTorch has no call to make there.

A segment takes all its results before it starts, and holds its inputs and its arena until it ends.
Memory peaks where the two passes meet, so the segments are short there.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from torch.fx import Graph, Node

from phi_kernels.torch._claims import base_of, is_ours, is_view
from phi_kernels.torch._converter import op_of
from phi_kernels.torch._sizes import Sizes

_FORWARD_SHARES = (3 / 4, 31 / 32)
"""Of the bytes that are saved."""
_BACKWARD_SHARES = (1 / 128, 1 / 32, 1 / 16, *(eighths / 8 for eighths in range(1, 8)))
"""Of the bytes that are released."""

_HEAD_START = 1 / 10
"""A GPU runs this share of a forward graph while the host gets the rest's operands ready."""
_LEAST_HEAD_START_BYTES = 1 << 28
"""With results of less, it would end before the host had paid for a second segment."""


def _is_product(node: Node) -> bool:
    """A segment may end before one, since no fusion reaches back across its start."""
    return op_of(node) in ("addmm", "convolution", "convolution_backward", "mm")


def _last_readers(calls: Sequence[Node]) -> dict[Node, Node]:
    return {base_of(each): node for node in calls for each in node.all_input_nodes}


def _after_shares(
    calls: Sequence[Node], weights: Mapping[Node, int], shares: Sequence[float]
) -> Iterator[Node]:
    """For each share of the calls' weights, the first product after it."""
    total = sum(weights.values())
    passed = 0
    sums = itertools.accumulate((weights.get(node, 0) for node in calls), initial=0)
    for node, before in zip(calls, sums, strict=False):
        reached = sum(before > share * total for share in shares)
        if reached > passed and _is_product(node):
            passed = reached
            yield node


def _head_start(calls: Sequence[Node], sizes: Sizes, most_held: float) -> list[Node]:
    """Results that are read after the cut lie outside both arenas, and `most_held` bounds them."""
    last_readers = _last_readers(calls)
    written = 0
    held: dict[Node, int] = {}
    for index, node in enumerate(calls[: len(calls) * 2 // 3]):
        is_enough = index >= len(calls) * _HEAD_START and written >= _LEAST_HEAD_START_BYTES
        if is_enough and _is_product(node) and sum(held.values()) <= most_held:
            return [node]
        if sizes.bytes_of(node) and node.meta["val"].is_cuda:
            held[node] = sizes.bytes_of(node)
            written += held[node]
        held = {
            value: size for value, size in held.items() if last_readers.get(value, node) is not node
        }
    return []


def first_calls(graph: Graph, is_backward: bool) -> set[Node]:
    """The calls that start a new segment."""
    sizes = Sizes.as_traced(graph)
    calls = [node for node in graph.nodes if is_ours(node) and not is_view(node)]
    if is_backward:
        released = dict.fromkeys(calls, 0)
        for value, reader in _last_readers(calls).items():
            released[reader] += sizes.bytes_of(value) if value.op == "placeholder" else 0
        return set(_after_shares(calls, released, _BACKWARD_SHARES))
    results = map(base_of, graph.output_node().all_input_nodes)
    saved = {node: sizes.bytes_of(node) for node in results if node.meta.get("phi_is_private")}
    # In inference, memory peaks at the largest results.
    most_held = math.inf if saved else max(map(sizes.bytes_of, calls), default=0) / 4
    return {*_head_start(calls, sizes, most_held), *_after_shares(calls, saved, _FORWARD_SHARES)}
