import subprocess
import sys

import pytest
import torch

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def output_of(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.mark.parametrize("device", DEVICES)
def test_resnet18_sees_the_cat(device):
    assert "cat" in output_of("examples/resnet18.py", "--device", device).splitlines()[1]


@pytest.mark.parametrize(
    "launcher",
    [[], ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]],
    ids=["alone", "two_ranks"],
)
@pytest.mark.parametrize("device", DEVICES)
def test_the_unet_learns(launcher, device):
    rows = output_of(*launcher, "examples/train_unet.py", "--device", device).splitlines()[1:-1]
    assert float(rows[-1].split()[1]) < float(rows[0].split()[1]) / 5
