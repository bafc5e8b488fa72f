"""The parts of a model that become entry points. They take and give only tensors."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import nn
from transformers.cache_utils import DynamicLayer
from transformers.modeling_outputs import BaseModelOutput


def takes(module: Any, name: str) -> bool:
    return name in inspect.signature(module.forward).parameters


def cache_keyword(module: Any) -> str:
    """transformers has renamed it, and remote code keeps the earlier name."""
    return "cache" if takes(module, "cache") else "past_key_values"


class _PreallocatedLayer(DynamicLayer):  # type: ignore[misc]
    """Keeps `past` positions at the start of the caller's tensors, and appends in place."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, past: int) -> None:
        super().__init__()
        self.memory, self.length = (keys, values), past
        self.keys, self.values, self.is_initialized = keys, values, True

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_args: Any, **_kwargs: Any) -> Any:
        start, self.length = self.length, self.length + keys.shape[2]
        places = torch.arange(start, self.length)
        self.keys, self.values = (
            held.index_copy_(2, places, new).narrow(2, 0, self.length)
            for held, new in zip(self.memory, (keys, values), strict=True)
        )
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self.length


def _cache_over(tensors: Sequence[torch.Tensor], filled: Sequence[bool], past: int) -> Any:
    """`filled` says which layers have keys and values of their own."""
    pairs = iter(zip(tensors[::2], tensors[1::2], strict=True))
    cache = transformers.DynamicCache()
    cache.layers = [_PreallocatedLayer(*next(pairs), past) if each else DynamicLayer() for each in filled]
    return cache


def tensors_of(cache: Any) -> list[torch.Tensor]:
    return [each for layer in cache.layers if layer.is_initialized for each in (layer.keys, layer.values)]


@dataclass
class _Encoded(BaseModelOutput):  # type: ignore[misc]
    """A decoder with experts copies its encoder's routing into its own result."""

    router_logits: None = None


class Encoder(nn.Module):
    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        results = self.model(**dict(zip(self.names, inputs, strict=True)), return_dict=True)
        return {name: value for name, value in results.items() if isinstance(value, torch.Tensor)}


class CrossAttention(nn.Module):
    """Gives the keys and values that each layer of the decoder makes of the encoder's result."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def filled_cache(self, source: torch.Tensor) -> Any:
        cache = transformers.EncoderDecoderCache(transformers.DynamicCache(), transformers.DynamicCache())
        self.model(
            decoder_input_ids=torch.zeros(source.shape[0], 1, dtype=torch.int64),
            encoder_outputs=_Encoded(source),
            use_cache=True,
            **{cache_keyword(self.model): cache},
        )
        return cache

    def forward(self, source: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(tensors_of(self.filled_cache(source).cross_attention_cache))


class Decoder(nn.Module):
    """Appends `tokens` to a KV cache, and gives the logits that follow those at the places `wanted`.

    `mask` covers the earlier tokens too, and so says how far the cache is filled. With an encoder, its
    result, its mask and the cross-attention's keys and values come after the cache.
    """

    def __init__(self, model: Any, filled: Sequence[bool], masks_source: bool = False) -> None:
        super().__init__()
        self.model, self.filled, self.masks_source = model, filled, masks_source

    def _arguments(self, tokens: Any, positions: Any, mask: Any, tensors: Sequence[Any]) -> dict[str, Any]:
        own = 2 * sum(self.filled)
        cache = _cache_over(tensors[:own], self.filled, mask.shape[1] - tokens.shape[1])
        if not self.model.config.is_encoder_decoder:
            given = {"input_ids": tokens, "attention_mask": mask, cache_keyword(self.model): cache}
            return given | ({"position_ids": positions} if takes(self.model, "position_ids") else {})
        source, source_mask, *crossed = tensors[own:]
        cross = _cache_over(crossed, [True] * (len(crossed) // 2), source.shape[1])
        return {
            "decoder_input_ids": tokens,
            "encoder_outputs": _Encoded(source),
            cache_keyword(self.model): transformers.EncoderDecoderCache(cache, cross),
        } | ({"attention_mask": source_mask} if self.masks_source else {})

    def forward(self, tokens: Any, positions: Any, mask: Any, wanted: Any, *cache: Any) -> Any:
        chosen = []

        def choose(_head: nn.Module, inputs: tuple[Any, ...]) -> Any:
            if inputs[0].dim() != 3:
                return None
            chosen.append(True)
            return inputs[0].index_select(1, wanted), *inputs[1:]

        head = self.model.get_output_embeddings() or nn.Identity()
        with head.register_forward_pre_hook(choose):
            arguments = self._arguments(tokens, positions, mask, cache)
            logits = self.model(**arguments, use_cache=True, return_dict=True).logits
        return (logits if chosen else logits.index_select(1, wanted)).float()
