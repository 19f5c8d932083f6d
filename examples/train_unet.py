"""Trains a small U-Net to denoise photographs, with phi kernels and with plain PyTorch.

Run it with `./dev python examples/train_unet.py`, or on two ranks with
`./dev python -m torch.distributed.run --nproc-per-node 2 examples/train_unet.py --device cpu`.
It fails if the two losses part.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import skimage.data
import torch
from torch import Tensor, distributed, nn

from examples import torch_ops

PENALTY_PERIOD = 4
PENALTY_WEIGHT = 0.01
LARGEST_GAP = 1e-3


class Ops(NamedTuple):
    binary: Callable[..., Tensor]
    tanh: Callable[[Tensor], Tensor]


def torch_binary(
    op: str, x: Tensor, y: Tensor, strides: int = 1, paddings: int = 0, groups: int = 1
) -> Tensor:
    if "conv" not in op:
        return getattr(torch, op)(x, y)
    conv = torch.conv_transpose2d if op.endswith("transpose") else torch.conv2d
    return conv(x, y, stride=strides, padding=paddings, groups=groups)


class Layer(nn.Module):
    """A convolution and a bias."""

    def __init__(
        self, ops: Ops, op: str, inputs: int, outputs: int, taps: int, **attributes: Any
    ) -> None:
        super().__init__()
        self.ops, self.op, self.attributes = ops, op, attributes
        groups = attributes.get("groups", 1)
        channels = (
            (inputs, outputs // groups) if op.endswith("transpose") else (outputs, inputs // groups)
        )
        self.filter = nn.Parameter(
            torch.randn(*channels, taps, taps) / (taps * (inputs / groups) ** 0.5)
        )
        self.bias = nn.Parameter(torch.zeros(outputs, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.ops.binary(
            "add", self.ops.binary(self.op, x, self.filter, **self.attributes), self.bias
        )


class UNet(nn.Module):
    def __init__(self, ops: Ops) -> None:
        super().__init__()
        self.ops = ops
        self.stem = Layer(ops, "conv2d", 3, 16, 3, paddings=1)
        self.down1 = Layer(ops, "conv2d", 16, 32, 3, strides=2, paddings=1)
        self.down2 = Layer(ops, "conv2d", 32, 64, 3, strides=2, paddings=1)
        self.gate = Layer(ops, "depthwise_conv2d", 64, 64, 5, paddings=2, groups=64)
        self.up2 = Layer(ops, "conv2d_transpose", 64, 32, 4, strides=2, paddings=1)
        self.up1 = Layer(ops, "conv2d_transpose", 32, 16, 2, strides=2)
        self.head = Layer(ops, "conv2d", 16, 3, 3, paddings=1)

    def forward(self, image: Tensor) -> Tensor:
        binary, tanh = self.ops
        full = tanh(self.stem(image))
        half = tanh(self.down1(full))
        quarter = tanh(self.down2(half))
        x = binary("multiply", quarter, tanh(self.gate(quarter)))
        x = tanh(binary("add", self.up2(x), half))
        return self.head(tanh(binary("add", self.up1(x), full)))


def batches(device: str, size: int = 64) -> Iterator[tuple[Tensor, Tensor]]:
    """Noisy crops, and the clean ones. Each rank draws its own."""
    photographs = [
        skimage.data.astronaut(),
        skimage.data.chelsea(),
        skimage.data.coffee(),
        skimage.data.rocket(),
    ]
    images = [torch.from_numpy(each).permute(2, 0, 1) / 127.5 - 1 for each in photographs]
    random = torch.Generator().manual_seed(int(os.environ.get("RANK", 0)))
    while True:
        corners = torch.randint(230, (len(images), 2), generator=random).tolist()
        clean = torch.stack(
            [
                image[:, y : y + size, x : x + size]
                for image, (y, x) in zip(images, corners, strict=True)
            ]
        )
        yield (
            (clean + 0.2 * torch.randn(clean.shape, generator=random)).to(device),
            clean.to(device),
        )


def train(ops: Ops, device: str, steps: int) -> list[float]:
    torch.manual_seed(0)
    model: nn.Module = UNet(ops).to(device)
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    losses = []
    for step, (noisy, clean) in zip(range(steps), batches(device), strict=False):
        penalized = step % PENALTY_PERIOD == 0
        restored = model(noisy.requires_grad_(penalized))
        loss = (restored - clean).square().mean()
        if penalized:
            (slope,) = torch.autograd.grad(restored.sum(), noisy, create_graph=True)
            loss = loss + PENALTY_WEIGHT * slope.square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=60)
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")

    ours = train(Ops(torch_ops.binary, torch_ops.tanh), options.device, options.steps)
    theirs = train(Ops(torch_binary, torch.tanh), options.device, options.steps)
    gap = max(abs(a - b) / b for a, b in zip(ours, theirs, strict=True))
    if os.environ.get("RANK", "0") == "0":
        print("step  phi kernels     PyTorch")
        for step in range(0, options.steps, 6):
            print(f"{step:4}  {ours[step]:11.6f} {theirs[step]:11.6f}")
        print(f"on {options.device}, the losses differ by at most {gap:.1e} of their size")
    if distributed.is_initialized():
        distributed.destroy_process_group()
    if not gap <= LARGEST_GAP:
        sys.exit("the loss does not follow PyTorch's")


if __name__ == "__main__":
    main()
