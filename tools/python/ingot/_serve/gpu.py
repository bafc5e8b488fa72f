"""Calls with tensors that are on the GPU. They pass through DLPack, and are not copied."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._native import Error, GpuMemory, Program, Runner
from .arrays import TORCH_NAMES, is_tensor, short_name, staged, storage_dtype
from .conversion import Array
from .ports import Port

# DLPack's numbers.
_CUDA, _DEFAULT_STREAM = 2, 1
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "bf": 4, "c": 5, "b": 6}


class GpuArray:
    """A dense array on the GPU. A library's `from_dlpack` takes it without a copy."""

    def __init__(self, program: Program, shape: Sequence[int], dtype: str) -> None:
        self.shape, self.dtype = tuple(shape), dtype
        self._memory = GpuMemory(program, math.prod(shape) * storage_dtype(dtype).itemsize)

    @classmethod
    def _of(cls, program: Program, array: Array, dtype: str) -> "GpuArray":
        made = cls(program, array.shape, dtype)
        made._memory.copy(np.require(array, None, ("C", "W")), uploads=True)
        return made

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._memory.ordinal

    def __dlpack__(self, *, stream: Any = None) -> Any:
        """Any stream may use it, since the call that filled it has finished."""
        code = _TYPE_CODES[self.dtype.rstrip("0123456789")]
        return self._memory.to_dlpack(self.shape, code, 8 * storage_dtype(self.dtype).itemsize)

    def to_numpy(self) -> Array:
        """Returns a copy on the host, with bf16 as uint16."""
        array = np.empty(self.shape, storage_dtype(self.dtype))
        self._memory.copy(array, uploads=False)
        return array


def is_on_gpu(value: Any) -> bool:
    if is_tensor(value):
        return bool(value.is_cuda)
    # Arrow raises for a column that DLPack cannot describe.
    with suppress(AttributeError, TypeError):
        return bool(value.__dlpack_device__()[0] == _CUDA)
    return False


class _Library:
    """One that says nothing of its streams or of when it reuses memory, so calls wait."""

    stream, waits = 0, True

    def __init__(self, program: Program, example: Any) -> None:
        self._program, self._example = program, example

    def export(self, value: Any, port: Port) -> Any:
        try:
            return value.__dlpack__(stream=self.stream or _DEFAULT_STREAM)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise Error(f"input '{port.name}' is on the GPU, but DLPack cannot share it: {error}") from error

    def allocate(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        array = GpuArray(self._program, shape, dtype)
        return array, array._memory.address

    def finish(self, output: Any, port: Port) -> Any:
        if isinstance(output, np.ndarray):
            output = GpuArray._of(self._program, output, port.dtype)
        namespace = getattr(self._example, "__array_namespace__", None)
        return namespace().from_dlpack(output) if namespace else output

    def write_back(self) -> None:
        """Its inputs are used where they lie."""


class _Torch(_Library):
    """Its allocator reuses memory in the order of the current stream, so calls on that need not wait."""

    def __init__(self, program: Program, example: Any, values: Sequence[Any]) -> None:
        super().__init__(program, example)
        self._torch = sys.modules["torch"]
        self._written: list[tuple[Any, Any]] = []
        self.stream = self._torch.cuda.current_stream(example.device).cuda_stream
        self.waits = not all(map(is_tensor, values))

    def export(self, value: Any, port: Port) -> Any:
        if not is_tensor(value):
            return super().export(value, port)
        if type(value).__torch_dispatch__ is not self._torch.Tensor.__torch_dispatch__:
            raise Error(f"input '{port.name}' is a {type(value).__name__}, but must be a plain tensor")
        if value.layout != self._torch.strided or value.is_nested:
            raise Error(f"input '{port.name}' is sparse or nested, but must be dense")
        if (dtype := short_name(value.dtype)) != port.dtype:
            raise Error(f"input '{port.name}' has dtype {dtype}, but must have dtype {port.dtype}")
        dense = value.detach().resolve_conj().resolve_neg().contiguous()
        if port.written:
            self._written.append((value, dense))
        return self._torch.utils.dlpack.to_dlpack(dense)

    def allocate(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        tensor = self._example.new_empty(shape, dtype=getattr(self._torch, TORCH_NAMES[dtype]))
        return tensor, tensor.data_ptr()

    def finish(self, output: Any, port: Port) -> Any:
        if not isinstance(output, np.ndarray):
            return output
        tensor = self._torch.from_numpy(output).view(getattr(self._torch, TORCH_NAMES[port.dtype]))
        return self.allocate(output.shape, port.dtype)[0].copy_(tensor)

    def write_back(self) -> None:
        for value, dense in self._written:
            if dense.data_ptr() != value.data_ptr():
                value.detach().copy_(dense)
            self._torch.autograd.graph.increment_version(value)


def _refuse_hidden_overlap(values: Sequence[Any], ports: Sequence[Port]) -> None:
    """The runtime sees only the copies of strided tensors, so it cannot make this check."""
    pairs = [
        (value, port) for value, port in zip(values, ports, strict=True) if is_tensor(value) and value.is_cuda
    ]
    for value, port in (pair for pair in pairs if pair[1].written):
        for other, its in pairs:
            is_copied = its is not port and not (value.is_contiguous() and other.is_contiguous())
            if is_copied and value.untyped_storage().data_ptr() == other.untyped_storage().data_ptr():
                raise Error(
                    f"input '{port.name}' is written by the call, "
                    f"but may overlap input '{its.name}' in memory"
                )


def run_on_gpu(
    runner: Runner,
    values: Sequence[Any],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    *,
    to_host: bool = False,
) -> tuple[Any, ...]:
    """Some of the values are on the GPU. The results are there too, unless `to_host` asks for arrays."""
    on_host = [index for index, value in enumerate(values) if not is_on_gpu(value)]
    on_gpu = [value for index, value in enumerate(values) if index not in on_host]
    if (tensor := next(filter(is_tensor, on_gpu), None)) is not None:
        library: _Library = _Torch(runner._program, tensor, on_gpu)
    else:
        library = _Library(runner._program, on_gpu[0])
    with staged([values[index] for index in on_host], [inputs[index] for index in on_host]) as arrays:
        given = dict(zip(on_host, arrays, strict=True))
        shared = [
            given[i] if i in given else library.export(values[i], port) for i, port in enumerate(inputs)
        ]
        _refuse_hidden_overlap(values, inputs)
        results = runner._run_on_gpu(
            tuple(shared), library.stream, None if to_host else library.allocate, library.waits
        )
    assert results is not None
    library.write_back()
    return results if to_host else tuple(map(library.finish, results, outputs))
