"""ingot-generate: streams what a language model writes after a prompt, or in a chat."""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._native import Error
from .pretrained import Pretrained, from_pretrained

_DEFAULT_NEW_TOKENS = 256
_SAMPLING = {"temperature": float, "top_k": int, "top_p": float, "min_p": float}


class _Printer:
    """Prints the text, and times the tokens."""

    def __init__(self, tokenizer: Any) -> None:
        import transformers

        self._streamer = transformers.TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self.times: list[float] = []
        self.prompt_length = 0

    def put(self, ids: Any) -> None:
        self.prompt_length = self.prompt_length or ids.shape[-1]
        self.times.append(time.perf_counter())
        self._streamer.put(ids)

    def end(self) -> None:
        self._streamer.end()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ingot-generate", description=__doc__.partition(": ")[2])
    parser.add_argument("model", metavar="NAME|FOLDER|ARTIFACT")
    parser.add_argument(
        "prompt", nargs="?", help="without one, --chat reads a message from each line of input"
    )
    parser.add_argument("--chat", action="store_true", help="use the model's chat template")
    parser.add_argument("-o", "--output", help="save the artifact here")
    parser.add_argument("--quantize", choices=["int8", "int4"])
    parser.add_argument("--precision", choices=["f32", "bf16"])
    parser.add_argument("--context", type=int)
    parser.add_argument("--threads", type=int)
    parser.add_argument(
        "--trust-remote-code", action="store_true", help="run the Python code of the checkpoint"
    )
    parser.add_argument("-n", "--max-new-tokens", type=int, help=f"(default: {_DEFAULT_NEW_TOKENS})")
    for name, kind in _SAMPLING.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help="implies sampling")
    parser.add_argument("--repetition-penalty", type=float)
    parser.add_argument("--seed", type=int)
    return parser


def _answer(model: Pretrained, text: str, options: argparse.Namespace) -> str:
    tokenizer = model.tokenizer
    ids = tokenizer(text, add_special_tokens=not options.chat, return_tensors="np").input_ids
    given = {name: value for name in _SAMPLING if (value := getattr(options, name)) is not None}
    if given:
        given["do_sample"] = options.temperature != 0
    if options.repetition_penalty is not None:
        given["repetition_penalty"] = options.repetition_penalty
    room = model.context - (1 if model.config.get("is_encoder_decoder") else ids.shape[1])
    most = (
        min(_DEFAULT_NEW_TOKENS, max(room, 1)) if options.max_new_tokens is None else options.max_new_tokens
    )
    printer = _Printer(tokenizer)
    written = model.generate(
        ids,
        attention_mask=ids >= 0,
        max_new_tokens=most,
        num_beams=1,
        seed=options.seed,
        streamer=printer,
        **given,
    )
    start, first, *rest = printer.times
    speed = f"; wrote {len(rest) + 1} at {len(rest) / (rest[-1] - first):.1f} tokens/s" if rest else ""
    print(f"read {ids.shape[1]} tokens in {first - start:.2f} s{speed}", file=sys.stderr)
    return str(tokenizer.decode(written[0, printer.prompt_length :], skip_special_tokens=True))


def _typed_lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def _run(options: argparse.Namespace) -> None:
    if options.output and not Path(options.output).absolute().parent.is_dir():
        raise Error(f"{options.output}: there is no such folder")
    model = from_pretrained(
        options.model,
        options.quantize,
        options.precision,
        options.context,
        threads=options.threads,
        trust_remote_code=options.trust_remote_code,
    )
    if options.output:
        model.save(options.output)
    if not options.chat:
        if options.prompt is not None:
            _answer(model, options.prompt, options)
        return
    if not model.tokenizer.chat_template:
        raise Error(f"{options.model}: the tokenizer has no chat template; leave out --chat")
    messages = []
    for line in _typed_lines() if options.prompt is None else [options.prompt]:
        messages.append({"role": "user", "content": line})
        text = model.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        messages.append({"role": "assistant", "content": _answer(model, text, options)})


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    if options.prompt is None and not options.chat and not options.output:
        parser.error("give a prompt, --chat or -o")
    try:
        _run(options)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
