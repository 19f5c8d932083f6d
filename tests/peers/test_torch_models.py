"""Whole models under the backend are about as close to float64 as under eager PyTorch."""

import pytest
import timm
import torch
import torchvision

from tests.torch_backend.backend_checks import DEVICES, assert_alike, distance, three_ways

FROM_TORCHVISION = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "googlenet", "mnasnet0_5"),
    *("mobilenet_v2", "mobilenet_v3_large", "regnet_y_400mf", "resnet50", "shufflenet_v2_x1_0"),
    *("squeezenet1_1", "swin_t", "vgg11_bn", "lraspp_mobilenet_v3_large", "fcn_resnet50"),
]
FROM_TIMM = [
    *("convnextv2_atto", "cspdarknet53", "dla34", "dm_nfnet_f0", "edgenext_xx_small"),
    *("ese_vovnet19b_dw", "ghostnet_100", "mixnet_s", "mobilevit_xxs", "poolformer_s12"),
    *("repvgg_a0", "res2net50_48w_2s", "resnest14d", "resnetv2_50d_gn", "skresnet18"),
    *("tf_efficientnetv2_b0", "legacy_xception", "vit_tiny_patch16_224"),
]


def build(name):
    """Random layers are off, since float64 would draw other numbers."""
    if name in FROM_TIMM:
        model = timm.create_model(name)
    elif name.startswith(("lraspp", "fcn")):
        model = torchvision.models.get_model(name, weights_backbone=None)
    else:
        model = torchvision.models.get_model(
            name, **({"init_weights": False} if name == "googlenet" else {})
        )
    for layer in model.train().modules():
        if isinstance(layer, torch.nn.Dropout | torchvision.ops.StochasticDepth):
            layer.p = 0.0
    # A branch that starts out scaled by zero would hide its gradients.
    for parameter in model.parameters():
        if parameter.abs().max() < 1e-4:
            torch.nn.init.uniform_(parameter, 0.05, 0.2)
    return model


@pytest.mark.parametrize("name", FROM_TORCHVISION + FROM_TIMM)
@pytest.mark.parametrize("device", DEVICES)
def test_a_training_step(device, name):
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    # Eager PyTorch 2.11 crashes on the CPU in RepVGG's first layer if the channels are last.
    is_last = len(name) % 2 and name != "repvgg_a0"
    layout = torch.channels_last if is_last else torch.contiguous_format
    side = 224 if name.startswith("vit") else 96
    model = build(name).to(device, memory_format=layout)
    # One ReLU whose input rounds to the other side of 0 moves a gradient by a thousandth. It is
    # chance which side meets one, so the errors of many images are taken together.
    images = torch.randn(18, 32 if device == "cuda" else 4, 3, side, side, device=device)
    exact, eager, ours, backend = three_ways(model, [[x.to(memory_format=layout)] for x in images])
    assert_alike(ours, eager)
    print(name, sorted({each.op.split(".")[1] for each in backend.left_ops}))
    for kind in ("output", "gradient", "buffer"):
        keys = [
            k
            for k, v in exact.items()
            if k.startswith(kind) and v is not None and v.is_floating_point()
        ]
        if keys:
            theirs, own = (
                distance([side[key] for key in keys], [exact[key] for key in keys])
                for side in (eager, ours)
            )
            print(f"  {kind}: {own:.1e}, and eager {theirs:.1e}")
            assert own <= 4 * max(theirs, 1e-6), kind


@pytest.mark.parametrize("name", ["legacy_xception", "repvgg_a0", "resnet50"])
@pytest.mark.parametrize("device", DEVICES)
def test_in_float64_no_relu_flips(device, name):
    torch.compiler.reset()
    x = torch.randn(4, 3, 96, 96, device=device, dtype=torch.float64)
    exact, _, ours, _ = three_ways(build(name).to(x), [[x]])
    assert distance(ours.values(), exact.values()) < 1e-10
