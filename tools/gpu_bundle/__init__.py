"""A folder that checks and times the CUDA target on a GPU host, and the scripts that run there."""

import os
from pathlib import Path


def forbid_downloads() -> None:
    """Makes the zoo seed its weights. Call it before anything imports `huggingface_hub`."""
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(__file__).parent / "no-models"))


def dtypes_of(model: str) -> tuple[str, ...]:
    """The most wanted comes first. The large decoder is there for its memory bandwidth."""
    return ("bf16",) if model == "llama_1b" else ("bf16", "f32")
