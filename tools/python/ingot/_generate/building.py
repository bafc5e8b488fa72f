"""From a checkpoint to an artifact, through the compile cache."""

import inspect
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from .. import _compiler
from .._fx.compiling import build
from .._fx.graph import Graph
from .._fx.program import lend
from .._native import Error, digest_fields
from .._serve.digests import digest_of_data
from .._serve.model import Model
from .checkpoints import copy_module, load_module, tokenizer_files
from .description import END_TOKENS_KEY, KEY, Description
from .runner import Runner
from .session import FIRST_CACHE_INPUT
from .settings import Settings
from .tracing import encoder_inputs, trace

# For a model whose positions are relative and that states no limit.
_UNLIMITED_CONTEXT = 1 << 20
_SHORTEST_CONTEXT = 8
_CALIBRATION_RUNS, _CALIBRATION_LENGTH = 32, 192


def _context(config: Any, asked: int | None) -> int:
    config = config.get_text_config(decoder=True)
    limits = (getattr(config, name, None) for name in ("max_target_positions", "max_position_embeddings"))
    limit = next((each for each in limits if each and each > 0), _UNLIMITED_CONTEXT)
    if asked is None:
        return int(limit)
    if not isinstance(asked, int) or asked < _SHORTEST_CONTEXT:
        raise Error(f"context is {asked!r}, but must be an integer of at least {_SHORTEST_CONTEXT}")
    if asked > limit and not getattr(config, "rope_parameters", None):
        raise Error(f"context is {asked}, but the model has only {limit} positions")
    return asked


def _describe(module: Any, context: int | None) -> Description:
    config = json.loads(module.config.to_json_string(use_diff=False))
    config.pop("_name_or_path", None)
    name = type(module).__name__
    if not module.can_generate():
        if context is not None:
            raise Error(f"context is for a model that generates, and a {name} does not")
        return Description(name, config, encoder_inputs(module))
    parameters = inspect.signature(module.generate).parameters.keys() - {"kwargs"}
    options = {name for name in vars(transformers.GenerationConfig()) if not name.startswith("_")}
    return Description(
        name,
        config,
        encoder_inputs(module) if module.config.is_encoder_decoder else [],
        _context(module.config, context),
        json.loads(module.generation_config.to_json_string()),
        sorted(options | parameters | {"tokenizer"}),
        type(module).generate is not transformers.GenerationMixin.generate,
    )


def _source_key(module: Any) -> str:
    """All that tracing depends on beside the metadata, so that a second load need not trace."""
    package = Path(__file__).parents[1]
    fields = [torch.__version__, transformers.__version__, str(torch.get_default_dtype())]
    fields += [path.read_text(encoding="utf-8") for path in sorted(package.glob("*/*.py"))]
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        fields += [name, digest_of_data(tensor)]
        if not isinstance(lent := lend(tensor, {}), str):
            _compiler.page_out(lent)
    return digest_fields(fields)


def _own_samples(runner: Runner) -> list[list[_compiler.Tensor]]:
    """Has the model write text from random first tokens, and returns it as inputs of `read`."""
    read = runner.model.entries["read"]
    length = min(_CALIBRATION_LENGTH, runner.description.context)
    first = np.random.default_rng(0).integers(int(read.outputs[0].shape[2]), size=(_CALIBRATION_RUNS, 1))
    ends = Settings.resolve(runner.description, {})[0].eos_token_id
    settings = Settings(max_length=length, do_sample=True, top_k=0, suppress_tokens=ends)
    runs = torch.from_numpy(runner.generate({"input_ids": first}, settings, 0, None, is_asked=True))
    places = torch.arange(length)
    cache = [
        torch.zeros(1, int(port.shape[1]), length + 1, int(port.shape[3]))
        for port in read.inputs[FIRST_CACHE_INPUT:]
    ]
    samples: Any = [
        [lend(each, {}) for each in (run[None], places[None], torch.ones_like(run[None]), places, *cache)]
        for run in runs
    ]
    return list(samples)


def _compile(
    graphs: Mapping[str, Graph],
    options: Any,
    calibrates: bool,
    threads: int | None,
    say: Callable[[str], None],
) -> Model:
    if calibrates:
        say("writing text to calibrate on")
        draft = _compiler.Options(quantize="int8", compile_cache=False, metadata={KEY: options.metadata[KEY]})
        draft.releases_weights = True
        options.take_samples(_own_samples(Runner(build(graphs, draft, threads))))
    say("compiling")
    return build(graphs, options, threads)


def build_pretrained(
    source: Any, context: int | None, threads: int | None, hub: Mapping[str, Any], **given: Any
) -> Model:
    """`source` is a name, a folder or a loaded model."""
    is_named = isinstance(source, str)
    if not is_named and not isinstance(source, transformers.PreTrainedModel):
        raise Error(
            f"the model is a {type(source).__name__}, but must be a name, a path or a model of transformers"
        )
    name = source if is_named else source.name_or_path or type(source).__name__

    def say(stage: str) -> None:
        if transformers.utils.logging.is_progress_bar_enabled():
            print(f"{name}: {stage}", file=sys.stderr, flush=True)

    options = _compiler.Options(**given)
    options.releases_weights = True
    module = load_module(name, hub) if is_named else copy_module(source)
    try:
        description = _describe(module, context)
        ends = Settings.resolve(description, {})[0].eos_token_id
        own = {KEY: description.dumps(), END_TOKENS_KEY: " ".join(map(str, ends))}
        options.metadata = (
            options.metadata | (tokenizer_files(name, hub) if is_named or source.name_or_path else {}) | own
        )
        # Remote code can change while its version does not, and a loaded model may have been changed.
        if is_named and type(module).__module__.startswith("transformers.models."):
            options.source_key = _source_key(module)
        if (artifact := _compiler.find_artifact(options)) is not None:
            return Model(artifact, threads, {})
        say("tracing, which the cache saves next time")
        graphs = trace(module, description.inputs, description.context)
        calibrates = given["quantize"] == "int4" and bool(description.context) and not description.inputs
        return _compile(graphs, options, calibrates, threads, say)
    except Error as error:
        raise Error(f"{name}: {error}") from error.__cause__
