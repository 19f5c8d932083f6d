"""The weights of a BERT, ERNIE or DistilBERT checkpoint, under one set of names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Affine = tuple[Tensor, Tensor]
"""A weight and a bias."""

BERT_NAMES = {
    "query": "encoder.layer.{}.attention.self.query",
    "key": "encoder.layer.{}.attention.self.key",
    "value": "encoder.layer.{}.attention.self.value",
    "attention_out": "encoder.layer.{}.attention.output.dense",
    "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "up": "encoder.layer.{}.intermediate.dense",
    "down": "encoder.layer.{}.output.dense",
    "output_norm": "encoder.layer.{}.output.LayerNorm",
}
DISTILBERT_NAMES = {
    "query": "transformer.layer.{}.attention.q_lin",
    "key": "transformer.layer.{}.attention.k_lin",
    "value": "transformer.layer.{}.attention.v_lin",
    "attention_out": "transformer.layer.{}.attention.out_lin",
    "attention_norm": "transformer.layer.{}.sa_layer_norm",
    "up": "transformer.layer.{}.ffn.lin1",
    "down": "transformer.layer.{}.ffn.lin2",
    "output_norm": "transformer.layer.{}.output_layer_norm",
}
FAMILIES = {"bert": BERT_NAMES, "ernie": BERT_NAMES, "distilbert": DISTILBERT_NAMES}
ACTIVATIONS = {"gelu": "gelu", "relu": "relu", "silu": "silu", "swish": "silu"}


@dataclass
class Classifier:
    pooler: Affine
    activation: str
    logits: Affine


@dataclass
class Checkpoint:
    heads: int
    activation: str
    epsilon: float
    words: Tensor
    positions: Tensor
    segments: Tensor | None
    task: Tensor | None
    """What ERNIE 2 and 3 add to every token."""
    embedding_norm: Affine
    layers: list[dict[str, Affine]]
    """Each has the keys of BERT_NAMES."""
    classifier: Classifier | None


def read_checkpoint(
    config: Mapping[str, Any], state: Mapping[str, Tensor], device: str
) -> Checkpoint:
    """Takes a Transformers model's config and state dict."""
    family = config["model_type"]
    if family not in FAMILIES:
        raise ValueError(f"the model type is '{family}'; known are {', '.join(FAMILIES)}")
    is_distilled = family == "distilbert"
    activation = config["activation" if is_distilled else "hidden_act"]
    if activation not in ACTIVATIONS:
        raise ValueError(f"the activation is '{activation}'; known are {', '.join(ACTIVATIONS)}")
    if config.get("position_embedding_type", "absolute") != "absolute" or config.get("is_decoder"):
        raise ValueError("only encoders with absolute positions are supported")
    # Copies, since the tensors of a mapped file need not be aligned.
    tensors = {
        name.removeprefix(f"{family}."): tensor.to(device, torch.float32, copy=True)
        for name, tensor in state.items()
    }

    def affine(name: str) -> Affine:
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    classifier = None
    if "classifier.weight" in tensors:
        pooler, squash = ("pre_classifier", "relu") if is_distilled else ("pooler.dense", "tanh")
        classifier = Classifier(affine(pooler), squash, affine("classifier"))
    tasks = tensors.get("embeddings.task_type_embeddings.weight")
    return Checkpoint(
        heads=config["n_heads" if is_distilled else "num_attention_heads"],
        activation=ACTIVATIONS[activation],
        epsilon=config.get("layer_norm_eps", 1e-12),
        words=tensors["embeddings.word_embeddings.weight"],
        positions=tensors["embeddings.position_embeddings.weight"],
        segments=tensors.get("embeddings.token_type_embeddings.weight"),
        task=None if tasks is None else tasks[0],
        embedding_norm=affine("embeddings.LayerNorm"),
        layers=[
            {part: affine(name.format(index)) for part, name in FAMILIES[family].items()}
            for index in range(config["n_layers" if is_distilled else "num_hidden_layers"])
        ],
        classifier=classifier,
    )
