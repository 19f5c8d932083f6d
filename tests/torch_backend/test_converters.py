"""Each converter, forward and backward, beside eager PyTorch and float64."""

import pytest
import torch
from backend_checks import DEVICES, check
from torch import nn
from torch.nn import functional as f


class Calls(nn.Module):
    """Gives each function's result on the same input, so that one compilation serves them all."""

    def __init__(self, functions):
        super().__init__()
        self.functions = functions
        self.layers = nn.ModuleList(each for each in functions if isinstance(each, nn.Module))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.5, 1)

    def forward(self, *inputs):
        layers = iter(self.layers)
        return [
            (next(layers) if isinstance(each, nn.Module) else each)(x)
            for each, x in zip(self.functions, inputs, strict=True)
        ]


def frozen(norm):
    nn.init.uniform_(norm.running_mean, -1, 1)
    nn.init.uniform_(norm.running_var, 0.5, 2)
    return norm.eval()


def resized(*size, **options):
    return lambda x: f.interpolate(x, *size, **options)


IMAGE, SIGNAL, VOLUME = (2, 6, 9, 8), (2, 6, 11), (2, 6, 5, 6, 4)

FAMILIES = {
    "activations": lambda: (
        IMAGE,
        [
            *(f.relu, f.relu6, f.silu, f.gelu, f.hardswish, f.hardsigmoid, f.mish, f.elu),
            *(torch.sigmoid, torch.tanh, f.hardtanh, f.softplus, f.leaky_relu),
            *(nn.GELU("tanh"), nn.PReLU(6), nn.PReLU(), nn.Softplus(2, 3)),
            lambda x: f.elu_(x * 1, 0.5),
            lambda x: f.leaky_relu_(x * 1, 0.3),
        ],
    ),
    "arithmetic": lambda: (
        IMAGE,
        [
            *(torch.abs, torch.neg, torch.exp, torch.expm1, torch.erf, torch.sin, torch.cos),
            lambda x: torch.addcmul(x, x.floor(), x * x.ceil(), value=2),
            lambda x: torch.add(x, x[:1, :, :1], alpha=3) / (2 + x.square()),
            lambda x: torch.rsub(x, 2, alpha=3) - torch.sub(x, 0.1, alpha=2) ** 3,
            lambda x: (x * x + 1).sqrt().log().log1p() + (x * x + 1).rsqrt().reciprocal(),
            lambda x: (x * x + 1) ** 1.5 + (x * x + 1) ** -0.5,
            lambda x: torch.where(x > 0.5, x, x * x).masked_fill(x < -1, 3),
            lambda x: (x / (x[:, :, :1, :1] > 0)).detach().masked_fill(x[:, :, :1, :1] <= 0, 0) * x,
            lambda x: x.clamp(-1, 0.5) + x.clamp_min(0.1) + x.clamp_max(0.2),
            lambda x: torch.maximum(x, x[:1]) - torch.minimum(x * 2, x[:, :1]),
        ],
    ),
    "views": lambda: (
        IMAGE,
        [
            lambda x: (x * 2).permute(0, 2, -1, 1).reshape(2, -1, 3).tanh(),
            lambda x: x.transpose(1, -1).contiguous().view(-1, 6).t() * 2,
            lambda x: x[:, 1:-2, -3:].exp() + x[:, -1, None, 2:5],
            lambda x: x[:1, :1].expand(3, 2, -1, -1).squeeze().sin(),
            lambda x: torch.cat([part.sin() for part in x.split([1, 2, 3], 1)][::-1], -3),
            lambda x: torch.stack([part.cos() for part in x.unbind(1)], -1),
            *(f.glu, lambda x: torch.mul(*x.chunk(2, -1))),
            lambda x: x.flip(1, -1).sin() * x.repeat(2, 1, 1, 3, 1)[:, :, :, 4:13],
            lambda x: x.slice_scatter(x[:, :2].sin(), 1, -3, 5).slice_scatter(x[:, :, :1], 2, 0, 1),
            lambda x: f.pad(x[None], (0, 0))[0:].sin(),
            lambda x: x.roll((-3, 11, 6, 1), (2, -1, 1, 2)).sin() + x.roll(5) + x.roll(9, 2),
            lambda x: f.pad(x, (1, -2, 0, 3), value=0.5),
            lambda x: f.pad(x, (1, 2, 3, 0), "reflect") + f.pad(x, (2, 1, 1, 2), "replicate"),
            lambda x: f.pixel_shuffle(f.pixel_unshuffle(x[:, :, 1:], 2).sin(), 2),
        ],
    ),
    "reductions": lambda: (
        IMAGE,
        [
            *(torch.sum, torch.mean, lambda x: x.sum((1, -1)), lambda x: x.mean(2, keepdim=True)),
            *(lambda x: x.var(1), lambda x: torch.var_mean(x, (2, 3), correction=0, keepdim=True)),
            lambda x: x.norm(dim=(2, 3), keepdim=True),
            *(lambda x: x.softmax(1), lambda x: x.log_softmax(-1)),
        ],
    ),
    "convolutions": lambda: (
        IMAGE,
        [
            nn.Conv2d(6, 4, 3, padding=1),
            nn.Conv2d(6, 9, (2, 3), (2, 3), (0, 2), (2, 1), groups=3, bias=False),
            nn.Conv2d(6, 12, 3, 2, 1, groups=6),
            nn.Conv2d(6, 4, 2, padding="same"),
            nn.ConvTranspose2d(6, 4, 3, 2, 1, (1, 0), groups=2),
            *(nn.Linear(8, 5), nn.Linear(8, 1, bias=False), lambda x: x @ x.mT),
        ],
    ),
    "pooling": lambda: (
        IMAGE,
        [
            *(nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.MaxPool2d(2, 1, 0, 2)),
            nn.MaxPool2d((3, 2), return_indices=True),
            *(nn.AvgPool2d(3, 2, 1, True), nn.AvgPool2d(3, 1, 1, count_include_pad=False)),
            *(nn.AdaptiveAvgPool2d((4, 3)), nn.AdaptiveAvgPool2d(1)),
        ],
    ),
    "resampling": lambda: (
        IMAGE,
        [
            *(resized(scale_factor=2), resized((4, 19)), resized(13, mode="nearest-exact")),
            resized(scale_factor=(1.05, 2.7), mode="bilinear"),
            resized(scale_factor=0.7, mode="bilinear", recompute_scale_factor=True),
            *(resized((5, 12), mode="bilinear", align_corners=True), resized(14, mode="bicubic")),
        ],
    ),
    "norms": lambda: (
        IMAGE,
        [
            *(nn.BatchNorm2d(6, 1e-2, 0.3), nn.BatchNorm2d(6, affine=False)),
            *(frozen(nn.BatchNorm2d(6)), nn.BatchNorm2d(6, track_running_stats=False)),
            *(nn.GroupNorm(2, 6, 1e-2), nn.GroupNorm(6, 6, affine=False), nn.InstanceNorm2d(6)),
            *(nn.LayerNorm(8, 1e-2), nn.LayerNorm((9, 8), bias=False)),
        ],
    ),
    "fused_norms": lambda: (
        IMAGE,
        [
            nn.Sequential(norm, activation)
            for activation in (
                *(nn.ReLU(True), nn.ReLU6(True), nn.LeakyReLU(0.2, True), nn.LeakyReLU(-0.5)),
                *(nn.SiLU(True), nn.GELU(), nn.Hardswish(), nn.Tanh()),
            )
            for norm in (nn.BatchNorm2d(6), frozen(nn.BatchNorm2d(6)), nn.GroupNorm(3, 6, 0.1))
        ],
    ),
    "signals": lambda: (
        SIGNAL,
        [
            *(nn.Conv1d(6, 3, 4, 2, 1), nn.ConvTranspose1d(6, 3, 4, 2), nn.BatchNorm1d(6)),
            *(nn.MaxPool1d(3), nn.AvgPool1d(2), nn.ReflectionPad1d(2), resized(17, mode="linear")),
            nn.Sequential(nn.Flatten(), nn.BatchNorm1d(66, 0.1), nn.ReLU()),
        ],
    ),
    "volumes": lambda: (
        VOLUME,
        [
            *(nn.Conv3d(6, 3, 3, (1, 2, 1), 1), nn.ConvTranspose3d(6, 3, 2, 2), nn.BatchNorm3d(6)),
            *(nn.MaxPool3d(2), nn.AdaptiveAvgPool3d(2), nn.ReplicationPad3d(1)),
            *(resized(scale_factor=2), resized((7, 3, 5), mode="trilinear")),
        ],
    ),
}


def check_family(family, device, dtype, channels_last=False):
    shape, functions = FAMILIES[family]()
    inputs = [2 * torch.randn(shape, device=device).to(dtype) for _ in functions]
    if channels_last:
        inputs = [x.movedim(1, -1).contiguous().movedim(-1, 1) for x in inputs]
    check(Calls(functions).to(device, dtype), *inputs, fullgraph=True)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("device", DEVICES)
def test_float32(device, family):
    check_family(family, device, torch.float32)


@pytest.mark.parametrize("family", ["arithmetic", "convolutions", "pooling", "resampling", "norms"])
@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_channels_last(device, family):
    check_family(family, device, torch.bfloat16, channels_last=True)
