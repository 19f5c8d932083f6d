"""Times chains of elementwise ops on a GPU, beside the limit that its memory sets."""

import random
import statistics
import sys
from functools import partial

import torch

import phi_kernels as phi
from benchmarks.timing import Limits, make_clock, measure_limits, median_seconds

CHAINS = {
    "relu(add(x0,x1))": 2,
    "add(multiply(x0,sigmoid(x1)),x2)": 3,
    "tanh(scale(abs(x0),2,1))": 1,
    "add(x0,x1);multiply(t0,t0);scale(t1,0.5,1);sqrt(t2);divide(t0,t3);relu(t4);"
    "subtract(t5,x2);clip(t6,-1,1)": 3,
}
"""The kernel was developed on these. Each has so many inputs."""


UNARY = (
    "abs({})",
    "relu({})",
    "scale({},0.5,1)",
    "clip({},-1,1)",
    "square({})",
    "sigmoid({})",
    "tanh({})",
    "silu({})",
    "gelu({})",
    "hardswish({})",
    "exp({})",
    "leaky_relu({},0.1)",
)
BINARY = ("add", "subtract", "multiply", "maximum")


def random_chain(draw: random.Random) -> tuple[str, int]:
    """Of 2 to 8 ops. Each continues the last, and every input joins once."""
    length = draw.randint(2, 8)
    joins = draw.sample(range(length), draw.randint(0, min(length, 3)))
    statements, count = [], 1
    for step in range(length):
        last = f"t{step - 1}" if step else "x0"
        if step in joins:
            statements.append(f"{draw.choice(BINARY)}({last},x{count})")
            count += 1
        else:
            statements.append(draw.choice(UNARY).format(last))
    return ";".join(statements), count


def over_the_limit(expression: str, count: int, dtype: torch.dtype, limits: Limits) -> float:
    inputs = [torch.randn(1 << 26, device="cuda", dtype=dtype) for _ in range(count)]
    calls = [partial(phi.elementwise_chain, inputs, expression)] * 4
    (seconds,) = median_seconds([make_clock("cuda", calls)], 5)
    ratio = seconds / limits.seconds((count + 1) * inputs[0].nbytes, 0)
    print(f"{ratio:.2f} times the limit in {dtype}: {expression}")
    return ratio


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    torch.cuda.set_stream(torch.cuda.Stream())
    for dtype in (torch.bfloat16, torch.float32):
        limits = measure_limits("cuda", dtype)
        for expression, count in CHAINS.items():
            over_the_limit(expression, count, dtype, limits)
        draw = random.Random(0)
        ratios = [over_the_limit(*random_chain(draw), dtype, limits) for _ in range(40)]
        mean = statistics.geometric_mean(ratios)
        print(f"The random ones take {mean:.2f} times the limit (worst {max(ratios):.2f})")


if __name__ == "__main__":
    main()
