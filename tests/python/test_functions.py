"""Each op's function, and the plans, lists and packed weights that go with it."""

import ast
import inspect
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import phi_kernels as phi

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.standard_normal((1, 8, 9, 9), np.float32)
FILTER = RANDOM.standard_normal((16, 8, 3, 3), np.float32)
ROW = np.array([-1, 2], np.float32)


def same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)


def test_arguments_come_by_position_or_keyword():
    expected = phi.call("conv2d", IMAGE, FILTER, strides=2)
    same(phi.conv2d(IMAGE, FILTER, strides=2), expected)
    same(phi.conv2d(IMAGE, FILTER, 2), expected)
    same(phi.conv2d(filter=FILTER, strides=(2, 2), input=IMAGE, paddings=None), expected)
    same(phi.relu_grad(out_=ROW, out_grad=ROW), np.float32([0, 2]))
    same(phi.matmul(ROW, ROW, residual=np.array(-6, np.float32), activation="relu"), np.float32(0))


def test_paddles_names_are_understood():
    same(phi.swish(ROW), phi.silu(ROW))
    same(phi.hard_swish(ROW), phi.hardswish(ROW))
    same(
        phi.fused_conv2d_add_act(
            IMAGE, FILTER, activation="hard_swish", data_format="AnyLayout", use_onednn=True
        ),
        phi.fused_conv2d_add_act(IMAGE, FILTER, activation="hardswish"),
    )


@pytest.mark.parametrize("dtype", ["float16", np.float16, np.dtype("float16")])
def test_a_numpy_dtype_is_an_attribute(dtype):
    assert phi.cast(ROW, dtype).dtype == phi.TensorMeta([1], dtype).dtype == "float16"
    low = phi.Context(mixed_precision="O1", low_dtype=dtype)
    assert phi.matmul(ROW, ROW, context=low).dtype == "float16"


@pytest.mark.parametrize("op", phi.ops())
def test_a_function_describes_itself_and_takes_its_defaults(op):
    function = getattr(phi, op)
    assert function.__name__ == op
    assert op in dir(phi)
    problem = function.__doc__.partition("A valid problem: ")[2]
    words = dict(word.split("=") for word in problem.split()[1:])

    def value(word):
        dtype, bracket, shape = word.partition("[")
        if dtype and bracket:
            return np.zeros(ast.literal_eval(bracket + shape), dtype)
        return word if word[0].isalpha() else ast.literal_eval(word)

    keywords = {}
    for name, parameter in inspect.signature(function).parameters.items():
        given = words.get(name.removesuffix("_")) if name != "out" else None
        parts = [value(word) for key, word in words.items() if key.startswith(f"{name}[")]
        default = None if parameter.default is parameter.empty else parameter.default
        keywords[name] = value(given) if given else parts or default
    results = function(**keywords)
    first = results[0] if isinstance(results, tuple | list) else results
    assert first.shape == phi.infer_meta(problem)[0].shape


def test_a_type_checker_knows_the_functions(tmp_path):
    script = tmp_path / "user.py"
    script.write_text(
        "import phi_kernels as phi\n"
        "from phi_kernels import relu\n"
        "phi.conv2d(relu(0), 0, strides=2, context=phi.Context())\n"
        "phi.conv2d(0, 0, stride=2)\n"
    )
    check = [sys.executable, "-m", "mypy", "--strict", script.name]
    folder = str(Path(phi.__file__).parent.parent)
    environment = {**os.environ, "PYTHONPATH": folder}
    report = subprocess.run(check, cwd=tmp_path, env=environment, capture_output=True, text=True)
    errors = [line for line in report.stdout.splitlines() if ": error: " in line]
    assert len(errors) == 1, report.stdout
    assert 'user.py:4: error: Unexpected keyword argument "stride"' in errors[0]


def test_a_plan_is_made_from_shapes_or_a_problem_string():
    plan = phi.plan("conv2d", phi.TensorMeta(IMAGE.shape), FILTER, strides=2)
    assert plan.problem == phi.plan("conv2d", IMAGE, FILTER, strides=2).problem
    for each in plan, phi.plan(plan.problem, context=phi.Context()):
        same(each.run(IMAGE, filter=FILTER), phi.conv2d(IMAGE, FILTER, strides=2))
    assert any(verdict.chosen for verdict in phi.explain(plan.problem))
    last = phi.TensorMeta((1, 16, 4, 4), strides=(256, 1, 64, 16))
    assert phi.plan("conv2d", IMAGE, FILTER, 2, out=last).outputs[0].strides == last.strides
    assert phi.infer_meta("conv2d", phi.TensorMeta((-1, 8, 9, -1)), FILTER)[0].shape == (
        -1,
        16,
        7,
        -1,
    )


def test_packed_weights_replace_the_original():
    original = FILTER.copy()
    packed = phi.PackedWeights(original)
    original[:] = 0
    np.asarray(packed)[:] = 0
    for image in IMAGE, IMAGE[..., :5]:
        np.testing.assert_allclose(phi.conv2d(image, packed), phi.conv2d(image, FILTER), atol=1e-4)
    assert packed.shape == FILTER.shape
    assert packed.nbytes >= FILTER.nbytes
    with pytest.raises(phi.InvalidArgumentError, match="read-only"):
        phi.relu(FILTER, out=packed)


def test_lists_go_in_and_come_out():
    """In a process of its own, since a plug-in stays loaded."""
    with ProcessPoolExecutor(1) as process:
        process.submit(use_lists).result()


def use_lists():
    phi.load_plugin(Path(os.environ["PHI_BUILD"], "tests", "libphi_lists_plugin.so"))
    joined = phi.join([ROW] * 12, weights=np.arange(12) / 2)
    same(joined, np.concatenate([ROW * (i / 2) for i in range(12)]))
    pieces = phi.cut(joined, [2] * 12)
    assert len(pieces) == 12
    same(pieces[-1], ROW * 5.5)
    mine = np.zeros(2, np.float32)
    grads = phi.join_grad(x=(ROW, ROW), out_grad=np.float32([1, 2, 3, 4]), out=[phi.SKIP, mine])
    assert grads[0] is None
    assert grads[1] is mine
    same(mine, np.float32([3, 4]))
    same(phi.plan("cut", ROW, [1, 1]).run(ROW)[1], ROW[1:])
    for wrong in ROW, []:
        with pytest.raises(phi.InvalidArgumentError, match="'x' must be a list of one or more"):
            phi.join(wrong)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: phi.conv2d(IMAGE), "'filter' is missing"),
        (lambda: phi.conv2d(IMAGE, FILTER, input=IMAGE), "'input' is given twice"),
        (lambda: phi.conv2d(IMAGE, FILTER, 2, strides=2), "'strides' is given twice"),
        (lambda: phi.conv2d(IMAGE, FILTER, stride=None), "did you mean 'strides'"),
        (lambda: phi.relu(ROW, ROW), "at most 1 arguments by position"),
        (lambda: phi.cast(ROW, np.uint32), "a dtype that the library has"),
        (lambda: phi.scale(ROW, np.dtype("float32")), "'scale' must be a number"),
        (lambda: phi.relu(phi.TensorMeta([2])), "must be a DLPack tensor"),
        (lambda: phi.TensorMeta("2x3"), "shape must be a list of integers"),
        (lambda: phi.plan("relu x=float32[2]", ROW), "only context="),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(phi.InvalidArgumentError, match=message):
        call()


def test_a_misspelt_op_is_no_attribute():
    with pytest.raises(AttributeError, match="did you mean 'conv2d'"):
        _ = phi.conv2D
