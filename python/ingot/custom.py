"""Custom operators in C++ and CUDA. Each that is loaded is an attribute of this module."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from ingot import _core, _operators
from ingot._errors import UserError
from ingot._kernels.kernel import Kernel
from ingot._operators import Operator

__all__ = ["Operator", "autograd_function", "build_and_load", "list_ops", "load", "unload"]

_Path = str | os.PathLike[str]


def build_and_load(
    name: str,
    sources: _Path | Iterable[_Path],
    extra_include_paths: _Path | Iterable[_Path] | None = None,
    extra_cflags: str | Iterable[str] | None = None,
    extra_cuda_cflags: str | Iterable[str] | None = None,
    extra_ldflags: str | Iterable[str] | None = None,
    build_dir: _Path | None = None,
    verbose: bool = False,
    targets: str | Iterable[str] | None = None,
) -> str:
    """Builds C, C++ and CUDA files unless none has changed, loads the library, and gives its path.

    Each flag is one argument of the compiler. The default `build_dir` is in Ingot's cache.
    `targets` are other platforms to build for, such as "wasm32", so that their models can use it.
    """
    flags = (extra_cflags, extra_cuda_cflags, extra_ldflags)
    lists = map(_words, (sources, extra_include_paths, *flags, targets))
    log = sys.stderr.write if verbose else len
    return load(_core.build_operators(str(name), *lists, build_dir, log))


def _words(given: Any) -> list[str]:
    items = [] if given is None else [given] if isinstance(given, str | os.PathLike) else given
    try:
        return [os.fspath(item) for item in items]
    except TypeError:
        raise UserError(
            f"sources, folders and flags are lists of strings, and not {given!r}"
        ) from None


def load(library: _Path) -> str:
    """Loads a library that is built already. Its operators replace those of an earlier load."""
    path = os.path.realpath(library)
    operators = [Operator(x) for x in _core.load_operators(library)]
    with _operators.lock:
        for operator in operators:
            owners = [
                other
                for other, theirs in _operators.loaded.items()
                if other != path and any(x.name == operator.name for x in theirs)
            ]
            if owners or operator.name in globals():
                raise UserError(
                    f"{path}: the name '{operator.name}' is taken by {[*owners, __name__][0]}; "
                    "unload that, or rename the operator"
                )
        _operators.loaded[path] = operators
    return os.fspath(library)


def unload(library: _Path) -> None:
    """Removes a library's operators. What still holds one, as a compiled model does, works on."""
    with _operators.lock:
        _operators_of(library)
        del _operators.loaded[os.path.realpath(library)]


def list_ops(library: _Path | None = None) -> list[str]:
    """The names of all loaded operators, or of one library's."""
    return [
        x.name for x in (_operators.all_loaded() if library is None else _operators_of(library))
    ]


def _operators_of(library: _Path) -> list[Operator]:
    operators = _operators.loaded.get(os.path.realpath(library))
    if operators is None:
        raise UserError(f"{os.fspath(library)} is not loaded")
    return operators


def autograd_function(
    forward: Operator | Kernel, backward: Operator | Kernel | type, domain: str = "custom"
) -> Any:
    """Pairs two operators into a `torch.autograd.Function`, whose `apply` also takes attributes.

    `backward` takes the inputs and then the outputs' gradients, and gives the inputs' gradients.
    It may leave out those of integers. For second derivatives, make it such a pair too.
    Both of PyTorch's ONNX exporters write a call as one node in `domain`.
    """
    from ingot.torch._autograd import pair

    return pair(forward, backward, domain)


def __getattr__(name: str) -> Operator:
    for operator in _operators.all_loaded():
        if operator.name == name:
            return operator
    raise AttributeError(f"no operator named {name!r} is loaded; these are: {list_ops()}")


def __dir__() -> list[str]:
    return [*__all__, *list_ops()]
