"""One step of a language model that keeps its keys and values in a cache of fixed length."""

from typing import Any

import torch
import transformers
from torch import nn

from .model import SEEDED, Model, Size
from .transformer import load

CACHE_LENGTH = 256
_PREFIX_LENGTH = 100


class _LayerCache(nn.Module):
    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self, heads: int, head_size: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(1, heads, CACHE_LENGTH, head_size))
        self.register_buffer("values", torch.zeros(1, heads, CACHE_LENGTH, head_size))


class _CacheWriter(transformers.Cache):  # type: ignore[misc]
    """Writes at given positions, where transformers' own static cache counts them itself."""

    def __init__(self, caches: nn.ModuleList, position: torch.Tensor) -> None:
        super().__init__(layers=[])
        self._caches = caches
        self._position = position

    def update(
        self,
        key_states: torch.Tensor,
        value_states: torch.Tensor,
        layer_idx: int,
        *_args: Any,
        **_kwargs: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        cache = self._caches[layer_idx]
        assert isinstance(cache, _LayerCache)
        cache.keys.index_copy_(2, self._position, key_states)
        cache.values.index_copy_(2, self._position, value_states)
        return cache.keys, cache.values


class DecodeStep(nn.Module):
    """Maps tokens `[1, n]` at positions `[n]` to logits, updating the cache, which is held in buffers."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        config = model.config
        self.caches = nn.ModuleList(
            _LayerCache(config.num_key_value_heads, config.head_dim) for _ in range(config.num_hidden_layers)
        )

    def forward(self, input_ids: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        visible = torch.arange(CACHE_LENGTH, device=position.device) <= position[:, None]
        # By position, because the cache parameter's name differs between versions of transformers.
        output = self.model(
            input_ids, visible[None, None], position[None], _CacheWriter(self.caches, position)
        )
        logits: torch.Tensor = output.logits
        return logits


_NARROW = {
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "vocab_size": 211,
    "tie_word_embeddings": True,
}


def smollm2(size: Size) -> Model:
    full = _NARROW | {
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "num_hidden_layers": 30,
        "vocab_size": 49152,
    }
    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    return _after_prefix(*load(transformers.LlamaForCausalLM, repository, size, narrow=_NARROW, full=full))


def llama_1b(size: Size) -> Model:
    """Llama 3.2 1B's sizes, with seeded weights."""
    full = _NARROW | {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "num_hidden_layers": 16,
        "vocab_size": 128256,
    }
    config = transformers.LlamaConfig(**full if size == "full" else _NARROW)
    return _after_prefix(transformers.LlamaForCausalLM(config).eval(), SEEDED)


def _after_prefix(model: Any, weights: str) -> Model:
    step = DecodeStep(model)
    tokens = torch.randint(model.config.vocab_size, (1, _PREFIX_LENGTH + 1))
    step(tokens[:, :-1], torch.arange(_PREFIX_LENGTH))
    inputs = {"input_ids": torch.tensor([[tokens[0, -1]]]), "position": torch.tensor([_PREFIX_LENGTH])}
    return Model(step, inputs, weights)
