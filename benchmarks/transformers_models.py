"""The model types of Transformers, with random weights."""

import inspect
from functools import partial

import torch
import transformers
from torch import nn

from benchmarks.models import Model


class Transformer(nn.Module):
    """Gives the first result of a model of that type. A decoder is given 32 tokens."""

    def __init__(self, config: transformers.PretrainedConfig) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_config(config)
        self.decodes = "decoder_input_ids" in inspect.signature(self.model.forward).parameters

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = torch.ones(len(x), 32, dtype=torch.int64, device=x.device)
        results = self.model(x, **({"decoder_input_ids": tokens} if self.decodes else {}))
        return next(each for each in results.values() if each.is_floating_point())


def from_transformers(name: str) -> Model:
    """In its usual size, on 128 tokens, three seconds of sound or one image."""
    if name not in transformers.CONFIG_MAPPING:
        raise ValueError(f"Transformers {transformers.__version__} has no model type '{name}'")
    config = transformers.AutoConfig.for_model(name)
    side = getattr(config, "image_size", None) or 320
    shapes = {
        "input_ids": (128,),
        "input_values": (48000,),
        "pixel_values": (3, side, side) if isinstance(side, int) else (3, *side),
    }
    with torch.device("meta"):
        kind = Transformer(config).model.main_input_name
    if kind not in shapes:
        raise ValueError(f"'{name}' takes {kind}, and not tokens, sound or an image")
    return Model(partial(Transformer, config), shapes[kind], kind == "input_ids")
