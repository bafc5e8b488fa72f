"""The programs that are compared. To add one, subclass `Setup` and list it in `ENGINES`."""

from dataclasses import dataclass

from .onnx_runtime import OnnxAsExported, OnnxCalibrated, OnnxDynamic, OnnxFused, OnnxFusedDynamic
from .open_vino import (
    NncfCalibrated,
    NncfCalibratedFromOnnx,
    NncfWeights,
    OpenVinoByDefault,
    OpenVinoFromOnnx,
    OpenVinoFromPyTorch,
    OpenVinoOnnxByDefault,
)
from .own import Bf16Ingot, CalibratedIngot, DynamicIngot, Ingot, Int4Ingot, Int8Ingot, TunedIngot
from .pytorch import AutotunedInductor, Eager, Inductor
from .setup import Setup


@dataclass(frozen=True)
class Engine:
    title: str
    setups: tuple[type[Setup], ...]
    """For each model, the fastest of these that gives the right answer stands for the engine."""
    is_peer: bool = True


ENGINES = {
    "ingot": Engine("Ingot", (Ingot,), is_peer=False),
    "ingot-dynamic": Engine("Ingot dynamic", (DynamicIngot,), is_peer=False),
    "ingot-tuned": Engine("Ingot tuned", (TunedIngot,), is_peer=False),
    "ingot-bf16": Engine("Ingot bf16", (Bf16Ingot,), is_peer=False),
    "ingot-int8-calibrated": Engine("Ingot int8 calibrated", (CalibratedIngot,), is_peer=False),
    "ingot-int8": Engine("Ingot int8", (Int8Ingot,), is_peer=False),
    "ingot-int4": Engine("Ingot int4", (Int4Ingot,), is_peer=False),
    "eager": Engine("Eager", (Eager,)),
    "aotinductor": Engine("AOTInductor", (Inductor,)),
    "max-autotune": Engine("Max-autotune", (AutotunedInductor,)),
    "onnxruntime": Engine("ONNX Runtime", (OnnxAsExported, OnnxFused)),
    "openvino": Engine("OpenVINO", (OpenVinoFromPyTorch, OpenVinoFromOnnx)),
    "openvino-bf16": Engine("OpenVINO bf16", (OpenVinoByDefault, OpenVinoOnnxByDefault)),
    "onnxruntime-int8": Engine("ONNX Runtime int8", (OnnxDynamic, OnnxFusedDynamic)),
    "onnxruntime-int8-calibrated": Engine("ONNX Runtime int8 calibrated", (OnnxCalibrated,)),
    "openvino-int8": Engine("OpenVINO int8", (NncfWeights,)),
    "openvino-int8-calibrated": Engine("OpenVINO int8 calibrated", (NncfCalibrated, NncfCalibratedFromOnnx)),
}

PRECISIONS = {
    "f32": ["ingot", "eager", "aotinductor", "max-autotune", "onnxruntime", "openvino"],
    "bf16": ["ingot-bf16", "onnxruntime", "openvino-bf16"],
    "int8": [
        "ingot-int8-calibrated",
        "ingot-int8",
        "onnxruntime-int8",
        "onnxruntime-int8-calibrated",
        "openvino-int8",
        "openvino-int8-calibrated",
    ],
}
"""The engines that race at each precision. The first is the one whose lead is reported."""
