"""Exports a model's entry points, and checks them against the model's own forward pass."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import transformers
from torch import nn
from torch.export import Dim, ExportedProgram
from transformers import cache_utils

from .._capture.export import capture_program
from .._fx.graph import Graph
from .._native import Error
from .sampling import Greedy, Sample
from .steps import CrossAttention, Decoder, Encoder, cache_keyword, takes, tensors_of

# Distinct, so that export takes no two of them for one size.
_BATCH, _COUNT, _LENGTH, _WANTED, _SOURCE, _CAPACITY = 2, 3, 7, 5, 6, 11
_TOLERANCE = 1e-3
_ROWS = Dim("batch", min=1)


def _export(module: nn.Module, examples: Sequence[Any], shapes: Any) -> ExportedProgram:
    return torch.export.export(
        module, tuple(examples), dynamic_shapes=shapes, prefer_deferred_runtime_asserts_over_guards=True
    )


def _with_unit_sizes(graph: Graph, *dimensions: tuple[int, int]) -> Graph:
    return Graph(lambda: graph._read().with_unit_sizes(dimensions), notes=graph._notes)


def _require_same(actual: torch.Tensor, expected: torch.Tensor, case: str) -> None:
    limit = _TOLERANCE * float(expected.nan_to_num(0, 0, 0).abs().max())
    if actual.shape != expected.shape or not torch.allclose(actual, expected.to(actual.dtype), 0, limit):
        raise Error(f"{case}, the traced model does not give the results of its own forward pass")


def _tokens(model: Any, *shape: int) -> torch.Tensor:
    vocabulary = model.config.get_text_config(decoder=True).vocab_size
    return torch.randint(min(4, vocabulary - 1), min(vocabulary, 64), shape)


def _shapes_of_signal(config: Any) -> Iterator[tuple[int, ...]]:
    """Where configurations state the sizes of an image or of audio."""
    for part in (config, getattr(config, "encoder", None), getattr(config, "vision_config", None)):
        if channels := getattr(part, "num_channels", None):
            side = getattr(part, "image_size", 224)
            yield (channels, *(side if isinstance(side, list | tuple) else (side, side)))
        if bins := getattr(part, "num_mel_bins", None):
            yield bins, 2 * getattr(part, "max_source_positions", 64)
        if features := getattr(part, "input_feat_per_channel", None):
            yield 64, features
    yield (16000,)


def encoder_inputs(model: Any) -> list[str]:
    main = model.main_input_name
    encoder = model.get_encoder() if model.can_generate() else model
    extras = ("attention_mask", "token_type_ids") if main == "input_ids" else ()
    return [main, *(name for name in extras if takes(encoder, name))]


def _encoder_examples(encoder: Encoder, rows: int, length: int) -> list[torch.Tensor]:
    if encoder.names[0] == "input_ids":
        tokens = _tokens(encoder.model, rows, length)
        mask = torch.ones_like(tokens)
        mask[1:, max(length - 2, 1) :] = 0
        examples = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": torch.zeros_like(tokens)}
        return [examples[name] for name in encoder.names]
    for shape in _shapes_of_signal(encoder.model.config):
        try:
            encoder(signal := torch.randn(rows, *shape))
        except (IndexError, RuntimeError, ValueError):
            continue
        return [signal]
    raise Error(f"the configuration does not say what sizes {encoder.names[0]} has; use ingot.compile")


def trace_encoder(encoder: Encoder) -> Graph:
    examples = _encoder_examples(encoder, _BATCH, _SOURCE)
    if encoder.names[0] == "input_ids":
        # Only tracing tells how many positions the model has.
        sizes: Any = {0: _ROWS, 1: Dim.DYNAMIC}
    else:
        sizes = {0: _ROWS} | dict.fromkeys(range(1, examples[0].dim()), Dim.AUTO)
    exported = _export(encoder, examples, ((sizes,) * len(examples),))
    traced = exported.module()
    for length in (1, _SOURCE - 1) if encoder.names[0] == "input_ids" else (_SOURCE,):
        alone = _encoder_examples(encoder, 1, length)
        for actual, expected in zip(traced(*alone).values(), encoder(*alone).values(), strict=True):
            _require_same(actual, expected, "for a batch of one")
    return capture_program(exported)


def _require_plain_cache(model: Any) -> None:
    plain = {"DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer"}
    kinds = {type(layer).__name__ for layer in transformers.DynamicCache(config=model.config).layers} - plain
    if kinds or not takes(model, cache_keyword(model)) or not model._supports_default_dynamic_cache():
        raise Error(
            f"its cache is not one of keys and values alone ({', '.join(sorted(kinds)) or 'its own kind'})"
        )


class _DecoderTracer:
    def __init__(self, model: Any, encoder: Encoder | None) -> None:
        self.model, self.encoder = model, encoder
        if encoder is None:
            cache = transformers.DynamicCache()
            model(_tokens(model, 1, _COUNT), use_cache=True, **{cache_keyword(model): cache})
        else:
            cache = CrossAttention(model).filled_cache(self.encoded(1)[1][0]).self_attention_cache
        self.held = tensors_of(cache)
        is_plain = all(type(layer) is cache_utils.DynamicLayer for layer in cache.layers)
        if not self.held or not is_plain or any(each.dim() != 4 for each in self.held):
            raise Error("it does not keep its keys and values in the cache that it is given")
        masks_source = encoder is not None and "attention_mask" in encoder.names
        self.decoder = Decoder(model, [layer.is_initialized for layer in cache.layers], masks_source)

    def encoded(self, rows: int) -> tuple[dict[str, Any], list[torch.Tensor]]:
        """Returns the encoder's inputs by name, and what the decoder takes after its own cache."""
        if self.encoder is None:
            return {}, []
        given = dict(zip(self.encoder.names, _encoder_examples(self.encoder, rows, _SOURCE), strict=True))
        source = self.encoder(*given.values())["last_hidden_state"]
        mask = given.get("attention_mask", torch.ones(source.shape[:2], dtype=torch.int64))
        tensors = [source, mask, *CrossAttention(self.model)(source)]
        return given, [each.clone(memory_format=torch.contiguous_format) for each in tensors]

    def empty_cache(self, rows: int) -> list[torch.Tensor]:
        return [torch.zeros(rows, each.shape[1], _CAPACITY, each.shape[3]) for each in self.held]

    def export(self, context: int) -> ExportedProgram:
        tokens = _tokens(self.model, _BATCH, _COUNT)
        mask = torch.ones(_BATCH, _LENGTH, dtype=torch.int64)
        cache, (_, crossed) = self.empty_cache(_BATCH), self.encoded(_BATCH)
        new, capacity, source = (
            {0: _ROWS, 1: Dim("count", min=1, max=context)},
            Dim("capacity", min=1),
            Dim("source", min=1),
        )
        shapes = [{0: _ROWS, 2: capacity}] * len(cache)
        shapes += [{0: _ROWS, 2 if each.dim() == 4 else 1: source} for each in crossed]
        return _export(
            self.decoder,
            [tokens, torch.zeros_like(tokens), mask, torch.arange(_WANTED) % _COUNT, *cache, *crossed],
            (
                new,
                new,
                {0: _ROWS, 1: Dim("length", min=1, max=context)},
                {0: Dim("wanted", min=1)},
                tuple(shapes),
            ),
        )

    def check(self, traced: Callable[..., torch.Tensor], rows: int, pieces: Sequence[int]) -> int:
        """Export has seen neither an empty cache nor a size of 1. Returns the size of the vocabulary."""
        tokens = _tokens(self.model, rows, sum(pieces))
        given, crossed = self.encoded(rows)
        name = "input_ids" if self.encoder is None else "decoder_input_ids"
        expected = self.model(**given, **{name: tokens}, use_cache=False).logits
        cache, end = self.empty_cache(rows), 0
        for count in pieces:
            start, end = end, end + count
            positions, mask = torch.arange(start, end).repeat(rows, 1), torch.ones_like(tokens[:, :end])
            logits = traced(
                tokens[:, start:end].clone(), positions, mask, torch.arange(count), *cache, *crossed
            )
            _require_same(logits, expected[:, start:end], "with a KV cache")
        return int(expected.shape[2])


@functools.cache
def _choosers(vocabulary: int) -> dict[str, Graph]:
    history = torch.zeros(_BATCH, _LENGTH, dtype=torch.int64)
    examples = [torch.zeros(_BATCH, 1, vocabulary), history, torch.zeros(vocabulary), torch.ones(5)]
    shapes = [{0: _ROWS}, {0: _ROWS, 1: Dim("length", min=1)}, None, None]
    draws = torch.zeros(_BATCH, dtype=torch.float64)
    return {
        "greedy": capture_program(_export(Greedy(), examples, shapes)),
        "sample": capture_program(_export(Sample(), [*examples, draws], [*shapes, {0: _ROWS}])),
    }


def _trace_generator(model: Any, inputs: Sequence[str], context: int) -> dict[str, Graph]:
    _require_plain_cache(model)
    encoder = Encoder(model.get_encoder(), inputs) if inputs else None
    tracer = _DecoderTracer(model, encoder)
    exported = tracer.export(context)
    traced = exported.module()
    tracer.check(traced, 1, (1, 1))
    vocabulary = tracer.check(traced, _BATCH, (3, 1, 2))
    read = capture_program(exported)
    graphs = {
        "read": read,
        "step": _with_unit_sizes(read, (0, 0), (0, 1), (3, 0)),
        "step_batch": _with_unit_sizes(read, (0, 1), (3, 0)),
    }
    if encoder is not None:
        source, sizes = tracer.encoded(_BATCH)[1][0], {0: _ROWS, 1: Dim("source", min=1)}
        graphs["encode"] = trace_encoder(encoder)
        graphs["cross"] = capture_program(_export(CrossAttention(model), [source], [sizes]))
    return graphs | _choosers(vocabulary)


def trace(model: Any, inputs: Sequence[str], context: int) -> dict[str, Graph]:
    """Returns the entry points. A `context` of zero is for a model that does not generate."""
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(0)
            if context:
                return _trace_generator(model, inputs, context)
            return {"encode": trace_encoder(Encoder(model, inputs))}
    except Error:
        raise
    except Exception as error:
        raise Error(f"PyTorch could not trace the model: {type(error).__name__}: {error}") from error
