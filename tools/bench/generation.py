"""Races `from_pretrained` against llama.cpp, and a mixture of experts against a dense model."""

import argparse
import functools
import json
import operator
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import ingot

from .machine import cores, peak_read_gbps, processor
from .paths import BUILD

MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct")
PAIRS: dict[str, Any] = {"BF16": None, "Q8_0": "int8", "Q4_0": "int4"}
_CONTEXT, _READ, _WRITTEN, _FILLED = 4096, 512, 32, (32, 2048)


def _race(turns: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Returns each one's median seconds. They take turns, so that a slow spell hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name, turn in turns.items():
            # The other engine's threads stop spinning.
            time.sleep(0.05)
            start = time.perf_counter()
            turn()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(own) for name, own in times.items()}


def _write(model: ingot.Pretrained, prompt: list[int], count: int = _WRITTEN) -> None:
    """After the first time, the cache holds all of the prompt but its last token."""
    model.generate(
        [prompt], attention_mask=np.ones((1, len(prompt)), int), max_new_tokens=count, min_new_tokens=count
    )


def _read_anew(model: ingot.Pretrained, prompt: list[int]) -> None:
    prompt[0] ^= 1
    _write(model, prompt, 1)


def _divergence(logits: Any, exact: torch.Tensor) -> float:
    predicted = torch.as_tensor(logits).double().log_softmax(-1)
    return float(torch.nn.functional.kl_div(predicted, exact, reduction="batchmean", log_target=True))


def _bytes_in_step(model: ingot.Pretrained, filled: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.ingot")
        weights = path.stat().st_size - sum(len(value) for value in model.metadata.values())
    cache = model.model.entries["step"].inputs[4:]
    return weights + sum(4 * int(port.shape[1]) * int(port.shape[3]) * filled for port in cache)


def _race_format(
    name: str, kind: str, peers: Mapping[str, Any], tokens: list[int], exact: torch.Tensor, options: Any
) -> dict[str, Any]:
    model = ingot.from_pretrained(name, PAIRS[kind], context=_CONTEXT, threads=options.threads)
    windows = [tokens[start : start + _READ] for start in range(0, len(exact), _READ)]
    row: dict[str, Any] = {
        "kl": _divergence(np.concatenate([model([each]).logits[0] for each in windows]), exact),
        "peer_kl": min(
            _divergence(
                np.concatenate([peer.read(each, 0, keeps_all=True).copy() for each in windows]), exact
            )
            for peer in peers.values()
        ),
        "weight_bytes": _bytes_in_step(model, 0),
    }

    def record(
        cell: str, count: int, own: Callable[[], object], theirs: Callable[[Any], object], rounds: int
    ) -> None:
        times = _race(
            {"ingot": own} | {key: functools.partial(theirs, peer) for key, peer in peers.items()}, rounds
        )
        row[cell] = {"ingot": count / times.pop("ingot"), "peer": count / min(times.values())}

    prompt = tokens[:_READ]
    record(
        "read", _READ, lambda: _read_anew(model, prompt), lambda peer: peer.read(prompt, 0), options.rounds
    )
    held = _READ
    for filled in _FILLED:
        _write(model, tokens[:filled], 1)
        for peer in peers.values() if filled > held else ():
            peer.read(tokens[held:filled], held)
        own = functools.partial(_write, model, tokens[:filled])
        theirs = operator.methodcaller("write", tokens[filled - 1], filled - 1, _WRITTEN)
        record(f"after_{filled}", _WRITTEN, own, theirs, options.rounds)
        cell, held = row[f"after_{filled}"], filled
        cell["gb_per_second"] = cell["ingot"] * _bytes_in_step(model, filled + _WRITTEN // 2) / 1e9
    return row


def race_llama(name: str, options: Any) -> dict[str, Any]:
    from .llama import Llama, write_gguf

    module = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(
        False
    )
    tokens = transformers.AutoTokenizer.from_pretrained(name)(options.text.read_text()).input_ids
    exact = module(torch.tensor(tokens[: options.windows * _READ]).view(-1, _READ)).logits.flatten(0, 1)
    exact = exact.double().log_softmax(-1)
    bandwidth, rows = max(peak_read_gbps(options.threads) or 0 for _ in range(3)), {}
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.formats:
            path = write_gguf(module, kind, Path(folder))
            peers = {
                f"flash={flash}": Llama(
                    path, module.config.vocab_size, _CONTEXT, options.threads, flash=flash
                )
                for flash in (True, False)
            }
            rows[kind] = row = _race_format(name, kind, peers, tokens, exact, options)
            for peer in peers.values():
                peer.close()
            cells = [
                f"{key} {cell['ingot']:.0f}; {cell['peer']:.0f} ({cell['ingot'] / cell['peer']:.2f}x"
                + (
                    f", {cell['gb_per_second'] / bandwidth:.0%} of {bandwidth:.0f} GB/s)"
                    if bandwidth and key != "read"
                    else ")"
                )
                for key, cell in row.items()
                if isinstance(cell, dict)
            ]
            quality = f"KL {row['kl']:.2g}; {row['peer_kl']:.2g}  {row['weight_bytes'] / 2**20:.0f} MiB"
            print(name, kind, *cells, quality, sep="  ", flush=True)
    return rows


def race_experts(options: Any) -> float:
    """Returns the time of a step with 2 of 8 experts, over that of a dense model of the active size."""
    sizes = {"hidden_size": 768, "num_hidden_layers": 6, "num_attention_heads": 12, "num_key_value_heads": 4}
    sizes |= {"vocab_size": 4096, "max_position_embeddings": _CONTEXT}
    configs = {
        "experts": transformers.MixtralConfig(
            **sizes, intermediate_size=1536, num_local_experts=8, num_experts_per_tok=2
        ),
        "dense": transformers.LlamaConfig(**sizes, intermediate_size=2 * 1536),
    }
    turns = {}
    for label, config in configs.items():
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
                folder
            )
            model = ingot.from_pretrained(folder, threads=options.threads, compile_cache=False)
        turns[label] = functools.partial(_write, model, list(range(3, 35)))
    times = _race(turns, 3 * options.rounds)
    print(
        *(f"{label} {1000 * seconds / _WRITTEN:.2f} ms a token" for label, seconds in times.items()), sep="; "
    )
    return times["experts"] / times["dense"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench generation", description=__doc__)
    parser.add_argument("--models", nargs="*", default=MODELS, help="of the Llama architecture")
    parser.add_argument("--formats", nargs="+", default=list(PAIRS), choices=PAIRS)
    parser.add_argument("--no-experts", action="store_true")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    parser.add_argument(
        "--windows", type=int, default=2, help=f"runs of {_READ} tokens to take the KL divergence on"
    )
    parser.add_argument("--threads", type=int, default=cores())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=BUILD / "bench-generation.json")
    options = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    print(f"{processor()}, {options.threads} threads; tokens per second, Ingot; llama.cpp")
    results: dict[str, Any] = {name: race_llama(name, options) for name in options.models}
    rows = [row for formats in results.values() for row in formats.values()]
    if leads := [
        cell["ingot"] / cell["peer"] for row in rows for cell in row.values() if isinstance(cell, dict)
    ]:
        print(f"lead: geometric mean {statistics.geometric_mean(leads):.2f}x, least {min(leads):.2f}x")
    if not options.no_experts:
        results["experts_over_dense"] = race_experts(options)
        print(f"experts over dense: {results['experts_over_dense']:.2f}")
    options.output.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
