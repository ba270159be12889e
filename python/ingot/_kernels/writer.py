"""The statements, variables and buffers of a definition that is being written."""

import ast
import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from ingot._kernels.meanings import Array, map_values
from ingot._kernels.source import Source, own_nodes
from ingot._kernels.values import Json, Type, Unsupported, Value, cast, join, literal, node

MAX_NESTED_LOOPS = 12
_MAX_TABLE_MIB = 16
# Nodes of syntax that calls may bring in.
_MAX_EXPANSION = 50_000


def statement(kind: str, *expressions: Value, **fields: Any) -> Json:
    return {"kind": kind, "expressions": [x.json for x in expressions], **fields}


def assignment(variable: Value, value: Value | bool) -> Json:
    value = value if isinstance(value, Value) else literal(value)
    return statement("assign", cast(value, variable.type), number=variable.json["number"])


def all_statements(block: Iterable[Json]) -> Iterator[Json]:
    for x in block:
        yield x
        yield from all_statements([*x.get("body", ()), *x.get("otherwise", ())])


def writes_memory(block: list[Json]) -> bool:
    return any(x["kind"] in {"store", "clear"} for x in all_statements(block))


@dataclass(frozen=True)
class Loop:
    """Or the function itself."""

    skips: Value  # The rest of this iteration.
    stops: Value


class Frame:
    """The kernel, or one call of a helper."""

    def __init__(
        self,
        source: Source,
        outer: Mapping[str, Any],
        function: object = None,
        prefix: str = "",
        enclosing: "Frame | None" = None,
    ) -> None:
        self.source = source
        self.outer = outer
        self.function = function
        self.prefix = prefix  # Of the names of its variables.
        self.enclosing = enclosing
        # What each of its own names stands for, where it is certain to have a value.
        self.names: dict[str, Any] = {}
        self.assignments = Counter(
            x.id if isinstance(x, ast.Name) else x.name
            for x in own_nodes(source.tree)
            if isinstance(x, ast.FunctionDef)
            or (isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store))
        )
        # The sizes whose names a loop has taken for its variable.
        self.hidden_sizes: set[str] = set()
        self.loops: list[Loop] = []
        # The names as they were before each of the loops that are open.
        self.around_loops: list[dict[str, Any]] = []
        # For each assignment so far, the name in the source and that of the variable.
        self.assigned: list[tuple[str, str]] = []
        self.results: list[Any] = []


@dataclass
class Memory:
    """What one reading of a kernel leaves to the next."""

    types: dict[str, Type] = field(default_factory=dict)
    sources: dict[object, Source] = field(default_factory=dict)
    prefixes: dict[object, str] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)


class Writer:
    def __init__(self, frame: Frame, memory: Memory) -> None:
        self.frames = [frame]
        self.memory = memory
        self.types = memory.types
        self.declared: dict[str, Type] = {}
        self.variables: dict[str, int] = {}
        self.arrays: list[Array] = []
        self.block: list[Json] = []
        self._tables: dict[object, Array] = {}
        self._expansion = 0

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def source(self) -> Source:
        return self.frame.source

    @contextlib.contextmanager
    def at(self, place: ast.AST) -> Iterator[None]:
        source = self.source
        try:
            yield
        except Unsupported as problem:
            raise source.error(place, str(problem)) from None

    @contextlib.contextmanager
    def apart(self) -> Iterator[list[Json]]:
        """Collects what is written meanwhile, for the caller to place."""
        outer, self.block = self.block, []
        yield self.block
        self.block = outer

    def write(self, kind: str, *expressions: Value, **fields: Any) -> None:
        self.block.append(statement(kind, *expressions, **fields))

    def set(self, variable: Value, value: Value | bool) -> Value:
        self.block.append(assignment(variable, value))
        return variable

    def check_depth(self, more_loops: int) -> None:
        if sum(len(x.loops[1:]) for x in self.frames) + more_loops > MAX_NESTED_LOOPS:
            raise Unsupported(f"loops nest at most {MAX_NESTED_LOOPS} deep")

    def spend(self, nodes: int) -> None:
        self._expansion += nodes
        if self._expansion > _MAX_EXPANSION:
            raise Unsupported(
                "the kernel grows too large, as each call becomes a copy; call from a loop instead"
            )

    def add_array(self, name: str, element: Type, shape: tuple[Value, ...]) -> Array:
        self.arrays.append(Array(len(self.arrays), name, element, shape))
        return self.arrays[-1]

    def add_table(self, name: str, elements: NDArray[Any]) -> Array:
        if elements.nbytes > _MAX_TABLE_MIB << 20:
            raise Unsupported(f"a table holds at most {_MAX_TABLE_MIB} MiB; pass it as an argument")
        key = (elements.dtype, elements.shape, elements.tobytes())
        if key not in self._tables:
            shape = tuple(map(literal, elements.shape))
            self._tables[key] = self.add_array(name, Type(elements.dtype), shape)
            self._tables[key].table = elements
        return self._tables[key]

    def mark_written(self, array: Array) -> None:
        if array.table is not None:
            raise read_only(array.name)
        self.arrays[array.number].is_written = True

    def variable(self, name: str, held: Type) -> Value:
        self.types[name] = self.declared.get(name) or join(self.types.get(name, held), held)
        number = self.variables.setdefault(name, len(self.variables))
        return node("variable", self.types[name], number=number)

    def temporary(self, held: Type) -> Value:
        name = f"?{len(self.variables)}"
        self.types[name] = held
        return self.variable(name, held)

    def zeroed(self, names: Iterable[str]) -> list[Json]:
        """Flags hide that variables are set before each use, so they'd seem to be carried."""
        variables = [self.variable(name, self.types[name]) for name in dict.fromkeys(names)]
        return [assignment(x, literal(0, x.type)) for x in variables]

    def once(self, meaning: Any, is_settled: Callable[[Value], bool] = lambda _: False) -> Any:
        """The meaning as it is now, whatever changes later."""

        def keep(x: Value, _: str) -> Value:
            if x.is_size or x.constant is not None or is_settled(x):
                return x
            return self.set(self.temporary(x.type), x)

        return map_values(meaning, keep)

    def in_order(self, readers: Iterable[Callable[[], Any]]) -> list[Any]:
        """A meaning is computed where it is used, so it is kept if a later one writes memory."""
        found: list[Any] = []
        for read in readers:
            with self.apart() as block:
                meaning = read()
            if writes_memory(block):
                found = [self.once(x, lambda value: value.is_pure) for x in found]
            self.block += block
            found.append(meaning)
        return found


def read_only(name: str) -> Unsupported:
    return Unsupported(f"`{name}` is a constant; for one to write, use ingot.alloc_buffer")
