"""The encoder example beside Transformers, and its int8 beside its float32. Use -s for figures."""

import pytest
import torch
import transformers
from test_examples import DEVICES

from examples.encoder.sources import Pretrained, news_sentences

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
EMBEDDING = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def news():
    calibration, others = news_sentences()
    assert len(others) >= 1000
    return calibration, others[:1000]


@torch.no_grad()
def reference(pretrained, sentences):
    """One sentence at a time, so that it owes nothing to padding."""
    outputs = [pretrained.model(torch.tensor([each])) for each in sentences]
    return torch.cat(
        [each.logits if "logits" in each else each.last_hidden_state.mean(1) for each in outputs]
    )


def relative_error(actual, expected):
    return float((actual.cpu() - expected).norm() / expected.norm())


@pytest.mark.parametrize("device", DEVICES)
def test_the_classifier_matches_transformers_and_int8_keeps_its_labels(news, device):
    pretrained = Pretrained(SENTIMENT)
    calibration, sentences = map(pretrained.tokenize, news)
    encoder = pretrained.encoder(device)
    logits = encoder(sentences)
    error = relative_error(logits, reference(pretrained, sentences))
    encoder.quantize(calibration)
    quantized = encoder(sentences)
    kept = float((quantized.argmax(1) == logits.argmax(1)).float().mean())
    print(f"relative error {error:.2g}, labels kept {kept:.2%}")
    assert error < 1e-4
    assert kept >= 0.98
    assert not torch.equal(quantized, logits)


@pytest.mark.parametrize("device", DEVICES)
def test_int8_keeps_the_embeddings(news, device):
    pretrained = Pretrained(EMBEDDING)
    calibration, sentences = map(pretrained.tokenize, news)
    encoder = pretrained.encoder(device)
    embeddings = encoder(sentences)
    assert relative_error(embeddings, reference(pretrained, sentences)) < 1e-4
    encoder.quantize(calibration)
    cosines = torch.cosine_similarity(encoder(sentences), embeddings)
    print(f"cosine: mean {cosines.mean():.5f}, least {cosines.min():.5f}")
    assert 0.99 <= cosines.mean() < 1


@pytest.mark.parametrize("architecture", ["ErnieModel", "ErnieForSequenceClassification"])
@pytest.mark.parametrize("use_task_id", [False, True])
def test_reads_an_ernie_folder(news, tmp_path, architecture, use_task_id):
    tokenizer = transformers.AutoTokenizer.from_pretrained(EMBEDDING)
    config = transformers.ErnieConfig(
        vocab_size=len(tokenizer),
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=80,
        hidden_act="relu",
        use_task_id=use_task_id,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    getattr(transformers, architecture)(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    pretrained = Pretrained(str(tmp_path))
    sentences = pretrained.tokenize(news[1][:20])
    assert (
        relative_error(pretrained.encoder("cpu")(sentences), reference(pretrained, sentences))
        < 1e-4
    )
