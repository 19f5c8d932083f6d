"""Trains a small U-Net to denoise photographs, under the phi backend and in eager PyTorch.

Run it with `./dev python examples/train_unet.py`, or on two ranks with
`./dev python -m torch.distributed.run --nproc-per-node 2 examples/train_unet.py --device cpu`.
It fails if the two losses part.
"""

import argparse
import os
import sys
from collections.abc import Iterator

import skimage.data
import torch
from torch import Tensor, distributed, nn

import phi_kernels as phi

LARGEST_GAP = 1e-3


def block(convolution: nn.Module) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.SiLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = block(nn.Conv2d(3, 16, 3, padding=1, bias=False))
        self.down1 = block(nn.Conv2d(16, 32, 3, 2, 1, bias=False))
        self.down2 = block(nn.Conv2d(32, 64, 3, 2, 1, bias=False))
        self.gate = nn.Conv2d(64, 64, 5, padding=2, groups=64)
        self.up2 = block(nn.ConvTranspose2d(64, 32, 4, 2, 1, bias=False))
        self.up1 = nn.Upsample(scale_factor=2, mode="bilinear")
        self.head = nn.Conv2d(48, 3, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        full = self.stem(image)
        half = self.down1(full)
        quarter = self.down2(half)
        x = self.up2(quarter * self.gate(quarter).sigmoid()) + half
        return self.head(torch.cat([self.up1(x), full], 1))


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


def train(device: str, steps: int, compiles: bool) -> list[float]:
    torch.manual_seed(0)
    model: nn.Module = UNet().to(device)
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    if compiles:
        # Once the package is installed, backend="phi" says the same.
        model = torch.compile(model, backend=phi.torch.Backend())
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    losses = []
    for _, (noisy, clean) in zip(range(steps), batches(device), strict=False):
        loss = (model(noisy) - clean).square().mean()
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
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")

    ours, theirs = (train(options.device, options.steps, compiles) for compiles in (True, False))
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
