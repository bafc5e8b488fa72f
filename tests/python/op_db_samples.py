"""Exports the samples of PyTorch's `op_db`, many in each program, with eager PyTorch's results.

Exporting costs more than compiling, so the files are kept for each version of PyTorch and of this file.
"""

import dataclasses
import hashlib
import json
import tempfile
from pathlib import Path

import safetensors.torch
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import harness
from bench.paths import cache_folder

ENTRIES = {entry.full_name: entry for entry in op_db}
_VERSION = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
_CACHE = cache_folder() / "op_db" / f"{torch.__version__}-{_VERSION}"


@dataclasses.dataclass
class Batch:
    """Some samples as one model, whose results are named `out.SAMPLE.RESULT`."""

    folder: Path

    @property
    def model(self):
        return self.folder / "model.pt2"

    @property
    def inputs(self):
        return self.folder / "inputs.safetensors"

    def expected(self):
        """Returns the results and all final inputs."""
        return safetensors.torch.load_file(self.folder / "expected.safetensors")

    def random_results(self):
        return json.loads((self.folder / "random.json").read_text())


class _NoticeDraws(TorchDispatchMode):
    """Notes whether PyTorch's generator is used. Comparing afterwards fails: the entries restore it."""

    drew = False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        before = torch.get_rng_state()
        result = operator(*args, **(kwargs or {}))
        self.drew = self.drew or not torch.equal(before, torch.get_rng_state())
        return result


def _copies(nested):
    return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), nested)


def _draws_numbers(entry, sample):
    x, args, kwargs = _copies(sample)
    with _NoticeDraws() as notice:
        entry.op(x, *args, **kwargs)
    return notice.drew


def _pack(entry, samples):
    """Returns a function that runs the entry on the samples, and their tensors as its arguments."""
    leaves, nesting = pytree.tree_flatten(_copies(samples))

    def function(*tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        return {
            str(number): pytree.tree_leaves(entry.op(x, *args, **kwargs))
            for number, (x, args, kwargs) in pytree.tree_unflatten(filled, nesting).items()
        }

    return function, [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _storable(value):
    """Tensor files hold nothing sparse, and of the complex dtypes only complex64."""
    tensor = torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None).to_dense()
    tensor = tensor.resolve_conj()
    return torch.view_as_real(tensor) if tensor.dtype in (torch.complex32, torch.complex128) else tensor


def _export(entry, samples, folder, may_draw, decompose):
    """Writes a batch, or several where `torch.export` fails on some sample. Returns how often it fails."""
    function, tensors = _pack(entry, samples)
    batch = Batch(folder / f"{next(iter(samples)):04}")
    try:
        program = harness.export(function, *tensors, decompose=decompose)
        harness.save(program, folder / "saved.pt2")
    except Exception:
        if len(samples) == 1:
            return 1
        return sum(
            _export(entry, {key: sample}, folder, may_draw, decompose) for key, sample in samples.items()
        )
    batch.folder.mkdir()
    (folder / "saved.pt2").rename(batch.model)
    inputs = harness.name_inputs(program, *tensors)
    harness.save_tensors({name: _storable(tensor) for name, tensor in inputs.items()}, batch.inputs)
    # Some operators write their arguments without counting a version, so every final input is compared.
    expected = harness.flatten(function(*tensors)) | {f"in.{name}": tensor for name, tensor in inputs.items()}
    harness.save_tensors(
        {name: _storable(value) for name, value in expected.items()}, batch.folder / "expected.safetensors"
    )
    random = []
    for number, sample in samples.items():
        if may_draw and _draws_numbers(entry, sample):
            random += [name for name in expected if name.startswith(f"out.{number}.")]
            own = {id(tensor) for tensor in _tensors_of(samples, tensors)[number]}
            random += [f"in.{name}" for name, tensor in inputs.items() if id(tensor) in own]
    (batch.folder / "random.json").write_text(json.dumps(random))
    return 0


def _tensors_of(samples, tensors):
    given = iter(tensors)
    return {
        number: [next(given) for leaf in pytree.tree_leaves(sample) if isinstance(leaf, torch.Tensor)]
        for number, sample in samples.items()
    }


def exported(name, dtype, *, most=None, batch_size=64, may_draw=False, decompose=False):
    """Returns the batches of an entry's samples, and how many samples `torch.export` fails on.

    With `most`, only that many evenly spaced samples are taken.
    """
    folder = _CACHE / f"{name}-{dtype}-{most}-{batch_size}-{may_draw}-{decompose}"
    if not folder.exists():
        torch.manual_seed(0)
        samples = [(each.input, each.args, each.kwargs) for each in ENTRIES[name].sample_inputs("cpu", dtype)]
        numbers = range(len(samples))
        if most is not None and len(samples) > most:
            numbers = [i * (len(samples) - 1) // (most - 1) for i in range(most)]
        _CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=_CACHE))
        failures = 0
        for first in range(0, len(numbers), batch_size):
            chosen = {number: samples[number] for number in numbers[first : first + batch_size]}
            failures += _export(ENTRIES[name], chosen, unfinished, may_draw, decompose)
        (unfinished / "failures").write_text(str(failures))
        unfinished.rename(folder)
    batches = [Batch(path) for path in sorted(folder.iterdir()) if path.is_dir()]
    return batches, int((folder / "failures").read_text())
