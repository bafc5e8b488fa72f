"""ONNX Runtime, on the model as exported and with its transformer fusions."""

import functools
from pathlib import Path
from typing import Any

from .setup import Call, Setup

ONNX_FILE = "model.onnx"


class OnnxAsExported(Setup):
    name = "onnx"
    distributions = ("onnxruntime", "onnxscript")
    imports = ("onnxruntime",)
    compile_imports = ("bench.engines.programs", "onnxscript.rewriter.ort_fusions", "torch.onnx")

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
