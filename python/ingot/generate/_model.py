import contextlib
import functools
import operator
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, cast

from ingot import _core
from ingot._device_names import on_device
from ingot._errors import UserError
from ingot._mesh import Mesh
from ingot.generate._request import Piece, Request, Settings, check_unicode
from ingot.generate._source import located

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ingot.generate._chat import ChatTemplate
    from ingot.generate._vocabulary import Vocabulary

CACHE_TYPES = ("float32", "float16", "bfloat16", "float8_e4m3fn")


class ModelOptions(TypedDict, total=False):
    # "int8" or "int4" stores the weights in about so many bits.
    quantize: str | None
    threads: int | None
    # "cpu", "cuda", "cuda:1", "opencl" or "auto".
    device: str
    # The most tokens of one request.
    context: int | None
    # The tokens that the KV cache holds for all requests together, and its type.
    cache_tokens: int | None
    cache_type: str | None
    # The KV cache takes all its memory at the start.
    reserve_cache: bool
    # So many requests run at once.
    max_running: int
    # Guesses the next tokens from earlier text. That changes no result.
    speculate: bool
    # The first of these processes takes the requests, and the others call `follow`.
    mesh: Mesh | None
    # Called with the name of each stage of a compile.
    on_stage: Callable[[str], object]


@contextlib.contextmanager
def target_for(device: str) -> Iterator[str]:
    """What is loaded meanwhile runs there. A missing device is refused before any compile."""
    with on_device(device) as kind:
        yield "host" if kind == "cpu" else kind


def _is_message(x: object) -> bool:
    has_keys = isinstance(x, Mapping) and x.keys() >= {"role", "content"}
    return has_keys and all(isinstance(y, str) for y in cast(Mapping[str, Any], x).values())


def _read_vocabulary(path: Path) -> "Vocabulary":
    from ingot.generate._vocabulary import Vocabulary

    return Vocabulary(path)


class LanguageModel:
    """A Hugging Face folder, a repository's name there, or a GGUF file. One thread uses it."""

    def __init__(self, model: str | os.PathLike[str], **options: Unpack[ModelOptions]) -> None:
        if unknown := options.keys() - ModelOptions.__annotations__:
            raise TypeError(f"there is no option '{min(unknown)}'")
        if (cache_type := options.get("cache_type")) not in (None, *CACHE_TYPES):
            raise UserError(f"the KV cache can hold {', '.join(CACHE_TYPES)}, not {cache_type!r}")
        with (
            target_for(options.get("device", "cpu")) as target,
            located(model) as path,
            ThreadPoolExecutor(1) as pool,
        ):
            vocabulary = pool.submit(_read_vocabulary, path)
            self.engine = _core.generate.Engine(
                path,
                target=target,
                quantize=options.get("quantize") or "",
                mesh=options.get("mesh") or Mesh(),
                threads=options.get("threads") or 0,
                context=options.get("context") or 0,
                cache_tokens=options.get("cache_tokens") or 0,
                cache_type=cache_type or "",
                reserves_cache=options.get("reserve_cache", False),
                most_running=options.get("max_running", 64),
                speculates=options.get("speculate", True),
                on_stage=options.get("on_stage", lambda _: None),
            )
            self.vocabulary = vocabulary.result()
        self.context: int = self.engine.context
        self._events: dict[int, list[Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Frees the model, and so ends `follow` in the other processes."""
        del self.engine

    @functools.cached_property
    def template(self) -> "ChatTemplate":
        from ingot.generate._chat import ChatTemplate

        return ChatTemplate(self.vocabulary)

    def encode(self, prompt: str | Sequence[int]) -> list[int]:
        if not isinstance(prompt, str):
            try:
                return [operator.index(x) for x in prompt]
            except TypeError:
                raise UserError("a prompt is one string, or a list of tokens") from None
        self.vocabulary.check_length(len(prompt), self.context)
        return self.vocabulary.encode(prompt)

    def encode_chat(
        self, messages: Sequence[Mapping[str, str]], variables: Mapping[str, Any] | None = None
    ) -> list[int]:
        """The prompt after which the model replies. `variables` are for its template."""
        if not messages or not all(map(_is_message, messages)):
            raise UserError('give a list of messages such as {"role": "user", "content": "Hello"}')
        texts = [x for message in messages for x in message.values()]
        for text in texts:
            check_unicode(text)
        self.vocabulary.check_length(sum(map(len, texts)), self.context)
        return self.template.encode(messages, variables or {})

    def prepare(self, tokens: Sequence[int], settings: Settings, is_reply: bool = False) -> Request:
        """A request that the engine will take. Any thread may call it."""
        request = Request(self.vocabulary, tokens, settings, is_reply)
        self.engine.check(request.core)
        return request

    def generate(
        self, prompt: str | Sequence[int], **settings: Unpack[Settings]
    ) -> Generator[Piece, None, None]:
        """Continues a text as it is. Several that have been started share the engine's steps."""
        return self.run(self.prepare(self.encode(prompt), settings))

    def chat(
        self, messages: Sequence[Mapping[str, str]], **settings: Unpack[Settings]
    ) -> Generator[Piece, None, None]:
        """Replies to messages, each of which has a "role" and a "content"."""
        return self.run(self.prepare(self.encode_chat(messages), settings, is_reply=True))

    def run(self, request: Request) -> Generator[Piece, None, None]:
        number = self.engine.add(request.core)
        own = self._events[number] = []
        try:
            while not request.is_finished:
                while not own:
                    for event in self.engine.step():
                        self._events[event.request].append(event)
                yield request.take(own.pop(0))
        finally:
            del self._events[number]
            if hasattr(self, "engine"):
                self.engine.cancel(number)

    def logits(self, prompt: str | Sequence[int]) -> "NDArray[np.float32]":
        """A row for what follows each of the prompt's tokens."""
        rows: NDArray[np.float32] = self.engine.logits(self.encode(prompt))
        return rows

    def follow(self) -> None:
        """Takes part in the steps of the mesh's first process, until that frees its model."""
        self.engine.follow()
