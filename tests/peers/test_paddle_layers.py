import numpy as np
import paddle
import pytest
from paddle.nn import functional

import phi_kernels as phi

RANDOM = np.random.default_rng(0)
IMAGE = (2, 6, 9, 8)
HALF_PIXEL = {"align_corners": False, "align_mode": 0}


def draw(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def interp(mode, shape, size, **attributes):
    names = ("out_d", "out_h", "out_w")[-len(size) :]
    formats = {1: "NCW", 2: "NCHW", 3: "NCDHW"}
    return (
        f"{mode}_interp",
        {"x": shape},
        dict(zip(names, size, strict=True)) | attributes,
        lambda x: functional.interpolate(
            x, size, mode=mode, data_format=formats[len(size)], **attributes
        ),
    )


def affine(channels, **more):
    return {"x": IMAGE, "scale": (channels,), "bias": (channels,)} | more


def unary(op, **attributes):
    function = getattr(functional, op, None) or getattr(paddle, op)
    return op, {"x": (5, 40)}, attributes, lambda x: function(x, **attributes)


# Our op, its inputs' shapes, its attributes, and Paddle's function of those inputs.
CASES = [
    ("sum", {"x": IMAGE}, {"axis": [0, 2]}, lambda x: x.sum([0, 2])),
    ("mean", {"x": IMAGE}, {"axis": -1, "keepdim": True}, lambda x: x.mean(-1, True)),
    ("max", {"x": IMAGE}, {"axis": [1, 3]}, lambda x: x.max([1, 3])),
    ("amin", {"x": IMAGE}, {}, paddle.amin),
    (
        "pool2d",
        {"x": IMAGE},
        {"kernel_size": 3, "strides": 2, "paddings": 1},
        lambda x: functional.max_pool2d(x, 3, 2, 1),
    ),
    *[
        (
            "pool2d",
            {"x": IMAGE},
            {
                "kernel_size": 3,
                "strides": 2,
                "paddings": 1,
                "pooling_type": "avg",
                "ceil_mode": True,
                "exclusive": exclusive,
            },
            lambda x, exclusive=exclusive: functional.avg_pool2d(x, 3, 2, 1, True, exclusive),
        )
        for exclusive in (False, True)
    ],
    (
        "pool2d",
        {"x": IMAGE},
        {"kernel_size": [4, 3], "adaptive": True, "pooling_type": "avg"},
        lambda x: functional.adaptive_avg_pool2d(x, [4, 3]),
    ),
    (
        "pool3d",
        {"x": (1, 2, 5, 6, 7)},
        {"kernel_size": 2, "strides": 2, "padding_algorithm": "SAME", "pooling_type": "avg"},
        lambda x: functional.avg_pool3d(x, 2, 2, "SAME"),
    ),
    interp("nearest", IMAGE, (13, 5), align_corners=False),
    interp("linear", (2, 3, 7), (12,), **HALF_PIXEL),
    interp("bilinear", IMAGE, (13, 5), align_corners=True),
    interp("bilinear", IMAGE, (13, 5), align_corners=False, align_mode=1),
    interp("bilinear", IMAGE, (13, 5), **HALF_PIXEL),
    interp("bicubic", IMAGE, (13, 5), align_corners=False),
    interp("trilinear", (1, 2, 3, 4, 5), (5, 3, 9), **HALF_PIXEL),
    *[
        (
            "pad3d",
            {"x": IMAGE},
            {"paddings": [1, 2, 3, 0], "mode": mode},
            lambda x, mode=mode: functional.pad(x, [1, 2, 3, 0], mode),
        )
        for mode in ("constant", "reflect", "replicate", "circular")
    ],
    (
        "pad",
        {"x": (3, 4)},
        {"paddings": [1, 0, 2, 3], "pad_value": 5},
        lambda x: functional.pad(x, [1, 0, 2, 3], value=5),
    ),
    (
        "pixel_shuffle",
        {"x": (2, 3, 5, 8)},
        {"upscale_factor": 2, "data_format": "NHWC"},
        lambda x: functional.pixel_shuffle(x, 2, "NHWC"),
    ),
    (
        "pixel_unshuffle",
        {"x": (2, 3, 4, 6)},
        {"downscale_factor": 2},
        lambda x: functional.pixel_unshuffle(x, 2),
    ),
    (
        "batch_norm",
        affine(6),
        {},
        lambda x, *rest: functional.batch_norm(
            x, paddle.zeros([6]), paddle.ones([6]), *rest, training=True
        ),
    ),
    (
        "group_norm",
        affine(6),
        {"groups": 2},
        lambda x, scale, bias: functional.group_norm(x, 2, weight=scale, bias=bias),
    ),
    (
        "instance_norm",
        affine(6),
        {},
        lambda x, scale, bias: functional.instance_norm(x, weight=scale, bias=bias),
    ),
    (
        "layer_norm",
        affine(8),
        {"begin_norm_axis": 3},
        lambda x, *rest: functional.layer_norm(x, 8, *rest),
    ),
    ("prelu", {"x": IMAGE, "alpha": (6,)}, {"mode": "channel"}, functional.prelu),
    unary("softmax", axis=0),
    unary("log_softmax", axis=1),
    unary("softplus", beta=2, threshold=1),
    unary("elu", alpha=0.5),
    unary("hardsigmoid", slope=0.25, offset=0.4),
    unary("pow", y=3),
    unary("round", decimals=1),
    *map(
        unary,
        [
            "erf",
            "sin",
            "cos",
            "floor",
            "ceil",
            "round",
            "sign",
            "square",
            "reciprocal",
            "expm1",
            "mish",
            "relu6",
        ],
    ),
]


def call_by_names(op, arrays, attributes):
    definition = phi._core.definition(op)
    results = phi.call(op, *(arrays.get(each.name) for each in definition.inputs), **attributes)
    results = results if len(definition.outputs) > 1 else [results]
    return {
        each.name: np.from_dlpack(result)
        for each, result in zip(definition.outputs, results, strict=True)
        if result is not None
    }


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "theirs"), CASES, ids=[each[0] for each in CASES]
)
def test_results_and_gradients(op, shapes, attributes, theirs):
    inputs = {name: draw(*shape) for name, shape in shapes.items()}
    leaves = [paddle.to_tensor(each, stop_gradient=False) for each in inputs.values()]
    expected = theirs(*leaves)
    outputs = call_by_names(op, inputs, attributes)
    first = next(iter(outputs))
    np.testing.assert_allclose(outputs[first], expected.numpy(), rtol=1e-5, atol=1e-5)

    grad = np.asarray(draw(*expected.shape))
    expected.backward(paddle.to_tensor(grad))
    grads = call_by_names(f"{op}_grad", inputs | outputs | {f"{first}_grad": grad}, attributes)
    for name, leaf in zip(inputs, leaves, strict=True):
        np.testing.assert_allclose(grads[f"{name}_grad"], leaf.grad.numpy(), rtol=1e-4, atol=2e-5)


def test_running_and_saved_statistics():
    x, mean, variance, scale, bias = draw(*IMAGE), draw(6), draw(6) ** 2, draw(6), draw(6)
    ours = phi.batch_norm(x, mean, variance, scale, bias, momentum=0.8)
    tensors = map(paddle.to_tensor, (x, mean, variance, scale, bias))
    theirs = paddle._C_ops.batch_norm(*tensors, False, 0.8, 1e-5, "NCHW", False, False)
    for result, expected in zip(ours[:5], theirs[:5], strict=True):
        np.testing.assert_allclose(np.asarray(result), expected.numpy(), rtol=1e-5, atol=1e-5)


def test_indices():
    x = RANDOM.integers(0, 4, IMAGE).astype(np.float32)
    tensor = paddle.to_tensor(x)
    np.testing.assert_array_equal(phi.argmax(x, 1), tensor.argmax(1).numpy())
    np.testing.assert_array_equal(phi.argmin(x, flatten=True), tensor.argmin().numpy())
    mask = functional.max_pool2d(tensor, 3, 2, 1, return_mask=True)[1]
    np.testing.assert_array_equal(phi.max_pool2d_with_index(x, 3, 2, 1)[1], mask.numpy())


def test_concat_and_split():
    x = draw(*IMAGE)
    parts = phi.split(x, [2, -1, 3], 2)
    for part, expected in zip(parts, paddle.split(paddle.to_tensor(x), [2, -1, 3], 2), strict=True):
        np.testing.assert_array_equal(part, expected.numpy())
    np.testing.assert_array_equal(phi.concat(parts, 2), x)


def test_cross_entropy():
    x, label, grad = draw(7, 5), RANDOM.integers(0, 5, (7, 1)), draw(7, 1)
    leaf = paddle.to_tensor(x, stop_gradient=False)
    expected = functional.cross_entropy(
        leaf, paddle.to_tensor(label), ignore_index=2, reduction="none"
    )
    expected.backward(paddle.to_tensor(grad))
    softmax, loss = phi.cross_entropy_with_softmax(x, label, ignore_index=2)
    np.testing.assert_allclose(loss, expected.numpy(), rtol=1e-5)
    x_grad = phi.cross_entropy_with_softmax_grad(label, softmax, grad, ignore_index=2)
    np.testing.assert_allclose(x_grad, leaf.grad.numpy(), atol=1e-6)
