"""Wall-clock time beside eager PyTorch, which includes all that a call costs the host.

Times a call on tiny tensors, and on a GPU a ResNet-50 training step whose convolutions are ours.
"""

import argparse
import copy
import time
from collections.abc import Callable
from typing import Any

import timm
import torch

import phi_kernels as phi
from benchmarks.timing import Call, Clock, median_seconds


def wall_clock(device: str, call: Call, count: int) -> Clock:
    synchronize: Callable[[], None] = torch.cuda.synchronize if device == "cuda" else lambda: None

    def clock() -> float:
        call()
        synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        synchronize()
        return (time.perf_counter() - start) / count

    return clock


def time_tiny_add(device: str, rounds: int) -> None:
    x, y = torch.ones(2, 4, device=device), torch.ones(2, 4, device=device)
    torch.testing.assert_close(torch.from_dlpack(phi.call("add", x, y)), x + y)
    calls: list[Call] = [
        lambda: torch.add(x, y),
        lambda: phi.call("add", x, y),
        lambda: torch.from_dlpack(phi.call("add", x, y)),
    ]
    theirs, ours, imported = median_seconds([wall_clock(device, c, 5000) for c in calls], rounds)
    print(
        f"tiny add on {device}: PyTorch {theirs * 1e6:.2f} us, ours {ours * 1e6:.2f} us, "
        f"and {imported * 1e6:.2f} us with torch.from_dlpack"
    )


class ConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, w: torch.Tensor, attributes: Any) -> torch.Tensor:
        ctx.save_for_backward(x, w)
        ctx.attributes = attributes
        return torch.from_dlpack(phi.call("conv2d", x, w, **attributes))

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        out = None if ctx.needs_input_grad[0] else (phi.SKIP, None)
        x_grad, w_grad = phi.call(
            "conv2d_grad", *ctx.saved_tensors, grad, out=out, **ctx.attributes
        )
        return x_grad and torch.from_dlpack(x_grad), torch.from_dlpack(w_grad), None


class Conv(torch.nn.Module):
    """Stands in for a torch.nn.Conv2d with no bias."""

    def __init__(self, conv: torch.nn.Conv2d) -> None:
        super().__init__()
        self.weight = conv.weight
        self.attributes = {
            "strides": conv.stride,
            "paddings": conv.padding,
            "dilations": conv.dilation,
            "groups": conv.groups,
        }

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        dtype = torch.get_autocast_dtype("cuda")
        return ConvFunction.apply(x.to(dtype), self.weight.to(dtype), self.attributes)


def with_our_convolutions(model: torch.nn.Module) -> torch.nn.Module:
    patched = copy.deepcopy(model)
    for name, module in list(patched.named_modules()):
        if isinstance(module, torch.nn.Conv2d):
            patched.set_submodule(name, Conv(module))
    return patched


def time_training_step(batch: int, layout: torch.memory_format, rounds: int) -> None:
    torch.backends.cudnn.benchmark = True
    model = timm.create_model("resnet50").cuda().to(memory_format=layout)
    images = torch.randn(batch, 3, 224, 224, device="cuda").to(memory_format=layout)
    labels = torch.randint(1000, (batch,), device="cuda")

    def step_of(network: torch.nn.Module) -> Call:
        optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)

        def step() -> torch.Tensor:
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(network(images), labels)
            loss.backward()
            optimizer.step()
            return loss

        return step

    steps = [step_of(model), step_of(with_our_convolutions(model))]
    for _ in range(3):
        torch.testing.assert_close(steps[1](), steps[0](), rtol=0.01, atol=0)
    theirs, ours = median_seconds([wall_clock("cuda", step, 5) for step in steps], rounds)
    print(
        f"ResNet-50 step, batch {batch}, {layout}: PyTorch {theirs * 1e3:.1f} ms, "
        f"ours {ours * 1e3:.1f} ms, ratio {theirs / ours:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="*", default=[128, 64])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    time_tiny_add("cpu", options.rounds)
    if torch.cuda.is_available():
        time_tiny_add("cuda", options.rounds)
        for batch in options.batches:
            for layout in torch.channels_last, torch.contiguous_format:
                time_training_step(batch, layout, options.rounds)


if __name__ == "__main__":
    main()
