"""/v1/chat/completions and /v1/completions."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response, StreamingResponse

from ingot.generate._model import LanguageModel
from ingot.generate._request import Piece, Request, Settings
from ingot.generate.server._bodies import ChatBody, CompletionBody, Generation, each_text
from ingot.generate.server._choices import ChatChoice, Choice, TextChoice
from ingot.generate.server._errors import ApiError
from ingot.generate.server._guard import Visit, visit_of
from ingot.generate.server._metrics import Metrics
from ingot.generate.server._worker import Worker


def _settings(body: Generation, choice: int) -> Settings:
    return {
        "max_tokens": body.max_tokens,
        "stop": body.stop,
        "ignore_end": body.ignore_eos,
        "seed": None if body.seed is None else body.seed + choice,
        "temperature": body.temperature,
        "top_k": max(body.top_k, 0),
        "top_p": body.top_p,
        "min_p": body.min_p,
        "repetition_penalty": body.repetition_penalty,
        "presence_penalty": body.presence_penalty,
        "frequency_penalty": body.frequency_penalty,
        "logit_bias": {int(k): x for k, x in body.logit_bias.items()},
    }


def _usage(requests: Sequence[Request], choices_of_prompt: int) -> dict[str, Any]:
    firsts = requests[::choices_of_prompt]
    prompt = sum(len(x.prompt) for x in firsts)
    generated = sum(x.generated_tokens for x in requests)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": generated,
        "total_tokens": prompt + generated,
        "prompt_tokens_details": {"cached_tokens": sum(x.reused_tokens for x in firsts)},
    }


def _event(content: dict[str, Any]) -> str:
    return f"data: {json.dumps(content, separators=(',', ':'))}\n\n"


class Completions:
    def __init__(self, model: LanguageModel, worker: Worker, name: str, metrics: Metrics) -> None:
        self._model, self._worker, self._name, self._metrics = model, worker, name, metrics

    async def chat(self, http: HttpRequest) -> Response:
        visit, model = visit_of(http), self._model
        body = await asyncio.to_thread(ChatBody.model_validate_json, visit.body)
        if body.top_logprobs and not body.logprobs:
            raise ApiError(400, "top_logprobs needs logprobs to be true", "top_logprobs")
        body.max_tokens = body.max_completion_tokens or body.max_tokens
        own: Settings = {"logprobs": body.top_logprobs if body.logprobs else None}
        visit.hold_places(body.n)

        def prepare() -> list[Request]:
            messages = [x.for_template() for x in body.messages]
            tokens = model.encode_chat(messages, body.chat_template_kwargs)
            return [model.prepare(tokens, _settings(body, i) | own, True) for i in range(body.n)]

        return await self._answer(visit, body, prepare, ChatChoice, body.logprobs)

    async def complete(self, http: HttpRequest) -> Response:
        visit, model = visit_of(http), self._model
        body = await asyncio.to_thread(CompletionBody.model_validate_json, visit.body)
        if not (prompts := each_text(body.prompt)):
            raise ApiError(400, "the prompt is empty", "prompt")
        own: Settings = {"logprobs": body.logprobs, "echo": body.echo}
        visit.hold_places(body.n * len(prompts))

        def prepare() -> list[Request]:
            return [
                model.prepare(tokens, _settings(body, i) | own)
                for tokens in map(model.encode, prompts)
                for i in range(body.n)
            ]

        return await self._answer(visit, body, prepare, TextChoice, body.logprobs is not None)

    async def _pieces(
        self, visit: Visit, requests: Sequence[Request]
    ) -> AsyncIterator[tuple[int, Piece]]:
        """Those of all the requests, as they come."""
        start: float | None = time.perf_counter()
        events: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
        cancels = []
        for i, request in enumerate(requests):
            cancels.append(self._worker.start(request, lambda x, i=i: events.put_nowait((i, x))))  # type: ignore[misc]
            visit.cleanup.callback(cancels[i])
        while not all(x.is_finished for x in requests):
            i, event = await events.get()
            if isinstance(event, Exception):
                raise ApiError(500, f"the model failed: {event}")
            if start is not None:
                self._metrics.first_token.observe(time.perf_counter() - start)
                start = None
            if not requests[i].is_finished:
                piece = requests[i].take(event)
                if piece.finish:
                    cancels[i]()
                yield i, piece

    async def _answer(
        self,
        visit: Visit,
        body: Generation,
        prepare: Callable[[], list[Request]],
        kind: type[Choice],
        has_logprobs: bool,
    ) -> Response:
        requests = await asyncio.to_thread(prepare)
        choices = [kind(i, self._model.vocabulary, has_logprobs) for i in range(len(requests))]
        pieces = self._pieces(visit, requests)
        head = {
            "id": f"{kind.prefix}-{uuid.uuid4().hex}",
            "object": kind.chunk_name if body.stream else kind.name,
            "created": int(time.time()),
            "model": self._name,
        }
        if not body.stream:
            async for i, piece in pieces:
                choices[i].add(piece)
            whole = [x.whole() for x in choices]
            return JSONResponse(head | {"choices": whole, "usage": _usage(requests, body.n)})

        async def stream() -> AsyncIterator[str]:
            try:
                async for i, piece in pieces:
                    choices[i].add(piece)
                    if piece.text or piece.finish:
                        yield _event(head | {"choices": [choices[i].chunk()]})
            except Exception as error:
                yield _event(ApiError.of(error).body())
                return
            if body.stream_options.include_usage:
                yield _event(head | {"choices": [], "usage": _usage(requests, body.n)})
            yield "data: [DONE]\n\n"

        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(stream(), headers=headers, media_type="text/event-stream")
