"""OpenVINO, converting from PyTorch and from ONNX, in f32, in bf16 and quantized by NNCF."""

from pathlib import Path
from typing import Any, ClassVar

from ..results import ROUNDED_TOLERANCE
from .onnx_runtime import ONNX_FILE, OnnxAsExported
from .setup import Call, Setup


class OpenVinoFromPyTorch(Setup):
    name = "openvino-pytorch"
    distributions: ClassVar[tuple[str, ...]] = ("openvino",)
    imports = ("openvino",)
    compile_imports: ClassVar[tuple[str, ...]] = ("bench.engines.programs", "openvino")
    # Left alone, it computes in bf16 on a processor that can, and keeps a cache in 8 bits.
    precision: ClassVar[dict[str, str]] = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}

    def _convertible(self, base: Path | None) -> Any:
        from .programs import load_stateless_program

        return load_stateless_program(self.case)

    def compile(self, base: Path | None) -> None:
        import openvino

        model = openvino.convert_model(self._convertible(base))
        arrays = [*self.case.inputs().values(), *self.case.state().values()]
        model.reshape({index: list(array.shape) for index, array in enumerate(arrays)})
        openvino.save_model(model, self.folder / "model.xml", compress_to_fp16=False)

    def load(self, inputs: list[Any]) -> Call:
        import openvino

        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": self.threads, **self.precision}
        model = openvino.Core().compile_model(self.folder / "model.xml", "CPU", settings)
        request = model.create_infer_request()
        self._state = [openvino.Tensor(array) for array in self.case.state().values()]
        count = len(model.outputs) - len(self._state)
        # A scatter whose result is bound to its operand's memory copies nothing.
        for index, tensor in enumerate(self._state):
            request.set_input_tensor(len(inputs) + index, tensor)
            request.set_output_tensor(count + index, tensor)
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()[:count]


class OpenVinoFromOnnx(OpenVinoFromPyTorch):
    name = "openvino-onnx"
    base = OnnxAsExported

    def _convertible(self, base: Path | None) -> Any:
        assert base is not None
        return base / ONNX_FILE


class OpenVinoByDefault(OpenVinoFromPyTorch):
    name = "openvino-pytorch-default"
    base: ClassVar[type[Setup] | None] = OpenVinoFromPyTorch
    precision: ClassVar[dict[str, str]] = {}
    tolerance = ROUNDED_TOLERANCE

    def compile(self, base: Path | None) -> None:
        assert base is not None
        for name in ("model.xml", "model.bin"):
            (self.folder / name).hardlink_to(base / name)


class OpenVinoOnnxByDefault(OpenVinoByDefault):
    name = "openvino-onnx-default"
    base = OpenVinoFromOnnx


class NncfWeights(OpenVinoByDefault):
    """OpenVINO quantizes the activations of a model with 8-bit weights at run time."""

    name = "nncf-weights"
    distributions = ("openvino", "nncf")
    compile_imports = ("nncf", "openvino")

    def _quantized(self, model: Any) -> Any:
        import nncf

        return nncf.compress_weights(model)

    def compile(self, base: Path | None) -> None:
        import openvino

        assert base is not None
        model = self._quantized(openvino.Core().read_model(base / "model.xml"))
        openvino.save_model(model, self.folder / "model.xml", compress_to_fp16=False)


class NncfCalibrated(NncfWeights):
    name = "nncf-calibrated"

    def _quantized(self, model: Any) -> Any:
        import nncf

        samples = [[*sample.values(), *self.case.state().values()] for sample in self.case.samples()]
        kinds = {node.get_type_name() for node in model.get_ops()}
        attends = kinds & {"Softmax", "ScaledDotProductAttention"}
        kind = nncf.ModelType.TRANSFORMER if attends else None
        return nncf.quantize(model, nncf.Dataset(samples), model_type=kind, subset_size=len(samples))


class NncfCalibratedFromOnnx(NncfCalibrated):
    name = "nncf-calibrated-onnx"
    base = OpenVinoFromOnnx
