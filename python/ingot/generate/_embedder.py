"""A sentence-transformers model, from its ONNX file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ingot
from ingot._errors import UserError
from ingot.generate._source import ONNX_FILES, read_json
from ingot.generate._vocabulary import read_tokenizer

Vector = NDArray[np.float32]

# As OpenAI's models take.
_DEFAULT_CONTEXT = 8192
# The temporaries of so many stay in the CPU's cache.
_TOKENS_IN_BATCH = 512
_SHARE_OF_PADDING = 0.04
# In the order in which several are joined.
_POOLINGS = {
    "cls": ("cls_token", lambda x: x[0]),
    "max": ("max_tokens", lambda x: x.max(0)),
    "mean": ("mean_tokens", lambda x: x.mean(0)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda x: x.sum(0) / len(x) ** 0.5),
    "weightedmean": (
        "weightedmean_tokens",
        lambda x: np.average(x, 0, np.arange(1, len(x) + 1, dtype=np.float32)),
    ),
    "lasttoken": ("lasttoken", lambda x: x[-1]),
}


def batches_by_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Positions of texts that are so nearly as long that padding them costs little."""
    batch: list[int] = []
    tokens = 0
    for i in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = (len(batch) + 1) * lengths[i]
        wasted = padded - tokens - lengths[i]
        if batch and (padded > _TOKENS_IN_BATCH or wasted > _SHARE_OF_PADDING * _TOKENS_IN_BATCH):
            yield batch
            batch, tokens = [], 0
        batch.append(i)
        tokens += lengths[i]
    if batch:
        yield batch


class Embedder:
    def __init__(
        self,
        folder: Path,
        target: str,
        quantize: str | None,
        threads: int | None,
        context: int | None,
    ) -> None:
        path = next((folder / x for x in ONNX_FILES if (folder / x).exists()), None)
        if path is None:
            raise UserError(
                f"{folder} has no {ONNX_FILES[0]}; write one by saving the model from "
                "SentenceTransformer(NAME, backend='onnx')"
            )
        self._tokenizer = read_tokenizer(folder)
        self.context = context or _DEFAULT_CONTEXT
        try:
            self._read_settings(folder)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"the settings in {folder} are damaged: {error!r}") from None
        self._module = ingot.build(path, target, quantize=quantize).load(threads or 0)
        self._inputs = self._module["main"].inputs
        for x in self._inputs:
            if x.name not in ("input_ids", "attention_mask", "token_type_ids", "position_ids"):
                raise UserError(f"{path} takes {x.name!r}, which a text doesn't give")
        self.size = len(self.embed(self.encode([""]))[0])

    def _read_settings(self, folder: Path) -> None:
        modules = read_json(folder / "modules.json", list)
        kinds = {x["type"].rpartition(".")[2]: x["path"] for x in modules}
        if unknown := kinds.keys() - {"Transformer", "Pooling", "Normalize"}:
            raise UserError(f"{folder} has the module {min(unknown)!r}, which is not supported")
        self._normalizes = "Normalize" in kinds or not modules
        pooling = read_json(folder / kinds.get("Pooling", "1_Pooling") / "config.json")
        named = pooling.get("pooling_mode") or []
        modes = [named] if isinstance(named, str) else list(named)
        modes = modes or [
            k for k, (key, _) in _POOLINGS.items() if pooling.get(f"pooling_mode_{key}")
        ]
        self._poolings: list[Any] = [_POOLINGS[x][1] for x in modes or ["mean"]]

        own = read_json(folder / "sentence_bert_config.json")
        self._lowers_case = own.get("do_lower_case", False)
        limits = [
            read_json(folder / "tokenizer_config.json").get("model_max_length"),
            read_json(folder / "config.json").get("max_position_embeddings"),
        ]
        self._longest = int(own.get("max_seq_length") or min([*filter(None, limits), self.context]))

    def _too_long(self) -> UserError:
        return UserError(f"the prompt has more tokens than the context of {self.context} holds")

    def encode(self, texts: Sequence[str | list[int]]) -> list[list[int]]:
        """It keeps as much of a text as sentence-transformers would."""
        words = [x.strip() for x in texts if isinstance(x, str)]
        if len(words) < len(texts):
            raise UserError("the input must be text, since this model has tokens of its own")
        if any(len(x) > 32 * self.context for x in words):
            raise self._too_long()
        words = [x.lower() for x in words] if self._lowers_case else words
        added = self._tokenizer.num_special_tokens_to_add(False)
        tokens = []
        for encoding in self._tokenizer.encode_batch_fast(words, add_special_tokens=False):
            if len(encoding) + added > self.context:
                raise self._too_long()
            encoding.truncate(self._longest - added)
            tokens.append(self._tokenizer.post_process(encoding).ids or [0])
        return tokens

    def embed(self, texts: Sequence[list[int]]) -> list[Vector]:
        """As one batch."""
        shape = len(texts), max(map(len, texts))
        given = {x.name: np.zeros(shape, x.dtype) for x in self._inputs}
        for row, tokens in enumerate(texts):
            columns = {"input_ids": tokens, "attention_mask": 1, "position_ids": range(len(tokens))}
            for name in columns.keys() & given.keys():
                given[name][row, : len(tokens)] = columns[name]
        outputs = self._module.run(given)
        states = next((x for x in outputs.values() if x.ndim == 3), None)
        if states is None:
            raise UserError("the ONNX model gives no vector for each token")
        vectors = []
        for own, tokens in zip(states.astype(np.float32, copy=False), texts, strict=True):
            vector = np.concatenate([pool(own[: len(tokens)]) for pool in self._poolings])
            vectors.append(
                vector / max(np.linalg.norm(vector), 1e-12) if self._normalizes else vector
            )
        return vectors
