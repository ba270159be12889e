"""The architectures that are timed on a GPU, with seeded weights. They need only PyTorch."""

import torch
from torch import Tensor, nn

WIDTH, HEADS, LAYERS = 768, 12, 12


def convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            convolution(inputs, width, 1),
            nn.ReLU(),
            convolution(width, width, 3, stride),
            nn.ReLU(),
            convolution(width, 4 * width, 1),
        )
        self.skip = (
            nn.Identity() if inputs == 4 * width else convolution(inputs, 4 * width, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.skip(x))


def resnet50() -> nn.Module:
    layers, channels = [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for i in range(count):
            layers.append(Bottleneck(channels, width, 2 if i == 0 and width > 64 else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, norm_first: bool) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.project, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.dense = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))

    def attend(self, x: Tensor) -> Tensor:
        heads = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        return self.mix(
            nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        for norm, part in zip(self.norms, (self.attend, self.dense), strict=True):
            x = x + part(norm(x)) if self.norm_first else norm(x + part(x))
        return x


class Encoder(nn.Module):  # type: ignore[misc]
    """BERT-base on 128 tokens, or ViT-B/16."""

    def __init__(self, takes_images: bool) -> None:
        super().__init__()
        self.takes_images = takes_images
        self.embed = nn.Conv2d(3, WIDTH, 16, 16) if takes_images else nn.Embedding(30522, WIDTH)
        self.first = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.randn(197 if takes_images else 128, WIDTH))
        self.layers = nn.Sequential(*(Layer(takes_images) for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, given: Tensor) -> Tensor:
        x = self.embed(given)
        if not self.takes_images:
            return self.layers(self.norm(x + self.positions))
        x = torch.cat([self.first.expand(x.shape[0], -1, -1), x.flatten(2).transpose(1, 2)], 1)
        return self.norm(self.layers(x + self.positions))


def make(name: str, batch: int) -> tuple[nn.Module, Tensor]:
    """A model and its input."""
    torch.manual_seed(0)
    model = resnet50() if name == "ResNet-50" else Encoder(takes_images=name == "ViT-B/16")
    x = (
        torch.randint(30522, (batch, 128))
        if name == "BERT-base"
        else torch.randn(batch, 3, 224, 224)
    )
    return model.eval(), x
