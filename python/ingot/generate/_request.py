"""What a request asks for, and how its tokens become pieces of text."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from ingot import _core
from ingot._errors import Error, UserError

if TYPE_CHECKING:
    from ingot.generate._vocabulary import Vocabulary

_LARGEST_INT32 = 2**31 - 1
# So many of the prompt's tokens tell whether the next starts with a space.
_TOKENS_OF_CONTEXT = 4


class Settings(TypedDict, total=False):
    # By default it goes on to an end token, or until the context is full.
    max_tokens: int | None
    # It ends before the first of these.
    stop: str | Sequence[str] | None
    ignore_end: bool
    # The default, 0, takes the likeliest token.
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None
    # Gives each token's log-probability, and those of so many of the likeliest.
    logprobs: int | None
    # The prompt's tokens come first.
    echo: bool


class Piece(NamedTuple):
    """One token, and the text that is certain with it, which may be none yet."""

    text: str
    token: int
    is_of_prompt: bool
    logprob: float | None
    likeliest: list[tuple[int, float]]
    # The last has "stop" or "length".
    finish: str | None


def check_unicode(text: str) -> None:
    if found := re.search("[\ud800-\udfff]", text):
        raise UserError(f"the text is not UTF-8, at its character {found.start() + 1}")


def _as_int32(x: int) -> int:
    """The engine's own checks then refuse what was out of range."""
    return max(-_LARGEST_INT32, min(operator.index(x), _LARGEST_INT32))


class Request:
    """Holds text back while it is half a character, or may be the start of a stop string."""

    def __init__(
        self, vocabulary: "Vocabulary", prompt: Sequence[int], settings: Settings, is_reply: bool
    ) -> None:
        if unknown := settings.keys() - Settings.__annotations__:
            raise TypeError(f"there is no setting '{min(unknown)}'")
        given: dict[str, Any] = {k: x for k, x in settings.items() if x is not None}
        sampling = _core.generate.Sampling(
            logit_bias={_as_int32(k): x for k, x in given.get("logit_bias", {}).items()},
            top_k=_as_int32(given.get("top_k", 0)),
            seed=given["seed"] % 2**64 if "seed" in given else None,
            **{x: given.get(x, 1) for x in ("top_p", "repetition_penalty")},
            **{
                x: given.get(x, 0)
                for x in ("temperature", "min_p", "presence_penalty", "frequency_penalty")
            },
        )
        self.prompt = [_as_int32(x) for x in prompt]
        self._end_tokens = set() if given.get("ignore_end") else vocabulary.end_tokens
        self.core = _core.generate.Request(
            self.prompt,
            _as_int32(given.get("max_tokens", _LARGEST_INT32)),
            list(self._end_tokens),
            sampling,
            _as_int32(given["logprobs"]) if "logprobs" in given else None,
            given.get("echo", False),
        )
        stop = given.get("stop", ())
        self._stops = [x for x in ([stop] if isinstance(stop, str) else stop) if x]
        self._decode = vocabulary.decode
        # The first of these have been given as text already.
        self._recent = [] if is_reply or given.get("echo") else self.prompt[-_TOKENS_OF_CONTEXT:]
        self._given = len(self._recent)
        self._held = ""
        self.generated_tokens = 0
        self.reused_tokens = 0
        self.is_finished = False

    def _new_text(self, is_last: bool) -> str:
        known, text = self._decode(self._recent[: self._given]), self._decode(self._recent)
        if len(text) <= len(known) or (text.endswith("\ufffd") and not is_last):
            return ""
        del self._recent[: self._given]
        self._given = len(self._recent)
        return text[len(known) :]

    def _certain_end(self, text: str) -> int:
        for i in range(max(len(text) - max(map(len, self._stops), default=0), 0), len(text)):
            if any(x.startswith(text[i:]) for x in self._stops):
                return i
        return len(text)

    def take(self, event: Any) -> Piece:
        """For each of the engine's events, until one finishes it."""
        finish = event.finish or None
        if finish == "error":
            raise Error("the model gave logits that are not finite, so its weights may be damaged")
        self.reused_tokens = event.reused_tokens
        self.generated_tokens += not event.is_of_prompt
        if finish != "stop":
            self._recent.append(event.token)
        text = self._held + self._new_text(is_last=finish is not None)
        end = len(text)
        if not event.is_of_prompt:
            if stops := [i for x in self._stops if (i := text.find(x)) >= 0]:
                end, finish = min(stops), "stop"
            elif finish is None:
                end = self._certain_end(text)
        self._held, self.is_finished = text[end:], finish is not None
        return Piece(
            text[:end], event.token, event.is_of_prompt, event.logprob, event.likeliest, finish
        )
