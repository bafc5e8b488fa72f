"""OpenVINO in f32, converting from PyTorch and from ONNX."""

from pathlib import Path
from typing import Any

from .onnx_runtime import ONNX_FILE, OnnxAsExported
from .setup import Call, Setup


class OpenVinoFromPyTorch(Setup):
    name = "openvino-pytorch"
    distributions = ("openvino",)
    imports = ("openvino",)
    compile_imports = ("bench.engines.programs", "openvino")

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

        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.threads,
            # Left alone, it computes in bf16 on a processor that can, and keeps a cache in 8 bits.
            "INFERENCE_PRECISION_HINT": "f32",
            "KV_CACHE_PRECISION": "f32",
        }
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
