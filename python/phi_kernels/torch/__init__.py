"""A backend for torch.compile: `torch.compile(model, backend="phi")`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule

from phi_kernels._core import InvalidArgumentError
from phi_kernels.torch import _claims, _resampling, _saving
from phi_kernels.torch._split import Splitter

__all__ = ["Backend", "LeftOp", "compile_graph"]

# These read none of their first argument's elements, and would wait for them.
_SHAPED_LIKE = ("empty_like", "new_empty", "new_empty_strided", "new_ones", "new_zeros")
_DECOMPOSITIONS = get_decompositions(
    [getattr(torch.ops.aten, name) for name in (*_SHAPED_LIKE, "glu", "glu_backward")]
)


class LeftOp(NamedTuple):
    """A call that PyTorch runs itself."""

    op: str
    reason: str


class Backend:
    """The backend as an object, which can say what it left to PyTorch.

    With `freeze`, inference folds and packs a copy of the weights, and does so again when their
    version counters change. With `list_steps`, each new plan times its steps and prints them.
    """

    def __init__(self, *, freeze: bool = False, list_steps: bool = False) -> None:
        self._freeze = freeze
        self._list_steps = list_steps
        self.left_ops: list[LeftOp] = []
        """Of every graph that it has compiled. A backward graph is compiled when it first runs."""

    def __call__(self, module: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        _resampling.keep_whole(module)
        return aot_autograd(
            fw_compiler=self._compile,
            bw_compiler=partial(self._compile, is_backward=True),
            inference_compiler=self._compile_inference,
            partition_fn=_saving.partition,
            decompositions=_DECOMPOSITIONS,
            keep_inference_input_mutations=True,
        )(module, example_inputs)

    def _compile_inference(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        _claims.claim(module.graph)
        _claims.mark_private(module.graph)
        weights = TracingContext.get().fw_metadata.static_input_indices if self._freeze else ()
        return self._compile(module, inputs, frozen=weights)

    def _compile(self, module: GraphModule, _: Sequence[Any], **options: Any) -> Callable[..., Any]:
        left = [LeftOp(*each) for each in _claims.left_in(module.graph)]
        self.left_ops += left
        if self._list_steps:
            for each in dict.fromkeys(left):
                print(f"PyTorch runs {left.count(each)} x {each.op}: {each.reason}")
        return Splitter(module, list_steps=self._list_steps, **options).run()


def compile_graph(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, bool] | None = None,
) -> Callable[..., Any]:
    """What the name "phi" stands for. `options` are Backend's."""
    if mode is not None:
        raise InvalidArgumentError(f"the phi backend has no modes, got mode='{mode}'")
    for name in options or ():
        if name not in ("freeze", "list_steps"):
            raise InvalidArgumentError(f"the options are freeze and list_steps, got '{name}'")
    return Backend(**(options or {}))(module, example_inputs)
