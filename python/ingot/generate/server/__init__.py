"""An HTTP server with OpenAI's API."""

import argparse
import contextlib
import ipaddress
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from ingot._errors import UserError
from ingot.generate._embedder import Embedder
from ingot.generate._model import LanguageModel, target_for
from ingot.generate.server._completions import Completions
from ingot.generate.server._embeddings import Embeddings
from ingot.generate.server._errors import ApiError
from ingot.generate.server._guard import Guard
from ingot.generate.server._metrics import Metrics
from ingot.generate.server._worker import Worker

_SECONDS_TO_FINISH = 5
# Clients keep a connection for 5 seconds, and mustn't find it closed as they use it again.
_SECONDS_TO_KEEP_CONNECTION = 75
_COMPLETION_ROUTES = ("/v1/chat/completions", "/v1/completions")
_EMBEDDING_ROUTE = "/v1/embeddings"


def _bind(host: str, port: int, key: str | None) -> socket.socket:
    if key is not None and not key.strip():
        raise UserError("the API key is empty")
    if not 0 <= port < 2**16:
        raise UserError(f"there is no port {port}")
    try:
        [(family, kind, protocol, _, address), *_] = socket.getaddrinfo(
            host.strip("[]"), port, type=socket.SOCK_STREAM
        )
        if key is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise UserError(f"others can reach {host}, so give --api-key or set INGOT_API_KEY")
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise UserError(f"the server can't listen on port {port} of {host!r}: {error}") from None
    return listener


def _refusal(message: str, *paths: str) -> list[Route]:
    async def refuse(_: Request) -> Response:
        raise ApiError(400, message, "model")

    return [Route(x, refuse, methods=["POST"]) for x in paths]


class Server:
    """It takes its port at once, so that a mistake shows early, and listens once it is ready."""

    def __init__(self, flags: argparse.Namespace) -> None:
        self._flags = flags
        self._listener = _bind(flags.host, flags.port, flags.api_key)
        path = Path(flags.model)
        own_name = path.absolute().name.removesuffix(".gguf") if path.exists() else flags.model
        self._name: str = flags.name or own_name.encode(errors="replace").decode()
        self._metrics = Metrics()

    def serve_completions(self, model: LanguageModel) -> None:
        list(model.generate([0], max_tokens=1))
        with contextlib.closing(Worker(model.engine)) as worker:
            self._metrics.watch(worker)
            api = Completions(model, worker, self._name, self._metrics)
            routes = [
                Route(path, answer, methods=["POST"])
                for path, answer in zip(_COMPLETION_ROUTES, (api.chat, api.complete), strict=True)
            ]
            self._serve(routes + _refusal("this model gives no embeddings", _EMBEDDING_ROUTE))

    def serve_embeddings(self) -> None:
        flags = self._flags
        with target_for(flags.device) as target:
            embedder = Embedder(flags.path, target, flags.quantize, flags.threads, flags.context)
        api = Embeddings(embedder, self._name, self._metrics)
        routes = [Route(_EMBEDDING_ROUTE, api.embed, methods=["POST"])]
        self._serve(routes + _refusal("this model gives only embeddings", *_COMPLETION_ROUTES))

    def _serve(self, own_routes: Sequence[Route]) -> None:
        card = {
            "id": self._name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "ingot",
        }
        routes = [
            *own_routes,
            Route("/v1/models", JSONResponse({"object": "list", "data": [card]}), methods=["GET"]),
            Route("/v1/models/{name:path}", JSONResponse(card), methods=["GET"]),
            Route("/health", JSONResponse({"status": "ok"}), methods=["GET"]),
            Route("/metrics", self._metrics.answer),
        ]
        host, port, *_ = self._listener.getsockname()
        guard = Guard(
            Router(routes, redirect_slashes=False),
            key=self._flags.api_key,
            local_name=self._flags.host if ipaddress.ip_address(host).is_loopback else None,
            places=self._flags.max_running + self._flags.max_queue,
            metrics=self._metrics,
        )
        config = uvicorn.Config(
            guard,
            lifespan="off",
            ws="none",
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_SECONDS_TO_KEEP_CONNECTION,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        try:
            self._listener.listen(config.backlog)
        except OSError as error:
            raise UserError(f"the server can't listen on port {port}: {error}") from None
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"
        print(f"Serving {self._name} at {address}", file=sys.stderr, flush=True)
        uvicorn.Server(config).run([self._listener])
