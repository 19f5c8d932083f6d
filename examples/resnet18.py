"""Classifies a photograph with ResNet-18, with every conv, bias, add and relu in phi kernels.

Run it with `./dev python examples/resnet18.py`. It fails if the result differs from PyTorch's.
"""

import argparse
import sys
from dataclasses import dataclass
from typing import Any

import skimage.data
import timm
import torch
from timm.data import ImageNetInfo
from torch import Tensor, nn
from torch.nn import functional

import phi_kernels as phi

MODEL = "resnet18.a1_in1k"


@dataclass
class FusedConv:
    filter: Tensor
    bias: Tensor
    attributes: dict[str, Any]

    @staticmethod
    def fold(conv: nn.Conv2d, norm: nn.BatchNorm2d, activation: str, like: Tensor) -> "FusedConv":
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        return FusedConv(
            (conv.weight * scale.view(-1, 1, 1, 1)).to(like, memory_format=torch.channels_last),
            (norm.bias - norm.running_mean * scale).to(like),
            {"strides": conv.stride, "paddings": conv.padding, "activation": activation},
        )

    def __call__(self, x: Any, residual: Any = None) -> phi.Tensor:
        return phi.call(
            "fused_conv2d_add_act", x, self.filter, self.bias, residual, **self.attributes
        )


def classify(model: nn.Module, image: Tensor) -> Tensor:
    """The logits. Only the two poolings are PyTorch's."""
    stem = FusedConv.fold(model.conv1, model.bn1, "relu", image)
    x = functional.max_pool2d(torch.from_dlpack(stem(image)), 3, stride=2, padding=1)
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        shortcut = x
        if block.downsample:
            shortcut = FusedConv.fold(block.downsample[0], block.downsample[1], "identity", image)(
                x
            )
        x = FusedConv.fold(block.conv1, block.bn1, "relu", image)(x)
        x = FusedConv.fold(block.conv2, block.bn2, "relu", image)(x, shortcut)
    features = torch.from_dlpack(x).mean((2, 3), keepdim=True)
    head = FusedConv(
        model.fc.weight[:, :, None, None].to(image),
        model.fc.bias.to(image),
        {"activation": "identity"},
    )
    return torch.from_dlpack(head(features)).flatten().float().cpu()


def load_photograph(model: nn.Module) -> Tensor:
    pixels = torch.from_numpy(skimage.data.chelsea()).permute(2, 0, 1)[None] / 255
    square = functional.interpolate(pixels[..., 75:375], 224, mode="bilinear", antialias=True)
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    return ((square - mean) / std).contiguous(memory_format=torch.channels_last)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--weights", help=f"a file to read instead of downloading timm/{MODEL}")
    options = parser.parse_args()

    torch.set_grad_enabled(False)
    overlay = {"file": options.weights} if options.weights else {}
    model = (
        timm.create_model(MODEL, pretrained=True, pretrained_cfg_overlay=overlay)
        .eval()
        .requires_grad_(False)
    )
    image = load_photograph(model)
    expected = model(image).flatten()
    labels = ImageNetInfo()

    agrees = True
    for dtype, top, bound in (torch.float32, 5, 1e-4), (torch.float16, 1, 1e-2):
        logits = classify(model, image.to(options.device, dtype))
        error = ((logits - expected).norm() / expected.norm()).item()
        print(f"{dtype} on {options.device}: the logits are within {error:.1e} of PyTorch's")
        for chance, index in zip(*logits.softmax(0).topk(5), strict=True):
            print(f"  {chance:6.1%}  {labels.index_to_description(index.item())}")
        agrees &= error <= bound and logits.topk(top).indices.equal(expected.topk(top).indices)
    if not agrees:
        sys.exit("the result differs from PyTorch's")


if __name__ == "__main__":
    main()
