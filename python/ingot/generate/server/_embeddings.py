"""/v1/embeddings. The texts of all requests that wait are batched together, by their length."""

import asyncio
import base64
import collections
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from ingot.generate._embedder import Embedder, Vector, batches_by_length
from ingot.generate.server._bodies import EmbeddingBody, each_text
from ingot.generate.server._errors import ApiError
from ingot.generate.server._guard import visit_of
from ingot.generate.server._metrics import Metrics

# As OpenAI takes.
_MOST_TEXTS = 2048
# A round sorts so many, and takes them from the requests in turn, so a large one blocks no other.
_TOKENS_IN_ROUND = 16384


class _Text(NamedTuple):
    tokens: list[int]
    vector: asyncio.Future[Vector]


class Embeddings:
    def __init__(self, embedder: Embedder, name: str, metrics: Metrics) -> None:
        self._embedder, self._name, self._metrics = embedder, name, metrics
        self._requests: collections.deque[list[_Text]] = collections.deque()
        self._worker: asyncio.Task[None] | None = None

    async def embed(self, http: Request) -> Response:
        body = await asyncio.to_thread(EmbeddingBody.model_validate_json, visit_of(http).body)
        given = each_text(body.input)
        if not 0 < len(given) <= _MOST_TEXTS:
            raise ApiError(400, f"the input must have from 1 to {_MOST_TEXTS} texts", "input")
        if body.dimensions not in (None, self._embedder.size):
            raise ApiError(400, f"the model has {self._embedder.size} dimensions", "dimensions")
        encoded = await asyncio.to_thread(self._embedder.encode, given)
        texts = [_Text(x, asyncio.get_running_loop().create_future()) for x in encoded]
        self._requests.append(sorted(texts, key=lambda x: len(x.tokens)))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        vectors = await asyncio.gather(*(x.vector for x in texts))

        is_packed = body.encoding_format == "base64"
        data = [
            {
                "object": "embedding",
                "index": i,
                "embedding": base64.b64encode(x.tobytes()).decode() if is_packed else x.tolist(),
            }
            for i, x in enumerate(vectors)
        ]
        tokens = sum(map(len, encoded))
        self._metrics.embedded_tokens.inc(tokens)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return JSONResponse({"object": "list", "data": data, "model": self._name, "usage": usage})

    def _next_round(self) -> list[_Text]:
        """A text whose client has left is dropped."""
        texts, tokens = [], 0
        while self._requests and tokens < _TOKENS_IN_ROUND:
            request = self._requests.popleft()
            if not (text := request.pop()).vector.done():
                texts.append(text)
                tokens += len(text.tokens)
            if request:
                self._requests.append(request)
        return texts

    def _embed_round(self, texts: list[_Text]) -> dict[int, Vector]:
        vectors: dict[int, Vector] = {}
        for batch in batches_by_length([len(x.tokens) for x in texts]):
            vectors |= zip(
                batch, self._embedder.embed([texts[i].tokens for i in batch]), strict=True
            )
        return vectors

    async def _work(self) -> None:
        while texts := self._next_round():
            try:
                vectors = await asyncio.to_thread(self._embed_round, texts)
            except Exception as error:
                vectors, failure = {}, ApiError(500, f"the model failed: {error}")
            for i, text in enumerate(texts):
                if not text.vector.done():
                    text.vector.set_result(vectors[i]) if vectors else text.vector.set_exception(
                        failure
                    )
