"""The arguments of `generate`, with the defaults and the meaning that transformers gives them."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from .._native import Error
from .description import Description

# These say how transformers computes, or matter only to beam search, and so change no token.
_WITHOUT_EFFECT = frozenset(
    (
        "use_cache",
        "cache_implementation",
        "cache_config",
        "max_cache_len",
        "compile_config",
        "disable_compile",
        "prefill_chunk_size",
        "low_memory",
        "length_penalty",
        "early_stopping",
        "transformers_version",
    )
)
_NEUTRAL = dict.fromkeys(
    ("num_beams", "num_beam_groups", "typical_p", "encoder_repetition_penalty", "guidance_scale"), 1
)
_DEFAULT_NEW_TOKENS = 20


def _ids(value: Any) -> list[int]:
    return [int(each) for each in np.ravel(value)]


@dataclass
class Settings:
    """Those that the compiled entry points honour."""

    max_length: int | None = None
    max_new_tokens: int | None = None
    min_length: int = 0
    min_new_tokens: int | None = None
    num_return_sequences: int = 1
    do_sample: bool = False
    repetition_penalty: float = 1
    temperature: float = 1
    top_k: int = 50
    top_p: float = 1
    min_p: float = 0
    bos_token_id: int | None = None
    pad_token_id: int | None = None
    decoder_start_token_id: int | None = None
    forced_bos_token_id: int | None = None
    forced_eos_token_id: list[int] = field(default_factory=list)
    eos_token_id: list[int] = field(default_factory=list)
    suppress_tokens: list[int] = field(default_factory=list)
    begin_suppress_tokens: list[int] = field(default_factory=list)

    @classmethod
    def resolve(cls, description: Description, given: Mapping[str, Any]) -> tuple[Self, list[str]]:
        """Also returns the names of the settings that only transformers' own `generate` honours."""
        own = {each.name: each for each in fields(cls)}
        for name in given.keys() - own.keys() - set(description.options):
            near = difflib.get_close_matches(name, description.options, 1)
            raise Error(f"generate has no argument {name}" + (f"; did you mean {near[0]}?" if near else ""))
        stored = {
            name: value for name, value in description.generation.items() if name in description.options
        }
        values = stored | dict(given)
        others = [
            name
            for name, value in values.items()
            if name not in own
            and name not in _WITHOUT_EFFECT
            and value is not None
            and not (isinstance(value, Real) and value == _NEUTRAL.get(name, 0))
        ]
        chosen = {name: value for name, value in values.items() if name in own and value is not None}
        for name in chosen:
            if own[name].default_factory is list:
                chosen[name] = _ids(chosen[name])
        # None switches a filter off, where leaving it out means the default.
        if values.get("top_k", 0) is None:
            chosen["top_k"] = 0
        settings = cls(**chosen)
        return settings, others + ["forced_eos_token_id"] * (len(settings.forced_eos_token_id) > 1)

    def check(self) -> None:
        def require(name: str, kind: type, least: float, most: float, rule: str) -> None:
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
                raise Error(f"{name} is {value!r}, but must be {rule}")

        for name in ("max_length", "max_new_tokens", "num_return_sequences"):
            require(name, Integral, 1, math.inf, "a positive integer")
        for name in ("min_length", "min_new_tokens", "top_k"):
            require(name, Integral, 0, math.inf, "an integer of at least 0")
        require("repetition_penalty", Real, 1e-30, 1e30, "a positive number")
        if self.do_sample:
            require(
                "temperature", Real, 1e-30, 1e30, "a positive number; for greedy search, give do_sample=False"
            )
            require("top_p", Real, 0, 1, "from 0 to 1")
            require("min_p", Real, 0, 1, "from 0 to 1")
        elif self.num_return_sequences > 1:
            raise Error("num_return_sequences above 1 needs do_sample=True or beams")

    def lengths(self, prompt: int, context: int, *, is_asked: bool) -> tuple[int, int]:
        """Returns the least and the most tokens, with the prompt's. `is_asked` if the caller set the most."""
        if prompt >= context:
            raise Error(f"the prompt has {prompt} tokens, which leaves no room in the context of {context}")
        if self.max_new_tokens is not None:
            most = prompt + self.max_new_tokens
        else:
            most = self.max_length or prompt + _DEFAULT_NEW_TOKENS
        if most <= prompt:
            raise Error(f"the prompt has {prompt} tokens, but max_length is {most}; give max_new_tokens")
        if most > context and is_asked:
            raise Error(
                f"the prompt's {prompt} tokens and {most - prompt} new ones are more than the context of "
                f"{context}; give max_new_tokens={context - prompt} or less"
            )
        least = self.min_length if self.min_new_tokens is None else prompt + self.min_new_tokens
        return least, min(most, context)
