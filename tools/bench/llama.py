"""llama.cpp as a peer: writes a Llama checkpoint as GGUF, and runs it through the library's C API."""

import ctypes
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
import torch
from numpy.typing import NDArray

_FILE_TYPES = {"Q8_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0, "Q4_0": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0}
_QUIET = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(_QUIET, None)


def _write_bf16(module: Any, path: Path) -> None:
    config = module.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in module.named_parameters():
        values = weight.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring features, where transformers pairs a head's two halves.
            values = values.view(-1, 2, config.head_dim // 2, values.shape[1]).transpose(1, 2).flatten(0, 2)
        stored = names.get_name(name, try_suffixes=(".weight",))
        if values.dim() == 1:
            writer.add_tensor(stored, values.numpy())
        else:
            bits = values.bfloat16().view(torch.uint8).numpy()
            writer.add_tensor(stored, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(module: Any, kind: str, folder: Path) -> Path:
    """`kind` is BF16, Q8_0 or Q4_0."""
    whole, path = folder / "BF16.gguf", folder / f"{kind}.gguf"
    if not whole.exists():
        _write_bf16(module, whole)
    if kind != "BF16":
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = _FILE_TYPES[kind]
        if llama_cpp.llama_model_quantize(bytes(whole), bytes(path), ctypes.byref(settings)) != 0:
            raise RuntimeError(f"llama.cpp could not write {kind}")
    return path


class Llama:
    def __init__(self, path: Path, vocabulary: int, context: int, threads: int, *, flash: bool) -> None:
        llama_cpp.llama_backend_init()
        self._model = llama_cpp.llama_model_load_from_file(
            bytes(path), llama_cpp.llama_model_default_params()
        )
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = context, threads, threads
        settings.flash_attn_type = int(flash)
        self._context = llama_cpp.llama_init_from_model(self._model, settings)
        self._batch = llama_cpp.llama_batch_init(context, 0, 1)
        self._vocabulary = vocabulary

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)

    def read(self, tokens: list[int], start: int, *, keeps_all: bool = False) -> NDArray[np.float32]:
        """Forgets what followed the position `start`, and returns the logits, valid until the next call."""
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self._context), 0, start, -1)
        batch = self._batch
        batch.n_tokens = len(tokens)
        for index, token in enumerate(tokens):
            batch.token[index], batch.pos[index] = token, start + index
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, 0
            batch.logits[index] = keeps_all or index == len(tokens) - 1
        if llama_cpp.llama_decode(self._context, batch) != 0:
            raise RuntimeError("llama.cpp could not decode")
        shape = (len(tokens) if keeps_all else 1, self._vocabulary)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), shape)

    def write(self, last: int, start: int, count: int) -> None:
        for position in range(start, start + count):
            last = int(self.read([last], position).argmax())
