"""Convolutions far from any network's, to search for cliffs: long, flat, and with huge windows."""

import itertools
import math
import random
from collections.abc import Iterator

MIN_PRODUCTS = 1e6
"""With fewer, a call's overhead would be all that is timed."""
MAX_PRODUCTS = 2e9
MAX_ELEMENTS = 1e7


def draw_row(generator: random.Random) -> dict[str, str] | None:
    """A row as in workloads/conv.csv, or None if it is not valid, or too small or large."""

    def size(most: int, chance: float = 1) -> int:
        """Every order of magnitude is as likely. Outside `chance` it is 1."""
        return round(most ** generator.random()) if generator.random() < chance else 1

    def joined(sizes: list[int]) -> str:
        return "x".join(map(str, sizes))

    limits = generator.choice(
        [(1, 200_000), (500, 500), (500, 500), (8, 5000), (5000, 8), (50, 50, 50)]
    )
    transposed = generator.random() < 0.25
    batch, groups = size(64), size(512, 0.4)
    inputs, outputs = size(1024 // groups), size(1024 // groups)
    image = [size(limit) for limit in limits]
    taps = [size(max(limit // 8, min(limit, 7)), 0.8) for limit in limits]
    strides = [size(2 * each, 0.4) for each in taps]
    dilations = [size(min(limit, 64), 0.25) for limit in limits]
    windows = [(each - 1) * step + 1 for each, step in zip(taps, dilations, strict=True)]
    paddings = [generator.choice([0, window // 2]) for window in windows]
    result = [
        (side - 1) * stride + window - 2 * padding
        if transposed
        else (side + 2 * padding - window) // stride + 1
        for side, stride, window, padding in zip(image, strides, windows, paddings, strict=True)
    ]
    weights = groups * inputs * outputs * math.prod(taps)
    products = batch * weights * math.prod(image if transposed else result)
    images = batch * groups * (inputs * math.prod(image) + outputs * math.prod(result))
    if (
        min(result) < 1
        or not MIN_PRODUCTS <= products <= MAX_PRODUCTS
        or weights + images > MAX_ELEMENTS
    ):
        return None
    name = (
        f"{batch}x{groups * inputs}x{joined(image)}_to_{groups * outputs}_k{joined(taps)}"
        f"_s{joined(strides)}_p{joined(paddings)}_d{joined(dilations)}_g{groups}"
    )
    return {
        "name": name,
        "family": "transposed" if transposed else "plain",
        "transposed": str(int(transposed)),
        "cpu_batch": str(batch),
        "gpu_batch": str(batch),
        "in_channels": str(groups * inputs),
        "out_channels": str(groups * outputs),
        "input": joined(image),
        "kernel": joined(taps),
        "stride": joined(strides),
        "padding": joined(paddings),
        "dilation": joined(dilations),
        "groups": str(groups),
    }


def random_rows(seed: int, count: int) -> Iterator[dict[str, str]]:
    generator = random.Random(seed)
    return itertools.islice(filter(None, (draw_row(generator) for _ in itertools.count())), count)
