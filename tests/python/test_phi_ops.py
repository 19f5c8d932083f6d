import os
import re
import subprocess
from pathlib import Path

import pytest

import phi_kernels as phi

CONV = "conv2d device=cpu input=float32[1,32,16,16] filter=float32[32,32,3,3]"


def phi_ops(*arguments, status=0):
    program = Path(os.environ["PHI_BUILD"]) / "tools/phi-ops"
    result = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def test_the_op_reference_is_the_registry():
    assert Path("docs/reference.md").read_text() == phi_ops("reference")


def test_lists_ops_attributes_and_kernels():
    assert [line.split("(")[0] for line in phi_ops("list").splitlines()] == phi.ops()
    shown = phi_ops("show", "matmul")
    assert "transpose_x=false" in shown
    assert re.search(r"CPU fallback .*: int8, floats", shown)


def test_explains_each_candidate():
    explained = phi_ops("explain", "--strict", CONV)
    assert re.search(r"winograd +declines: .*strict", explained)
    chosen = re.search(r"(direct|planar) +chosen: expected to take \d+ us", explained)
    assert re.search(rf"fallback +accepts: comes after '{chosen[1]}'", explained)
    assert "out: float32[1,32,14,14]" in explained
    assert "the tuning table has it" in phi_ops("explain", "--tune", *CONV.split())


@pytest.mark.parametrize(
    "arguments",
    [[CONV, "--pack", "filter", "--threads", "1"], ["add x=int8[4,3]:[-1,0] y=scalar:float64"]],
)
def test_times_a_problem(arguments):
    assert re.search(r"time: [\d.]+ us", phi_ops("time", *arguments))


@pytest.mark.parametrize("command", ["explain", "time"])
def test_forces_a_kernel(command):
    assert "kernel: direct" in phi_ops(command, "--kernel", "direct", CONV)


def test_takes_the_problem_string_of_an_error():
    first = phi_ops("time", "add x=float32[2] y=float32[3]", status=1)
    assert "do not broadcast" in first
    assert phi_ops("explain", first.split("problem: ")[1], status=1) == first


def test_sees_a_plugin():
    plugin = Path(os.environ["PHI_BUILD"]) / "examples/plugin/libphi_example_plugin.so"
    assert re.search(
        r"short_relu +chosen", phi_ops("--plugin", plugin, "explain", "relu x=float32[8]")
    )


def test_refuses_bad_arguments():
    assert "usage" in phi_ops("frobnicate", status=2)
    assert "takes a number" in phi_ops("--threads", "many", "list", status=1)
    assert "no input 'bias'" in phi_ops("time", "--pack", "bias", CONV, status=1)
