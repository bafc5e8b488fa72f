"""Greedy search and sampling: hands tokens between the entry points, and decides when to stop."""

from collections.abc import Callable, Iterable

import numpy as np

from .._serve.conversion import Array
from .._serve.model import Model
from .session import Session
from .settings import Settings


def stacked(tokens: Array, mask: Array) -> Array:
    """With the positions that `generate` gives them, as a session takes them."""
    return np.stack([tokens, (mask.cumsum(1) - 1) * mask, mask])


def _banning(tokens: Iterable[int], vocabulary: int) -> Array:
    bias = np.zeros(vocabulary, np.float32)
    bias[[token for token in tokens if 0 <= token < vocabulary]] = -np.inf
    return bias


def search(
    model: Model,
    session: Session,
    prompt: Array,
    settings: Settings,
    lengths: tuple[int, int],
    random: np.random.Generator,
    emit: Callable[[Array], None],
) -> Array:
    """`prompt` is stacked. Returns its tokens and those that follow."""
    (least, most), start = lengths, prompt.shape[2]
    session.rewind_to_prefix(prompt)
    logits = session.read(prompt[:, :, session.length :])
    vocabulary = logits.shape[2]
    history = np.zeros((session.rows, most), np.int64)
    history[:, :start] = np.where(prompt[2].cumsum(1) > 0, prompt[0], vocabulary)
    choose = model.entries["sample" if settings.do_sample else "greedy"]._run_flat
    numbers = np.array(
        [settings.repetition_penalty, settings.temperature, settings.top_k, settings.top_p, settings.min_p],
        np.float32,
    )
    ends, suppressed = settings.eos_token_id, settings.suppress_tokens
    forced = {1: settings.forced_bos_token_id}
    if settings.forced_eos_token_id:
        forced[most - 1] = min(settings.forced_eos_token_id)
    begin = start + (start == 1 and settings.forced_bos_token_id is not None)
    padding = ends[0] if settings.pad_token_id is None and ends else settings.pad_token_id
    finished = np.zeros(session.rows, bool)
    for length in range(start, most):
        if length in (start, begin, begin + 1, least):
            banned = suppressed + ends * (length < least) + settings.begin_suppress_tokens * (length == begin)
            bias = _banning(banned, vocabulary)
        seen = np.ascontiguousarray(history[:, : 1 if settings.repetition_penalty == 1 else length])
        draws = (random.random(session.rows),) if settings.do_sample else ()
        (tokens,) = choose((logits, seen, bias, numbers, *draws))
        if (token := forced.get(length)) is not None:
            tokens[:] = token
        if finished.any():
            tokens[finished] = padding
        history[:, length] = tokens
        emit(tokens)
        for end in ends:
            finished |= tokens == end
        if length + 1 == most or finished.all():
            break
        logits = session.step(history[:, length])
    history[:, :start] = prompt[0]
    return history[:, : length + 1].copy()
