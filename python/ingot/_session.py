from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ingot import _core
from ingot._errors import InvalidValue, UserError
from ingot._executable import Model, as_path_or_bytes
from ingot._options import Options, for_compile
from ingot._session_options import (
    CPU_PROVIDER,
    ProviderOptions,
    Providers,
    RunOptions,
    SessionOptions,
    check_providers,
    check_settings,
)

if TYPE_CHECKING:
    from ingot._core import _Declaration

# ONNX spells the other types as NumPy does, less the underscores.
_TYPE_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size is a number, a name, or None where it has neither."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


def array_from_list(name: str, values: Sequence[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A list has no type of its own, so it takes the input's. The bindings call this."""
    try:
        array = np.array(values, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InvalidValue(f"input {name!r}: {error}") from None
    if array.dtype.kind in "biu" and not np.array_equal(array, values):
        raise InvalidValue(f"input {name!r} is {array.dtype}, which can't hold these values")
    return array


class InferenceSession:
    """Stands in for ONNX Runtime's. It compiles the model, or loads it from the cache."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        """ONNX Runtime's further keywords only steer its optimiser, and are ignored."""
        if own := kwargs.keys() & {"target", "weights", *Options.__annotations__}:
            raise InvalidValue(f"'{min(own)}' is an option of ingot.compile, and not of a session")
        options = self._options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise InvalidValue(f"sess_options must be an ingot.SessionOptions, not {options!r}")
        check_providers(providers, provider_options)
        model = as_path_or_bytes(path_or_bytes)
        check_settings(options, model)
        reproducible = options._entries.get("ingot.reproducible", "0")
        if reproducible not in ("0", "1"):
            raise InvalidValue(f"ingot.reproducible must be '0' or '1', not {reproducible!r}")
        self._session = _core.open_session(
            model, options.intra_op_num_threads, for_compile(), reproducible == "1"
        )
        names = [name for name, *_ in self._session.outputs]
        self._output_positions = {name: i for i, name in enumerate(names)}
        self._all_outputs = list(range(len(names)))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs; with no names, all of them in the model's order."""
        outputs = self._all_outputs if output_names is None else self._select(output_names)
        if run_options is not None and run_options.terminate:
            raise UserError("the call was not made, because RunOptions.terminate is set")
        if not isinstance(input_feed, dict):
            if not hasattr(input_feed, "items"):
                raise InvalidValue("input_feed must be a dict of arrays by name")
            input_feed = dict(input_feed.items())
        try:
            return self._session.run(outputs, input_feed)
        except UserError:
            # A call of a small model takes less time than this check, so only a failed one pays.
            self._check_complete(input_feed)
            raise

    def get_inputs(self) -> list[NodeArg]:
        return [self._node_arg(*x) for x in self._session.inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default. A call that gives one is compiled for its value."""
        return [self._node_arg(*x) for x in self._session.optional_inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [self._node_arg(*self._completed(x)) for x in self._session.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._session.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        check_providers(providers, provider_options)

    def enable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    disable_fallback = enable_fallback

    def _select(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise InvalidValue(f"output_names must be a list, such as [{names!r}], or None")
        try:
            return [self._output_positions[name] for name in names] or self._all_outputs
        except KeyError as name:
            known = ", ".join(map(repr, self._output_positions))
            message = f"output {name} is unknown; the model's outputs are: {known}"
            raise InvalidValue(message) from None

    def _check_complete(self, input_feed: Mapping[str, Any]) -> None:
        given = [name for name, value in input_feed.items() if value is not None]
        required = [x.name for x in self.get_inputs() if not x.type.startswith("optional")]
        if missing := [name for name in required if name not in given]:
            message = f"the inputs {missing} are missing; input_feed has {given}"
            raise InvalidValue(message) from None

    def _completed(self, output: _Declaration) -> _Declaration:
        """Fills in what the model leaves open and the compile found out."""
        name, _, declared, pattern = output
        compiled = next((x for x in self._session.compiled_outputs if x.name == name), None)
        if compiled is None or pattern != "tensor({})":
            return output
        names = {size for _, _, shape, _ in self._session.inputs for size in shape or ()}
        found = [
            size if isinstance(size, int) or size in names else None for size in compiled.shape
        ]
        if declared is not None and len(declared) == len(found):
            pairs = zip(declared, found, strict=True)
            found = [new if old is None or isinstance(new, int) else old for old, new in pairs]
        return name, compiled.dtype, found, pattern

    def _node_arg(
        self,
        name: str,
        dtype: np.dtype[Any] | None,
        shape: list[int | str | None] | None,
        pattern: str,
    ) -> NodeArg:
        element = "undefined" if dtype is None else _TYPE_NAMES.get(dtype.name, dtype.name)
        sizes = [self._options._sizes.get(x, x) if isinstance(x, str) else x for x in shape or ()]
        is_tensor = pattern.removeprefix("optional(").startswith("tensor")
        return NodeArg(name, pattern.format(element.replace("_", "")), sizes if is_tensor else [])
