"""Seeded models of transformers' architectures, small enough to compile in seconds."""

import torch
import transformers as t

VOCABULARY = 120
_TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_DECODER = _TOKENS | {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "num_hidden_layers": 2,
    "max_position_embeddings": 600,
    "initializer_range": 0.2,
}
_WHISPER = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 70, "max_target_positions": 40}
for _side in ("encoder", "decoder"):
    _WHISPER |= {f"{_side}_layers": 1, f"{_side}_attention_heads": 2, f"{_side}_ffn_dim": 48}

MODELS = {
    "llama": lambda: t.LlamaForCausalLM(t.LlamaConfig(**_DECODER, tie_word_embeddings=True)),
    "qwen3": lambda: t.Qwen3ForCausalLM(t.Qwen3Config(**_DECODER)),
    "gemma3": lambda: t.Gemma3ForCausalLM(
        t.Gemma3TextConfig(
            **_DECODER | {"hidden_size": 48},
            sliding_window=6,
            layer_types=["sliding_attention", "full_attention"],
            tie_word_embeddings=False,
        )
    ),
    "gpt2": lambda: t.GPT2LMHeadModel(
        t.GPT2Config(**_TOKENS, n_embd=32, n_head=2, n_layer=2, n_positions=64, initializer_range=0.2)
    ),
    "mixtral": lambda: t.MixtralForCausalLM(t.MixtralConfig(**_DECODER, num_local_experts=4)),
    "t5": lambda: t.T5ForConditionalGeneration(
        t.T5Config(
            **_TOKENS,
            d_model=32,
            d_kv=8,
            d_ff=48,
            num_layers=2,
            num_heads=4,
            decoder_start_token_id=0,
            initializer_factor=3.0,
        )
    ),
    "whisper": lambda: t.WhisperForConditionalGeneration(
        t.WhisperConfig(
            **_TOKENS, **_WHISPER, decoder_start_token_id=1, begin_suppress_tokens=[2, 7], init_std=0.3
        )
    ),
    "bert": lambda: t.BertForSequenceClassification(
        t.BertConfig(
            **_TOKENS,
            hidden_size=32,
            intermediate_size=48,
            num_attention_heads=2,
            num_hidden_layers=1,
            initializer_range=0.2,
        )
    ),
    "mamba": lambda: t.MambaForCausalLM(t.MambaConfig(**_TOKENS, hidden_size=16, num_hidden_layers=1)),
}


def save(name, folder, dtype=torch.float32, **options):
    """Returns the model as transformers loads that checkpoint in f32."""
    torch.manual_seed(0)
    module = MODELS[name]().to(dtype)
    module.save_pretrained(folder, **options)
    return type(module).from_pretrained(folder, dtype=torch.float32).eval().requires_grad_(False)
