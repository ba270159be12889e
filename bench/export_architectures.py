"""Builds the wide table's models in PyTorch, with seeded weights, and exports them.

Two have eager attention, since the exporter fails on their fused one.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import timm
import torch
import torchvision
import transformers

from bench.architectures import ARCHITECTURES
from bench.export import calibrate_batch_norms


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result = self.model(x)
        return next(iter(result.values())) if isinstance(result, Mapping) else result


def conformer() -> torch.nn.Module:
    config = transformers.Wav2Vec2BertConfig(
        num_hidden_layers=6,
        hidden_size=256,
        num_attention_heads=4,
        intermediate_size=1024,
        attn_implementation="eager",
    )
    return transformers.Wav2Vec2BertModel(config)


def modernbert() -> torch.nn.Module:
    config = transformers.ModernBertConfig(
        num_hidden_layers=6, hidden_size=384, num_attention_heads=6, intermediate_size=576
    )
    return transformers.ModernBertModel(config)


def convnext() -> torch.nn.Module:
    # The usual initial scale of 1e-6 would hide every block's error.
    return timm.create_model("convnext_tiny", ls_init_value=0.5)


def hifigan() -> torch.nn.Module:
    model = transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig())
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv1d | torch.nn.ConvTranspose1d):
            layer.reset_parameters()  # The library's own weights let the signal die out.
    return model


BUILDERS: dict[str, Callable[[], torch.nn.Module]] = {
    "deeplabv3": lambda: torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(
        weights_backbone=None
    ),
    "segformer": lambda: transformers.SegformerForSemanticSegmentation(
        transformers.SegformerConfig()
    ),
    "mc3": torchvision.models.video.mc3_18,
    "conformer": conformer,
    "modernbert": modernbert,
    "regnet": lambda: timm.create_model("regnety_016"),
    "t5": lambda: transformers.T5EncoderModel(transformers.T5Config(attn_implementation="eager")),
    "wav2vec2": lambda: transformers.Wav2Vec2Model(
        transformers.Wav2Vec2Config(num_hidden_layers=4)
    ),
    "efficientnet": lambda: timm.create_model("efficientnet_b0"),
    "swin": lambda: timm.create_model("swin_tiny_patch4_window7_224"),
    "convnext": convnext,
    "hifigan": hifigan,
}


def export_architecture(name: str, path: Path) -> None:
    torch.manual_seed(0)
    model = FirstOutput(BUILDERS[name]())
    examples = [torch.from_numpy(ARCHITECTURES[name].example(seed)) for seed in range(4)]
    calibrate_batch_norms(model, torch.cat(examples))
    torch.onnx.export(
        model.eval(),
        (examples[0],),
        path,
        input_names=["x"],
        output_names=["y"],
        external_data=False,
        verbose=False,
    )
