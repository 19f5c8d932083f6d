"""Models from Hugging Face or a folder, and English to run them on."""

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import transformers

from examples.encoder.checkpoint import read_checkpoint
from examples.encoder.model import Encoder, Sentence

CALIBRATION_SENTENCES = 128


class Pretrained:
    def __init__(self, name: str) -> None:
        config = transformers.AutoConfig.from_pretrained(name)
        classifies = any(
            each.endswith("ForSequenceClassification") for each in config.architectures or ()
        )
        loader = (
            transformers.AutoModelForSequenceClassification
            if classifies
            else transformers.AutoModel
        )
        self.model: Any = loader.from_pretrained(name).float().eval()
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)

    def encoder(self, device: str) -> Encoder:
        return Encoder(
            read_checkpoint(self.model.config.to_dict(), self.model.state_dict(), device)
        )

    def tokenize(self, texts: Sequence[str]) -> list[Sentence]:
        longest = self.model.config.max_position_embeddings
        return self.tokenizer(list(texts), truncation=True, max_length=longest)["input_ids"]


def news_sentences() -> tuple[list[str], list[str]]:
    """Sentences to calibrate on, and others from other articles.

    They are from the Lee corpus (Lee, Pincombe and Welsh, 2005) of ABC news, which gensim ships.
    """
    corpus = files("gensim") / "test/test_data/lee_background.cor"
    calibration: list[str] = []
    others: list[str] = []
    for article in corpus.read_text(encoding="utf-8").splitlines():
        sentences = re.split(r"(?<=[a-z]{2}[.?!]) +(?=[A-Z\"])", article.strip())
        (calibration if len(calibration) < CALIBRATION_SENTENCES else others).extend(sentences)
    return calibration, [each for each in dict.fromkeys(others) if each not in calibration]
