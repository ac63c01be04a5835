"""Small instances of many architectures, none with trained weights, for sweep.py."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import diffusers
import timm
import torch
import torchvision
import transformers

VOCABULARY = 100
TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
SEQ2SEQ = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 2}
SEQ2SEQ |= {"decoder_attention_heads": 2, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
DECODER = TINY | {"num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0, "use_cache": False}
SPEECH = TINY | {"conv_dim": 7 * [16], "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}

TORCHVISION = """alexnet densenet121 efficientnet_v2_s googlenet inception_v3 maxvit_t mnasnet0_5 mobilenet_v2
    regnet_x_400mf regnet_y_400mf resnext50_32x4d swin_v2_t vit_b_32 deeplabv3_mobilenet_v3_large fcn_resnet50"""
SCRIPTED = "densenet121 googlenet mobilenet_v3_small convnext_tiny vit_b_32 swin_t lraspp_mobilenet_v3_large"
TIMM = """coat_tiny convmixer_768_32 convnextv2_atto crossvit_tiny_240 cspresnet50 deit_tiny_distilled_patch16_224
    dla34 ecaresnet26t edgenext_xx_small efficientformerv2_s0 efficientvit_b0 eva02_tiny_patch14_224 fastvit_t8
    focalnet_tiny_srf ghostnet_050 gmlp_ti16_224 hrnet_w18_small levit_128s mobileone_s0 mobilevit_xxs nf_resnet26
    pit_ti_224 poolformer_s12 pvt_v2_b0 repvgg_a0 resnest14d sequencer2d_s tf_efficientnet_lite0 xcit_nano_12_p16_224"""
TEXT: dict[str, dict[str, Any]] = {
    "albert": TINY | {"embedding_size": 16},
    "bart": SEQ2SEQ | {"use_cache": False},
    "deberta-v2": TINY | {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48},
    "electra": TINY,
    "gemma2": DECODER,
    "gpt_neox": TINY | {"use_cache": False},
    "llama": DECODER,
    "mpnet": TINY,
    "opt": TINY | {"ffn_dim": 48, "word_embed_proj_dim": 32, "use_cache": False},
    "qwen3": DECODER,
    "roberta": TINY,
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4, "use_cache": False},
}
OTHERS: dict[str, tuple[dict[str, Any], tuple[int, ...]]] = {
    "beit": (TINY | {"image_size": 64, "use_relative_position_bias": True}, (2, 3, 64, 64)),
    "clip_vision_model": (TINY | {"image_size": 64}, (2, 3, 64, 64)),
    "dinov2": (TINY, (2, 3, 70, 84)),
    "hubert": (SPEECH, (2, 4000)),
    "segformer": ({}, (2, 3, 64, 96)),
    "wav2vec2": (SPEECH, (2, 4000)),
    "wavlm": (SPEECH, (2, 4000)),
    "yolos": (TINY | {"image_size": [64, 64]}, (2, 3, 64, 96)),
}
SPANDREL: dict[str, dict[str, Any]] = {
    "Compact": {"num_feat": 16, "num_conv": 4},
    "DAT": {"embed_dim": 32, "depth": [2], "num_heads": [2]},
    "ESRGAN": {"num_filters": 16, "num_blocks": 2},
    "HAT": {"embed_dim": 30, "depths": [2], "num_heads": [3], "window_size": 8, "upsampler": "pixelshuffle"},
    "RealCUGAN.UpCunet2x": {},
    "SAFMN": {"dim": 16, "n_blocks": 2},
    "SCUNet": {"config": 7 * [1]},
    "SPAN": {"num_in_ch": 3, "num_out_ch": 3},
    "Swin2SR": {"embed_dim": 24, "depths": [2], "num_heads": [3], "window_size": 8},
}


class Architecture(NamedTuple):
    name: str
    make: Callable[[], torch.nn.Module]
    shape: tuple[int, ...] | None
    """`None` for timm's models, which know their own size."""
    takes_tokens: bool = False
    is_scripted: bool = False
    further_inputs: Callable[[int], tuple[Any, ...]] = lambda batch: ()
    """A model that has any is only exported."""


class HiddenState(torch.nn.Module):
    def __init__(self, kind: str, settings: dict[str, Any]) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.is_floating_point():
            return self.model(x)[0]
        decoder = {"decoder_input_ids": x[:, :5]} if self.model.config.is_encoder_decoder else {}
        return self.model(x, attention_mask=(x > 10).long(), **decoder)[0]


class CachedDecoder(torch.nn.Module):
    """One step of a Llama, with its keys and values as inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model("llama", **DECODER | {"vocab_size": VOCABULARY, "use_cache": True})
        self.model = transformers.AutoModelForCausalLM.from_config(config)

    def forward(self, x: torch.Tensor, past: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(x, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


class Denoiser(torch.nn.Module):
    """The UNet of Stable Diffusion, much smaller."""

    def __init__(self) -> None:
        super().__init__()
        self.model = diffusers.UNet2DConditionModel(
            block_out_channels=(32, 64),
            layers_per_block=1,
            cross_attention_dim=32,
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        )

    def forward(self, x: torch.Tensor, timestep: torch.Tensor, text: torch.Tensor) -> torch.Tensor:
        return self.model(x, timestep, text).sample


def past(batch: int) -> tuple[Any, ...]:
    return ([torch.randn(batch, 2, 3 * batch + 1, 8) for _ in range(4)],)


def conditioning(batch: int) -> tuple[Any, ...]:
    return 1000 * torch.rand(batch), torch.randn(batch, 3 * batch + 1, 32)


def vision(name: str) -> torch.nn.Module:
    has_backbone = name in torchvision.models.list_models(torchvision.models.segmentation)
    options = {"weights_backbone": None} if has_backbone else {}
    quick = {"init_weights": False, "aux_logits": False} if name in ("googlenet", "inception_v3") else {}
    return torchvision.models.get_model(name, weights=None, **options, **quick)


def restoration(name: str, settings: dict[str, Any]) -> torch.nn.Module:
    package = import_module(f"spandrel.architectures.{name.split('.')[0]}")
    return getattr(package, name.split(".")[-1])(**settings)


def architectures() -> Iterator[Architecture]:
    for names, is_scripted in ((TORCHVISION, False), (SCRIPTED, True)):
        for name in names.split():
            side = 224 if name in ("maxvit_t", "vit_b_32") else 96
            label = f"torchvision-{name}" + "-scripted" * is_scripted
            yield Architecture(label, partial(vision, name), (2, 3, side, side), is_scripted=is_scripted)
    for name in TIMM.split():
        yield Architecture(f"timm-{name}", partial(timm.create_model, name), None)
    for kind, settings in TEXT.items():
        make = partial(HiddenState, kind, settings | {"vocab_size": VOCABULARY})
        yield Architecture(f"transformers-{kind}", make, (2, 12), takes_tokens=True)
    for kind, (settings, shape) in OTHERS.items():
        yield Architecture(f"transformers-{kind}", partial(HiddenState, kind, settings), shape)
    for name, settings in SPANDREL.items():
        yield Architecture(f"spandrel-{name}", partial(restoration, name, settings), (2, 3, 64, 64))
    yield Architecture("transformers-llama-cached", CachedDecoder, (2, 12), takes_tokens=True, further_inputs=past)
    yield Architecture("diffusers-unet", Denoiser, (2, 4, 16, 16), further_inputs=conditioning)
