"""`from_pretrained` and what it returns. A saved artifact needs only NumPy."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._fx.placement import architecture_of, gpu_of, loading_on
from .._native import Error
from .._serve.arrays import is_tensor
from .._serve.extras import require, require_compiler
from .._serve.model import Model, check_threads, load
from .._serve.results import Record
from .description import TOKENIZER_PREFIX
from .runner import Runner
from .settings import Settings


def _as_tensor(value: Any, device: Any = "cpu") -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return sys.modules["torch"].from_numpy(np.array(value)).to(device)


def _device_of(given: Mapping[str, Any]) -> Any:
    """Results go where the first tensor is. None if there is no tensor."""
    return next((value.device for value in given.values() if is_tensor(value)), None)


class Pretrained:
    """A compiled model of the transformers library. Any thread may use it, and each has its own KV cache."""

    def __init__(self, model: Model) -> None:
        self._runner = Runner(model)
        self.model = model
        """The entry points."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Pretrained, (self.model,)

    @property
    def context(self) -> int:
        """The most tokens that a prompt and what follows it may have together."""
        return self._runner.description.context

    @property
    def config(self) -> Record:
        return Record(self._runner.description.config)

    @property
    def generation_config(self) -> Record:
        return Record(self._runner.description.generation)

    @property
    def metadata(self) -> Mapping[str, str]:
        return self.model.metadata

    @cached_property
    def tokenizer(self) -> Any:
        """The checkpoint's tokenizer, from the copy of its files in the artifact."""
        files = {key: text for key, text in self.metadata.items() if key.startswith(TOKENIZER_PREFIX)}
        if not files:
            raise Error("the checkpoint had no tokenizer that the tokenizers library runs; load one yourself")
        require("generate", "the tokenizer", "transformers")
        import transformers

        with tempfile.TemporaryDirectory() as folder:
            for key, text in files.items():
                (Path(folder) / Path(key.removeprefix(TOKENIZER_PREFIX)).name).write_text(
                    text, encoding="utf-8"
                )
            return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    @cached_property
    def _module(self) -> Any:
        from .bridge import to_transformers

        return to_transformers(self._runner)

    def to_transformers(self) -> Any:
        """Returns a model of transformers' own class that runs this one, for pipelines."""
        require("generate", "to_transformers", "torch", "transformers")
        return self._module

    def save(self, path: str | os.PathLike[str]) -> None:
        self.model.save(path)

    def reset(self) -> None:
        """Frees the KV caches that are kept for prompts which extend the last one."""
        self._runner.forget()
        self.model.reset()

    def _named(self, first: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        main = next(iter(self._runner.description.inputs), "input_ids")
        if first is not None and given.get(main) is not None:
            raise Error(f"{main} is given twice")
        return {**given} if first is None else {**given, main: first}

    def __call__(self, inputs: Any = None, /, attention_mask: Any = None, **kwargs: Any) -> Record:
        """The model's forward pass. A generating model gives `logits`, and any other all its results."""
        given = self._named(inputs, kwargs | {"attention_mask": attention_mask})
        device = _device_of(given)
        results = Record(logits=self._runner.logits(given)) if self.context else self._runner.encode(given)
        return (
            Record({name: _as_tensor(value, device) for name, value in results.items()})
            if device
            else results
        )

    def generate(
        self, inputs: Any = None, *, seed: int | None = None, streamer: Any = None, **kwargs: Any
    ) -> Any:
        """As transformers' `generate`, which runs over the compiled model where a setting needs it.

        Ids are arrays or tensors, and the result is of the same kind. `seed` makes sampling repeatable.
        """
        description = self._runner.description
        if not self.context:
            raise Error(f"a {description.architecture} does not generate; call the model instead")
        given = self._named(inputs, kwargs)
        device = _device_of(given)
        names = [*description.inputs, "decoder_input_ids"] if description.inputs else ["input_ids"]
        tensors = {name: given.pop(name) for name in {*names, "attention_mask"} if name in given}
        settings, others = Settings.resolve(description, given)
        if others or description.has_own_generate:
            job = others[0] if others else f"the own generate of {description.architecture}"
            return self._generate_in_transformers(job, tensors, given, seed, streamer, device)
        put = (
            None if streamer is None else lambda ids: streamer.put(_as_tensor(ids) if device else ids.copy())
        )
        is_asked = any(given.get(name) is not None for name in ("max_new_tokens", "max_length"))
        try:
            ids = self._runner.generate(tensors, settings, seed, put, is_asked)
        finally:
            # A reader in another thread would otherwise wait for ever.
            if streamer is not None:
                streamer.end()
        return _as_tensor(ids, device) if device else ids

    def _generate_in_transformers(
        self,
        job: str,
        tensors: dict[str, Any],
        given: dict[str, Any],
        seed: int | None,
        streamer: Any,
        device: Any,
    ) -> Any:
        require("generate", job, "torch", "transformers")
        import torch

        given |= {name: torch.as_tensor(value).cpu() for name, value in tensors.items() if value is not None}
        given |= {} if streamer is None else {"streamer": streamer}
        with contextlib.nullcontext() if seed is None else torch.random.fork_rng(devices=[]):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
            result = self._module.generate(**given)
        if not is_tensor(result):
            return result
        return result.to(device) if device else result.numpy()


def from_pretrained(
    name: Any,
    /,
    quantize: Literal["int8", "int4"] | None = None,
    precision: Literal["f32", "bf16"] | None = None,
    context: int | None = None,
    *,
    threads: int | None = None,
    compile_cache: bool = True,
    cpus: Sequence[str] = (),
    gpus: Sequence[str] = (),
    tf32: bool = False,
    metadata: Mapping[str, str] | None = None,
    trust_remote_code: bool = False,
    revision: str = "main",
    subfolder: str = "",
    token: str | bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    local_files_only: bool = False,
) -> Pretrained:
    """Compiles a model of the transformers library, from the hub or a folder, or loads a saved artifact.

    It also takes a model that is loaded already, and compiles that for the GPU if it is on one.
    `context` limits the tokens of a prompt and what follows it; the default is all of the model's positions.
    The options up to `metadata` are those of `compile`, and the rest are transformers'.
    """
    check_threads(threads)
    options: dict[str, Any] = {
        "quantize": quantize,
        "precision": precision,
        "cpus": cpus,
        "gpus": gpus,
        "tf32": tf32,
        "metadata": metadata,
    }
    name = os.fspath(name) if isinstance(name, os.PathLike) else name
    if isinstance(name, str) and (
        Path(name).is_file() or (name.endswith(".ingot") and not Path(name).is_dir())
    ):
        if fixed := [key for key, value in (options | {"context": context}).items() if value]:
            raise Error(f"{name}: an artifact is compiled already, so it takes no {fixed[0]}")
        return Pretrained(load(name, threads))
    require_compiler()
    require("generate", "compiling a pretrained model", "torch", "transformers")
    from .building import build_pretrained

    hub = {"revision": revision, "subfolder": subfolder, "token": token, "cache_dir": cache_dir}
    hub |= {"trust_remote_code": bool(trust_remote_code), "local_files_only": local_files_only}
    gpu = None if cpus else gpu_of([name])
    if gpu is not None and not gpus:
        options["gpus"] = architecture_of(gpu)
    with loading_on(gpu):
        return Pretrained(
            build_pretrained(name, context, threads, hub, compile_cache=compile_cache, **options)
        )
