"""The ONNX Runtime provider: ONNX's own node tests, and graphs beside the runtime's results."""

import os
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnxruntime.quantization import QuantType, quantize_dynamic

import phi_kernels as phi
from benchmarks.quantization import FORMS, quantized

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime.set_default_logger_severity(4)

DEVICES = ["cpu", "cuda"] if phi.cuda_device_count() else ["cpu"]
RANDOM = np.random.default_rng(0)
CLAIMED = re.findall(
    r"`(\w+)`", Path("docs/onnxruntime.md").read_text().split("## The ops")[1].split("\n\n")[2]
)


def noise(*shape):
    return RANDOM.standard_normal(shape, "float32")


def parse(text, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]>\n{text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in constants.items()
    )
    return model.SerializeToString()


def expect_as_runtime(session, model, tolerance=1e-5, **feed):
    expected = onnxruntime.InferenceSession(model).run(None, feed)
    for result, wanted in zip(session.run(None, feed), expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=tolerance * np.abs(wanted).max())


@pytest.fixture(scope="module")
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def as_array(value):
    return (
        onnx.numpy_helper.to_array(value)
        if isinstance(value, onnx.TensorProto)
        else np.asarray(value)
    )


def session_without_fallback(model, device):
    """None if the runtime cannot load the model, or the provider leaves a node."""
    try:
        if phi.onnxruntime.session(model).left_nodes:
            return None
    except Exception:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            onnxruntime.InferenceSession(model)
        return None
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return phi.onnxruntime.session(model, device, options=options)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", CLAIMED)
def test_node(op, device, node_cases):
    passed = 0
    for case in node_cases:
        if [node.op_type for node in case.model.graph.node] != [op]:
            continue
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        inputs, outputs = case.data_sets[0]
        feed = dict(zip([each.name for each in model.graph.input], inputs, strict=True))
        if op == "Gather":  # It is taken only with constant indices.
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(feed.pop("indices"), "indices")
            )
            del model.graph.input[1]
        model.ir_version = min(model.ir_version, 10)
        for opset in model.opset_import:  # The onnx package runs ahead of the runtime.
            opset.version = min(opset.version, 25)
        session = session_without_fallback(model.SerializeToString(), device)
        if session is None or any(
            as_array(each).dtype.kind not in "biuf" for each in [*inputs, *outputs]
        ):
            continue
        results = session.run(None, {name: as_array(value) for name, value in feed.items()})
        for result, expected in zip(results, map(as_array, outputs), strict=True):
            np.testing.assert_allclose(
                result, expected, case.rtol, case.atol, err_msg=case.name, strict=True
            )
        passed += 1
    assert passed > 0


BLOCK = """
block (float[2, 3, 20, 20] x) => (float[2, 10] y) {
    stem = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
    active = Relu(stem)
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (active)
    depthwise = Conv <group = 24, pads = [1, 1, 1, 1]> (pooled, w2)
    gate = Sigmoid(depthwise)
    gated = Mul(depthwise, gate)
    leaky = LeakyRelu <alpha = 0.2> (gated)
    sum = Add(leaky, pooled)
    both = Concat <axis = 1> (sum, pooled)
    small = AveragePool <kernel_shape = [2, 2]> (both)
    mean = GlobalAveragePool(small)
    flat = Flatten(mean)
    hidden = MatMul(flat, w3)
    y = Gemm <transB = 1> (hidden, w4, b4)
}
"""


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", [*FORMS, "dynamic"])
def test_a_quantized_model_runs_on_bytes(device, form, tmp_path, capfd):
    shapes = {"w1": (24, 3, 3, 3), "b1": (24,), "w2": (24, 1, 3, 3), "w3": (48, 16), "w4": (10, 16)}
    plain = parse(BLOCK, b4=noise(10), **{name: noise(*each) / 4 for name, each in shapes.items()})
    feed = {"x": noise(2, 3, 20, 20)}
    if form == "dynamic":
        path = tmp_path / "model.onnx"
        quantize_dynamic(onnx.load_from_string(plain), path, weight_type=QuantType.QUInt8)
        model = path.read_bytes()
    else:
        model = quantized(plain, [feed], form)
    session = phi.onnxruntime.session(model, device, list_steps=True)
    (result,) = session.run(None, feed)
    # Without VNNI the runtime's fused kernels saturate, so the float model is the judge.
    (exact,), (theirs,) = (onnxruntime.InferenceSession(m).run(None, feed) for m in (plain, model))
    assert np.linalg.norm(result - exact) <= 1.5 * np.linalg.norm(theirs - exact)
    assert session.left_nodes == []
    steps = capfd.readouterr().err
    if device == "cpu":
        assert "qlinear_conv2d" in steps
        assert "qlinear_matmul" in steps
        assert "fused_conv" not in steps


def test_quantized_nodes_that_would_differ_are_left():
    text = """
    left (uint8[1, 40000] a, uint8[2, 3, 8] b) => (int32[1, 2] sums, uint8[2, 3, 5] product) {
        sums = MatMulInteger(a, long, zero, zero)
        product = QLinearMatMul(b, one, zero, stack, scales, zero, one, zero)
    }"""
    model = parse(
        text,
        long=np.full((40000, 2), 121, "uint8"),
        stack=np.full((2, 8, 5), 121, "uint8"),
        scales=np.abs(noise(2, 1, 5)),
        one=np.array(1, "float32"),
        zero=np.array(120, "uint8"),
    )
    session = phi.onnxruntime.session(model)
    feed = {"a": np.full((1, 40000), 122, "uint8"), "b": np.full((2, 3, 8), 122, "uint8")}
    expect_as_runtime(session, model, 0, **feed)
    assert {node.op for node in session.left_nodes} == {"MatMulInteger", "QLinearMatMul"}


DECODER = """
decoder (float[N, 4, H, W] x) => (float[N, 6, H, W] y) {
    shape = Shape <start = 2> (x)
    small = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w, b)
    active = Relu(small)
    large = Resize <mode = "linear", axes = [2, 3]> (active, , , shape)
    y = Concat <axis = 1> (large, x)
}
"""


@pytest.mark.parametrize("device", DEVICES)
def test_shapes_change_between_runs_and_threads(device):
    model = parse(DECODER, w=noise(2, 4, 3, 3), b=noise(2))
    session = phi.onnxruntime.session(model, device, threads=2)
    assert isinstance(session, onnxruntime.InferenceSession)
    assert session.left_nodes == []
    images = [noise(1 + size % 2, 4, size, 9) for size in range(3, 40)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda x: expect_as_runtime(session, model, x=x), images))


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_keeps_the_models_dtypes(device):
    model = parse(DECODER, w=noise(2, 4, 3, 3), b=noise(2))
    session = phi.onnxruntime.session(model, device, precision="float16")
    x = noise(1, 4, 8, 8)
    expect_as_runtime(session, model, 3e-3, x=x)
    (y,) = session.run(None, {"x": x})
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y[:, :2], y[:, :2].astype("float16"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("length", "left"), [("P", {"Concat", "Neg", "MatMul"}), ("3", set())])
def test_a_cache_that_grows_is_left_to_the_runtime(device, length, left):
    model = parse(
        f"""
        step (float[1, 4] x, float[{length}, 4] past, float[1, T] mask)
            => (float[1, 4] y, float[T, 4] present) {{
            value = MatMul(x, w)
            present = Concat <axis = -2> (past, value)
            weights = Neg(mask)
            mixed = MatMul(weights, present)
            projected = MatMul(mixed, w)
            y = Add(projected, x)
        }}
        """,
        w=noise(4, 4),
    )
    session = phi.onnxruntime.session(model, device)
    assert sorted(node.op for node in session.left_nodes) == sorted(left)
    assert all("a cache that grows" in node.reason for node in session.left_nodes)
    expect_as_runtime(session, model, x=noise(1, 4), past=noise(3, 4), mask=noise(1, 4))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(1, 3, 5, 4), (1, 3, 6, 4)]),
        ("bqc,bchw->bwqh", [(2, 5, 4), (2, 4, 3, 6)]),
        ("ibnd,jbnd->bnij", [(5, 2, 3, 4), (6, 2, 3, 4)]),
        ("i,j->ji", [(3,), (4,)]),
        ("abc,bcd,de->ea", [(2, 3, 4), (3, 4, 5), (5, 6)]),
        ("ab,cd->c", [(2, 3), (4, 5)]),
        ("... i j, ... j k", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ba,aB", [(2, 3), (3, 4)]),
        ("a...b->b...", [(2, 3, 4, 5)]),
        ("ab,ab->", [(1, 1), (1, 1)]),
        ("ab,bc->ac", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(device, equation, shapes):
    feed = {f"x{i}": noise(*shape) for i, shape in enumerate(shapes)}
    expected = np.einsum(equation, *feed.values())
    inputs = ", ".join(f"float{list(x.shape)} {name}" for name, x in feed.items())
    call = f'Einsum <equation = "{equation}"> ({", ".join(feed)})'
    session = session_without_fallback(parse(f"g ({inputs}) => (y) {{ y = {call} }}"), device)
    np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=1e-4, strict=True)


@pytest.mark.parametrize("device", DEVICES)
def test_what_it_cannot_take_is_left_with_a_reason(device):
    model = parse(
        """
        mixed (float[N, 4] x, int64[2] given) => (float[A, B] y) {
            first = MatMul(x, w)
            axis = Constant <value_int = 0> ()
            sums = CumSum(first, axis)
            both = Add(sums, first)
            second = MatMul(both, w)
            shape = Add(given, given)
            y = Reshape(second, shape)
        }
        """,
        w=noise(4, 4),
    )
    session = phi.onnxruntime.session(model, device)
    assert {node.op: node.reason for node in session.left_nodes} == {
        "CumSum": "there is no converter for its op",
        "Add": "it works out a shape from data",
    }
    for given in ([1, 8], [2, 4], [1, 8]):
        expect_as_runtime(session, model, x=noise(8, 4), given=np.array(given))
    with pytest.raises(Exception, match=r"node 'y': shape \[8,4\] cannot be reshaped to \[2,2\]"):
        session.run(None, {"x": noise(8, 4), "given": np.array([1, 1])})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scale", [0.7, 1.5])
def test_inexact_scales_give_the_runtimes_pixels(mode, scale):
    text = f"""
        resize (float[1, 1, H, W] x) => (float[1, 1, A, B] y) {{
            y = Resize <mode = "{mode}"> (x, , scales)
        }}
    """
    model = parse(text, scales=np.float32([1, 1, scale, scale]))
    expect_as_runtime(phi.onnxruntime.session(model), model, x=noise(1, 1, 10, 7))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "tpu"}, "tpu"),
        ({"device": "cuda:99"}, "there is no GPU cuda:99"),
        ({"threads": -1}, "threads"),
        ({"precision": "int4"}, "precision must be float32"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(Exception, match=message):
        phi.onnxruntime.session(parse(DECODER, w=noise(2, 4, 3, 3), b=noise(2)), **settings)


def test_the_command_times_a_file(tmp_path):
    path = tmp_path / "a model.onnx"
    path.write_bytes(parse(DECODER, w=noise(2, 4, 3, 3), b=noise(2)))
    command = [sys.executable, "-m", "phi_kernels.onnxruntime", path, "--seconds", "0"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert (refused.returncode, "give it with --shape" in refused.stderr) == (1, True)
    printed = subprocess.check_output([*command, "--shape", "x=1,4,8,8"], text=True)
    assert "times as fast\n0 nodes are left" in printed
