"""Whole networks, with random weights, for the benchmarks of graphs."""

import argparse
import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional


def double_conv(inputs: int, outputs: int) -> nn.Module:
    layers = [
        (nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
        for channels in (inputs, outputs)
    ]
    return nn.Sequential(*layers[0], *layers[1])


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(double_conv(a, b) for a, b in pairwise((3, *widths)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(double_conv(a, b) for a, b in pairwise(widths[::-1]))
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.down:
            skips.append(block(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def norm_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.GroupNorm(32, inputs, 1e-6), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)
    )


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(norm_conv(inputs, outputs), norm_conv(outputs, outputs))
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.skip(x) + self.body(x)


def vae_decoder() -> nn.Module:
    """Stable Diffusion's, without its attention."""
    layers = [nn.Conv2d(4, 512, 3, padding=1), Residual(512, 512), Residual(512, 512)]
    for before, width in pairwise((512, 512, 512, 256, 128)):
        layers += [Residual(before, width), Residual(width, width), Residual(width, width)]
        if width > 128:
            layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, padding=1)]
    return nn.Sequential(*layers, norm_conv(128, 3))


class Segmenter(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = torchvision.models.get_model(name, weights_backbone=None)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)["out"]


@dataclass
class Model:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...] = (3, 224, 224)
    """Of an input, without the batch."""
    takes_tokens: bool = False

    def example(self, batch: int, device: str = "cpu") -> torch.Tensor:
        size = (batch, *self.shape)
        if self.takes_tokens:
            return torch.randint(5, 200, size, device=device)
        return torch.randn(size, device=device)

    def build(self, device: str = "cpu") -> nn.Module:
        """Its batch norms have seen one batch, so that no activation fades or overflows."""
        torch.manual_seed(0)
        network = self.make().to(device)
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = None
        with torch.no_grad():
            if any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
                network.train()(self.example(4, device))
        return network.eval()


def from_torchvision(name: str) -> Model:
    return Model(partial(torchvision.models.get_model, name))


def from_timm(name: str) -> Model:
    return Model(partial(timm.create_model, name), tuple(timm.get_pretrained_cfg(name).input_size))


TUNING = {
    "resnet50": from_torchvision("resnet50"),
    "mobilenet_v3_large": from_torchvision("mobilenet_v3_large"),
    "efficientnet_b0": from_torchvision("efficientnet_b0"),
    "convnext_tiny": from_torchvision("convnext_tiny"),
    "unet": Model(UNet, (3, 256, 256)),
    "deeplabv3": Model(partial(Segmenter, "deeplabv3_resnet50"), (3, 256, 256)),
    "vae_decoder": Model(vae_decoder, (4, 16, 16)),
}
"""The networks that the passes were developed on."""

REPORTED = {
    name: Model(partial(timm.create_model, name))
    for name in (
        "densenet121",
        "dla34",
        "ghostnet_100",
        "inception_next_tiny",
        "mobilenetv2_100",
        "regnety_016",
        "repvgg_a2",
        "resnext50_32x4d",
        "tf_efficientnetv2_b1",
        "vit_small_patch16_224",
    )
}
"""Networks that are only ever timed."""


def add_choice(parser: argparse.ArgumentParser) -> None:
    """The arguments that `chosen` reads."""
    parser.add_argument("pattern", nargs="?", default="", type=re.compile, help="sought in names")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--reported", action="store_true", help="the ten that nothing is tuned on")
    group.add_argument("--timm", nargs="+", metavar="NAME", help="any of timm's classifiers")
    group.add_argument("--transformers", nargs="+", metavar="TYPE", help="as in their configs")


def chosen(parser: argparse.ArgumentParser, options: argparse.Namespace) -> dict[str, Model]:
    for name in options.timm or ():
        if not timm.is_model(name):
            parser.error(f"timm {timm.__version__} has no model '{name}'")
    if options.timm:
        return {name: from_timm(name) for name in options.timm}
    if options.transformers:
        # Only this choice needs that package.
        make = importlib.import_module("benchmarks.transformers_models").from_transformers
        try:
            return {name: make(name) for name in options.transformers}
        except ValueError as error:
            parser.error(str(error))
    return REPORTED if options.reported else TUNING
