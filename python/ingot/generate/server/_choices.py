"""One of a request's answers, as each of the two routes writes it."""

import abc
from typing import Any, ClassVar

from ingot.generate._request import Piece
from ingot.generate._vocabulary import Vocabulary

# JSON has no infinity.
_LEAST_LOGPROB = -9999.0


class Choice(abc.ABC):
    prefix: ClassVar[str]
    name: ClassVar[str]
    chunk_name: ClassVar[str]

    def __init__(self, index: int, vocabulary: Vocabulary, has_logprobs: bool) -> None:
        self._index, self._vocabulary, self._has_logprobs = index, vocabulary, has_logprobs
        self._pieces: list[Piece] = []
        self._sent_characters = 0
        self._has_started = False

    def add(self, piece: Piece) -> None:
        self._pieces.append(piece)

    def whole(self) -> dict[str, Any]:
        return self._take(is_chunk=False)

    def chunk(self) -> dict[str, Any]:
        """What has been added since the last."""
        return self._take(is_chunk=True)

    def _take(self, is_chunk: bool) -> dict[str, Any]:
        text = "".join(x.text for x in self._pieces)
        choice = {
            "index": self._index,
            **self._content(text, is_chunk),
            "logprobs": self._logprobs() if self._has_logprobs else None,
            "finish_reason": self._pieces[-1].finish,
        }
        self._pieces, self._has_started = [], True
        self._sent_characters += len(text)
        return choice

    def _spelling(self, token: int) -> str:
        return self._vocabulary.bytes_of(token).decode(errors="backslashreplace")

    @abc.abstractmethod
    def _content(self, text: str, is_chunk: bool) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _logprobs(self) -> dict[str, Any]: ...


class ChatChoice(Choice):
    prefix, name, chunk_name = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def _content(self, text: str, is_chunk: bool) -> dict[str, Any]:
        role = {} if self._has_started else {"role": "assistant"}
        return {"delta" if is_chunk else "message": role | {"content": text}}

    def _logprobs(self) -> dict[str, Any]:
        def entry(token: int, logprob: float | None) -> dict[str, Any]:
            return {
                "token": self._spelling(token),
                "logprob": max(logprob or 0, _LEAST_LOGPROB),
                "bytes": list(self._vocabulary.bytes_of(token)),
            }

        return {
            "content": [
                entry(x.token, x.logprob) | {"top_logprobs": [entry(*y) for y in x.likeliest]}
                for x in self._pieces
            ]
        }


class TextChoice(Choice):
    prefix, name, chunk_name = "cmpl", "text_completion", "text_completion"

    def _content(self, text: str, is_chunk: bool) -> dict[str, Any]:
        return {"text": text}

    def _logprobs(self) -> dict[str, Any]:
        offsets = [self._sent_characters]
        for piece in self._pieces[:-1]:
            offsets.append(offsets[-1] + len(piece.text))
        return {
            "tokens": [self._spelling(x.token) for x in self._pieces],
            "token_logprobs": [x.logprob and max(x.logprob, _LEAST_LOGPROB) for x in self._pieces],
            "top_logprobs": [
                None
                if x.logprob is None
                else {self._spelling(k): max(y, _LEAST_LOGPROB) for k, y in x.likeliest}
                for x in self._pieces
            ],
            "text_offset": offsets,
        }
