"""Runs the entry points of a pretrained model on arrays. It needs only NumPy."""

import sys
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native import Error
from .._serve.arrays import is_tensor
from .._serve.conversion import Array
from .._serve.model import Model
from .._serve.results import Record
from .description import Description
from .search import search, stacked
from .session import Session, encoded_source
from .settings import Settings


def as_array(value: Any) -> Array:
    if is_tensor(value):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    return np.asarray(value)


def as_ids(value: Any, name: str, like: Array | None = None) -> Array:
    try:
        ids = as_array(value)
    except ValueError:
        raise Error(f"the rows of {name} differ in length; pad them, and give an attention_mask") from None
    if ids.ndim != 2 or ids.size == 0:
        raise Error(f"{name} has the shape {ids.shape}, but must be [batch, tokens] and not empty")
    if ids.dtype.kind not in "iub" and not (like is not None and np.isin(ids, (0, 1)).all()):
        raise Error(f"{name} has dtype {ids.dtype}, but must hold integers")
    if like is not None and ids.shape != like.shape:
        raise Error(f"{name} has the shape {ids.shape}, but the ids have {like.shape}")
    return np.array(ids, np.int64, order="C")


def as_mask(value: Any, like: Array) -> Array:
    return (
        np.ones_like(like) if value is None else (as_ids(value, "attention_mask", like) != 0).astype(np.int64)
    )


def _generator(seed: int | None) -> np.random.Generator:
    """Without a seed, `torch.manual_seed` decides, as it does for transformers."""
    if seed is None and (torch := sys.modules.get("torch")):
        seed = int(torch.randint(2**62, ()))
    return np.random.default_rng(seed)


class Runner:
    def __init__(self, model: Model) -> None:
        self.model, self.description = model, Description.of(model.metadata)
        self._local = threading.local()

    def forget(self) -> None:
        self._local = threading.local()

    def encode(self, given: Mapping[str, Any]) -> Record:
        main, *others = self.description.inputs
        if unknown := [
            name for name, value in given.items() if name not in (main, *others) and value is not None
        ]:
            raise Error(f"the compiled model takes {', '.join([main, *others])}, but not {unknown[0]}")
        if given.get(main) is None:
            raise Error(f"the model needs {main}")
        first = (
            as_ids(given[main], main) if main == "input_ids" else np.array(as_array(given[main]), np.float32)
        )
        inputs = [first]
        for name in others:
            default = np.full_like(first, name == "attention_mask")
            inputs.append(default if given.get(name) is None else as_ids(given[name], name, first))
        return Record(self.model.entries["encode"](*inputs))

    def session(self, rows: int, source: Array | None = None, mask: Any = None) -> Session:
        if source is None:
            return Session(self.model, self.description.context, rows)
        takes_mask = "attention_mask" in self.description.inputs and mask is not None
        encoded = encoded_source(self.model, source, as_ids(mask, "attention_mask") if takes_mask else None)
        return Session(self.model, self.description.context, rows, encoded)

    def _decoder_prompt(self, given: Any, rows: int, settings: Settings) -> Array:
        start = (
            settings.bos_token_id
            if settings.decoder_start_token_id is None
            else settings.decoder_start_token_id
        )
        if start is None:
            raise Error("an encoder-decoder model needs decoder_start_token_id")
        first = np.full((rows, 1), start, np.int64)
        if given is None:
            return first
        ids = as_ids(given, "decoder_input_ids")
        return np.concatenate([first, ids], 1) if (ids[:, 0] != start).all() else ids

    def generate(
        self, inputs: dict[str, Any], settings: Settings, seed: int | None, streamer: Any, is_asked: bool
    ) -> Array:
        """`is_asked` is as for `Settings.lengths`."""
        settings.check()
        copies, source = settings.num_return_sequences, None
        if self.description.inputs:
            decoder_ids = inputs.pop("decoder_input_ids", None)
            source = self.encode(inputs)["last_hidden_state"]
            tokens = self._decoder_prompt(decoder_ids, len(source), settings)
            mask = np.ones_like(tokens)
        else:
            if inputs.get("input_ids") is None and settings.bos_token_id is None:
                raise Error("generate needs input_ids, since the model has no bos_token_id")
            given = inputs.get("input_ids")
            tokens = as_ids([[settings.bos_token_id]] if given is None else given, "input_ids")
            mask = as_mask(inputs.get("attention_mask"), tokens)
            if inputs.get("attention_mask") is None and settings.pad_token_id not in (
                None,
                *settings.eos_token_id,
            ):
                mask = (tokens != settings.pad_token_id).astype(np.int64)
        lengths = settings.lengths(tokens.shape[1], self.description.context, is_asked=is_asked)
        prompt = stacked(tokens, mask).repeat(copies, 1)
        # Taken out while it is in use, since a streamer may generate too.
        session = vars(self._local).pop("session", None)
        if source is not None:
            session = self.session(len(source), source, inputs.get("attention_mask"))
            if copies > 1:
                session.select(np.arange(len(source)).repeat(copies))
        elif session is None or session.rows != prompt.shape[1]:
            session = self.session(prompt.shape[1])
        random = _generator(seed if settings.do_sample else 0)
        emit = streamer or (lambda _: None)
        try:
            emit(prompt[0])
            return search(self.model, session, prompt, settings, lengths, random, emit)
        finally:
            if source is None:
                self._local.session = session

    def logits(self, given: dict[str, Any]) -> Array:
        """Of every position, as the model's forward pass gives them."""
        name = "decoder_input_ids" if self.description.inputs else "input_ids"
        if given.get(name) is None:
            raise Error(f"the model needs {name}")
        tokens = as_ids(given.pop(name), name)
        positions, mask = np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape), np.ones_like(tokens)
        if self.description.inputs:
            session = self.session(
                len(tokens), self.encode(given)["last_hidden_state"], given.get("attention_mask")
            )
        else:
            session, mask = self.session(len(tokens)), as_mask(given.pop("attention_mask", None), tokens)
            if (chosen := given.pop("position_ids", None)) is not None:
                positions = np.broadcast_to(as_ids(chosen, "position_ids"), tokens.shape)
            if unknown := [name for name, value in given.items() if value is not None]:
                raise Error(
                    f"the compiled model takes input_ids, attention_mask and position_ids, not {unknown[0]}"
                )
        return session.read(np.stack([tokens, positions, mask]), tokens.shape[1])
