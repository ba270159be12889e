"""Puts the definition of one kernel into another, so it keeps the outer values that it had."""

import ast
import inspect
import json
from typing import Any

import numpy as np

from ingot._kernels.elements import ElementReader, constants_in
from ingot._kernels.expressions import as_number
from ingot._kernels.language import Buffer
from ingot._kernels.meanings import Array
from ingot._kernels.sizes import parse_size, solve, value_of
from ingot._kernels.values import (
    BOOL,
    INT,
    Json,
    Type,
    Unsupported,
    Value,
    apply,
    cast,
    literal,
    node,
    type_named,
)
from ingot._kernels.writer import assignment

_LOOPS = {"for", "parallel", "while"}


class Defined:
    """A kernel that has been read."""

    name: str
    definition: str
    # Its annotations are evaluated.
    _signature: inspect.Signature


def _depth(block: list[Json]) -> int:
    inner = ((x["kind"] in _LOOPS, x.get("body", []) + x.get("otherwise", [])) for x in block)
    return max((is_loop + _depth(body) for is_loop, body in inner), default=0)


def _argument(writer: ElementReader, title: str, wanted: Any, given: Any) -> Array | Value:
    if not isinstance(wanted, Buffer):
        value, held = as_number(given, title), type_named(wanted)
        if value.type.is_float and not held.is_float:
            raise Unsupported(f"{title} must be {held.dtype}, but is {value.type.dtype}")
        return writer.set(writer.temporary(held), cast(value, held))
    # A tuple of Python's numbers has no type of its own.
    found = constants_in(given) if isinstance(given, tuple) else None
    if found and found[1].weak and Type(wanted.dtype).is_float >= found[1].is_float:
        converted = found[0].astype(wanted.dtype)
        given = converted if Type(wanted.dtype).is_float or (converted == found[0]).all() else given
    array = writer.as_array(given, title)
    if array is None:
        raise Unsupported(f"{title} must be a buffer")
    dtype = writer.arrays[array.number].type.dtype
    if (dtype, len(array.shape)) != (wanted.dtype, len(wanted.shape)):
        raise Unsupported(
            f"{title} must be {wanted.dtype} with {len(wanted.shape)} axes, but is "
            f"{array.type.dtype} with {len(array.shape)}"
        )
    return writer.once(array)  # type: ignore[no-any-return]


def _fit_sizes(
    writer: ElementReader, callee: Defined, arguments: dict[str, Any], place: ast.Call
) -> dict[str, Value]:
    """Finds the callee's dimensions, and checks each size now or else when the call runs."""
    axes = [
        (name, axis, text, parse_size(text), array.shape[axis])
        for name, array in arguments.items()
        if isinstance(array, Array)
        for axis, text in enumerate(callee._signature.parameters[name].annotation.shape)
    ]
    dims: dict[str, Value] = {}
    for *_, size, given in sorted(axes, key=lambda x: isinstance(x[3], tuple)) * len(axes):
        solve(size, given, dims)
    for name, axis, text, size, given in axes:
        try:
            wanted = value_of(size, dims)
        except KeyError as unknown:
            raise Unsupported(f"no argument of '{callee.name}' tells its size {unknown}") from None
        problem = f"needs a size of {text} on axis {axis} of '{name}'"
        if wanted.json == given.json:
            continue
        if wanted.constant is not None and given.constant is not None:
            raise Unsupported(
                f"'{callee.name}' {problem}, which is {wanted.constant}, but gets {given.constant}"
            )
        bounds = apply("less_equal", wanted, given), apply("less_equal", given, wanted)
        writer.write(
            "assert", node("and", BOOL, *bounds), message=writer.source.fault(place, problem)
        )
    return dims


class _Renumbering:
    def __init__(self, writer: ElementReader, definition: Json, dims: dict[str, Value]) -> None:
        self.writer = writer
        self.dims = [dims[name] for name in definition["dims"]]
        self.buffers: list[Any] = []
        self.variables = [writer.temporary(type_named(x["dtype"])) for x in definition["variables"]]
        self.runs_in_order = False

    def add_local(self, buffer: Json) -> None:
        element = type_named(buffer["dtype"])
        if "table" in buffer:
            elements = np.frombuffer(bytes.fromhex(buffer["table"]), element.dtype)
            shape = [x["bits"] for x in buffer["shape"]]
            self.buffers.append(self.writer.add_table(buffer["name"], elements.reshape(shape)))
            return
        sizes = tuple(Value(INT, self.expression(x), is_size=True) for x in buffer["shape"])
        self.buffers.append(self.writer.add_array(buffer["name"], element, sizes))

    def _access(self, x: Json, key: str) -> Json:
        array = self.buffers[x["number"]]
        return {"number": array.number, key: [y.json for y in array.fixed] + x[key]}

    def expression(self, x: Json) -> Json:
        self.writer.spend(1)
        x = x | {"operands": [*map(self.expression, x["operands"])]}
        match x["kind"]:
            case "size":
                self.writer.spend(self.dims[x["number"]].operations)
                return self.dims[x["number"]].json
            case "variable":
                return self.variables[x["number"]].json
            case "load" if isinstance(self.buffers[x["number"]], Value):
                return dict(self.buffers[x["number"]].json)
            case "load":
                return x | self._access(x, "operands")
        return x

    def statement(self, x: Json) -> Json:
        x = x | {"expressions": [*map(self.expression, x["expressions"])]}
        x |= {arm: [*map(self.statement, x[arm])] for arm in ("body", "otherwise") if arm in x}
        if x["kind"] in {"store", "clear"}:
            return x | self._access(x, "expressions")
        if x["kind"] == "parallel" and self.runs_in_order:
            x["kind"] = "for"
        if x["kind"] in {"assign", "for", "parallel"}:
            x["number"] = self.variables[x["number"]].json["number"]
        return x


def splice(writer: ElementReader, callee: Defined, given: dict[str, Any], place: ast.Call) -> None:
    definition = json.loads(callee.definition)
    if requests := ".".join(x["text"] for x in definition.get("requests", [])):
        raise Unsupported(
            f"a call of '{callee.name}' would lose its {requests}; call the kernel as it is "
            "written, and arrange the caller"
        )
    writer.check_depth(_depth(definition["body"]))
    arguments = {
        name: _argument(
            writer, f"the argument '{name}' of '{callee.name}'", x.annotation, given[name]
        )
        for name, x in callee._signature.parameters.items()
    }
    renumbering = _Renumbering(writer, definition, _fit_sizes(writer, callee, arguments, place))
    numbers = [x.number for x in arguments.values() if isinstance(x, Array)]
    for argument, buffer in zip(arguments.values(), definition["buffers"], strict=False):
        renumbering.buffers.append(argument)
        if isinstance(argument, Array) and buffer["is_written"]:
            writer.mark_written(argument)
            renumbering.runs_in_order |= numbers.count(argument.number) > 1
    for buffer in definition["buffers"][len(arguments) :]:
        renumbering.add_local(buffer)
    # A `return` hides that these are set before each use.
    for variable, known in zip(renumbering.variables, definition["variables"], strict=True):
        if not known["name"].startswith("?"):
            writer.block.append(assignment(variable, literal(0, variable.type)))
    writer.block += map(renumbering.statement, definition["body"])
