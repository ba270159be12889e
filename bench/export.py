"""Exports the image models from PyTorch, as their users would."""

from pathlib import Path

import timm
import torch
import torchvision
import transformers


def resnet18() -> torch.nn.Module:
    return timm.create_model("resnet18.a1_in1k", pretrained=True)


def resnet50() -> torch.nn.Module:
    return transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")


def calibrate_batch_norms(model: torch.nn.Module, batch: torch.Tensor) -> None:
    """Scales an untrained model so that its activations stay near 1."""
    model.eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            # Centred on ReLU's kink, an untrained network magnifies rounding at every layer.
            torch.nn.init.uniform_(layer.bias, 0.0, 1.0)
            layer.momentum = 1.0  # Take the statistics of the one batch below.
            layer.train()
    with torch.no_grad():
        model(batch)


def mobilenetv2() -> torch.nn.Module:
    model = torchvision.models.mobilenet_v2()
    torch.nn.init.kaiming_normal_(model.classifier[-1].weight)
    calibrate_batch_norms(model, torch.randn(8, 3, 224, 224))
    return model


BUILDERS = {"resnet18": resnet18, "resnet50": resnet50, "mobilenetv2": mobilenetv2}


def export_image_model(name: str, shape: tuple[int, ...], path: Path) -> None:
    torch.manual_seed(0)
    torch.onnx.export(
        BUILDERS[name]().eval(),
        (torch.randn(shape),),
        path,
        input_names=["image"],
        output_names=["logits"],
        external_data=False,
        verbose=False,
    )
