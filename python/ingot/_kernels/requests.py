"""What a user asks of a kernel's loops. src/kernels/transforms checks it and follows it."""

import functools
import inspect
import json
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self, TypeVar, cast

from ingot._errors import UserError

_MOST = 2**30
_Method = TypeVar("_Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Request:
    kind: str
    nest: tuple[int, ...]
    names: tuple[str, ...] = ()
    amounts: tuple[int, ...] = ()

    def __str__(self) -> str:
        given = [f"{name}={x}" for name, x in zip(self.names, self.amounts, strict=False)]
        quoted = [f'"{name}"' for name in self.names]
        return f"{self.kind}({', '.join(given or quoted)})"


def with_requests(definition: str, requests: Sequence[Request]) -> str:
    listed = [{**asdict(x), "text": str(x)} for x in requests]
    return json.dumps({**json.loads(definition), "requests": listed})


def _is_count(x: object, least: int) -> bool:
    return isinstance(x, numbers.Integral) and not isinstance(x, bool) and least <= int(x) <= _MOST


def _as_in(example: str) -> Callable[[_Method], _Method]:
    """Other compilers' methods of these names take other arguments, so a misfit shows the way."""

    def decorate(method: _Method) -> _Method:
        signature, name = inspect.signature(method), method.__name__

        @functools.wraps(method)
        def checked(self: "Arrangeable", /, *arguments: Any, **keywords: Any) -> Any:
            try:
                signature.bind(self, *arguments, **keywords)
            except TypeError:
                raise UserError(
                    f"kernel '{self.name}': `{name}` is called as in {name}({example})"
                ) from None
            return method(self, *arguments, **keywords)

        return cast(_Method, checked)

    return decorate


class Arrangeable:
    """Each method returns a new kernel. A name stands for every loop with that variable.

    A request that could change the result, or that can't be followed, raises `UserError`.
    """

    name: str
    _requests: tuple[Request, ...] = ()
    _nest: tuple[int, ...] = ()

    def _changed(self, requests: Iterable[Request], nest: tuple[int, ...]) -> Self:
        raise NotImplementedError

    @property
    def schedule(self) -> str:
        """The calls that make this kernel from the one that was written."""
        calls = [self.name]
        nest: tuple[int, ...] = ()
        for request in self._requests:
            if request.nest != nest:
                calls.append(f"nest({', '.join(map(str, request.nest))})")
            calls.append(str(request))
            nest = request.nest
        return ".".join(calls)

    @_as_in("1")
    def nest(self, *position: int) -> Self:
        """Later requests concern only this one of the outermost loops, counted from 0.

        `nest(0, 1)` is the second loop inside the first, and `nest()` is the whole kernel.
        """
        if not all(_is_count(x, 0) for x in position):
            raise UserError(f"kernel '{self.name}': `nest` takes positions from 0, as in nest(1)")
        return self._changed(self._requests, tuple(map(int, position)))

    @_as_in("i=8, j=64")
    def tile(self, /, **sizes: int) -> Self:
        """`tile(i=8, j=64)` gives the loops `i_outer`, `j_outer`, `i` and `j`, in that order."""
        return self._ask_amounts("tile", sizes)

    @_as_in('"j", "i"')
    def reorder(self, *names: str) -> Self:
        """These loops take each other's places, so that the first is outermost."""
        return self._ask_names("reorder", names, 2)

    @_as_in("k=4")
    def unroll(self, /, **copies: int) -> Self:
        """Each round of the loop holds so many iterations, or so many vectors of them."""
        return self._ask_amounts("unroll", copies)

    @_as_in('"j"')
    def vectorize(self, *names: str) -> Self:
        return self._ask_names("vectorize", names, 1)

    @_as_in('"i"')
    def parallel(self, *names: str) -> Self:
        return self._ask_names("parallel", names, 1)

    @_as_in('"rows"')
    def inline(self, *buffers: str) -> Self:
        """Each element of these local buffers is computed where it is read, and never stored."""
        return self._ask_names("inline", buffers, 1)

    @_as_in("")
    def in_order(self) -> Self:
        """The nests stay loops, so their sums keep the order in which they are written."""
        return self._ask("in_order")

    @_as_in("")
    def fuse(self) -> Self:
        """The nests get the schedules of a model's operators, also where they add up nothing."""
        return self._ask("fuse")

    def _ask(self, kind: str, names: Iterable[str] = (), amounts: Iterable[int] = ()) -> Self:
        request = Request(kind, self._nest, tuple(names), tuple(amounts))
        return self._changed([*self._requests, request], self._nest)

    def _ask_names(self, kind: str, names: Sequence[str], least: int) -> Self:
        are_names = all(isinstance(x, str) and x.isidentifier() for x in names)
        if not are_names or not least <= len(names) == len(set(names)):
            example = Request(kind, (), ("b", "a")[:least])
            raise UserError(
                f"kernel '{self.name}': `{kind}` takes {least} or more names, "
                f"each once, as in {example}"
            )
        return self._ask(kind, names)

    def _ask_amounts(self, kind: str, amounts: Mapping[str, int]) -> Self:
        if not amounts or not all(k.isidentifier() and _is_count(x, 1) for k, x in amounts.items()):
            raise UserError(
                f"kernel '{self.name}': `{kind}` takes a number from 1 to 2^30 for the variable of "
                f"each loop, as in {kind}(i=4)"
            )
        return self._ask(kind, amounts, map(int, amounts.values()))
