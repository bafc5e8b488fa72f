"""A model of transformers' own class whose forward pass is the compiled one."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
import torch
import transformers
from transformers import modeling_outputs

from .._native import Error
from .runner import Runner, as_array, as_ids
from .session import Session
from .steps import cache_keyword

# The compiled model always uses a cache, and its results always have names.
_WITHOUT_EFFECT = ("use_cache", "return_dict")


class _SessionCache(transformers.Cache):  # type: ignore[misc]
    is_croppable = True

    def __init__(self, session: Session) -> None:
        super().__init__(layers=[])
        self.session = session

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.session.length

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        self.session.select(as_array(beam_idx))

    batch_select_indices = reorder_cache

    def batch_repeat_interleave(self, repeats: int) -> None:
        self.session.select(np.arange(self.session.rows).repeat(repeats))

    def crop(self, tokens_to_remove: int) -> None:
        self.session.length -= abs(tokens_to_remove)


def _replace_forward(module: Any, compiled: Callable[[dict[str, Any]], Any]) -> None:
    """`generate` reads the signature to learn what to pass."""
    signature = inspect.signature(module.forward)

    def forward(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(signature.parameters, args, strict=False)) | kwargs
        used = {name: value for name, value in given.items() if value is not None and value is not False}
        result = compiled({name: value for name, value in used.items() if name not in _WITHOUT_EFFECT})
        return result.to_tuple() if given.get("return_dict") is False else result

    forward.__signature__ = signature  # type: ignore[attr-defined]
    module.forward = forward


def _encode(runner: Runner, given: Mapping[str, Any]) -> Any:
    if runner.description.has_own_generate and "attention_mask" not in runner.description.inputs:
        # Such a `generate` tells by it how long the audio is.
        given = {name: value for name, value in given.items() if name != "attention_mask"}
    results = {name: torch.from_numpy(value) for name, value in runner.encode(given).items()}
    return transformers.utils.ModelOutput(results)


def _decode(runner: Runner, keyword: str, given: dict[str, Any]) -> Any:
    has_encoder = bool(runner.description.inputs)
    prefix = "decoder_" if has_encoder else ""
    tokens = as_ids(given.pop(prefix + "input_ids", None), prefix + "input_ids")
    cache, mask, positions = (
        given.pop(name, None) for name in (keyword, prefix + "attention_mask", prefix + "position_ids")
    )
    keep = given.pop("logits_to_keep", 0) or tokens.shape[1]
    source, source_mask = None, None
    if has_encoder:
        inputs = {name: given.pop(name) for name in runner.description.inputs if name in given}
        source = as_array((given.pop("encoder_outputs", None) or _encode(runner, inputs))[0])
        source_mask = inputs.get("attention_mask", given.pop("attention_mask", None))
    if given:
        raise Error(f"the compiled model does not take {next(iter(given))}")
    if not isinstance(cache, _SessionCache):
        if cache is not None and cache.get_seq_length() > 0:
            raise Error("the compiled model cannot continue from a cache that another model has filled")
        cache = _SessionCache(runner.session(len(tokens), source, source_mask))
    start, count = cache.session.length, tokens.shape[1]
    in_order = np.arange(start, start + count)
    positions = np.broadcast_to(in_order if positions is None else as_array(positions), tokens.shape)
    mask = np.ones_like(tokens) if mask is None else as_ids(mask, prefix + "attention_mask")[:, -count:]
    if has_encoder and not (mask.all() and (positions == in_order).all()):
        raise Error("the compiled model does not take padding in decoder_attention_mask")
    logits = cache.session.read(np.stack([tokens, positions, mask]), min(keep, count))
    kind = modeling_outputs.Seq2SeqLMOutput if has_encoder else modeling_outputs.CausalLMOutputWithPast
    return kind(logits=torch.from_numpy(logits), **{keyword: cache})


def _refuse_saving(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise Error("this model's weights are in Ingot's artifact; save that one")


def to_transformers(runner: Runner) -> Any:
    description = runner.description
    kind: Any = getattr(transformers, description.architecture, None)
    if transformers.PreTrainedModel not in getattr(kind, "__mro__", ()):
        raise Error(f"this version of transformers has no model class {description.architecture}")
    with torch.device("meta"):
        module = kind(kind.config_class.from_dict(description.config))
    # Never touched, the weights take no memory.
    module.to_empty(device="cpu").eval().requires_grad_(False)
    module.save_pretrained = module.state_dict = _refuse_saving
    if not description.context:
        _replace_forward(module, lambda given: _encode(runner, given))
        return module
    module.generation_config = transformers.GenerationConfig.from_dict(description.generation)
    module.generation_config.update(cache_implementation=None, use_cache=True)
    keyword = cache_keyword(module)
    _replace_forward(module, lambda given: _decode(runner, keyword, given))
    if description.inputs:
        _replace_forward(module.get_encoder(), lambda given: _encode(runner, given))
    return module
