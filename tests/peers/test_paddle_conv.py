import numpy as np
import paddle
import pytest
from conv_problems import assert_agree, draw_problem


def use_paddle_attributes(random, attributes):
    rank = len(attributes["strides"])
    style = random.integers(4)
    if style == 0:
        attributes["paddings"] = random.integers(0, 3, 2 * rank).tolist()
    elif style < 3:
        attributes.update(padding_algorithm=["SAME", "VALID"][style - 1], dilations=[1] * rank)
    layouts = ["NCHW", "NHWC"] if rank == 2 else ["NCDHW", "NDHWC"]
    attributes["data_format"] = layouts[random.integers(2)]


def paddle_forward(problem, x, w):
    given = problem.attributes
    conv = getattr(paddle.nn.functional, problem.op.removeprefix("depthwise_"))
    extra = {"output_padding": given["output_padding"]} if problem.transposed else {}
    padding = given.get("padding_algorithm", given["paddings"])
    return conv(
        x,
        w,
        stride=given["strides"],
        padding=padding,
        dilation=given["dilations"],
        groups=given["groups"],
        data_format=given["data_format"],
        **extra,
    )


def paddle_answers(problem):
    def leaves(*arrays):
        return [paddle.to_tensor(array, stop_gradient=False) for array in arrays]

    x, w, grad, x_tangent, w_tangent = leaves(*problem.arrays)
    out = paddle_forward(problem, x, w)
    if not problem.transposed and w.shape[1] > 1:
        grads = paddle.grad(out, [x, w], grad, create_graph=True)
        return [out, *grads, *paddle.grad(grads, [x, w, grad], [x_tangent, w_tangent])]
    # On the CPU, Paddle has no transposed or depthwise double gradient, so it is built from parts.
    by_filter, by_input = (
        paddle_forward(problem, x, w_tangent),
        paddle_forward(problem, x_tangent, w),
    )
    second = [
        *paddle.grad(by_filter, x, grad),
        *paddle.grad(by_input, w, grad),
        by_filter + by_input,
    ]
    return [out, *paddle.grad(out, [x, w], grad), *second]


@pytest.mark.parametrize("seed", range(160))
def test_outputs_gradients_and_double_gradients(seed):
    problem = draw_problem(seed, use_paddle_attributes)
    ours = [np.from_dlpack(each) for each in problem.answers(problem.arrays)]
    assert_agree(ours, [each.numpy() for each in paddle_answers(problem)], 1e-13)
