"""Views, copies, joins and borders."""

import itertools
import math
from functools import partial
from typing import Any

from phi_kernels.torch._converter import Builder, converts, require


@converts("alias", "detach", view=True)
@converts("clone", "_to_copy")
def same(g: Builder, x: Any, *_: Any) -> Any:
    """Layouts are the graph's to choose, and every result is cast to its dtype."""
    require("float" in g.dtype or g.dtype == x.dtype, "it casts to a dtype that is not a float")
    return x


@converts("view.default", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", view=True)
def reshape(g: Builder, x: Any, *_: Any) -> Any:
    return g.shaped(x, g.shape)


@converts("expand", view=True)
def expand(g: Builder, x: Any, *_: Any) -> Any:
    return x if x.shape == g.shape else g.expand(x, g.shape)


@converts("copy.default")
def copy(g: Builder, _: Any, source: Any, *__: Any) -> Any:
    return expand(g, same(g, source))


@converts("permute", view=True)
def permute(g: Builder, x: Any, order: list[int]) -> Any:
    return g.transpose(x, [dim % len(order) for dim in order])


@converts("t", "transpose.int", view=True)
def transpose(g: Builder, x: Any, first: int = 0, second: int = -1) -> Any:
    order = list(range(len(x.shape)))
    if order:
        order[first], order[second] = order[second], order[first]
    return g.transpose(x, order)


@converts("slice.Tensor", view=True)
def slice_(g: Builder, x: Any, dim: int, start: int | None, stop: int | None, step: int) -> Any:
    return g.slice(x, dim, start, stop, step)


@converts("select.int", view=True)
def select(g: Builder, x: Any, dim: int, index: int) -> Any:
    return g.reshape(g.slice(x, dim, index, index + 1 or None), g.shape)


@converts("split.Tensor", "split_with_sizes", view=True)
def split(g: Builder, x: Any, _: Any, dim: int) -> Any:
    widths = [g.sizes.of(part.shape[dim]) for part in g.node.meta["val"]]
    edges = itertools.pairwise([0, *itertools.accumulate(widths)])
    return tuple(g.slice(x, dim, *edge) for edge in edges)


@converts("unbind.int", view=True)
def unbind(g: Builder, x: Any, dim: int) -> Any:
    shape = g.sizes.of_all(g.node.meta["val"][0].shape)
    return tuple(g.reshape(g.slice(x, dim, i, i + 1), shape) for i in range(x.shape[dim]))


def require_reshape(g: Builder, shape: list[int], strides: list[int], offset: int | None) -> None:
    """Global pooling restrides its result, which changes only the strides of dims of size 1."""
    base = g.node.args[0].meta["val"]
    base_shape = g.sizes.of_all(base.shape)
    require(
        math.prod(shape) == math.prod(base_shape)
        and not (offset or g.sizes.of(base.storage_offset()))
        and all(
            size == 1 or step == math.prod(sizes[dim + 1 :])
            for sizes, steps in ((shape, strides), (base_shape, g.sizes.of_all(base.stride())))
            for dim, (size, step) in enumerate(zip(sizes, steps, strict=True))
        ),
        "it depends on how its input lies in memory",
    )


@converts("as_strided", view=True)
def as_strided(g: Builder, x: Any, *geometry: Any) -> Any:
    require_reshape(g, *geometry)
    return g.shaped(x, g.shape)


@converts("as_strided_scatter")
def as_strided_scatter(g: Builder, _: Any, source: Any, *geometry: Any) -> Any:
    require_reshape(g, *geometry)
    return g.shaped(source, g.shape)


@converts("cat.default")
def cat(g: Builder, parts: list[Any], dim: int) -> Any:
    return g.concat([g.typed(part, g.dtype) for part in parts], dim)


@converts("stack")
def stack(g: Builder, parts: list[Any], dim: int) -> Any:
    shape = list(g.shape)
    shape[dim] = 1
    return cat(g, [g.reshape(part, shape) for part in parts], dim)


@converts("roll")
def roll(g: Builder, x: Any, shifts: list[int], dims: list[int]) -> Any:
    """The slices come first, so that each block is copied once, straight to its place."""
    if not dims:
        return g.reshape(roll(g, g.reshape(x, (-1,)), shifts, [0]), x.shape)
    total = dict.fromkeys((dim % len(x.shape) for dim in dims), 0)
    for shift, dim in zip(shifts, dims, strict=True):
        total[dim % len(x.shape)] += shift

    def rolled(block: Any, cuts: list[tuple[int, int]]) -> Any:
        if not cuts:
            return block
        (dim, cut), *rest = cuts
        parts = g.slice(block, dim, cut, None), g.slice(block, dim, 0, cut)
        return g.concat([rolled(part, rest) for part in parts], dim)

    cuts = [(dim, -shift % x.shape[dim]) for dim, shift in total.items()]
    return rolled(x, [(dim, cut) for dim, cut in cuts if cut])


@converts("flip")
def flip(g: Builder, x: Any, dims: list[int]) -> Any:
    for dim in dims if x.shape else ():
        x = g.slice(x, dim, None, None, -1)
    return x


@converts("repeat")
def repeat(g: Builder, x: Any, counts: list[int]) -> Any:
    sizes = (1,) * (len(counts) - len(x.shape)) + x.shape
    pairs = list(zip(counts, sizes, strict=True))
    apart = [each for count, size in pairs for each in ((1, size) if count > 1 else (size,))]
    whole = [each for count, size in pairs for each in ((count, size) if count > 1 else (size,))]
    return g.shaped(g.expand(g.reshape(x, apart), whole), g.shape)


@converts("slice_scatter")
def slice_scatter(g: Builder, x: Any, part: Any, dim: int, *bounds: int | None) -> Any:
    start, _, step = slice(*bounds).indices(x.shape[dim])
    require(step == 1, "its step is not 1")
    parts = g.slice(x, dim, 0, start), part, g.slice(x, dim, start + part.shape[dim], None)
    return cat(g, [each for each in parts if each.shape[dim] > 0], dim)


@converts("constant_pad_nd")
def constant_pad(g: Builder, x: Any, widths: list[int], value: float) -> Any:
    pairs = [widths[i : i + 2] or [0, 0] for i in reversed(range(0, 2 * len(x.shape), 2))]
    return g.pad(x, [width for pair in pairs for width in pair], value)


@converts("slice_backward")
def slice_backward(
    g: Builder, grad: Any, shape: list[int], dim: int, start: int, stop: int, step: int
) -> Any:
    require(step == 1, "its step is not 1")
    dim %= len(shape)
    before = slice(start, stop).indices(shape[dim])[0]
    paddings = [0] * (2 * len(shape))
    paddings[2 * dim : 2 * dim + 2] = before, shape[dim] - before - grad.shape[dim]
    return g.pad(grad, paddings)


@converts("select_backward")
def select_backward(g: Builder, grad: Any, shape: list[int], dim: int, index: int) -> Any:
    kept = list(shape)
    kept[dim] = 1
    return slice_backward(g, g.reshape(grad, kept), shape, dim, index, shape[dim], 1)


def border(mode: str, g: Builder, x: Any, widths: list[int]) -> Any:
    require(len(widths) == 2 * len(x.shape) - 4, "its input has no batch")
    return g.pad3d(x, widths, mode)


def border_backward(mode: str, g: Builder, grad: Any, x: Any, widths: list[int]) -> Any:
    require(len(widths) == 2 * len(x.shape) - 4, "its input has no batch")
    return g.pad3d_grad(x, grad, widths, mode)


for _name, _mode in (("reflection", "reflect"), ("replication", "replicate")):
    for _rank in (1, 2, 3):
        converts(f"{_name}_pad{_rank}d")(partial(border, _mode))
        converts(f"{_name}_pad{_rank}d_backward")(partial(border_backward, _mode))

converts("pixel_shuffle")(lambda g, x, factor: g.pixel_shuffle(x, factor))
converts("pixel_unshuffle")(lambda g, x, factor: g.pixel_unshuffle(x, factor))
