"""The zoo's names, apart from the zoo so that listing them does not import PyTorch."""

MODELS = (
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "minilm",
    "bert",
    "gpt2",
    "vit",
    "whisper",
    "smollm2",
    "mlp",
)

HELD_OUT = ("efficientnet_b0", "googlenet", "convnext_tiny", "distilbert", "t5_encoder", "pythia")
"""They show whether tuning was general, so never profile them or choose between changes by their times."""

VARIANTS = ("minilm_dynamic", "minilm_deep")
"""MiniLM with a dynamic batch size and length, and with ten times the layers."""

MATMUL = "matmul"
"""One large product with a constant weight, which the benchmark compares with the machine's peak."""
MATMUL_SIZES = (1024, 3072, 3072)
"""Rows, depth and columns."""

REAL = ("resnet50_real", "vit_real", "minilm_real", "bert_real", "gpt2_real")
"""Pretrained models on photographs and prose, for the errors of lower precision."""
