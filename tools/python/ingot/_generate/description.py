"""What the artifact of a pretrained model says about it, in its metadata."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from .._native import Error

KEY = "ingot.pretrained"
TOKENIZER_PREFIX = "ingot.tokenizer."
# For programs in C, which have no JSON reader at hand.
END_TOKENS_KEY = "ingot.eos_token_id"


@dataclass
class Description:
    architecture: str
    config: dict[str, Any]
    inputs: list[str]
    """The keywords that the encoder takes. A decoder-only model has none."""
    context: int = 0
    """Zero for a model that does not generate."""
    generation: dict[str, Any] = field(default_factory=dict)
    """As in generation_config.json."""
    options: list[str] = field(default_factory=list)
    """All that transformers' `generate` takes."""
    has_own_generate: bool = False

    def dumps(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> Self:
        if KEY not in metadata:
            raise Error("the artifact was not made by ingot.from_pretrained; open it with ingot.load")
        try:
            return cls(**json.loads(metadata[KEY]))
        except (TypeError, ValueError) as error:
            raise Error(f"the artifact's metadata {KEY} is malformed: {error}") from None
