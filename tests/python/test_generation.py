"""`from_pretrained` against transformers' own results."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import harness
import ingot
import small_transformers
from ingot._generate import building, command
from ingot._generate.session import Session

PROMPT = torch.tensor([[1, 17, 50, 33, 8, 99, 4]])
PADDED = torch.tensor([[1, 17, 50, 33, 8, 99, 4], [0, 0, 0, 0, 1, 60, 61], [0, 1, 9, 9, 20, 21, 22]])


def tokens(*shape):
    return torch.randint(3, small_transformers.VOCABULARY, shape, generator=torch.Generator().manual_seed(1))


def assert_same_tokens(model, module, *args, **kwargs):
    assert model.generate(*args, **kwargs).tolist() == module.generate(*args, **kwargs).tolist()


def save_tokenizer(folder):
    words = {f"w{number}": number for number in range(small_transformers.VOCABULARY)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w3"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="w2", pad_token="w0")
    tokenizer.chat_template = "{% for message in messages %}w1 {{ message.content }} {% endfor %}w4"
    tokenizer.save_pretrained(folder)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("llama")


@pytest.fixture(scope="module")
def module(folder):
    """Sharded, tied and in bf16."""
    save_tokenizer(folder)
    return small_transformers.save("llama", folder, torch.bfloat16, max_shard_size="50KB")


@pytest.fixture(scope="module")
def model(folder, module):
    return ingot.from_pretrained(folder)


@pytest.fixture(scope="module")
def artifact(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("saved") / "llama.ingot")
    return path


@pytest.mark.parametrize("name", ["qwen3", "gemma3", "gpt2", "mixtral"])
def test_greedy_tokens_alone_and_in_a_padded_batch(name, tmp_path):
    module = small_transformers.save(name, tmp_path, torch.bfloat16 if name == "gemma3" else torch.float32)
    model = ingot.from_pretrained(tmp_path)
    assert_same_tokens(model, module, PROMPT, max_new_tokens=24)
    assert_same_tokens(model, module, PADDED, attention_mask=(PADDED != 0).long(), max_new_tokens=24)
    torch.testing.assert_close(model(PROMPT).logits, module(PROMPT).logits, rtol=1e-4, atol=1e-4)


def test_t5_encodes_once(tmp_path):
    module = small_transformers.save("t5", tmp_path)
    model = ingot.from_pretrained(tmp_path)
    batch = PADDED.flip(1)
    assert_same_tokens(model, module, PROMPT, max_new_tokens=16)
    assert_same_tokens(model, module, batch, attention_mask=(batch != 0).long(), max_new_tokens=16)
    assert_same_tokens(model, module, PROMPT, decoder_input_ids=PROMPT[:, 1:3], forced_eos_token_id=9)
    assert_same_tokens(
        model, module, batch, attention_mask=(batch != 0).long(), num_beams=3, max_new_tokens=8
    )
    given = {"input_ids": PROMPT, "decoder_input_ids": PROMPT[:, :3]}
    torch.testing.assert_close(model(**given).logits, module(**given).logits, rtol=1e-3, atol=1e-3)


def test_whisper_runs_its_own_generate(tmp_path):
    module = small_transformers.save("whisper", tmp_path)
    model = ingot.from_pretrained(tmp_path)
    features = torch.randn(3, 8, 140)
    assert_same_tokens(model, module, features[:1], max_new_tokens=12)
    assert_same_tokens(model, module, input_features=features, max_new_tokens=12)


def test_an_encoder_loads_through_the_same_call(tmp_path):
    module = small_transformers.save("bert", tmp_path)
    save_tokenizer(tmp_path)
    model, batch = ingot.from_pretrained(tmp_path), PADDED.flip(1)
    given = {"input_ids": batch, "attention_mask": (batch != 0).long()}
    torch.testing.assert_close(model(**given).logits, module(**given).logits)
    np.testing.assert_allclose(model(PROMPT.numpy()).logits, module(PROMPT).logits, atol=1e-5)
    ours, theirs = (
        transformers.pipeline("text-classification", each, tokenizer=model.tokenizer)("w5 w6 w7")[0]
        for each in (model.to_transformers(), module)
    )
    assert ours == {"label": theirs["label"], "score": pytest.approx(theirs["score"], abs=1e-5)}
    with pytest.raises(ingot.Error, match="does not generate"):
        model.generate(PROMPT)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_length": 12},
        {"max_new_tokens": 30, "repetition_penalty": 1.5},
        {"max_new_tokens": 30, "eos_token_id": list(range(40, 70))},
        {"max_new_tokens": 30, "eos_token_id": list(range(40, 110)), "min_new_tokens": 5},
        {"suppress_tokens": list(range(60)), "begin_suppress_tokens": list(range(60, 110))},
        {"num_beams": 3, "num_return_sequences": 2, "max_new_tokens": 8},
        {"no_repeat_ngram_size": 2, "bad_words_ids": [[5], [6, 7]]},
        {"prefix_allowed_tokens_fn": lambda row, ids: [10 + row, 20, 30]},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_settings_mean_what_they_do_in_transformers(model, module, settings):
    assert_same_tokens(model, module, PROMPT, **settings)
    assert_same_tokens(model, module, PADDED, **settings)


def test_a_long_prompt_goes_in_chunks_and_the_cache_grows(model, module):
    prompt = tokens(2, 300)
    torch.testing.assert_close(model(prompt).logits, module(prompt).logits, rtol=1e-3, atol=1e-3)
    assert_same_tokens(model, module, prompt[:1], max_new_tokens=8)
    assert_same_tokens(model, module, prompt[:1, :1], min_new_tokens=280, max_new_tokens=280)


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 2.0, "top_k": 0},
        {"top_k": 5},
        {"top_p": 0.6},
        {"min_p": 0.2, "repetition_penalty": 3.0},
    ],
    ids=str,
)
def test_sampling_follows_transformers_distribution(model, module, settings):
    settings = settings | {"do_sample": True, "max_new_tokens": 1}
    scores = module.generate(PROMPT, **settings, output_scores=True, return_dict_in_generate=True).scores
    expected, draws = scores[0][0].softmax(0).numpy(), 1000
    drawn = model.generate(PROMPT.numpy(), **settings, num_return_sequences=draws, seed=0)[:, -1]
    shares = np.bincount(drawn, minlength=len(expected)) / draws
    assert not shares[expected == 0].any()
    assert (abs(shares - expected) <= 4 * np.sqrt(expected / draws) + 1 / draws).all()


def test_a_seed_repeats_a_sample(model):
    def sample(**seed):
        return model.generate(PROMPT, do_sample=True, temperature=3.0, **seed).tolist()

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    torch.manual_seed(5)
    first, second = sample(), sample()
    torch.manual_seed(5)
    assert sample() == first != second


def test_a_prompt_that_extends_the_last_reuses_its_cache(model, module, monkeypatch):
    answer = model.generate(PROMPT, max_new_tokens=9)
    read, lengths = Session.read, []
    monkeypatch.setattr(Session, "read", lambda self, new: lengths.append(new.shape[2]) or read(self, new))
    longer = torch.cat([answer, tokens(1, 4)], 1)
    assert_same_tokens(model, module, longer, max_new_tokens=5)
    longer[0, 3] += 1
    assert_same_tokens(model, module, longer, max_new_tokens=5)
    assert lengths == [5, longer.shape[1] - 3]


def test_threads_have_their_own_caches(model):
    prompts = [tokens(1, length) for length in range(3, 19)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda prompt: model.generate(prompt).tolist(), prompts))
    assert together == [model.generate(prompt).tolist() for prompt in prompts]


def test_a_streamer_gets_the_prompt_and_each_token(model):
    class Recorder(list):
        def put(self, ids):
            self.append(ids.tolist())

        def end(self):
            self.append("end")

    ids = model.generate(PROMPT, max_new_tokens=3, streamer=(seen := Recorder()))
    assert seen == [PROMPT.tolist(), *([token] for token in ids[0, -3:].tolist()), "end"]


@pytest.mark.parametrize(
    ("prompt", "settings", "cause"),
    [
        (tokens(1, 600), {}, "600 tokens, which leaves no room in the context of 600"),
        (PROMPT, {"max_new_tokens": 594}, "give max_new_tokens=593 or less"),
        (PROMPT, {"max_new_token": 3}, "no argument max_new_token; did you mean max_new_tokens"),
        (PROMPT, {"do_sample": True, "temperature": 0}, "temperature is 0"),
        (PROMPT, {"attention_mask": PADDED}, "attention_mask has the shape"),
        (PROMPT + 100, {}, "out of range"),
        (PROMPT[0], {}, r"must be \[batch, tokens\]"),
        (PROMPT.float(), {}, "must hold integers"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_model_usable(model, module, prompt, settings, cause):
    with pytest.raises(ingot.Error, match=cause):
        model.generate(prompt, **settings)
    assert_same_tokens(model, module, PROMPT, max_new_tokens=4)


def test_a_recurrent_model_is_refused(tmp_path):
    small_transformers.save("mamba", tmp_path)
    with pytest.raises(ingot.Error, match="cache is not one of keys and values"):
        ingot.from_pretrained(tmp_path)


def test_remote_code_runs_only_if_asked(tmp_path):
    auto_map = {"AutoConfig": "code.Config", "AutoModelForCausalLM": "code.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mine", "auto_map": auto_map}))
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ingot.Error, match="trust_remote_code"):
        ingot.from_pretrained(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_second_load_does_not_trace(folder, model, monkeypatch):
    monkeypatch.setattr(building, "trace", None)
    assert ingot.digest(ingot.from_pretrained(folder).model) == ingot.digest(model.model)


WITH_NUMPY_ALONE = """
import sys
sys.modules["torch"] = sys.modules["transformers"] = None
import ingot
model = ingot.from_pretrained(sys.argv[1])
print(model.generate([[1, 17, 50, 33, 8, 99, 4]], max_new_tokens=6).tolist())
try:
    model.generate([[1]], num_beams=2)
except ingot.Error as error:
    print(error)
"""


def test_an_artifact_generates_with_numpy_alone(artifact, folder, model, module):
    expected = module.generate(PROMPT, max_new_tokens=6).tolist()
    printed = subprocess.check_output([sys.executable, "-c", WITH_NUMPY_ALONE, artifact], text=True)
    assert printed.startswith(f"{expected}\nnum_beams needs torch") and "ingot[generate]" in printed
    assert pickle.loads(pickle.dumps(model)).generate(PROMPT, max_new_tokens=6).tolist() == expected
    assert str(folder).encode() not in artifact.read_bytes()
    with pytest.raises(ingot.Error, match="takes no quantize"):
        ingot.from_pretrained(artifact, quantize="int8")


def test_the_entry_points_share_one_copy_of_the_half_weights(artifact, module):
    report = json.loads(harness.ingot("inspect", artifact, "--json").stdout)
    assert sum(weight["bytes"] for weight in report["weights"]) < 2.1 * module.num_parameters()


def test_a_step_does_not_copy_the_cache(artifact):
    def arena(capacity):
        sizes = f"length=9,capacity={capacity}"
        memory = json.loads(harness.ingot("inspect", artifact, "--sizes", sizes, "--json").stdout)["memory"]
        return next(each["arena_bytes"] for each in memory if each["entry"] == "step")

    assert arena(10) == arena(100_000)


def test_the_c_example(artifact, module):
    program = [harness.ROOT / "build/bin/ingot_generate_c", artifact, "9"]
    prompt = [*map(str, PROMPT[0].tolist())]
    greedy = subprocess.check_output([*program, "0", *prompt], text=True).split()
    assert [*map(int, greedy)] == module.generate(PROMPT, max_new_tokens=9)[0, 7:].tolist()
    assert subprocess.check_output([*program, "0.001", *prompt], text=True).split() == greedy
    assert subprocess.check_output([*program, "9", *prompt], text=True).split() != greedy


def test_the_command_and_a_pipeline_write_the_same_text(artifact, model, module, monkeypatch, capsys):
    expected = model.tokenizer.decode(module.generate(torch.tensor([[1, 5, 6, 4]]), max_new_tokens=5)[0, 4:])
    monkeypatch.setattr(sys, "argv", ["ingot-generate", str(artifact), "w5 w6", "--chat", "-n", "5"])
    assert command.main() == 0
    printed = capsys.readouterr()
    assert printed.out.strip() == expected and "tokens/s" in printed.err
    pipeline = transformers.pipeline("text-generation", model.to_transformers(), tokenizer=model.tokenizer)
    (written,) = pipeline("w1 w5 w6 w4", max_new_tokens=5, do_sample=False, return_full_text=False)
    assert written["generated_text"].strip() == expected


def test_int4_calibrates_on_the_models_own_text(folder, module):
    model = ingot.from_pretrained(folder, quantize="int4", context=48)
    assert "--calibrate (32 samples)" in model.model.provenance["options"]
    actual, expected = (each(tokens(2, 40)).logits for each in (model, module))
    assert torch.cosine_similarity(actual.flatten(), expected.flatten(), 0) > 0.85


def test_ingot_is_an_exporter_of_transformers(module, tmp_path):
    from transformers.exporters import AutoHfExporter, ExportedModel

    from ingot.transformers import IngotConfig

    config = IngotConfig(dynamic=True)
    given = {"input_ids": PADDED, "attention_mask": torch.ones_like(PADDED), "use_cache": False}
    AutoHfExporter.from_config(config).export(module, given, config).save_pretrained(tmp_path)
    exported = ExportedModel.from_pretrained(tmp_path, trust_remote_code=True)
    logits = exported(input_ids=PROMPT, attention_mask=torch.ones_like(PROMPT)).logits
    torch.testing.assert_close(logits, module(PROMPT).logits, rtol=1e-4, atol=1e-4)
