"""The programs that are compared. To add one, subclass `Setup` and list it in `ENGINES`."""

from dataclasses import dataclass

from .onnx_runtime import OnnxAsExported, OnnxFused
from .open_vino import OpenVinoFromOnnx, OpenVinoFromPyTorch
from .own import DynamicIngot, Ingot, Int4Ingot, Int8Ingot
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
    "ingot-int8": Engine("Ingot int8", (Int8Ingot,), is_peer=False),
    "ingot-int4": Engine("Ingot int4", (Int4Ingot,), is_peer=False),
    "eager": Engine("Eager", (Eager,)),
    "aotinductor": Engine("AOTInductor", (Inductor,)),
    "max-autotune": Engine("Max-autotune", (AutotunedInductor,)),
    "onnxruntime": Engine("ONNX Runtime", (OnnxAsExported, OnnxFused)),
    "openvino": Engine("OpenVINO", (OpenVinoFromPyTorch, OpenVinoFromOnnx)),
}
