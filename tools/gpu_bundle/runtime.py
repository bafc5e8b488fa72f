"""The C API through ctypes, because a GPU host cannot build the Python package without a network."""

import ctypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

# In the order of `ingot_dtype`.
_DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)
_Pointer, _Size = ctypes.c_void_p, ctypes.c_size_t


class Error(Exception):
    """The runtime's status and message."""


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", _Pointer),
        ("dtype", ctypes.c_int),
        ("rank", _Size),
        ("sizes", ctypes.POINTER(ctypes.c_int64)),
    )

    @classmethod
    def of(cls, tensor: torch.Tensor, address: int | None = None) -> "Tensor":
        sizes = (ctypes.c_int64 * tensor.dim())(*tensor.shape)
        return cls(address or tensor.data_ptr(), _DTYPES.index(tensor.dtype), tensor.dim(), sizes)

    def empty_like(self, device: str = "cpu") -> torch.Tensor:
        return torch.empty(self.sizes[: self.rank], dtype=_DTYPES[self.dtype], device=device)


class _NamedTensor(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("tensor", Tensor))


class Context:
    """A program with one context."""

    def __init__(
        self, library: Path, artifact: bytes, weights: Mapping[str, torch.Tensor] | None = None
    ) -> None:
        self._api = ctypes.CDLL(str(library))
        self._api.ingot_context_error.restype = ctypes.c_char_p
        self._context = _Pointer()
        program = self._make("ingot_program_load_memory", artifact, _Size(len(artifact)), 0)
        if weights is not None:
            dense = {name.encode(): tensor.contiguous() for name, tensor in weights.items()}
            named = (_NamedTensor * len(dense))(
                *(_NamedTensor(name, Tensor.of(tensor)) for name, tensor in dense.items())
            )
            bare = program
            try:
                program = self._make("ingot_program_with_weights", bare, named, _Size(len(named)))
            finally:
                self._api.ingot_program_free(bare)
        status = self._api.ingot_context_create(program, ctypes.byref(self._context))
        self._api.ingot_program_free(program)
        if status:
            raise Error(status, "a context cannot be created")

    def _make(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        program, message = _Pointer(), ctypes.create_string_buffer(1024)
        if status := getattr(self._api, function)(
            *arguments, ctypes.byref(program), message, _Size(len(message))
        ):
            raise Error(status, message.value.decode())
        return program

    def close(self) -> None:
        self._api.ingot_context_free(self._context)

    def call(self, function: str, *arguments: Any) -> None:
        """Calls a function that takes the context first and returns a status."""
        if status := getattr(self._api, function)(self._context, *arguments):
            raise Error(status, self._api.ingot_context_error(self._context).decode())

    def bind(
        self, inputs: Mapping[str, torch.Tensor], outputs: Sequence[str], device: str
    ) -> dict[str, torch.Tensor]:
        """Binds dense inputs, which the caller keeps alive, and returns the new tensors that calls fill."""
        for name, tensor in inputs.items():
            self.call("ingot_bind_input_named", name.encode(), ctypes.byref(Tensor.of(tensor)))
        results = {}
        for name in outputs:
            like = Tensor()
            self.call("ingot_get_output_named", name.encode(), ctypes.byref(like))
            result = results[name] = like.empty_like(device)
            self.call(
                "ingot_bind_output_named", name.encode(), _Pointer(result.data_ptr()), _Size(result.nbytes)
            )
        return results

    def run(self) -> None:
        self.call("ingot_run")
