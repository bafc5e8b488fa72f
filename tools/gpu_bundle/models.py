"""The zoo's models as both machines build them: seeded, so that neither needs a download."""

import torch

from bench import zoo

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
_DECODE_STEPS = 8


def build(name: str, size: zoo.Size, dtype: str) -> zoo.Model:
    model = zoo.build(name, size)
    model.module.to(DTYPES[dtype])
    # An artifact stores the first value of its state, unless that is zeros.
    for cache in getattr(model.module, "caches", ()):
        for buffer in cache.buffers():
            buffer.zero_()
    model.inputs.update(
        {key: x.to(DTYPES[dtype]) for key, x in model.inputs.items() if x.is_floating_point()}
    )
    return model


def calls(model: zoo.Model) -> list[dict[str, torch.Tensor]]:
    """Enough calls to reach a replayed graph. Those of a decode step fill its cache."""
    if "position" not in model.inputs:
        return [model.inputs] * 3
    return [
        {"input_ids": torch.tensor([[i + 1]]), "position": torch.tensor([i])} for i in range(_DECODE_STEPS)
    ]
