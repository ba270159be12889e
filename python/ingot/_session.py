from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ingot import _core
from ingot._errors import InvalidValue, UserError
from ingot._executable import Model, as_path_or_bytes
from ingot._operators import for_compile
from ingot._options import Options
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
        self._session = _core.open_session(model, options.intra_op_num_threads, for_compile())
        inputs = self._session.inputs
        self._required = dict.fromkeys(name for name, _, _ in inputs).keys()
        self._dtypes = {name: dtype for name, dtype, _ in inputs + self._session.optional_inputs}
        self._output_names = [name for name, _, _ in self._session.outputs]
        self._known_outputs = frozenset(self._output_names)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Gives the named outputs; with no names, all of them in the model's order."""
        names = self._output_names if output_names is None else self._select(output_names)
        if run_options is not None and run_options.terminate:
            raise UserError("the call was not made, because RunOptions.terminate is set")
        if not hasattr(input_feed, "items"):
            raise InvalidValue("input_feed must be a dict of arrays by name")
        feeds = {
            name: self._from_list(name, value) if isinstance(value, list | tuple) else value
            for name, value in input_feed.items()
            if value is not None
        }
        if not self._required <= feeds.keys():
            missing = [name for name in self._required if name not in feeds]
            raise InvalidValue(f"the inputs {missing} are missing; input_feed has {list(feeds)}")
        outputs = self._session.run(feeds)
        return [outputs[name] for name in names]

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

    def _select(self, names: Sequence[str]) -> Sequence[str]:
        if isinstance(names, str):
            raise InvalidValue(f"output_names must be a list, such as [{names!r}], or None")
        names = list(names)
        for name in names:
            if name not in self._known_outputs:
                known = ", ".join(map(repr, self._output_names))
                raise InvalidValue(f"output {name!r} is unknown; the model's outputs are: {known}")
        return names or self._output_names

    def _from_list(self, name: str, values: Sequence[Any]) -> NDArray[Any]:
        """A list has no type of its own, so it takes the input's."""
        try:
            array = np.array(values, self._dtypes.get(name))
        except (OverflowError, TypeError, ValueError) as error:
            raise InvalidValue(f"input {name!r}: {error}") from None
        if array.dtype.kind in "biu" and not np.array_equal(array, values):
            raise InvalidValue(f"input {name!r} is {array.dtype}, which can't hold these values")
        return array

    def _completed(self, output: _Declaration) -> _Declaration:
        """Fills in what the model leaves open and the compile found out."""
        name, _, declared = output
        compiled = next((x for x in self._session.compiled_outputs if x.name == name), None)
        if compiled is None:
            return output
        names = {size for _, _, shape in self._session.inputs for size in shape or ()}
        found = [
            size if isinstance(size, int) or size in names else None for size in compiled.shape
        ]
        if declared is not None and len(declared) == len(found):
            pairs = zip(declared, found, strict=True)
            found = [new if old is None or isinstance(new, int) else old for old, new in pairs]
        return name, compiled.dtype, found

    def _node_arg(
        self, name: str, dtype: np.dtype[Any] | None, shape: list[int | str | None] | None
    ) -> NodeArg:
        element = "undefined" if dtype is None else _TYPE_NAMES.get(dtype.name, dtype.name)
        sizes = [self._options._sizes.get(x, x) if isinstance(x, str) else x for x in shape or ()]
        return NodeArg(name, f"tensor({element.replace('_', '')})", sizes)
