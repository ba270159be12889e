"""The wide table: architectures that differ from one another, each with the input it is timed on.

They have seeded weights and fixed sizes. `export_architectures.py` builds them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Architecture:
    title: str
    shape: tuple[int, ...]
    takes_tokens: bool = False

    def example(self, seed: int = 0) -> NDArray[np.generic]:
        random = np.random.default_rng(seed)
        if self.takes_tokens:
            return random.integers(1000, size=self.shape)
        return random.standard_normal(self.shape, dtype=np.float32)


ARCHITECTURES = {
    "deeplabv3": Architecture("DeepLabV3", (1, 3, 320, 320)),
    "segformer": Architecture("SegFormer-B0", (1, 3, 384, 384)),
    "mc3": Architecture("MC3-18", (1, 3, 8, 56, 56)),
    "conformer": Architecture("Conformer", (1, 200, 160)),
    "modernbert": Architecture("ModernBERT", (1, 512), takes_tokens=True),
    "regnet": Architecture("RegNetY-1.6GF", (1, 3, 224, 224)),
    "t5": Architecture("T5-small's encoder", (1, 128), takes_tokens=True),
    "wav2vec2": Architecture("wav2vec 2.0", (1, 32000)),
    "efficientnet": Architecture("EfficientNet-B0", (1, 3, 224, 224)),
    "swin": Architecture("Swin-T", (1, 3, 224, 224)),
    "convnext": Architecture("ConvNeXt-T", (1, 3, 224, 224)),
    "hifigan": Architecture("HiFi-GAN", (1, 50, 80)),
}
