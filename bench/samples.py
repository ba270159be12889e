"""Real inputs, for calibration and for padded batches: photographs and paragraphs of text."""

import re
from pathlib import Path

import numpy as np
import skimage.data
import tokenizers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image

from bench.models import IMAGE_SHAPE, Tensors

# Those that scikit-image's package holds. No photograph is in both sets.
CALIBRATION_PHOTOGRAPHS = (
    "astronaut.png",
    "coffee.png",
    "motorcycle_left.png",
    "camera.png",
    "grass.png",
    "ihc.png",
)
OTHER_PHOTOGRAPHS = ("chelsea.png", "rocket.jpg", "coins.png", "brick.png")
LICENCES = Path("/usr/share/common-licenses")


def crops(
    names: tuple[str, ...], count: int, mean: tuple[float, ...], deviation: tuple[float, ...]
) -> NDArray[np.float32]:
    """Seeded squares of the photographs, normalised: [count, 3, 224, 224]."""
    random = np.random.default_rng(0)
    squares = []
    for i in range(count):
        photograph = Image.open(Path(skimage.data.data_dir) / names[i % len(names)]).convert("RGB")
        side = min(photograph.size) * random.uniform(0.5, 1)
        left, top = (random.uniform(0, size - side) for size in photograph.size)
        square = photograph.resize(IMAGE_SHAPE[1:], box=(left, top, left + side, top + side))
        squares.append(np.asarray(square))
    pixels = (np.stack(squares) / 255 - mean) / deviation
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)


def paragraphs() -> list[str]:
    """Those of Debian's licences, each once, in a seeded order."""
    texts = (path.read_text() for path in sorted(LICENCES.iterdir()))
    found = {" ".join(part.split()): None for text in texts for part in re.split(r"\n\s*\n", text)}
    kept = [paragraph for paragraph in found if len(paragraph.split()) >= 5]
    return [kept[i] for i in np.random.default_rng(0).permutation(len(kept))]


def tokens(texts: list[str], length: int) -> Tensors:
    """A BERT's inputs, cut or padded to that length."""
    path = hf_hub_download("google-bert/bert-base-uncased", "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(path)
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    encodings = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([x.ids for x in encodings]),
        "attention_mask": np.array([x.attention_mask for x in encodings]),
        "token_type_ids": np.array([x.type_ids for x in encodings]),
    }
