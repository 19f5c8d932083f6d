"""Values, result dtypes and refusals against Paddle. docs/differences.md lists the exceptions."""

import itertools
import operator
import zlib
from functools import partial

import numpy as np
import paddle
import pytest

import phi_kernels as phi

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
DTYPES = ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
TOLERANCES = {
    "float16": 2e-3,
    "bfloat16": 2e-2,
    "float32": 1e-6,
    "float64": 1e-14,
    "complex64": 1e-5,
    "complex128": 1e-13,
}

ARITHMETIC = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "remainder",
    "elementwise_pow",
    "maximum",
    "minimum",
    "fmax",
    "fmin",
    "heaviside",
    "atan2",
]
ORDERINGS = ["less_than", "less_equal", "greater_than", "greater_equal"]
BITWISE = [f"bitwise_{name}" for name in ("and", "or", "xor", "left_shift", "right_shift")]
BINARY = [
    *ARITHMETIC,
    "floor_divide",
    *ORDERINGS,
    "equal",
    "not_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
    *BITWISE,
]
ACTIVATIONS = ["relu", "leaky_relu", "sigmoid", "tanh", "silu", "gelu", "hardswish"]
UNARY = ["abs", "exp", "log", "sqrt", "rsqrt", "scale", "clip", *ACTIVATIONS]
ATTRIBUTES = {
    "scale": {"scale": 3, "bias": 2},
    "clip": {"min": 2, "max": 4},
    "leaky_relu": {"negative_slope": 0.25},
}
OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "elementwise_pow": operator.pow,
    "less_than": operator.lt,
    "equal": operator.eq,
}


def paddle_function(op):
    name = op.removeprefix("elementwise_")
    return partial(
        getattr(paddle, name, None) or getattr(paddle.nn.functional, name), **ATTRIBUTES.get(op, {})
    )


def dtype_of(tensor):
    return str(tensor.dtype).removeprefix("paddle.")


def values_of(tensor):
    return tensor.astype("float32").numpy() if dtype_of(tensor) == "bfloat16" else tensor.numpy()


def draw(op, dtype, shape, salt=0):
    """Never zero, which Paddle refuses as an integer divisor."""
    random = np.random.default_rng([zlib.crc32(op.encode()), DTYPES.index(dtype), salt])
    values = random.integers(4, 24, shape) / 4
    if dtype != "uint8" and op not in ("elementwise_pow", "log", "sqrt", "rsqrt"):
        values *= random.choice([-1, 1], shape)
    if "complex" in dtype:
        values = values + 1j * random.integers(-4, 4, shape) / 4
    return paddle.to_tensor(np.asarray(values)).astype(dtype)


def is_deliberate_difference(op, dtypes):
    if any("complex" in dtype for dtype in dtypes):
        return op in ("remainder", "hardswish", *ORDERINGS)
    return set(dtypes) == {"bool"} and op in ("divide", "scale")


def paddle_computes_in_float32(op, dtypes):
    """Though its result is wider. The C++ tests hold ours to the wider dtype's precision."""
    if op == "atan2":
        return set(dtypes) <= set(INTEGERS)
    return op in ("exp", "sigmoid", "silu") and dtypes == ["complex128"]


def compare(op, peer, *operands):
    """Returns whether both sides gave values."""
    dtypes = [
        dtype_of(each) if paddle.is_tensor(each) else type(each).__name__ for each in operands
    ]
    label = f"{op} of {dtypes}"
    if is_deliberate_difference(op, dtypes):
        return False
    try:
        expected = peer(*operands)
    except (RuntimeError, TypeError, ValueError) as refusal:
        # Paddle's CPU lacks kernels for many narrow dtypes, and this library has them.
        if "not registered" not in str(refusal) and "NotFound" not in str(refusal):
            with pytest.raises(phi.Error):
                phi.call(op, *operands, **ATTRIBUTES.get(op, {}))
        return False
    actual = paddle.from_dlpack(phi.call(op, *operands, **ATTRIBUTES.get(op, {})))
    assert dtype_of(actual) == dtype_of(expected), label
    bound = TOLERANCES.get(
        "float32" if paddle_computes_in_float32(op, dtypes) else dtype_of(actual), 0
    )
    np.testing.assert_allclose(
        values_of(actual), values_of(expected), rtol=bound, atol=bound, err_msg=label, strict=True
    )
    return True


@pytest.mark.parametrize("shapes", [([3, 1, 5], [4, 5]), ([7], []), ([], [])], ids=str)
@pytest.mark.parametrize("op", BINARY)
def test_every_pair_of_dtypes(op, shapes):
    pairs = itertools.product(DTYPES, DTYPES)
    assert (
        sum(
            compare(op, paddle_function(op), draw(op, a, shapes[0]), draw(op, b, shapes[1], 1))
            for a, b in pairs
        )
        >= 4
    )


def test_where_on_every_pair_of_dtypes():
    condition = draw("where", "float32", [4, 5]) > 0
    pairs = itertools.product(DTYPES, DTYPES)
    assert (
        sum(
            compare(
                "where",
                paddle.where,
                condition,
                draw("where", a, [4, 5]),
                draw("where", b, [4, 5], 1),
            )
            for a, b in pairs
        )
        >= 12
    )


@pytest.mark.parametrize("op", OPERATORS)
def test_scalars_on_either_side(op):
    agreed = 0
    for dtype, scalar in itertools.product(DTYPES, [True, 3, 2.5, 1 + 2j]):
        tensor = draw(op, dtype, [9])
        agreed += compare(op, OPERATORS[op], tensor, scalar) + compare(
            op, OPERATORS[op], scalar, tensor
        )
    assert agreed >= 24


@pytest.mark.parametrize("op", [*UNARY, "logical_not", "bitwise_not"])
def test_unary_ops(op):
    assert sum(compare(op, paddle_function(op), draw(op, dtype, [3, 11])) for dtype in DTYPES) >= 2


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.parametrize("target", DTYPES)
def test_cast(source, target):
    x = draw("sqrt", source, [11])
    np.testing.assert_array_equal(
        values_of(paddle.from_dlpack(phi.call("cast", x, dtype=target))),
        values_of(x.astype(target)),
        strict=True,
    )


@pytest.mark.parametrize("op", [*ARITHMETIC, "floor_divide", *ORDERINGS, "not_equal"])
def test_special_values(op):
    values = np.array([0, 1, -1, 2.5, -2.5, np.inf, -np.inf, np.nan], np.float32)
    assert compare(op, paddle_function(op), *map(paddle.to_tensor, np.meshgrid(values, values)))


# Paddle's gradient of a complex power disagrees with finite differences, and ours agrees.
COMPLEX_GRADIENTS = [*ARITHMETIC[:4], "abs", "exp", "log", "sigmoid", "tanh", "silu"]


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *((op, "float64") for op in ARITHMETIC + UNARY),
        *((op, "complex128") for op in COMPLEX_GRADIENTS),
    ],
)
def test_gradients(op, dtype):
    """The values are multiples of a quarter, so ties and the ends of ranges occur."""
    inputs = [draw(op, dtype, [6, 40]), draw(op, dtype, [40], 1)][: 2 if op in BINARY else 1]
    leaves = [paddle.to_tensor(each, stop_gradient=False) for each in inputs]
    out = paddle_function(op)(*leaves)
    grad = draw(op, dtype_of(out), out.shape, 2)
    expected = paddle.grad(out, leaves, grad)
    saved = inputs
    if op in ("divide", "silu"):
        saved = [*inputs, out.detach()]
    elif op in ("exp", "sqrt", "rsqrt", "relu", "sigmoid", "tanh"):
        saved = [out.detach()]
    actual = phi.call(
        f"{op}_grad", *([] if op == "scale" else saved), grad, **ATTRIBUTES.get(op, {})
    )
    bound = 1e-6 if paddle_computes_in_float32(op, [dtype]) else 1e-12
    for ours, theirs in zip(actual if op in BINARY else [actual], expected, strict=True):
        np.testing.assert_allclose(np.from_dlpack(ours), theirs.numpy(), rtol=bound, atol=bound)
