"""Runs a BERT, ERNIE or DistilBERT encoder in float32 and in int8, and compares the answers."""

import argparse
import sys
import time
from pathlib import Path

import torch
from torch import Tensor

from examples.encoder.model import Encoder, Sentence
from examples.encoder.sources import Pretrained, news_sentences


def read_lines(file: Path) -> list[str]:
    lines = [line for line in file.read_text(encoding="utf-8").splitlines() if line.strip()]
    if not lines:
        raise ValueError(f"{file} has no sentence")
    return lines


def timed(name: str, encoder: Encoder, sentences: list[Sentence]) -> Tensor:
    start = time.perf_counter()
    results = encoder(sentences).cpu()
    print(f"{name}: {len(sentences)} sentences in {time.perf_counter() - start:.2f} s")
    return results


def compare(options: argparse.Namespace) -> None:
    texts = read_lines(options.sentences) if options.sentences else news_sentences()[1][:500]
    calibration = read_lines(options.calibration) if options.calibration else news_sentences()[0]
    pretrained = Pretrained(options.model)
    encoder, sentences = pretrained.encoder(options.device), pretrained.tokenize(texts)
    floats = timed("float32", encoder, sentences)
    encoder.quantize(pretrained.tokenize(calibration))
    integers = timed("int8", encoder, sentences)

    if encoder.checkpoint.classifier is None:
        cosines = torch.cosine_similarity(floats, integers)
        print(f"cosine of int8 with float32: mean {cosines.mean():.5f}, least {cosines.min():.5f}")
    elif floats.shape[1] == 1:
        print(f"int8 moves a score by at most {(floats - integers).abs().max():.4f}")
    else:
        labels = integers.argmax(1)
        for text, label in zip(texts[:5], labels.tolist(), strict=False):
            print(f"  {pretrained.model.config.id2label[label]:10} {text[:85]}")
        print(f"int8 keeps {(labels == floats.argmax(1)).float().mean():.2%} of the float32 labels")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev python -m examples.encoder", description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        default="distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        help="a Hugging Face name or a folder",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--sentences", type=Path, help="one on each line (default: news)")
    parser.add_argument("--calibration", type=Path, help="the same, to measure ranges on")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU")
    try:
        compare(options)
    except (OSError, ValueError) as error:
        sys.exit(f"encoder: {error}")


if __name__ == "__main__":
    main()
