"""Merges a LoRA adapter, in the files that PEFT writes, into a model's weights."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._native import Error, Program
from .arrays import storage_dtype, widen_bf16
from .conversion import Array
from .ports import Port
from .weights import ReadWeights, read_weights

_PREFIX = "base_model.model."
_LORA_PART = re.compile(r"(.+)\.lora_(A\.weight|B\.weight|embedding_A|embedding_B|magnitude_vector)")
# With these, the adapter is more than a sum onto the checkpoint's weights.
_UNMERGEABLE = (
    "layer_replication",
    "alora_invocation_tokens",
    "use_qalora",
    "arrow_config",
    "target_parameters",
)
_PLAIN_STARTS = (None, True, False, "gaussian", "eva", "orthogonal")


def _read_config(folder: Path) -> dict[str, Any]:
    path = folder / "adapter_config.json"
    try:
        config = dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from None
    except (TypeError, ValueError) as error:
        raise Error(f"{path}: is not a JSON object: {error}") from None
    if config.get("peft_type") != "LORA":
        raise Error(f"{path}: peft_type is {config.get('peft_type')!r}, but only LORA can be applied")
    refused = [name for name in _UNMERGEABLE if config.get(name)]
    if config.get("init_lora_weights") not in _PLAIN_STARTS:
        refused.append("init_lora_weights")
    if refused:
        raise Error(
            f"{path}: {refused[0]} cannot be applied; merge the adapter with PEFT, and give those weights"
        )
    return config


def _scale(config: Mapping[str, Any], module: str, rank: int) -> float:
    patterns = (config.get("alpha_pattern") or {}).items()
    alphas = [alpha for pattern, alpha in patterns if re.fullmatch(rf"(.*\.)?({pattern})", module)]
    alpha = alphas[0] if alphas else config.get("lora_alpha", 8)
    return float(alpha / (math.sqrt(rank) if config.get("use_rslora") else rank))


def _adapted(base: Array, parts: Mapping[str, Array], config: Mapping[str, Any], module: str) -> Array:
    is_embedding = "embedding_A" in parts
    names = ("embedding_A", "embedding_B") if is_embedding else ("A.weight", "B.weight")
    if missing := [name for name in names if name not in parts]:
        raise Error(f"the adapter lacks '{module}.lora_{missing[0]}'")
    down, up = (parts[name].astype(np.float32).reshape(len(parts[name]), -1) for name in names)
    is_transposed = is_embedding or bool(config.get("fan_in_fan_out"))
    rows = (base.T if is_transposed else base).astype(np.promote_types(base.dtype, np.float32))
    if up.shape != (len(rows), len(down)) or down.shape[1] != rows[0].size:
        raise Error(f"the adapter's matrices {up.shape} and {down.shape} do not fit '{module}', {base.shape}")
    merged = rows.reshape(len(rows), -1) + _scale(config, module, len(down)) * (up @ down)
    if "magnitude_vector" in parts:
        merged *= parts["magnitude_vector"].reshape(-1, 1) / np.linalg.norm(merged, axis=1, keepdims=True)
    merged = merged.reshape(rows.shape)
    return np.ascontiguousarray(merged.T if is_transposed else merged)


def _stored(values: Array, dtype: str) -> Array:
    if dtype != "bf16":
        return values.astype(storage_dtype(dtype))
    bits = values.astype(np.float32).view(np.uint32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16)


def merge_adapter(folder: Path, program: Program, ports: Sequence[Port]) -> ReadWeights:
    """Returns the weights that the adapter changes or replaces."""
    config = _read_config(folder)
    if not (held := program.recover_weights()):
        raise Error(
            "an adapter needs a model that was compiled with external_weights=True and has its weights"
        )
    changed: dict[str, tuple[Array | None, str]] = {}
    modules: dict[str, dict[str, Array]] = {}
    for saved, array, dtype in read_weights(folder / "adapter_model.safetensors"):
        if ".original_module." in saved:
            continue
        name = re.sub(r"\.(base_layer|modules_to_save)\.", ".", saved.removeprefix(_PREFIX))
        if (part := _LORA_PART.fullmatch(name)) and array is not None:
            modules.setdefault(part[1], {})[part[2]] = widen_bf16(array)
        else:
            changed[name] = array, dtype
    known = {
        name: (port, names)
        for port, names in zip(ports, program.names_of_weights(), strict=True)
        for name in names
    }
    for module, parts in modules.items():
        if (name := f"{module}.weight") not in known:
            near = [other for other in known if other.endswith(f".{name}") or name.endswith(f".{other}")]
            hint = f"; it has '{near[0]}', which differs by a prefix" if near else ""
            raise Error(f"the adapter changes '{name}', but the model has no such weight{hint}")
        port, names = known[name]
        if len(names) > 1:
            raise Error(
                f"the adapter changes '{name}', but the model holds {' and '.join(names)} as one weight"
            )
        base = changed[name][0] if name in changed else held[port.name].view(storage_dtype(port.dtype))
        assert base is not None
        merged = _adapted(widen_bf16(base).reshape(tuple(map(int, port.shape))), parts, config, module)
        changed[name] = _stored(merged, port.dtype), port.dtype
    return [(name, array, dtype) for name, (array, dtype) in changed.items()]
