"""The commands `generate` and `chat`."""

import argparse
import contextlib
import json
import re
import sys
import time
from collections.abc import Callable, Iterator

from ingot._errors import UserError
from ingot.generate._model import LanguageModel
from ingot.generate._request import Settings


@contextlib.contextmanager
def compile_progress() -> Iterator[Callable[[str], None]]:
    """Shows the stages of a compile, if there is one."""
    stages: list[str] = []

    def show(stage: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[KCompiling the model: {stage}", end="", file=sys.stderr, flush=True)
        elif not stages:
            print("Compiling the model", file=sys.stderr, flush=True)
        stages.append(stage)

    try:
        yield show
    finally:
        if stages and sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _show(text: str) -> None:
    """A model's words don't get to steer the terminal."""
    if sys.stdout.isatty():
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)
    print(text, end="", flush=True)


def _settings(flags: argparse.Namespace) -> Settings:
    given = {k: x for k, x in vars(flags).items() if k in Settings.__annotations__}
    return given  # type: ignore[return-value]


def generate(model: LanguageModel, flags: argparse.Namespace) -> None:
    prompt = model.encode(sys.stdin.read() if flags.prompt == "-" else flags.prompt)
    times, pieces = [time.perf_counter()], []
    for piece in model.generate(prompt, **_settings(flags)):
        times.append(time.perf_counter())
        pieces.append(piece)
        if not flags.json:
            _show(piece.text)
    if not flags.json:
        print()
        return
    report = {
        "text": "".join(x.text for x in pieces),
        "tokens": [x.token for x in pieces],
        "finish_reason": pieces[-1].finish,
        "prompt_tokens": len(prompt),
        "prompt_tokens_per_s": len(prompt) / (times[1] - times[0]),
        "decode_tokens_per_s": (len(pieces) - 1) / (times[-1] - times[1]) if pieces[1:] else 0,
    }
    print(json.dumps(report))


def _fit(model: LanguageModel, messages: list[dict[str, str]], room: int) -> None:
    """Forgets the oldest turns until the reply has room."""
    first = int(messages[0]["role"] == "system")
    count = len(messages)
    while len(messages) - first > 1 and len(model.encode_chat(messages)) + room > model.context:
        del messages[first : first + 2]
    if len(messages) < count and len(model.encode_chat(messages)) < model.context:
        print("(The context is full, so the oldest turns are forgotten.)", file=sys.stderr)


def chat(model: LanguageModel, flags: argparse.Namespace) -> None:
    start = [{"role": "system", "content": flags.system}] if flags.system else []
    model.encode_chat([*start, {"role": "user", "content": ""}])
    is_typed = sys.stdin.isatty()
    if is_typed:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401

        print("Ctrl-C stops a reply, /clear starts again, and /exit leaves.", file=sys.stderr)
    history = start
    while True:
        try:
            line = input("> " if is_typed else "")
        except EOFError:
            return
        if line.strip() == "/exit":
            return
        if line.strip() in ("", "/clear"):
            history = start if line.strip() else history
            continue
        messages, reply = [*history, {"role": "user", "content": line}], ""
        try:
            _fit(model, messages, min(flags.max_tokens or model.context, model.context // 4))
            with contextlib.closing(model.chat(messages, **_settings(flags))) as pieces:
                for piece in pieces:
                    reply += piece.text
                    _show(piece.text)
        except KeyboardInterrupt:
            if not is_typed:
                raise
        except UserError as error:
            if not is_typed:
                raise
            print(f"ingot: error: {error}", file=sys.stderr)
            continue
        print(flush=True)
        history = [*messages, {"role": "assistant", "content": reply}]
