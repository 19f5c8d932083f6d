"""Real ONNX models through the provider, beside the runtime's own results."""

import io

import numpy as np
import onnxruntime
import pytest
import skimage.data
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image

import phi_kernels as phi
from benchmarks.networks import distance, minilm_case
from benchmarks.quantization import FORMS, quantized

DEVICES = ["cpu", "cuda"] if phi.cuda_device_count() else ["cpu"]
RANDOM = np.random.default_rng(0)


def expect_as_runtime(path, device, feeds, tolerance):
    ours, theirs = phi.onnxruntime.session(path, device), onnxruntime.InferenceSession(path)
    for feed in feeds:
        result, expected = ours.run(None, feed)[0], theirs.run(None, feed)[0]
        assert np.linalg.norm(result - expected) <= tolerance * np.linalg.norm(expected)
    return {node.op for node in ours.left_nodes}


@pytest.mark.parametrize("device", DEVICES)
def test_minilm_at_several_lengths(device):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    feeds = [
        {
            "input_ids": RANDOM.integers(1000, 20000, shape),
            "attention_mask": np.tril(np.ones(shape, "int64"), shape[1] // 2),
            "token_type_ids": np.zeros(shape, "int64"),
        }
        for shape in [(1, 7), (3, 40), (2, 200), (1, 7)]
    ]
    assert "MatMul" not in expect_as_runtime(path, device, feeds, 1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_quantized_minilm_is_as_near_to_floats_as_the_runtime(device):
    case = minilm_case(2, "dynamic")
    ours = phi.onnxruntime.session(case.model, device)
    exact, theirs = (
        onnxruntime.InferenceSession(model).run(None, case.feed)[0]
        for model in (case.unquantized, case.model)
    )
    assert distance(ours.run(None, case.feed)[0], exact) <= 1.1 * distance(theirs, exact)
    assert "MatMulInteger" not in {node.op for node in ours.left_nodes}


@pytest.mark.parametrize("device", DEVICES)
def test_a_piper_voice_at_several_lengths(device):
    path = hf_hub_download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )
    feeds = [
        {
            "input": RANDOM.integers(1, 60, (1, length)),
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], "float32"),  # With no noise, it repeats.
        }
        for length in (5, 31, 80)
    ]
    assert "Conv" not in expect_as_runtime(path, device, feeds, 1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", [None, *FORMS])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_resnet50_labels_a_photograph(device, form):
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    image, *others = (
        prepare(Image.fromarray(read()))[None]
        for read in (skimage.data.coffee, skimage.data.astronaut, skimage.data.chelsea)
    )
    file = io.BytesIO()
    torch.onnx.export(network, (image,), file, input_names=["image"], dynamo=False)
    model = file.getvalue()
    if form:
        model = quantized(model, [{"image": other.numpy()} for other in others], form)
    session = phi.onnxruntime.session(model, device)
    (scores,) = session.run(None, {"image": image.numpy()})
    assert session.left_nodes == []
    assert timm.data.ImageNetInfo().index_to_description(scores.argmax()) == "espresso"
