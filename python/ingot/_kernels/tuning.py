"""Searches the requests that a kernel takes, by timing them."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import numbers
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ingot import _core
from ingot._errors import UserError
from ingot._kernels.requests import Request

if TYPE_CHECKING:
    from ingot._kernels.kernel import Kernel
    from ingot._kernels.values import Json

# Smaller gains are taken for noise.
_LEAST_GAIN = 0.03
# One that takes this many times as long gets no further laps.
_HOPELESS = 1.5
_FEWEST_LAPS = 5
# Threads that have fallen asleep slow down the first calls in a row.
_CALLS_IN_LAP = 3
_RACE_SECONDS = 0.05
_TILES = (8, 256), (32, 32), (32, 1024)
# The rows that one step computes, and the vectors in each.
_BLOCKS = (4, 2), (8, 2), (16, 1), (12, 2), (6, 4), (2, 1)
_MOST_IN_SHORT_LOOP = 16

Requests = tuple[Request, ...]
Compile = Callable[["Kernel"], _core.Function]


@dataclass(frozen=True)
class _Nest:
    """Loops of which each but the last holds one other."""

    position: tuple[int, ...]
    names: tuple[str, ...]
    # The counts of all the kernel's loops that always have a small one.
    short: Mapping[str, int]

    def ask(self, kind: str, *names: str, **amounts: int) -> Request:
        return Request(kind, self.position, names or tuple(amounts), tuple(amounts.values()))

    @property
    def long(self) -> list[str]:
        return [x for x in self.names if x not in self.short]

    def unroll_short(self) -> Requests:
        return (Request("unroll", (), tuple(self.short), tuple(self.short.values())),) * bool(
            self.short
        )

    def orders(self) -> Iterator[Requests]:
        for a, b in reversed(list(itertools.combinations(self.names, 2))):
            yield (self.ask("reorder", b, a),)

    def tiles(self) -> Iterator[Requests]:
        for (a, b), (rows, vectors) in itertools.product(itertools.pairwise(self.long), _BLOCKS):
            yield (
                self.ask("tile", **{a: rows}),
                self.ask("reorder", b, a),
                self.ask("vectorize", b),
                self.ask("unroll", **{a: rows, b: vectors}),
                *self.unroll_short(),
            )
        for (a, b), (rows, columns) in itertools.product(itertools.pairwise(self.long), _TILES):
            yield (self.ask("tile", **{a: rows, b: columns}),)

    def threads(self) -> Iterator[Requests]:
        for name in self.long[:2]:
            yield (self.ask("parallel", name),)

    def vectors(self) -> Iterator[Requests]:
        for name in reversed(self.long):
            yield (self.ask("vectorize", name),)

    def copies(self) -> Iterator[Requests]:
        yield self.unroll_short()
        for name, count in itertools.product(self.long[-2:], (2, 8)):
            yield (self.ask("unroll", **{name: count}),)


def _loops_in(block: Sequence[Json]) -> Iterator[Json]:
    for statement in block:
        if statement["kind"] in {"for", "parallel", "while"}:
            yield statement
        else:
            yield from _loops_in([*statement.get("body", ()), *statement.get("otherwise", ())])


def _all_loops_in(block: Sequence[Json]) -> Iterator[Json]:
    for loop in _loops_in(block):
        yield loop
        yield from _all_loops_in(loop["body"])


def _short_loops_in(block: Sequence[Json]) -> dict[str, int]:
    counts: dict[str, float] = {}
    for loop in _all_loops_in(block):
        name, count = loop.get("name", ""), loop["expressions"][0].get("bits", math.inf)
        counts[name] = max(counts.get(name, 1), count)
    return {name: int(x) for name, x in counts.items() if name and x <= _MOST_IN_SHORT_LOOP}


def _nests_in(
    block: Sequence[Json], short: Mapping[str, int], outer: tuple[int, ...] = ()
) -> Iterator[_Nest]:
    for number, loop in enumerate(_loops_in(block)):
        chain = [loop]
        while len(inner := list(_loops_in(chain[-1]["body"]))) == 1:
            chain += inner
        names = dict.fromkeys(x["name"] for x in chain if x.get("name"))
        yield _Nest((*outer, number), tuple(names), short)
        yield from _nests_in(chain[-1]["body"], short, (*outer, number, *[0] * (len(chain) - 1)))


def _loads(tree: Any, buffer: int) -> bool:
    if isinstance(tree, dict):
        is_load = tree.get("kind") == "load" and tree["number"] == buffer
        return is_load or _loads(list(tree.values()), buffer)
    return isinstance(tree, list) and any(_loads(x, buffer) for x in tree)


def _copy(x: Any) -> Any:
    return x.detach().clone() if hasattr(x, "detach") else np.array(x, order="C")


class _Search:
    """Each nest has a choice for each topic. It changes one at a time, and keeps what gains."""

    # In the order in which their requests are made.
    topics = _Nest.orders, _Nest.threads, _Nest.tiles, _Nest.vectors, _Nest.copies
    by_promise = _Nest.threads, _Nest.tiles, _Nest.orders, _Nest.vectors, _Nest.copies

    def __init__(
        self, kernel: Kernel, compile: Compile, arguments: Sequence[Any], seconds: float
    ) -> None:
        self.deadline = time.perf_counter() + seconds
        self.kernel, self.compile = kernel, compile
        definition = json.loads(kernel.definition)
        self.nests = list(_nests_in(definition["body"], _short_loops_in(definition["body"])))
        self.local_buffers = [x["name"] for x in definition["buffers"][len(arguments) :]]
        buffers = definition["buffers"][: len(arguments)]
        written = {i: x for i, x in enumerate(arguments) if buffers[i]["is_written"]}
        self.first = {i: _copy(x) for i, x in written.items() if _loads(definition["body"], i)}
        self.arguments = [_copy(x) if i in written else x for i, x in enumerate(arguments)]
        self.functions = {kernel.definition: compile(kernel)}

    def run(self) -> Kernel:
        self.time(
            self.functions[self.kernel.definition]
        )  # Arguments that don't fit are an error at once.
        end, best = self.deadline, self.kernel
        starts = [x for x in (self.inlined(), self.kernel) if x is not None]
        for position, start in enumerate(starts):
            now = time.perf_counter()
            self.deadline = now + (end - now) / (len(starts) - position)
            for found in self.asking(start, [Request("fuse", ())]), self.as_loops(start):
                if found is not None and self.beats(found, best):
                    best = found
        # Among many trials, one may have won by luck.
        return best if self.beats(best, self.kernel) else self.kernel

    def inlined(self) -> Kernel | None:
        """It may only gain together with other requests, so it gets a search of its own."""
        kernel = self.kernel
        for name in self.local_buffers:
            with contextlib.suppress(UserError):
                kernel = kernel.nest().inline(name)
        return None if kernel is self.kernel else kernel

    def as_loops(self, start: Kernel) -> Kernel | None:
        chosen: dict[tuple[int, int], Requests] = {}
        best = self.asking(start, [Request("in_order", ())])
        while best is not None:
            before = best
            for topic, (number, nest) in itertools.product(self.by_promise, enumerate(self.nests)):
                for choice in topic(nest):
                    trial = {**chosen, (number, self.topics.index(topic)): choice}
                    requests = dict.fromkeys(x for key in sorted(trial) for x in trial[key])
                    found = self.asking(start, [Request("in_order", ()), *requests])
                    if found is not None and self.beats(found, best):
                        best, chosen = found, trial
            if best is before:
                break
        return best

    def asking(self, start: Kernel, requests: Sequence[Request]) -> Kernel | None:
        """Nothing if that is refused, has been tried, or comes too late."""
        if time.perf_counter() >= self.deadline:
            return None
        try:
            kernel = start._changed([*start._requests, *requests], ())
            if kernel.definition in self.functions:
                return None
            self.functions[kernel.definition] = self.compile(kernel)
        except UserError:
            return None
        return kernel

    def lap(self, kernel: Kernel) -> float:
        return min(self.time(self.functions[kernel.definition]) for _ in range(_CALLS_IN_LAP))

    def time(self, function: _core.Function) -> float:
        for i, contents in self.first.items():
            self.arguments[i][...] = contents
        start = time.perf_counter()
        function(*self.arguments)
        return time.perf_counter() - start

    def beats(self, challenger: Kernel, holder: Kernel) -> bool:
        """They take turns, so that a drift in the machine's speed hits both alike."""
        if challenger is holder:
            return False
        ours: list[float] = []
        theirs: list[float] = []
        start = time.perf_counter()
        while len(ours) < _FEWEST_LAPS or time.perf_counter() < start + _RACE_SECONDS:
            ours.append(self.lap(challenger))
            theirs.append(self.lap(holder))
            if min(ours) > _HOPELESS * min(theirs):
                return False
            if min(theirs) > _HOPELESS * max(ours) and len(ours) >= 3:
                return True
        return all(x(ours) < (1 - _LEAST_GAIN) * x(theirs) for x in (min, statistics.median))


def tuned(kernel: Kernel, compile: Compile, arguments: Sequence[Any], seconds: float) -> Kernel:
    """The fastest that it finds on these arguments, which it leaves as they are."""
    return _Search(kernel, compile, arguments, seconds).run() if seconds else kernel


def checked_seconds(seconds: Any) -> float:
    if not (isinstance(seconds, numbers.Real) and 0 <= float(seconds) < math.inf):
        raise UserError(f"the time to tune for is {seconds!r}, but must be 0 or more seconds")
    return float(seconds)


def made_up_arguments(
    kernel: Kernel, function: _core.Function, shapes: Mapping[str, Any]
) -> list[Any]:
    """Integers are 1, which is valid as an index and as a divisor."""
    sizes: dict[Any, int] = {}
    for x in function.inputs:
        given = shapes.get(x.name, ())
        if not isinstance(given, Iterable) or not all(
            isinstance(size, numbers.Integral) and int(size) >= 0 for size in given
        ):
            raise UserError(f"to tune, the shape of '{x.name}' must be numbers, and not {given!r}")
        sizes |= {a: b for a, b in zip(x.shape, given, strict=False) if isinstance(a, str)}
    arguments = []
    for x in function.inputs:
        shape = shapes.get(x.name, [sizes.get(size, size) for size in x.shape])
        if any(isinstance(size, str) for size in shape):
            raise UserError(
                f"to tune '{kernel.name}', give the shape of '{x.name}' in `input_shapes`"
            )
        parameter = kernel._signature.parameters[x.name]
        if parameter.default is not parameter.empty:
            arguments.append(parameter.default)
        elif np.dtype(x.dtype).kind in "iub":
            arguments.append(np.ones(shape, x.dtype))
        else:
            arguments.append(np.asarray(np.random.default_rng(0).random(shape), x.dtype))
    return arguments


def tuned_for_build(
    kernels: Sequence[Kernel], compile: Compile, shapes: Mapping[str, Any], seconds: float
) -> list[Kernel]:
    """They share the time. A shape is for each argument of that name."""
    if unknown := shapes.keys() - {name for x in kernels for name in x._signature.parameters}:
        raise UserError(f"`input_shapes` names '{min(unknown)}', but no kernel has that argument")
    return [
        tuned(x, compile, made_up_arguments(x, compile(x), shapes), seconds / len(kernels))
        for x in kernels
    ]
