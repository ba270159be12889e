"""A small network in the style of MobileNet, with one custom operator, that reads digits.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin
and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0). docs/microcontrollers.md takes the
network to a board.
"""

import math
from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import nn

import ingot

EPOCHS = 8
BATCH = 50

Rows: Any = ingot.Buffer[("rows", "columns"), "float32"]  # type: ignore[misc]


@ingot.kernel
def Squash(x: Rows, y: Rows) -> None:
    """Divides each row by sqrt(1 + the mean of its squares)."""
    rows, columns = x.shape
    for i in range(rows):
        squares = 0.0
        for j in range(columns):
            squares += x[i, j] * x[i, j]
        gain = 1 / math.sqrt(1 + squares / columns)
        for j in range(columns):
            y[i, j] = x[i, j] * gain


@ingot.kernel
def SquashBackward(x: Rows, dy: Rows, dx: Rows) -> None:
    rows, columns = x.shape
    for i in range(rows):
        squares = 0.0
        along = 0.0
        for j in range(columns):
            squares += x[i, j] * x[i, j]
            along += x[i, j] * dy[i, j]
        gain = 1 / math.sqrt(1 + squares / columns)
        for j in range(columns):
            dx[i, j] = gain * dy[i, j] - gain**3 * x[i, j] * along / columns


squash = ingot.custom.autograd_function(Squash, SquashBackward)


def layer(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU6())


def separable(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(layer(inputs, inputs, 3, stride, inputs), layer(inputs, outputs, 1))


class Squashing(nn.Module):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return squash.apply(x)


def network() -> nn.Module:
    return nn.Sequential(
        layer(1, 16, 3),
        separable(16, 32, stride=2),
        separable(32, 64),
        separable(64, 64),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        Squashing(),
        nn.Linear(64, 10),
    )


def load() -> tuple[torch.Tensor, torch.Tensor]:
    """Gives 1,797 images of [1, 8, 8], and their labels."""
    digits = load_digits()
    return torch.tensor(digits.images[:, None] / 16).float(), torch.tensor(digits.target)


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    torch.manual_seed(0)
    model = network()
    optimizer = torch.optim.AdamW(model.parameters())
    steps = EPOCHS * math.ceil(len(images) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(model(images[batch]), labels[batch])
            )
            optimizer.step()
            schedule.step()
    return model.eval()
