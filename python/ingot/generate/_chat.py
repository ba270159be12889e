"""From messages to tokens, through a model's chat template."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from ingot._errors import UserError
from ingot.generate._vocabulary import Vocabulary


class _GenerationTag(jinja2.ext.Extension):
    """Some templates mark the assistant's words with it, for training."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    """The template comes with the model, so it runs in a sandbox."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        if not isinstance(vocabulary.chat_template, str):
            raise UserError("the model has no chat template, so it can only continue a text")
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[jinja2.ext.loopcontrols, _GenerationTag],
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals["raise_exception"] = _refuse
        sandbox.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
        try:
            self._template = sandbox.from_string(vocabulary.chat_template)
        except jinja2.TemplateError as error:
            raise UserError(f"the model's chat template is damaged: {error}") from None
        self._vocabulary = vocabulary
        longest_first = sorted(vocabulary.special_tokens, key=len, reverse=True)
        either = "|".join(map(re.escape, longest_first)) or "(?!)"
        self._special = re.compile(f"({either})")
        self._start_of_special = re.compile(f"(?={either})(.)", re.DOTALL)

    def encode(
        self, messages: Sequence[Mapping[str, str]], variables: Mapping[str, Any]
    ) -> list[int]:
        """Only the template writes special tokens. Where a message spells one, that stays text."""
        vocabulary = self._vocabulary
        if taken := variables.keys() & {
            "messages",
            "add_generation_prompt",
            "tools",
            *vocabulary.named_tokens,
        }:
            raise UserError(f"the chat template's {min(taken)} can't be set")
        mark = secrets.token_hex(16)
        marked = [
            {key: self._start_of_special.sub(rf"\g<1>{mark}", text) for key, text in x.items()}
            for x in messages
        ]
        try:
            text = self._template.render(
                {**variables, **vocabulary.named_tokens},
                messages=marked,
                add_generation_prompt=True,
                tools=None,
            )
        except Exception as error:
            raise UserError(f"the model's chat template refuses the messages: {error}") from None

        parts = self._special.split(text)
        wanted = [vocabulary.special_tokens[x] for x in parts[1::2]]
        tokens = vocabulary.encode(text.replace(mark, ""), adds_first=False)
        specials = set(vocabulary.special_tokens.values())
        if [x for x in tokens if x in specials] == wanted:
            return tokens
        tokens = []
        for i, part in enumerate(parts[::2]):
            tokens += vocabulary.encode(part.replace(mark, ""), adds_first=False, is_literal=True)
            tokens += wanted[i : i + 1]
        return tokens
