"""The encoder. PyTorch only holds the memory, and looks rows up in the embedding tables."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import phi_kernels as phi
from examples.encoder.checkpoint import Affine, Checkpoint
from examples.encoder.linear import Int8Linear, Linear, call

Sentence = Sequence[int]
"""Token ids."""

BATCH_SENTENCES = 16


class Encoder:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.linears: list[dict[str, Callable[[Tensor], Tensor]]] = []
        for layer in checkpoint.layers:
            weights, biases = zip(layer["query"], layer["key"], layer["value"], strict=True)
            self.linears.append(
                {
                    "query_key_value": Linear((torch.cat(weights), torch.cat(biases))),
                    "attention_out": Linear(layer["attention_out"]),
                    "up": Linear(layer["up"], checkpoint.activation),
                    "down": Linear(layer["down"]),
                }
            )

    def quantize(self, calibration: Sequence[Sentence]) -> None:
        """Turns the layers' linears to int8. Attention, norms and the classifier stay float32."""
        watched = []
        for layer in self.linears:
            for name, linear in layer.items():
                if isinstance(linear, Linear):
                    linear.input_range = torch.zeros_like(linear.weight[0])
                    watched.append((layer, name, linear, linear.input_range))
        self(calibration)
        for layer, name, linear, input_range in watched:
            layer[name] = Int8Linear(linear, input_range)

    def __call__(self, sentences: Sequence[Sentence]) -> Tensor:
        """For each sentence: the logits of a classifier, or else the mean of its tokens' states."""
        order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
        results = [
            self.run_batch([sentences[index] for index in order[start : start + BATCH_SENTENCES]])
            for start in range(0, len(order), BATCH_SENTENCES)
        ]
        return torch.cat(results)[torch.tensor(order).argsort()]

    def run_batch(self, sentences: Sequence[Sentence]) -> Tensor:
        device = self.checkpoint.words.device
        ids = pad_sequence([torch.tensor(each) for each in sentences], batch_first=True).to(device)
        lengths = torch.tensor([len(each) for each in sentences], device=device)[:, None, None]
        is_token = torch.arange(ids.shape[1], device=device) < lengths
        mask = torch.where(is_token, 0.0, -math.inf)[:, None]

        x = self.embed(ids)
        for linears, layer in zip(self.linears, self.checkpoint.layers, strict=True):
            attended = self.attend(linears["query_key_value"](x).unflatten(0, ids.shape), mask)
            x = self.normalize(linears["attention_out"](attended), x, layer["attention_norm"])
            x = self.normalize(linears["down"](linears["up"](x)), x, layer["output_norm"])
        states = x.unflatten(0, ids.shape)

        if head := self.checkpoint.classifier:
            return Linear(head.logits)(Linear(head.pooler, head.activation)(states[:, 0]))
        return call("matmul", call("divide", is_token.float(), lengths.float()), states)[:, 0]

    def embed(self, ids: Tensor) -> Tensor:
        checkpoint, length = self.checkpoint, ids.shape[1]
        if length > len(checkpoint.positions):
            raise ValueError(
                f"a sentence has {length} tokens, and the model takes {len(checkpoint.positions)}"
            )
        shared = checkpoint.positions[:length]
        if checkpoint.segments is not None:
            shared = call("add", shared, checkpoint.segments[0])
        if checkpoint.task is not None:
            shared = call("add", shared, checkpoint.task)
        words = checkpoint.words[ids]
        return self.normalize(words, shared.expand_as(words), checkpoint.embedding_norm).flatten(
            0, 1
        )

    def attend(self, packed: Tensor, mask: Tensor) -> Tensor:
        """From [sentence, token, 3 * width] to [sentence * token, width]."""
        query, key, value = packed.unflatten(2, (3, self.checkpoint.heads, -1)).permute(
            2, 0, 3, 1, 4
        )
        scores = call("matmul", query, key, transpose_y=True)
        call("scale", scores, scale=query.shape[-1] ** -0.5, out=scores)
        call("add", scores, mask, out=scores)
        call("softmax", scores, out=scores)
        attended = value.new_empty(value.transpose(1, 2).shape)
        call("matmul", scores, value, out=attended.transpose(1, 2))
        return attended.flatten(2).flatten(0, 1)

    def normalize(self, x: Tensor, residual: Tensor, norm: Affine) -> Tensor:
        phi.call(
            "fused_bias_residual_layernorm",
            x,
            None,
            residual,
            *norm,
            epsilon=self.checkpoint.epsilon,
            begin_norm_axis=-1,
            out=(x, phi.SKIP, phi.SKIP, phi.SKIP),
        )
        return x
