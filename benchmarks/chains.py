"""Times chains of elementwise ops on a GPU, beside the limit that its memory sets."""

import sys
from functools import partial

import torch

import phi_kernels as phi
from benchmarks.timing import make_clock, measure_limits, median_seconds

CHAINS = {
    "relu(add(x0,x1))": 2,
    "add(multiply(x0,sigmoid(x1)),x2)": 3,
    "tanh(scale(abs(x0),2,1))": 1,
    "add(x0,x1);multiply(t0,t0);scale(t1,0.5,1);sqrt(t2);divide(t0,t3);relu(t4);"
    "subtract(t5,x2);clip(t6,-1,1)": 3,
}
"""With how many inputs each has."""


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    torch.cuda.set_stream(torch.cuda.Stream())
    for dtype in (torch.bfloat16, torch.float32):
        limits = measure_limits("cuda", dtype)
        for expression, count in CHAINS.items():
            inputs = [torch.randn(1 << 26, device="cuda", dtype=dtype) for _ in range(count)]
            calls = [partial(phi.elementwise_chain, inputs, expression)] * 4
            (seconds,) = median_seconds([make_clock("cuda", calls)], 5)
            limit = limits.seconds((count + 1) * inputs[0].nbytes, 0)
            print(f"{seconds / limit:.2f} times the limit in {dtype}: {expression}")


if __name__ == "__main__":
    main()
