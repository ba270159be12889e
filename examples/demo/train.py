"""Trains the demo's digit classifier, and writes digits.onnx and seven.npy beside this file.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin
and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).

    pip install torch onnxscript scikit-learn
    python examples/demo/train.py
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
EPOCHS = 30
BATCH = 32
HELD_OUT = 300

INK = {".": 0.0, "+": 0.5, "#": 1.0}
SEVEN = (
    "..+####.",
    "..+++##.",
    ".....#+.",
    "..+###+.",
    "..+##++.",
    "...##...",
    "...#+...",
    "..+#....",
)


def make_network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 32),
        nn.ReLU(),
        nn.Linear(32, 10),
    )


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            logits = network(images[batch])
            nn.functional.cross_entropy(logits, labels[batch], label_smoothing=0.02).backward()
            optimizer.step()


def export(classifier: nn.Module, path: Path) -> None:
    model = torch.onnx.export(
        classifier,
        (torch.zeros(2, 1, 8, 8),),
        input_names=["image"],
        output_names=["scores"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    ).model_proto
    # The exporter's annotations hold stack traces, with the paths of the machine that ran it.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    onnx.save(model, path)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)

    network = make_network()
    train(network, images[:-HELD_OUT], labels[:-HELD_OUT])
    classifier = nn.Sequential(network, nn.Softmax(dim=1)).eval()
    correct = classifier(images[-HELD_OUT:]).argmax(dim=1) == labels[-HELD_OUT:]
    print(f"{correct.sum()} of {HELD_OUT} held-out digits are classified correctly")

    export(classifier, HERE / "digits.onnx")
    seven = np.array([[INK[pixel] for pixel in row] for row in SEVEN], np.float32)
    np.save(HERE / "seven.npy", seven.reshape(1, 1, 8, 8))


if __name__ == "__main__":
    main()
