"""Runs examples/train_resnet.cc, and the same network from the same numbers in PyTorch."""

import math
import os
import subprocess
from pathlib import Path

import pytest
import torch
from torch.nn import functional

import phi_kernels as phi

PROGRAM = Path(os.environ.get("PHI_BUILD", "build/main")) / "examples" / "phi_train_resnet"
MODULUS = 2**31 - 1


class Twin:
    def __init__(self):
        self.state = 1
        self.parameters = []
        self.used = 0

    def draw(self):
        self.state = self.state * 48271 % MODULUS
        return self.state

    def noise(self, *shape):
        draws = [2 * self.draw() / MODULUS - 1 for _ in range(math.prod(shape))]
        return torch.tensor(draws, dtype=torch.float64).view(shape)

    def parameter(self, shape, centre, spread):
        if self.used == len(self.parameters):
            self.parameters.append((centre + spread * self.noise(*shape)).float().requires_grad_())
        self.used += 1
        return self.parameters[self.used - 1]

    def conv(self, x, channels, side, stride):
        shape = (channels, x.shape[1], side, side)
        weight = self.parameter(shape, 0, 1 / math.sqrt(math.prod(shape[1:])))
        return functional.conv2d(x, weight, None, stride, side // 2)

    def layer(self, x, channels, stride, residual=0):
        sums = self.conv(x, channels, 3, stride)
        scale, bias = self.parameter([channels], 1, 0), self.parameter([channels], 0, 0)
        return (functional.batch_norm(sums, None, None, scale, bias, True) + residual).relu()

    def step(self):
        labels = torch.tensor([self.draw() % 4 for _ in range(16)])
        side = torch.arange(32, dtype=torch.float64)
        stripes = (side + side[:, None] * labels.view(16, 1, 1, 1)).sin()
        images = (stripes + self.noise(16, 1, 32, 32)).float()
        self.used = 0
        stem = functional.max_pool2d(self.layer(images, 16, 1), 3, 2, 1)
        first = self.layer(self.layer(stem, 16, 1), 16, 1, stem)
        shortcut = self.conv(first, 32, 1, 2)
        second = self.layer(self.layer(first, 32, 2), 32, 1, shortcut)
        scores = self.conv(second.mean([2, 3], keepdim=True), 4, 1, 1)
        loss = functional.cross_entropy(scores.flatten(1), labels)
        grads = torch.autograd.grad(loss, self.parameters)
        for parameter, grad in zip(self.parameters, grads, strict=True):
            parameter.data -= 0.1 * grad
        return loss.item()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_losses_follow_pytorch(device):
    if device == "cuda" and phi.cuda_device_count() == 0:
        pytest.skip("there is no GPU")
    output = subprocess.run([PROGRAM, device], check=True, capture_output=True, text=True).stdout
    losses = [float(line.split()[-1]) for line in output.splitlines()]
    twin = Twin()
    assert losses[:5] == pytest.approx([twin.step() for _ in range(5)], rel=1e-3)
    assert losses[-1] < losses[0] / 5
