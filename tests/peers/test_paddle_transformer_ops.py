import numpy as np
import paddle
import pytest

import phi_kernels as phi

RANDOM = np.random.default_rng(0)


def draw(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def units_like(array):
    return np.eye(array.size, dtype=array.dtype).reshape(-1, *array.shape)


def ours(op, *arrays, **attributes):
    return np.from_dlpack(phi.call(op, *arrays, **attributes))


@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [((5,), (5,)), ((5,), (2, 5, 5)), ((3, 5, 5), (5,)), ((2, 1, 5, 5), (3, 5, 5))],
)
@pytest.mark.parametrize("transpose_x", [False, True])
@pytest.mark.parametrize("transpose_y", [False, True])
def test_matmul_and_its_gradient(x_shape, y_shape, transpose_x, transpose_y):
    x, y = draw(*x_shape), draw(*y_shape)
    attributes = {"transpose_x": transpose_x, "transpose_y": transpose_y}

    def theirs(x, y):
        return paddle.matmul(paddle.to_tensor(x), paddle.to_tensor(y), **attributes).numpy()

    out = theirs(x, y)
    np.testing.assert_allclose(ours("matmul", x, y, **attributes), out, atol=1e-5)

    # Paddle's own gradient fails on some of these shapes. A product is linear in each factor, so
    # its products with unit tensors give the gradient.
    grad = np.asarray(draw(*out.shape))
    x_grad, y_grad = map(np.from_dlpack, phi.call("matmul_grad", x, y, grad, **attributes))
    by_x = [np.vdot(theirs(unit, y), grad) for unit in units_like(x)]
    by_y = [np.vdot(theirs(x, unit), grad) for unit in units_like(y)]
    np.testing.assert_allclose(x_grad, np.reshape(by_x, x.shape), atol=1e-5)
    np.testing.assert_allclose(y_grad, np.reshape(by_y, y.shape), atol=1e-5)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax(axis):
    x = draw(3, 17, 40)
    expected = paddle.nn.functional.softmax(paddle.to_tensor(x), axis).numpy()
    np.testing.assert_allclose(ours("softmax", x, axis=axis), expected, rtol=1e-5)


def test_layer_norm():
    x, residual, bias, weight, shift = draw(5, 48), draw(5, 48), draw(48), draw(48), draw(48)
    total, *norm = map(paddle.to_tensor, (x + bias + residual, weight, shift))
    out = phi.call("fused_bias_residual_layernorm", x, bias, residual, weight, shift)[0]
    np.testing.assert_allclose(
        np.from_dlpack(out), paddle.nn.functional.layer_norm(total, 48, *norm).numpy(), atol=1e-5
    )


@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_quantizing_gives_paddles_integers(axis):
    x = draw(6, 6)
    scale = np.abs(draw(1 if axis < 0 else 6)) + 1
    quanter = paddle.nn.quant.format.LinearQuanter(scale, np.zeros_like(scale), quant_axis=axis)
    expected = quanter(paddle.to_tensor(x)).numpy()
    np.testing.assert_array_equal(ours("quantize_linear", x, scale, quant_axis=axis), expected)


@pytest.mark.parametrize("name", ["bool", "int8", "bfloat16", "float32", "complex64"])
def test_a_paddle_dtype_is_an_attribute(name):
    assert phi.cast(np.ones(2, np.float32), getattr(paddle, name)).dtype == name
