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

MATMUL = "matmul"
"""One large product with a constant weight, which the benchmark compares with the machine's peak."""
MATMUL_SIZES = (1024, 3072, 3072)
"""Rows, depth and columns."""
