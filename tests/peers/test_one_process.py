"""Paddle has a library named libphi and a namespace phi of its own, and both peers have threads."""

import itertools
import subprocess
import sys

import pytest

PROGRAM = """
import {modules}
import numpy

for framework, convolve in (paddle, paddle.nn.functional.conv2d), (torch, torch.conv2d):
    x, w = framework.randn([2, 16, 40, 40]), framework.randn([16, 16, 3, 3])
    for _ in range(2):
        y = framework.from_dlpack(phi_kernels.call("conv2d", x, w))
        numpy.testing.assert_allclose(y.numpy(), convolve(x, w).numpy(), atol=1e-3)
    try:
        phi_kernels.call("add", x, w)
    except phi_kernels.Error as error:
        print(error)
"""


@pytest.mark.parametrize(
    "modules",
    [", ".join(each) for each in itertools.permutations(["phi_kernels", "torch", "paddle"])],
)
def test_works_beside_paddle_and_pytorch_in_any_order(modules):
    program = PROGRAM.format(modules=modules)
    result = subprocess.run(
        [sys.executable, "-c", program], check=True, stdout=subprocess.PIPE, text=True
    )
    assert result.stdout.count("do not broadcast") == 2
