"""The networks of the census. They are built on PyTorch's meta device, so none needs weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import diffusers
import timm
import torch
import torchvision
import transformers

Shape = Sequence[int]


@dataclass
class Network:
    name: str
    task: str
    build: Callable[[], Callable[[torch.Tensor], Any]]
    inputs: Sequence[Shape]
    """Without the batch."""


def images(*sides: int, channels: int = 3) -> list[Shape]:
    return [(channels, side, side) for side in sides]


TORCHVISION_CLASSIFIERS = """alexnet convnext_tiny densenet121 densenet161 efficientnet_b0
efficientnet_b4 efficientnet_v2_s googlenet inception_v3 mnasnet1_0 mobilenet_v2 mobilenet_v3_large
mobilenet_v3_small regnet_x_1_6gf regnet_x_8gf regnet_y_400mf regnet_y_3_2gf resnet18 resnet50
resnext50_32x4d resnext101_64x4d shufflenet_v2_x1_0 squeezenet1_1 swin_t vgg16 wide_resnet50_2"""

TIMM_CLASSIFIERS = """caformer_s18 coatnet_0_rw_224 convformer_s18 convmixer_768_32 convnext_base
convnextv2_atto cs3darknet_m cspresnext50 darknet53 dla34 dm_nfnet_f0 dpn68 ecaresnet50t
edgenext_small efficientformerv2_s1 efficientnet_lite0 efficientvit_b1 ese_vovnet39b fasternet_t1
fastvit_t8 fbnetv3_b focalnet_tiny_srf gernet_m ghostnet_100 hardcorenas_a hgnetv2_b0 hrnet_w18
inception_next_tiny inception_resnet_v2 inception_v4 lcnet_100 legacy_senet154 levit_128
maxvit_tiny_tf_224 mixnet_m mobilenetv1_100 mobilenetv4_conv_medium mobileone_s1 mobilevit_s
nasnetalarge nextvit_small poolformer_s12 pvt_v2_b1 rdnet_tiny regnetz_b16 repghostnet_100
repvgg_a2 repvit_m1_1 res2net50_26w_4s resnest50d resnetrs50 resnetv2_50 rexnet_100 selecsls42b
seresnext26d_32x4d skresnet18 starnet_s2 tf_efficientnetv2_b1 tinynet_c tresnet_m visformer_small
vit_base_patch16_224 xception41"""

DETECTORS = """fasterrcnn_mobilenet_v3_large_fpn fasterrcnn_resnet50_fpn_v2 fcos_resnet50_fpn
retinanet_resnet50_fpn ssd300_vgg16 ssdlite320_mobilenet_v3_large"""

SEGMENTERS = (
    "deeplabv3_mobilenet_v3_large deeplabv3_resnet50 fcn_resnet50 lraspp_mobilenet_v3_large"
)

VIDEO_CLASSIFIERS = "mc3_18 r2plus1d_18 r3d_18 s3d"

TRANSFORMERS: list[tuple[str, str, str, list[Shape]]] = [
    ("Segformer", "segmentation", "ForSemanticSegmentation", images(512)),
    ("UperNet", "segmentation", "ForSemanticSegmentation", images(512)),
    ("MobileViT", "segmentation", "ForSemanticSegmentation", images(512)),
    ("DPT", "segmentation", "ForDepthEstimation", images(384)),
    ("GLPN", "segmentation", "ForDepthEstimation", [(3, 480, 640)]),
    ("Swin2SR", "generation", "ForImageSuperResolution", images(64, 128)),
    ("SpeechT5HifiGan", "audio", "", [(200, 80)]),
    ("FastSpeech2ConformerHifiGan", "audio", "", [(128, 80)]),
    ("Wav2Vec2", "audio", "Model", [(16000,), (80000,)]),
    ("Wav2Vec2Conformer", "audio", "Model", [(48000,)]),
    ("SEW", "audio", "Model", [(64000,)]),
    ("AST", "audio", "Model", [(1024, 128)]),
    ("VideoMAE", "3d", "Model", [(16, 3, 224, 224)]),
]
"""A name, its task, the ending of its model's class, and its inputs."""


def from_torchvision(name: str, **options: Any) -> Any:
    # RegNet computes its widths with tensors, which the meta device has no values for.
    with torch.device("cpu" if name.startswith("regnet") else "meta"):
        return torchvision.models.get_model(name, **options).to("meta").eval()


def from_timm(name: str) -> Any:
    return timm.create_model(name).eval()


def detector(name: str) -> Callable[[torch.Tensor], Any]:
    """Up to its dense head, since what follows depends on the data."""
    model = from_torchvision(name, weights_backbone=None)
    head = model.rpn.head if hasattr(model, "rpn") else model.head
    return lambda x: head(list(model.backbone(x).values()))


def from_transformers(name: str, model: str, part: str = "") -> Any:
    config = getattr(transformers, f"{name}Config")()
    return getattr(transformers, name + model)(config).eval().get_submodule(part)


def autoencoder(kind: str, **options: Any) -> Callable[[torch.Tensor], Any]:
    model = getattr(diffusers, kind)(**options).eval()
    return lambda x: model.decoder(model.encoder(x)[:, : model.config.latent_channels])


def denoiser(kind: str, *conditions: Shape, **options: Any) -> Callable[[torch.Tensor], Any]:
    model = getattr(diffusers, kind)(**options).eval()
    return lambda x: model(x, torch.zeros(1), *(torch.empty(1, *shape) for shape in conditions))


def blocks(down: str, up: str, *channels: int) -> dict[str, Any]:
    count = len(channels)
    return {
        "down_block_types": (down,) * count,
        "up_block_types": (up,) * count,
        "block_out_channels": channels,
    }


def codec(name: str) -> Callable[[torch.Tensor], Any]:
    network = from_transformers(name, "Model")
    return lambda x: network.decoder(network.encoder(x))


def networks() -> Iterator[Network]:
    for name in TORCHVISION_CLASSIFIERS.split():
        sides = (299, 384) if name == "inception_v3" else (224, 320)
        yield Network(name, "classification", partial(from_torchvision, name), images(*sides))
    for name in TIMM_CLASSIFIERS.split():
        config = timm.get_pretrained_cfg(name)
        shapes = [config.input_size, *images(*([] if config.fixed_input_size else [160]))]
        yield Network(name, "classification", partial(from_timm, name), shapes)
    for name in DETECTORS.split():
        shapes = images(320, 512) if name.startswith("ssd") else [(3, 480, 640), (3, 800, 1088)]
        yield Network(name, "detection", partial(detector, name), shapes)
    for name in SEGMENTERS.split():
        build = partial(from_torchvision, name, weights_backbone=None)
        yield Network(name, "segmentation", build, [(3, 520, 520), (3, 256, 512)])
    for name in VIDEO_CLASSIFIERS.split():
        shape = (3, 16, 224, 224) if name == "s3d" else (3, 16, 112, 112)
        yield Network(name, "3d", partial(from_torchvision, name), [shape])

    for name, task, model, shapes in TRANSFORMERS:
        yield Network(name, task, partial(from_transformers, name, model), shapes)
    whisper = partial(from_transformers, "Whisper", "Model", "encoder")
    yield Network("whisper", "audio", whisper, [(80, 3000)])
    yield Network("dac", "audio", partial(codec, "Dac"), [(1, 16384)])

    coder = partial(blocks, "DownEncoderBlock2D", "UpDecoderBlock2D")
    for name, make, inputs in [
        (
            "sd_vae",
            partial(autoencoder, "AutoencoderKL", **coder(128, 256, 512, 512)),
            images(128, 256),
        ),
        ("vqgan", partial(autoencoder, "VQModel", **coder(64, 128, 256)), images(192)),
        ("taesd", partial(autoencoder, "AutoencoderTiny"), images(256, 512)),
        (
            "sd_unet",
            partial(denoiser, "UNet2DConditionModel", (77, 1280)),
            images(32, 64, channels=4),
        ),
        ("ldm_unet", partial(denoiser, "UNet2DModel"), images(64)),
        (
            "ddpm",
            partial(
                denoiser, "UNet2DModel", **blocks("DownBlock2D", "UpBlock2D", 128, 256, 256, 256)
            ),
            images(32),
        ),
    ]:
        yield Network(name, "generation", make, inputs)
