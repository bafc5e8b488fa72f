"""ONNX Runtime, on the model as exported, with its transformer fusions, and quantized."""

import functools
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

from ..results import ROUNDED_TOLERANCE
from .setup import Call, Setup

ONNX_FILE = "model.onnx"


class OnnxAsExported(Setup):
    name = "onnx"
    distributions = ("onnxruntime", "onnxscript")
    imports = ("onnxruntime",)
    compile_imports: ClassVar[tuple[str, ...]] = (
        "bench.engines.programs",
        "onnxscript.rewriter.ort_fusions",
        "torch.onnx",
    )

    def compile(self, base: Path | None) -> None:
        import torch

        from .programs import load_stateless_program

        torch.onnx.export(load_stateless_program(self.case), f=self.folder / ONNX_FILE, verbose=False)

    def load(self, inputs: list[Any]) -> Call:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(self.folder / ONNX_FILE, options, ["CPUExecutionProvider"])
        sources = [port.name for port in session.get_inputs()]
        results = [port.name for port in session.get_outputs()]
        self._state = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, self.case.state().values())]
        if not self._state:
            return functools.partial(session.run, results, dict(zip(sources, inputs, strict=True)))

        # A scatter whose result is bound to its operand's memory copies nothing.
        count = len(results) - len(self._state)
        binding = session.io_binding()
        for name in results[:count]:
            binding.bind_output(name)
        for old, new, value in zip(sources[len(inputs) :], results[count:], self._state, strict=True):
            binding.bind_ortvalue_input(old, value)
            binding.bind_ortvalue_output(new, value)

        def call() -> list[Any]:
            for name, array in zip(sources, inputs, strict=False):
                binding.bind_cpu_input(name, array)
            session.run_with_iobinding(binding)
            values = binding.get_outputs_as_ortvaluevector()
            return [values[index].numpy() for index in range(count)]

        return call


class OnnxFused(OnnxAsExported):
    name = "onnx-fused"
    base = OnnxAsExported

    def compile(self, base: Path | None) -> None:
        from onnxscript import ir
        from onnxscript.rewriter.ort_fusions import optimize_for_ort

        assert base is not None
        model, counts = optimize_for_ort(ir.load(base / ONNX_FILE))
        if not any(counts.values()):
            raise RuntimeError("no fusion applies")
        ir.save(model, self.folder / ONNX_FILE, external_data=f"{ONNX_FILE}.data")


class OnnxDynamic(OnnxAsExported):
    name = "onnx-int8"
    base: ClassVar[type[Setup] | None] = OnnxAsExported
    compile_imports = (*OnnxAsExported.compile_imports, "onnxruntime.quantization")
    tolerance = ROUNDED_TOLERANCE

    @staticmethod
    def _read(base: Path | None) -> Any:
        import onnx

        assert base is not None
        model = onnx.load(base / ONNX_FILE)
        # The quantizer transposes weights, and then trips over the shapes that were recorded for them.
        weights = {tensor.name for tensor in model.graph.initializer}
        kept = [info for info in model.graph.value_info if info.name not in weights]
        del model.graph.value_info[:]
        model.graph.value_info.extend(kept)
        return model

    def compile(self, base: Path | None) -> None:
        import onnx
        from onnxruntime import quantization

        # Its integer convolution with run-time scales is slower than its f32 one.
        quantization.quantize_dynamic(
            self._read(base),
            self.folder / ONNX_FILE,
            ["MatMul", "Attention"],
            per_channel=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )


class OnnxFusedDynamic(OnnxDynamic):
    name = "onnx-fused-int8"
    base = OnnxFused


class OnnxCalibrated(OnnxDynamic):
    name = "onnx-int8-calibrated"

    def compile(self, base: Path | None) -> None:
        from onnxruntime import quantization

        model = self._read(base)
        names = [port.name for port in model.graph.input]
        state = self.case.state().values()
        feeds = (dict(zip(names, [*each.values(), *state], strict=True)) for each in self.case.samples())
        # A transformer's masks and norms do not survive a fixed 8-bit scale.
        attends = any(node.op_type in ("Softmax", "Attention") for node in model.graph.node)
        quantization.quantize_static(
            model,
            self.folder / ONNX_FILE,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=["MatMul", "Gemm", "Conv"] if attends else None,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
