"""Between text and tokens."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from ingot import _core
from ingot._errors import UserError
from ingot.generate._gguf_vocabulary import GgufVocabulary
from ingot.generate._request import check_unicode
from ingot.generate._source import read_json

# Byte-level vocabularies write these bytes as themselves, and the others as letters from U+0100 on.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF_LETTER = {chr(x): x for x in _VISIBLE} | {
    chr(256 + i): x for i, x in enumerate(x for x in range(256) if x not in _VISIBLE)
}


def read_tokenizer(folder: Path) -> Tokenizer:
    """It neither cuts nor pads a text, whatever its file says."""
    path = folder / "tokenizer.json"
    try:
        tokenizer = Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as error:
        raise UserError(f"{path} can't be read as a tokenizer: {error}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _chat_template(folder: Path, settings: dict[str, Any]) -> Any:
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text("utf-8-sig")
    given = (read_json(folder / "chat_template.json") | settings).get("chat_template")
    if isinstance(given, list):
        return next((x["template"] for x in given if x["name"] == "default"), None)
    return given


class Vocabulary:
    """A model's tokenizer, its special tokens and its chat template. Threads may share it."""

    tokenizer: Tokenizer
    # Such as "bos_token", for the template.
    named_tokens: dict[str, str]
    end_tokens: set[int]
    chat_template: str | None

    def __init__(self, path: Path) -> None:
        self._first_tokens: list[int] = []
        metadata = None if path.is_dir() else _core.generate.gguf_metadata(path)
        try:
            self._read_folder(path) if metadata is None else self._read_gguf(metadata)
        except UserError as error:
            raise (error if metadata is None else UserError(f"{path}: {error}")) from None
        except Exception as error:
            raise UserError(f"{path}: its tokenizer is damaged: {error!r}") from None
        added = self.tokenizer.get_added_tokens_decoder()
        self.special_tokens: dict[str, int] = {x.content: i for i, x in added.items() if x.special}

    def _read_gguf(self, metadata: dict[str, Any]) -> None:
        found = GgufVocabulary(metadata)
        self.tokenizer, self.chat_template = found.tokenizer, found.chat_template
        self.named_tokens, self.end_tokens = found.named_tokens, found.end_tokens
        self._first_tokens = found.first_tokens

    def _read_folder(self, folder: Path) -> None:
        self.tokenizer = read_tokenizer(folder)
        settings = read_json(folder / "special_tokens_map.json")
        settings |= read_json(folder / "tokenizer_config.json")
        self.chat_template = _chat_template(folder, settings)
        self.named_tokens = {
            name: x if isinstance(x, str) else x["content"]
            for name, x in settings.items()
            if name.endswith("_token") and isinstance(x, str | dict)
        }
        ends = [self.tokenizer.token_to_id(self.named_tokens.get("eos_token", ""))]
        for name in ("config.json", "generation_config.json"):
            given = read_json(folder / name).get("eos_token_id")
            ends += given if isinstance(given, list) else [given]
        self.end_tokens = {x for x in ends if isinstance(x, int) and 0 <= x < 2**31}

    @functools.cached_property
    def _longest_token(self) -> int:
        return max(map(len, self.tokenizer.get_vocab()))

    @functools.cached_property
    def _literal_tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer.to_str())
        tokenizer.encode_special_tokens = True
        return tokenizer

    def check_length(self, characters: int, context: int) -> None:
        """Refuses, without the work of splitting it, a text that can't possibly fit."""
        if characters > 8 * context and characters > self._longest_token * context:
            raise UserError(f"the prompt has more tokens than the context of {context} holds")

    def encode(self, text: str, *, adds_first: bool = True, is_literal: bool = False) -> list[int]:
        """`adds_first` starts it as the model's texts start. A literal one has no special token."""
        check_unicode(text)
        tokenizer = self._literal_tokenizer if is_literal else self.tokenizer
        # Only this form lets other threads run meanwhile.
        [encoding] = tokenizer.encode_batch_fast([text], add_special_tokens=adds_first)
        return [*(self._first_tokens if adds_first else []), *encoding.ids]

    def decode(self, tokens: Sequence[int]) -> str:
        """It leaves special tokens out."""
        text: str = self.tokenizer.decode(tokens)
        return text

    def bytes_of(self, token: int) -> bytes:
        """They may be only a part of a character."""
        piece = self.tokenizer.id_to_token(token) or ""
        text: str = self.tokenizer.decode([token], skip_special_tokens=False)
        if byte := re.fullmatch("<0x([0-9A-F]{2})>", piece):
            return bytes.fromhex(byte[1])
        if "\ufffd" in text and set(piece) <= _BYTE_OF_LETTER.keys():
            return bytes(_BYTE_OF_LETTER[x] for x in piece)
        return (piece.replace("▁", " ") if piece.startswith("▁") else text).encode()
