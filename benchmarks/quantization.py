"""Quantizes a model as users of ONNX Runtime do."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onnxruntime.quantization import QuantFormat, QuantType, quant_pre_process, quantize_static

Feed = dict[str, Any]

FORMS = {
    "int8": (QuantFormat.QDQ, QuantType.QInt8),
    "uint8": (QuantFormat.QDQ, QuantType.QUInt8),
    "operators": (QuantFormat.QOperator, QuantType.QUInt8),
}
"""Each has the type of its activations. The first is the tool's default."""


class Calibration:
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantized(model: bytes, feeds: Iterable[Feed], form: str) -> bytes:
    """The weights become int8, with a scale for each output channel."""
    with tempfile.TemporaryDirectory() as folder:
        given, prepared, result = (Path(folder, f"{name}.onnx") for name in ("in", "ready", "out"))
        given.write_bytes(model)
        quant_pre_process(given, prepared, skip_symbolic_shape=True)
        quant_format, activations = FORMS[form]
        quantize_static(
            prepared,
            result,
            Calibration(feeds),
            quant_format,
            per_channel=True,
            activation_type=activations,
        )
        return result.read_bytes()
