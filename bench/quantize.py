"""Quantises models to int8 with ONNX Runtime's tools, as its users would."""

from pathlib import Path

from onnxruntime import quantization

from bench.models import Tensors


class _Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Tensors]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self._samples, None)


def statically(model: Path, result: Path, samples: list[Tensors]) -> None:
    """QDQ with uint8 activations, which is the peers' fastest form on x86-64."""
    quantization.quantize_static(
        model,
        result,
        _Samples(samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def dynamically(model: Path, result: Path) -> None:
    quantization.quantize_dynamic(model, result, per_channel=True)
