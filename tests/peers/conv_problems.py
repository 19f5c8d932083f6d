"""Seeded convolution problems, and this library's answers to them."""

from dataclasses import dataclass

import numpy as np

import phi_kernels as phi

NAMES = ["out", "input_grad", "filter_grad", "input_grad2", "filter_grad2", "grad_out_grad"]


@dataclass
class Problem:
    op: str
    attributes: dict
    arrays: list
    """The input, the filter, the output's gradient, and the tangents of the first two."""

    @property
    def transposed(self):
        return self.op.endswith("transpose")

    def answers(self, tensors):
        x, w, grad, *tangents = tensors
        return [
            phi.call(self.op, x, w, **self.attributes),
            *phi.call(f"{self.op}_grad", x, w, grad, **self.attributes),
            *phi.call(f"{self.op}_double_grad", x, w, grad, *tangents, **self.attributes),
        ]


def draw_problem(seed, vary=lambda random, attributes: None):
    """`vary` may change the attributes before the output's shape is taken."""
    random = np.random.default_rng(seed)
    rank, transposed, groups = (
        int(random.choice([2, 2, 3])),
        seed % 2 == 1,
        int(random.integers(1, 4)),
    )

    def each_axis(low, high):
        return random.integers(low, high, rank, endpoint=True).tolist()

    depthwise = rank == 2 and seed % 5 == 0
    inputs, outputs = random.integers(1, 20, 2).tolist()
    inputs = 1 if depthwise else inputs
    outputs = 1 + seed % 3 // 2 if depthwise else outputs
    op = ("depthwise_" if depthwise else "") + f"conv{rank}d" + ("_transpose" if transposed else "")
    attributes = {
        "strides": each_axis(1, 3),
        "paddings": each_axis(0, 2),
        "dilations": each_axis(1, 2),
        "groups": groups,
    }
    if transposed:
        attributes["output_padding"] = [
            int(random.integers(stride)) for stride in attributes["strides"]
        ]
    vary(random, attributes)
    x = random.normal(size=[2, groups * inputs, *each_axis(7, 12)])
    if attributes.get("data_format", "").endswith("C"):
        x = np.ascontiguousarray(np.moveaxis(x, 1, -1))
    w = random.normal(
        size=([groups * inputs, outputs] if transposed else [groups * outputs, inputs])
        + each_axis(1, 4)
    )
    shapes = [phi.plan(op, x, w, **attributes).outputs[0].shape, x.shape, w.shape]
    return Problem(op, attributes, [x, w, *(random.normal(size=shape) for shape in shapes)])


def assert_agree(ours, theirs, bound):
    for name, actual, expected in zip(NAMES, ours, theirs, strict=False):
        assert actual.shape == expected.shape, name
        assert np.linalg.norm(actual - expected) <= bound * np.linalg.norm(expected), name
