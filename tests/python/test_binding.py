import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import phi_kernels as phi


def run(op, *tensors, **keywords):
    return np.from_dlpack(phi.call(op, *tensors, **keywords))


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ],
)
def test_every_numpy_dtype_round_trips(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    np.testing.assert_array_equal(run("add", x, x[::-1, ::-1]), x + x[::-1, ::-1], strict=True)


def test_scalars_keep_their_kind():
    x = np.array([1, 2], np.int32)
    np.testing.assert_array_equal(run("subtract", 5, x), np.array([4, 3], np.int32), strict=True)
    np.testing.assert_array_equal(
        run("multiply", x, np.float32(0.5)), np.array([0.5, 1], np.float32), strict=True
    )
    np.testing.assert_array_equal(
        run("add", x, 1j), np.array([1 + 1j, 2 + 1j], np.complex64), strict=True
    )


@pytest.mark.parametrize("number", [np.complex64(1 + 2j), np.clongdouble(1 + 2j), 1 + 2j])
def test_a_complex_scalar_keeps_its_imaginary_part(number):
    x = np.ones(2, np.complex64)
    np.testing.assert_array_equal(run("multiply", x, number), x * (1 + 2j), strict=True)
    np.testing.assert_array_equal(run("scale", x, scale=number), x * (1 + 2j), strict=True)


def test_numpy_scalars_and_lists_are_taken_for_what_they_are():
    x = np.array([1, 2], np.int32)
    np.testing.assert_array_equal(run("add", x, np.True_), x + 1, strict=True)
    np.testing.assert_array_equal(run("add", x, np.int8(1)), x + 1, strict=True)
    image, weight = np.ones((1, 1, 4, 4), np.float32), np.ones((1, 1, 2, 2), np.float32)
    assert phi.call("conv2d", image, weight, strides=np.array([2, 1])).shape == (1, 1, 2, 3)
    with pytest.raises(phi.Error, match=r"'strides'.* integer"):
        phi.call("conv2d", image, weight, strides=[np.float32(1.5), 1])


def test_numpy_reads_a_result_with_or_without_a_copy():
    result = phi.call("abs", np.array([-1, 2], np.float32))
    view = np.asarray(result)
    np.testing.assert_array_equal(view, np.array([1, 2], np.float32), strict=True)
    assert np.shares_memory(view, np.from_dlpack(result, copy=False))
    for copy in np.from_dlpack(result, copy=True), np.array(result), np.asarray(result, "float64"):
        np.testing.assert_array_equal(copy, [1, 2])
        assert not np.shares_memory(view, copy)


def test_out_is_written_and_returned():
    x = np.ones((2, 3), np.float32)
    assert phi.call("add", x, np.broadcast_to(np.float32(2), (2, 3)), out=x) is x
    np.testing.assert_array_equal(x, 3)


def test_skip_leaves_a_gradient_out():
    x, y = np.ones((2, 3), np.float32), np.ones(3, np.float32)
    x_grad, y_grad = phi.call("add_grad", x, y, x, out=(phi.SKIP, None))
    assert x_grad is None
    np.testing.assert_array_equal(np.from_dlpack(y_grad), [2, 2, 2])


def test_a_result_outlives_its_context_and_feeds_the_next_call():
    result = phi.call("relu", np.array([-1, 2], np.float32), context=phi.Context())
    gc.collect()
    assert (result.shape, result.dtype, result.device) == ((2,), "float32", "cpu")
    np.testing.assert_array_equal(run("scale", result, scale=2), [0, 4])


def test_a_producer_from_before_dlpack_1():
    class Legacy:
        def __dlpack__(self, stream=None):
            return np.array([-4.0]).__dlpack__()

        def __dlpack_device__(self):
            return 1, 0

    np.testing.assert_array_equal(run("abs", Legacy()), [4])


def test_a_plan_tells_what_the_run_gives():
    x, w = np.ones((1, 2, 5, 5), np.float32), np.ones((4, 2, 3, 3), np.float32)
    plan = phi.plan("fused_conv2d_add_act", x, w, None, strides=2, paddings=(0, 0))
    assert (plan.outputs[0].shape, plan.outputs[0].dtype) == ((1, 4, 2, 2), "float32")
    assert plan.problem.startswith("fused_conv2d_add_act device=cpu input=float32[1,2,5,5]")
    chosen = [v.candidate for v in phi.explain(plan.problem) if v.chosen]
    assert chosen == [plan.kernel.split(":")[0]]
    for each in plan, plan.tuned().packed("filter", w):
        np.testing.assert_array_equal(np.from_dlpack(each.run(x, w)), np.full((1, 4, 2, 2), 18))


def test_context_options_reach_the_call():
    x, n = np.ones(2, np.float32), np.ones(2, np.int32)
    assert phi.call("add", x, n, context=phi.Context(promotion="full")).dtype == "float32"
    low = phi.Context(mixed_precision="O1", low_dtype="bfloat16", precision_lists={"add": "low"})
    assert phi.call("add", x, x, context=low).dtype == "bfloat16"


def test_a_tuning_table_is_saved_and_loaded(tmp_path):
    table, loaded = phi.TuningTable(), phi.TuningTable()
    first, last = (f"conv2d input=float32[{n},32,18,18] filter=float32[32,32,3,3]" for n in (1, 2))
    phi.tune_range(first, last, context=phi.Context(tuning_table=table))
    table.save(tmp_path / "tuning.txt")
    loaded.load(tmp_path / "tuning.txt")
    assert len(loaded) == 2


def test_errors_have_the_classes_of_cpp(tmp_path):
    with pytest.raises(phi.NotFoundError):
        phi.call("ad", ONES, ONES)
    with pytest.raises(phi.ResourceExhaustedError):
        phi.call("abs", np.broadcast_to(ONES[0], (1 << 50,)))
    file = tmp_path / "caf\udce9.txt"
    file.write_text("notes")
    with pytest.raises(phi.InvalidArgumentError, match=r"caf\\xe9.txt is not used"):
        phi.TuningTable().load(file)


def test_threads_may_share_a_context():
    context = phi.Context(threads=2, cache_capacity=4)
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: run("add", np.ones(n), 1, context=context).sum(), range(200))
    assert list(sums) == list(range(0, 400, 2))


ONES = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: phi.call("ad", ONES, ONES), "did you mean 'add'"),
        (lambda: phi.call("add", ONES, ONES[:2]), r"\[3\].*\[2\] do not broadcast"),
        (lambda: phi.call("add", ONES, [1, 2, 3]), "input 1 must be a DLPack tensor"),
        (lambda: phi.call("add", ONES, 2**70), "within 64 bits"),
        (lambda: phi.call("add", ONES, ONES, axes=0), "did you mean 'axis'"),
        (lambda: phi.call("add", ONES, ONES, axis={}), "attribute 'axis' must be"),
        (lambda: phi.call("add", ONES, ONES, context=3), "context must be"),
        (lambda: phi.call("abs", ONES, out=np.broadcast_to(ONES, (3,))), "read-only"),
        (lambda: phi.call("abs", ONES, out=(None, None)), "2 outputs"),
        (lambda: phi.call("abs", ONES.astype(np.uint32)), "DLPack code 1 and 32 bits"),
        (lambda: phi.call("abs", np.ones((1,) * 10)), "at most 9"),
        (lambda: phi.plan("abs", ONES).run(ONES[:2]), "was planned as"),
        (lambda: phi.Context(promotion="numpy"), "paddle, full, got 'numpy'"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(phi.Error, match=message):
        call()
