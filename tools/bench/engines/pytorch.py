"""Eager PyTorch and AOTInductor."""

import functools
from pathlib import Path
from typing import Any, ClassVar

from .setup import Call, Setup


def _configure(threads: int) -> None:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)


class Eager(Setup):
    name = "eager"
    distributions = ("torch",)
    imports = ("bench.zoo", "transformers.modeling_utils")
    compiles = False

    def load(self, inputs: list[Any]) -> Call:
        import torch

        from .. import zoo

        _configure(self.threads)
        model = zoo.build(self.case.name, "full", self.case.batch)
        if model.weights != self.case.facts().weights:
            raise RuntimeError(f"the cached export has other weights; delete {self.case.folder}")
        # For the rest of the process, so that no call pays for entering it.
        self._mode = torch.inference_mode()
        self._mode.__enter__()
        return functools.partial(model.module, *model.inputs.values())


class Inductor(Setup):
    name = "aotinductor"
    distributions = ("torch",)
    imports = ("torch._inductor.package", "torch._inductor.codecache")
    compile_imports = ("bench.engines.programs", "torch._inductor.compile_fx")
    fixes_threads = True
    options: ClassVar[dict[str, Any]] = {
        "freezing": True,
        # A pool of compile workers, and probes of the C++ compiler, only add to a single model's time.
        "compile_threads": 1,
        "cpp.vec_isa_ok": True,
    }

    def compile(self, base: Path | None) -> None:
        import torch._inductor

        from .programs import load_program

        _configure(self.threads)
        torch._inductor.aoti_compile_and_package(
            load_program(self.case),
            package_path=str(self.folder / "model.pt2"),
            inductor_configs=dict(self.options),
        )

    def load(self, inputs: list[Any]) -> Call:
        import torch._inductor

        _configure(self.threads)
        model = torch._inductor.aoti_load_package(str(self.folder / "model.pt2"), run_single_threaded=True)
        # The loader takes and gives flat lists, which saves the wrapper's work on nesting.
        return functools.partial(model.loader.run, [torch.from_numpy(array) for array in inputs])


class AutotunedInductor(Inductor):
    name = "aotinductor-max-autotune"
    options: ClassVar[dict[str, Any]] = Inductor.options | {"max_autotune": True}
