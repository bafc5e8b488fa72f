"""`from_pretrained` on shrunken configurations of many architectures. `--exhaustive` tests all of them."""

import pytest
import torch
import transformers

import ingot

CAUSAL = """apertus arcee biogpt bitnet bloom codegen cohere cohere2 ctrl deepseek_v3 diffllama
ernie4_5 exaone4 falcon falcon_mamba gemma gemma2 gemma3n_text glm glm4 glm4_moe gpt_bigcode gpt_neo
gpt_neox gpt_oss gptj granite granitemoe helium hunyuan_v1_dense jamba jetmoe lfm2 llama4_text mamba2
ministral mistral mpt nemotron olmo olmo2 olmo3 olmoe openai-gpt opt persimmon phi phi3 phimoe qwen2
qwen2_moe qwen3_moe qwen3_next rwkv seed_oss smollm3 stablelm starcoder2 xglm""".split()  # noqa: SIM905
ENCODER_DECODER = """bart blenderbot blenderbot-small longt5 m2m_100 marian mbart mt5 mvp pegasus plbart umt5
switch_transformers""".split()  # noqa: SIM905
REFUSED = dict.fromkeys(
    ("falcon_mamba", "jamba", "mamba2", "openai-gpt", "qwen3_next", "rwkv"), "not one of keys and values"
) | {"lfm2": "could not trace"}
SLICE = ["bloom", "gpt_oss", "bart"]

_SIZES = {
    64: "hidden_size d_model n_embd word_embed_proj_dim",
    48: "intermediate_size moe_intermediate_size shared_expert_intermediate_size intermediate_size_mlp "
    "d_ff dff ffn_dim encoder_ffn_dim decoder_ffn_dim ffn_hidden_size",
    4: "num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts",
    2: "num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers decoder_layers "
    "num_key_value_heads num_experts_per_tok",
    16: "head_dim d_kv kv_channels kv_lora_rank q_lora_rank v_head_dim hidden_size_per_layer_input",
    8: "rotary_dim qk_rope_head_dim qk_nope_head_dim",
    6: "sliding_window window_size attention_chunk_size",
    1: "n_group topk_group first_k_dense_replace bos_token_id decoder_start_token_id",
    0: "pad_token_id num_kv_shared_layers",
    120: "vocab_size decoder_vocab_size vocab_size_per_layer_input",
}
_SPECIAL = {
    "switch_transformers": {"decoder_start_token_id": 0},
    "deepseek_v3": {"num_key_value_heads": 4, "head_dim": 8},
    "gemma3n_text": {
        "num_hidden_layers": 6,
        "num_kv_shared_layers": 1,
        "activation_sparsity_pattern": [0.0] * 6,
    },
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "gpt_bigcode": {"num_key_value_heads": 1},
    "hunyuan_v1_dense": {"head_dim": 16},
    "longt5": {"decoder_start_token_id": 0},
    "ministral": {"head_dim": 16},
    "nemotron": {"num_key_value_heads": 2},
    "mamba2": {"num_heads": 8, "n_groups": 1},
}


def pytest_generate_tests(metafunc):
    metafunc.parametrize(
        "name", CAUSAL + ENCODER_DECODER if metafunc.config.getoption("--exhaustive") else SLICE
    )


def small_model(name):
    defaults = transformers.AutoConfig.for_model(name).to_dict()
    sizes = {
        key: size for size, keys in _SIZES.items() for key in keys.split() if defaults.get(key) is not None
    }
    spreads = {key: 0.2 for key in ("initializer_range", "init_std") if key in defaults}
    config = transformers.AutoConfig.for_model(
        name, **sizes | spreads | {"eos_token_id": 2} | _SPECIAL.get(name, {})
    )
    kind = transformers.AutoModelForCausalLM if name in CAUSAL else transformers.AutoModelForSeq2SeqLM
    torch.manual_seed(0)
    return kind.from_config(config).eval()


def test_greedy_tokens_are_transformers(name, tmp_path):
    module = small_model(name)
    module.save_pretrained(tmp_path)
    if name in REFUSED:
        with pytest.raises(ingot.Error, match=REFUSED[name]):
            ingot.from_pretrained(tmp_path)
        return
    model = ingot.from_pretrained(tmp_path)
    batch = torch.randint(3, 120, (3, 9))
    mask = (torch.arange(9) >= torch.tensor([[0], [4], [1]])).long()
    for rows in (slice(1), slice(None)):
        given = {"attention_mask": (mask if name in CAUSAL else mask.flip(1))[rows], "max_new_tokens": 12}
        assert model.generate(batch[rows], **given).tolist() == module.generate(batch[rows], **given).tolist()
