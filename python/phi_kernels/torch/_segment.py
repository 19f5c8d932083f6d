"""A run of ATen calls as one of our graphs, planned for each size and setting that comes."""

import copy
import ctypes
import itertools
import mmap
import threading
import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C._dynamo import guards
from torch.fx import Node

from phi_kernels._core import Context, Graph, GraphPlan, TensorMeta
from phi_kernels.torch._claims import is_ours, is_view, readers_of
from phi_kernels.torch._converter import convert, op_of
from phi_kernels.torch._sizes import Sizes

CACHED_SIZES = 64


def kind_of_products(node: Node) -> str | None:
    """Which of PyTorch's two TF32 settings governs the call. A segment follows one."""
    op = op_of(node)
    if op not in ("convolution", "convolution_backward", "addmm", "bmm", "mm"):
        return None
    operand = node.args[1].meta["val"]
    if not operand.is_cuda or operand.dtype != torch.float32:
        return None
    return "conv" if op.startswith("conv") else "matmul"


class _Settings(NamedTuple):
    cuda_device: int
    threads: int
    deterministic: bool
    allow_tf32: bool


class _Contexts(threading.local):
    def __init__(self) -> None:
        self._made: dict[_Settings, Context] = {}

    def get(self, settings: _Settings) -> Context:
        if settings not in self._made:
            # Two pools of polling threads would take each other's cores.
            openmp = torch.backends.openmp.is_available()
            self._made[settings] = Context(openmp=openmp, **settings._asdict())
        return self._made[settings]


_contexts = _Contexts()


_HUGE_PAGE = 1 << 21
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _ask_for_huge_pages(tensors: list[Tensor]) -> None:
    """The heap gives a step's memory back to the system, and small pages take long to map again."""
    for each in tensors:
        if each.nbytes >= 2 * _HUGE_PAGE:
            start, stop = each.data_ptr() + _HUGE_PAGE - 1, each.data_ptr() + each.nbytes
            start, stop = start - start % _HUGE_PAGE, stop - stop % _HUGE_PAGE
            _madvise(start, stop - start, mmap.MADV_HUGEPAGE)


_Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]


def _allocate(layouts: list[_Layout], device: torch.device) -> list[Tensor]:
    """As PyTorch's own compiler does, past the dispatcher: a step has hundreds of results."""
    if device.type == "cuda":
        with torch.cuda._DeviceGuard(device.index):
            return list(itertools.starmap(guards._empty_strided_cuda, layouts))
    tensors = list(itertools.starmap(guards._empty_strided_cpu, layouts))
    _ask_for_huge_pages(tensors)
    return tensors


class _Plan(NamedTuple):
    run: GraphPlan
    outputs: list[_Layout]


@dataclass
class _Weights:
    """A graph that has only constants, and the plans of its copies."""

    stamps: list[tuple[int, int]] = field(default_factory=list)
    graph: Graph = field(default_factory=Graph)
    values: dict[Node, Any] = field(default_factory=dict)
    plans: dict[Any, _Plan] = field(default_factory=dict)


def _may_lie_freely(node: Node) -> bool:
    """A view that is saved is made by PyTorch, for the strides that it predicted."""
    views = filter(is_view, node.users)
    return node.meta["phi_is_private"] and all(
        is_ours(reader) for view in views for reader in readers_of(view)
    )


class Segment:
    def __init__(
        self,
        calls: list[Node],
        inputs: list[Node],
        outputs: list[Node],
        frozen: Collection[Node],
        list_steps: bool,
    ) -> None:
        self._calls = calls
        self._inputs = inputs
        self._outputs = outputs
        self._list_steps = list_steps
        self._device = inputs[0].meta["val"].device
        self._products = next(filter(None, map(kind_of_products, calls)), None)
        # A graph runs where its inputs lie, so it needs one.
        is_frozen = [node in frozen and not set(inputs) <= set(frozen) for node in inputs]
        self._frozen = [index for index, each in enumerate(is_frozen) if each]
        self._varying = [index for index, each in enumerate(is_frozen) if not each]
        self._weights: dict[tuple[int, ...], _Weights] = {}
        """By the frozen tensors' ids, since modules of one class share their compiled code."""

    def __call__(self, sizes: Sizes, *given: Tensor) -> list[Tensor]:
        settings = self._settings()
        context = _contexts.get(settings)
        weights = self._weights_among(given, context)
        tensors = [given[index] for index in self._varying] if self._frozen else given
        key = sizes, settings, *map(Tensor.stride, tensors)
        plan = weights.plans.get(key)
        if plan is None:
            plan = weights.plans[key] = self._plan(weights, sizes, tensors, context)
            for old in list(weights.plans)[:-CACHED_SIZES]:
                weights.plans.pop(old, None)
        outputs = _allocate(plan.outputs, self._device)
        plan.run(*tensors, out=outputs, context=context)
        return outputs

    def _settings(self) -> _Settings:
        backends = torch.backends
        flags = backends.cudnn.conv if self._products == "conv" else backends.cuda.matmul
        return _Settings(
            self._device.index or 0,
            torch.get_num_threads(),
            torch.are_deterministic_algorithms_enabled() or backends.cudnn.deterministic,
            self._products is not None and flags.fp32_precision == "tf32",
        )

    def _weights_among(self, given: Sequence[Tensor], context: Context) -> _Weights:
        tensors = [given[index] for index in self._frozen]
        key = tuple(map(id, tensors))
        stamps = [
            (each.data_ptr(), 0 if each.is_inference() else each._version) for each in tensors
        ]
        weights = self._weights.get(key)
        if weights is None:
            for each in tensors:
                weakref.finalize(each, self._weights.pop, key, None)
        if weights is None or weights.stamps != stamps:
            weights = _Weights(stamps)
            for index, each in zip(self._frozen, tensors, strict=True):
                weights.values[self._inputs[index]] = weights.graph.constant(each, context=context)
            self._weights[key] = weights
        return weights

    def _plan(
        self, weights: _Weights, sizes: Sizes, tensors: Sequence[Tensor], context: Context
    ) -> _Plan:
        graph, values = copy.copy(weights.graph), dict(weights.values)
        for index, tensor in zip(self._varying, tensors, strict=True):
            node = self._inputs[index]
            values[node] = graph.input(tensor.shape, tensor.dtype, name=node.name)
        for node in self._calls:
            values[node] = convert(graph, node, sizes, values.__getitem__)
        graph.output(*(values[node] for node in self._outputs))
        layouts = [
            None
            if _may_lie_freely(node)
            else TensorMeta(
                values[node].shape,
                values[node].dtype,
                strides=sizes.of_all(node.meta["val"].stride()),
                device=str(self._device),
            )
            for node in self._outputs
        ]
        plan = GraphPlan(graph, *tensors, outputs=layouts, context=context, row_major_outputs=False)
        if self._list_steps:
            print(plan.describe(plan.time(*tensors)))
        return _Plan(
            plan, [(each.shape, each.strides, getattr(torch, each.dtype)) for each in plan.outputs]
        )
