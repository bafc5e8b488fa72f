"""Loads a checkpoint as a module that computes in f32 but keeps its weights as they are stored."""

import copy
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from torch.nn.utils import parametrize
from transformers.initialization import no_init_weights

from .._native import Error
from .description import TOKENIZER_PREFIX

_HALF = (torch.bfloat16, torch.float16)
_AUTO_CLASSES = ("AutoModelForCausalLM", "AutoModelForSeq2SeqLM", "AutoModel")


class _Widened(nn.Module):
    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight.float()


def _model_class(config: Any, trusts_remote_code: bool) -> Any:
    remote = getattr(config, "auto_map", {}) if trusts_remote_code else {}
    names = [*(name for name in _AUTO_CLASSES if name in remote), *(config.architectures or ())]
    if type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        names.append("AutoModelForSeq2SeqLM")
    elif type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        names.append("AutoModelForCausalLM")
    classes = (getattr(transformers, name, None) for name in names)
    return next(filter(None, classes), transformers.AutoModel)


def _compute_in_f32(module: Any) -> None:
    stored = module.state_dict().keys()
    rounded = [name for name, buffer in module.named_buffers() if buffer.dtype in _HALF]
    if set(rounded) - stored:
        # These follow from the configuration, and were rounded while the model was built in a half type.
        with no_init_weights():
            exact = type(module)(module.config)
    for name in rounded:
        owner, _, key = name.rpartition(".")
        setattr(
            module.get_submodule(owner), key, (module if name in stored else exact).get_buffer(name).float()
        )
    for each in list(module.modules()):
        halves = [name for name, weight in each.named_parameters(recurse=False) if weight.dtype in _HALF]
        for name in halves:
            parametrize.register_parametrization(each, name, _Widened(), unsafe=True)
        if isinstance(each, transformers.PreTrainedModel) and each.dtype in _HALF:
            # A model takes its first parameter's dtype for the one that it computes in.
            each.register_parameter("dtype_marker", nn.Parameter(torch.zeros(1), requires_grad=False))


def load_module(name: str, hub: Mapping[str, Any]) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(name, **hub)
        module = _model_class(config, hub["trust_remote_code"]).from_pretrained(name, dtype="auto", **hub)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise Error(f"{name}: transformers could not load the model: {error}") from error
    module.eval().requires_grad_(False)
    _compute_in_f32(module)
    return module


def copy_module(given: Any) -> Any:
    """Returns a model like `load_module`'s, which shares the given one's weights on the host."""
    copies: dict[int, Any] = {
        id(weight): nn.Parameter(weight.detach().cpu(), requires_grad=False) for weight in given.parameters()
    }
    copies |= {id(buffer): buffer.to("cpu", copy=True) for buffer in given.buffers()}
    module = copy.deepcopy(given, copies).eval()
    _compute_in_f32(module)
    return module


def _has_file(name: str, file: str, hub: Mapping[str, Any]) -> bool:
    options = {key: value for key, value in hub.items() if key != "trust_remote_code"}
    try:
        return transformers.utils.cached_file(name, file, **options) is not None
    except OSError:
        return False


def tokenizer_files(name: str, hub: Mapping[str, Any]) -> dict[str, str]:
    """As metadata. Empty if the checkpoint has no tokenizer that the `tokenizers` library runs."""
    if not any(_has_file(name, file, hub) for file in ("tokenizer_config.json", "tokenizer.json")):
        return {}
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **hub)
    except (OSError, ValueError, ImportError):
        return {}
    if not tokenizer.is_fast:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        paths = [path for path in Path(folder).iterdir() if path.suffix in (".json", ".jinja")]
        files = {path.name: path.read_text(encoding="utf-8") for path in paths}
    settings = json.loads(files["tokenizer_config.json"])
    # An artifact should not tell where its author keeps things.
    kept = {key: value for key, value in settings.items() if not key.endswith(("_file", "_path"))}
    files["tokenizer_config.json"] = json.dumps(kept)
    files["tokenizer.json"] = tokenizer.backend_tokenizer.to_str()
    return {TOKENIZER_PREFIX + file: text for file, text in files.items()}
