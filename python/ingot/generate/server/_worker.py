"""The thread that runs the engine, for requests on the event loop."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any

from ingot.generate._request import Request

# It is called on the event loop with each event, or with the error that ends the request.
Listener = Callable[[Any], None]


def _deliver(mail: list[tuple[Listener, Any]]) -> None:
    for listener, event in mail:
        listener(event)


class Worker:
    def __init__(self, engine: Any) -> None:
        self.statistics = engine.statistics()
        self._engine = engine
        self._commands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._listeners: dict[int, Listener] = {}
        self._thread = threading.Thread(target=self._run, name="engine")
        self._thread.start()

    def start(self, request: Request, listener: Listener) -> Callable[[], None]:
        """Gives a function that cancels it, which does nothing once it has ended."""
        self._loop = asyncio.get_running_loop()
        number = -1

        def add() -> None:
            nonlocal number
            number = self._engine.add(request.core)
            self._listeners[number] = listener

        self._commands.put(add)
        return lambda: self._commands.put(lambda: self._cancel(number))

    def close(self) -> None:
        self._commands.put(None)
        self._thread.join()
        del self._engine

    def _cancel(self, number: int) -> None:
        if self._listeners.pop(number, None):
            self._engine.cancel(number)

    def _step(self) -> list[tuple[Listener, Any]]:
        try:
            events = self._engine.step()
        except Exception as error:
            mail = [(listener, error) for listener in self._listeners.values()]
            for number in list(self._listeners):
                self._cancel(number)
            return mail
        listeners = self._listeners
        return [(listeners.pop(x.request) if x.finish else listeners[x.request], x) for x in events]

    def _run(self) -> None:
        while True:
            while self._engine.is_idle() or not self._commands.empty():
                if (command := self._commands.get()) is None:
                    return
                command()
                self.statistics = self._engine.statistics()
            mail = self._step()
            self.statistics = self._engine.statistics()
            if mail:
                # The loop is closed once the server has stopped.
                with contextlib.suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(_deliver, mail)
