"""Architectures from torchvision, timm and transformers, unchanged but narrow and with seeded weights."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import timm
import torch
import torchvision
import transformers
from torch.export import Dim
from torchvision import models

from bench.zoo.weights import calibrate_batch_norms, randomize_vectors

VOCABULARY = 96
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 128,
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "use_cache": False,
}


@dataclass(frozen=True)
class Architecture:
    create: Callable[[], torch.nn.Module]
    # Makes keyword inputs from one of `sizes`. The first is exported, and all are run.
    inputs: Callable[..., dict[str, torch.Tensor]]
    sizes: list[tuple[int, ...]]
    # The dimensions of each input that vary.
    dynamic: dict[str, tuple[int, ...]] = field(default_factory=dict)
    decompose: bool = False

    def build(self):
        """Returns the module and one set of inputs for each of `sizes`."""
        torch.manual_seed(0)
        with torch.no_grad():
            module = self.create().eval().requires_grad_(False)
            randomize_vectors(module)
            # As initialized, attention is nearly uniform and some heads nearly zero, which would hide faults.
            for layer in module.modules():
                if isinstance(layer, torch.nn.Linear):
                    layer.weight.normal_(std=layer.in_features**-0.5)
            for parameter in module.parameters():
                if not parameter.any():
                    parameter.normal_(std=0.05)
            if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in module.modules()):
                calibrate_batch_norms(module, *self.inputs(8, *self.sizes[0][1:]).values())
        return module, [self.inputs(*sizes) for sizes in self.sizes]

    def dynamic_shapes(self, inputs):
        return {name: dict.fromkeys(self.dynamic.get(name, ()), Dim.DYNAMIC) for name in inputs}


def tensor(name):
    return lambda *sizes: {name: torch.randn(*sizes)}


def tokens(batch, length):
    """Rows of different lengths, padded on the right."""
    lengths = (length - 3 * torch.arange(batch)).clamp(min=1)
    mask = (torch.arange(length) < lengths[:, None]).long()
    return {"input_ids": torch.randint(3, VOCABULARY, (batch, length)) * mask, "attention_mask": mask}


def with_decoder(inputs):
    return lambda batch, *sizes: (
        inputs(batch, *sizes) | {"decoder_input_ids": torch.randint(3, VOCABULARY, (batch, 5))}
    )


def image_model(create, side=64):
    return Architecture(create, tensor("x"), [(2, 3, side, side)])


def from_torchvision(name, side=64, **options):
    return image_model(lambda: models.get_model(name, **options), side)


def from_timm(name, side=64, **options):
    return image_model(lambda: timm.create_model(name, num_classes=10, **options), side)


def narrowed(model_class, options):
    known = model_class.config_class().to_dict()
    return {key: value for key, value in SIZES.items() if key in known} | options


def from_transformers(name, inputs=tokens, sizes=(2, 11), **options):
    def create():
        model_class = getattr(transformers, name)
        return model_class(model_class.config_class(**narrowed(model_class, options)))

    return Architecture(create, inputs, [sizes])


def any_text(architecture):
    dynamic = {"input_ids": (0, 1), "attention_mask": (0, 1)}
    return replace(architecture, sizes=[(2, 11), (5, 37), (1, 3)], dynamic=dynamic)


def any_image(architecture):
    sizes = [(2, 3, 96, 80), (3, 3, 131, 77)]
    return replace(architecture, sizes=sizes, dynamic=dict.fromkeys(("x", "pixel_values"), (0, 2, 3)))


def decomposed(architecture):
    return replace(architecture, decompose=True)


def pixels(name, side=32, **options):
    return from_transformers(name, tensor("pixel_values"), (2, 3, side, side), **options)


def waveform(name, **options):
    front = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    positions = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    return from_transformers(name, tensor("input_values"), (2, 400), **front, **positions, **options)


def small_efficientnet():
    fused, plain = models.efficientnet.FusedMBConvConfig, models.efficientnet.MBConvConfig
    blocks = [fused(1, 3, 1, 16, 16, 1), fused(4, 3, 2, 16, 24, 1), plain(4, 5, 2, 24, 40, 2)]
    return models.EfficientNet(blocks, dropout=0.1, num_classes=10)


def small_resnext():
    return models.ResNet(models.resnet.Bottleneck, [1] * 4, num_classes=10, groups=8, width_per_group=4)


def small_swin(**options):
    return models.SwinTransformer([4, 4], 16, [2, 1], [2, 4], [4, 4], num_classes=10, **options)


def small_video_resnet():
    video = torchvision.models.video.resnet
    return video.VideoResNet(video.BasicBlock, [video.Conv2Plus1D] * 4, [1] * 4, video.R2Plus1dStem, 10)


TORCHVISION = {
    "alexnet": from_torchvision("alexnet", num_classes=10),
    "convnext": image_model(
        lambda: models.ConvNeXt(
            [models.convnext.CNBlockConfig(16, 32, 1), models.convnext.CNBlockConfig(32, None, 1)],
            num_classes=10,
        )
    ),
    "densenet": image_model(lambda: models.DenseNet(8, (2, 2), 16, num_classes=10)),
    "efficientnet_v2": image_model(small_efficientnet),
    "googlenet": from_torchvision("googlenet", aux_logits=False, init_weights=False, transform_input=True),
    "lraspp": replace(
        from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None), inputs=tensor("input")
    ),
    "mnasnet": from_torchvision("mnasnet0_5"),
    "mobilenet_v3": from_torchvision("mobilenet_v3_small", width_mult=0.5),
    "r2plus1d": Architecture(small_video_resnet, tensor("x"), [(1, 3, 4, 32, 32)]),
    "regnet_y": from_torchvision("regnet_y_400mf"),
    "resnext": any_image(image_model(small_resnext)),
    "shufflenet_v2": image_model(lambda: models.ShuffleNetV2([2, 2, 2], [8, 16, 32, 64, 64], 10)),
    "squeezenet": any_image(from_torchvision("squeezenet1_1", num_classes=10)),
    "swin": image_model(small_swin, 40),
    "swin_v2": decomposed(
        image_model(
            lambda: small_swin(
                block=models.swin_transformer.SwinTransformerBlockV2,
                downsample_layer=models.swin_transformer.PatchMergingV2,
            ),
            40,
        )
    ),
}

PLAIN_VIT = {"img_size": 64, "embed_dim": 48, "depth": 1, "num_heads": 4}
TIMM = {
    "beit": from_timm("beit_base_patch16_224", **PLAIN_VIT),
    "cait": from_timm("cait_xxs24_224", **PLAIN_VIT),
    "convnext_v2": any_image(from_timm("convnextv2_atto", depths=(1, 1, 1, 1), dims=(16, 24, 32, 48))),
    "edgenext": from_timm("edgenext_xx_small", depths=(1, 2, 2, 1)),
    "efficientvit": from_timm("efficientvit_b0"),
    "eva02": from_timm("eva02_tiny_patch14_224", 56, **PLAIN_VIT | {"img_size": 56}),
    "focalnet": image_model(lambda: timm.models.FocalNet(num_classes=10, embed_dim=16, depths=(1, 1, 1, 1))),
    "ghostnet": from_timm("ghostnet_050"),
    "halonet": from_timm("eca_halonext26ts", 256),
    "levit": from_timm("levit_conv_128s", img_size=64, depth=(1, 1, 1)),
    "maxvit": from_timm("maxvit_pico_rw_256", img_size=64),
    "mlp_mixer": image_model(lambda: timm.models.MlpMixer(10, img_size=64, num_blocks=1, embed_dim=32)),
    "mobilevit": from_timm("mobilevit_xxs"),
    "nfnet": from_timm("test_nfnet"),
    "poolformer": image_model(lambda: timm.models.MetaFormer(num_classes=10, depths=(1, 1), dims=(16, 24))),
    "pvt_v2": from_timm("pvt_v2_b0", depths=(1, 1, 1, 1)),
    "resnest": from_timm("resnest14d"),
    "tf_efficientnet": from_timm("test_efficientnet", 65, pad_type="same"),
    "xcit": decomposed(from_timm("xcit_nano_12_p16_224", **PLAIN_VIT)),
}

TEXT = {
    "albert": from_transformers("AlbertForMaskedLM", embedding_size=16),
    "bert_classifier": any_text(from_transformers("BertForSequenceClassification")),
    "bloom": from_transformers("BloomForCausalLM", n_layer=1, n_head=4),
    "deberta_v2": any_text(
        from_transformers(
            "DebertaV2Model", relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]
        )
    ),
    "convbert": any_text(from_transformers("ConvBertModel", embedding_size=32)),
    "distilbert": decomposed(
        any_text(
            from_transformers("DistilBertForQuestionAnswering", dim=32, hidden_dim=48, n_layers=1, n_heads=4)
        )
    ),
    "falcon": from_transformers("FalconForCausalLM"),
    "gemma2": from_transformers("Gemma2ForCausalLM", sliding_window=4, attn_implementation="eager"),
    "gpt_neox": from_transformers("GPTNeoXForCausalLM", attn_implementation="eager"),
    "gptj": from_transformers("GPTJForCausalLM", n_embd=32, n_layer=1, n_head=4, rotary_dim=4),
    "mamba": from_transformers("MambaForCausalLM", state_size=4),
    "mamba2": from_transformers("Mamba2ForCausalLM", num_heads=8, n_groups=2, state_size=4, chunk_size=4),
    "mistral": any_text(from_transformers("MistralForCausalLM", sliding_window=4)),
    "mixtral": from_transformers("MixtralForCausalLM", num_local_experts=4),
    "modernbert": any_text(from_transformers("ModernBertModel", num_hidden_layers=2, local_attention=4)),
    "mpnet": any_text(from_transformers("MPNetModel")),
    "opt": from_transformers("OPTForCausalLM", ffn_dim=48, word_embed_proj_dim=32),
    "phi3": from_transformers("Phi3ForCausalLM"),
    "qwen3_moe": any_text(
        from_transformers(
            "Qwen3MoeForCausalLM", num_experts=6, num_experts_per_tok=2, moe_intermediate_size=16
        )
    ),
    "qwen3": decomposed(any_text(from_transformers("Qwen3ForSequenceClassification"))),
    "rwkv": from_transformers("RwkvForCausalLM", num_hidden_layers=2, attention_hidden_size=32),
    "xlnet": from_transformers("XLNetModel", n_layer=1, n_head=4, d_head=8, d_inner=48, use_mems_eval=False),
    "roberta": any_text(from_transformers("RobertaForTokenClassification")),
}

ENCODER_DECODER = {
    "bart": from_transformers("BartForConditionalGeneration", with_decoder(tokens)),
    "marian": decomposed(
        from_transformers(
            "MarianMTModel", with_decoder(tokens), decoder_vocab_size=VOCABULARY, decoder_start_token_id=0
        )
    ),
    "t5": any_text(
        from_transformers(
            "T5ForConditionalGeneration", with_decoder(tokens), d_kv=8, d_ff=48, num_layers=1, num_heads=4
        )
    ),
}
ENCODER_DECODER["t5"].dynamic["decoder_input_ids"] = (0,)

SPEECH = {
    "ast": from_transformers(
        "ASTForAudioClassification", tensor("input_values"), (2, 48, 32), max_length=48, num_mel_bins=32
    ),
    "hifigan": from_transformers(
        "SpeechT5HifiGan",
        tensor("spectrogram"),
        (2, 12, 16),
        model_in_dim=16,
        upsample_initial_channel=32,
        upsample_rates=[4, 4],
        upsample_kernel_sizes=[8, 8],
        resblock_kernel_sizes=[3],
        resblock_dilation_sizes=[[1, 3]],
        initializer_range=0.1,
    ),
    "wav2vec2": replace(
        waveform("Wav2Vec2ForCTC"), sizes=[(2, 400), (3, 777)], dynamic={"input_values": (0, 1)}
    ),
    "wav2vec2_conformer": waveform("Wav2Vec2ConformerModel"),
    "wavlm": waveform("WavLMModel"),
    "whisper": from_transformers(
        "WhisperForConditionalGeneration",
        with_decoder(tensor("input_features")),
        (2, 16, 40),
        num_mel_bins=16,
        max_source_positions=20,
    ),
}

TOWER = {key: SIZES[key] for key in ("hidden_size", "intermediate_size", "num_hidden_layers")} | {
    "num_attention_heads": 4
}
VISION = {
    "clip": from_transformers(
        "CLIPModel",
        lambda batch, length: tokens(batch, length) | {"pixel_values": torch.randn(3, 3, 32, 32)},
        text_config=TOWER | {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2},
        vision_config=TOWER | {"image_size": 32, "patch_size": 8},
        projection_dim=16,
    ),
    "detr": pixels(
        "DetrForObjectDetection",
        64,
        num_queries=5,
        backbone_config=transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
        ),
    ),
    "deformable_detr": pixels(
        "DeformableDetrForObjectDetection",
        64,
        decoder_layers=2,
        num_queries=5,
        num_feature_levels=1,
        backbone_config=transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
        ),
    ),
    "sam": pixels(
        "SamVisionModel",
        image_size=32,
        patch_size=4,
        num_hidden_layers=2,
        window_size=3,
        global_attn_indexes=[1],
        mlp_dim=48,
        output_channels=16,
        initializer_range=0.1,
    ),
    "dinov2": any_image(pixels("Dinov2Model", image_size=32, patch_size=8)),
    "dpt": pixels(
        "DPTForDepthEstimation",
        image_size=32,
        patch_size=8,
        num_hidden_layers=4,
        backbone_out_indices=[0, 1, 2, 3],
        neck_hidden_sizes=[8, 16, 16, 32],
        fusion_hidden_size=16,
        initializer_range=0.1,
    ),
    "segformer": any_image(
        pixels(
            "SegformerForSemanticSegmentation",
            depths=[1, 1, 1, 1],
            hidden_sizes=[8, 16, 20, 32],
            num_attention_heads=[1, 2, 5, 8],
            decoder_hidden_size=16,
        )
    ),
    "siglip": pixels("SiglipVisionModel", image_size=32, patch_size=8),
    "yolos": pixels("YolosForObjectDetection", 48, image_size=[32, 32], patch_size=8, num_detection_tokens=5),
}

ARCHITECTURES = TEXT | ENCODER_DECODER | SPEECH | VISION | TORCHVISION | TIMM
