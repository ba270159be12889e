"""What Prometheus can ask for."""

from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from starlette.requests import Request
from starlette.responses import Response

from ingot.generate.server._worker import Worker

_GAUGES = {
    "running": ("requests_running", "Requests in the batch."),
    "waiting": ("requests_waiting", "Requests in the queue."),
    "cache_in_use": ("kv_cache_used_tokens", "The part of the KV cache that requests hold."),
    "cache_capacity": ("kv_cache_capacity_tokens", "The size of the KV cache."),
}
_COUNTERS = {
    "steps": "Runs of the model.",
    "prompt_tokens": "Tokens of prompts.",
    "reused_tokens": "Tokens of prompts that were in the KV cache already.",
    "generated_tokens": "Tokens that the model has written.",
    "guessed_tokens": "Tokens that speculation has guessed.",
    "accepted_guesses": "Guesses that were right.",
    "preemptions": "Requests that gave up their part of a full KV cache.",
}


class _EngineCollector:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def collect(self) -> list[prometheus.Metric]:
        now = self._worker.statistics
        return [
            *(
                GaugeMetricFamily(f"ingot_{x}", why, getattr(now, k))
                for k, (x, why) in _GAUGES.items()
            ),
            *(
                CounterMetricFamily(f"ingot_{k}", why, getattr(now, k))
                for k, why in _COUNTERS.items()
            ),
        ]


class Metrics:
    def __init__(self) -> None:
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        own: dict[str, Any] = {"namespace": "ingot", "registry": self._registry}
        self.requests = prometheus.Counter(
            "requests", "Requests that have ended.", ["route", "status"], **own
        )
        self.embedded_tokens = prometheus.Counter(
            "embedded_tokens", "Tokens of the texts that were embedded.", **own
        )
        self.first_token = prometheus.Histogram(
            "first_token_seconds", "From a request to its first token.", **own
        )

    def watch(self, worker: Worker) -> None:
        self._registry.register(_EngineCollector(worker))

    async def answer(self, _: Request) -> Response:
        text = prometheus.generate_latest(self._registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)
