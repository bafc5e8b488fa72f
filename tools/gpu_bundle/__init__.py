"""A folder that checks and times the CUDA target on a GPU host, and the scripts that run there."""

import os
from pathlib import Path


def forbid_downloads() -> None:
    """Makes the zoo seed its weights. Call it before anything imports `huggingface_hub`."""
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(__file__).parent / "no-models"))
