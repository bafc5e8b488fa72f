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
