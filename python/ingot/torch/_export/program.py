"""A program's edge: its inputs, weights, state and outputs."""

import contextlib
import tempfile
from collections.abc import Mapping
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from ingot import _core
from ingot._errors import UserError
from ingot.torch._complex import Complex, unstacked
from ingot.torch._export import data_dependent, random  # noqa: F401
from ingot.torch._export.dimensions import Dimensions
from ingot.torch._export.functional import functional
from ingot.torch._export.graphs import GraphImporter
from ingot.torch._export.reshaped import with_input_shapes
from ingot.torch._export.scope import Scope, symbols_of_sizes
from ingot.torch._ir import Unsupported, Value, ir
from ingot.torch._lowerings.elementwise import where
from ingot.torch._lowerings.table import aten, name_of
from ingot.torch._plan import Node, example_of

_WEIGHTS = InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR
_STATE = OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION
_NUMBER_TYPES = {torch.SymInt: "int64", torch.SymFloat: "float64", torch.SymBool: "bool"}

# Weights of this size wait in temporary files, so that only their packed form takes memory.
_LEAST_BYTES_IN_FILE = 2**19


def _bytes_of(x: Any) -> Any:
    return x.detach().cpu().contiguous().reshape(-1).view(torch.uint8)


def _check_writes(program: Any) -> None:
    signature = program.graph_signature
    for name in signature.user_inputs_to_mutate.values():
        raise UserError(
            f"the program writes to its input {name!r}; write to a clone, and return it"
        )
    # Its statistics could be state, but nobody means to deploy that.
    updating = aten._native_batch_norm_legit_functional.default
    if program.graph.find_nodes(op="call_function", target=updating):
        for name in signature.buffers_to_mutate.values():
            raise UserError(f"the program writes to {name!r}; for inference, call model.eval()")


class _Edge:
    def __init__(self, program: Any, dimensions: Dimensions) -> None:
        self.graph = ir.Graph()
        self.complex_ports: list[str] = []
        self._program, self._dimensions = program, dimensions
        self._scope = Scope(self.graph, symbols_of_sizes(program.graph_module))
        self._importer = GraphImporter(self._scope, program.graph_module)
        placeholders = program.graph.find_nodes(op="placeholder")
        self._inputs = list(zip(program.graph_signature.input_specs, placeholders, strict=True))
        self._constants: dict[Any, Value] = {}
        self._state = [x.target for x in program.graph_signature.output_specs if x.kind in _STATE]

    def build(self, options: Mapping[str, Any]) -> None:
        self._add_inputs(options)
        self._add_weights()
        self._add_outputs(self._importer.run())
        self.graph.set_origin("program", "guards")
        self._dimensions.require_guards(self._scope)

    def _add_inputs(self, options: Mapping[str, Any]) -> None:
        """What PyTorch has made a constant, such as a float or None, is not an input."""
        nodes = [
            node
            for spec, node in self._inputs
            if spec.kind is InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
        ]
        values = ir.add_inputs(self.graph, [self._declare(node) for node in nodes], options)
        given = dict(zip(nodes, values, strict=True))
        self._dimensions.bind(self._scope, given)
        for node, value in given.items():
            if torch.is_tensor(example_of(node)) and example_of(node).is_complex():
                self.complex_ports.append(node.name)
                self._importer.define(node, unstacked(value, -1))
            else:
                self._importer.define(node, value)
        self._dimensions.require_ranges(self._scope, self._program.range_constraints)

    def _declare(self, node: Node) -> tuple[str, str, list[int | str]]:
        x = example_of(node)
        if isinstance(x, torch.Tensor):
            return node.name, name_of(x.dtype), self._dimensions.declare(node)
        if type(x) not in _NUMBER_TYPES:
            raise Unsupported(f"the input {node.name!r} is neither a tensor nor a number")
        return node.name, _NUMBER_TYPES[type(x)], []

    def _add_weights(self) -> None:
        tensors = {**self._program.state_dict, **self._program.constants}
        weights = {spec.target: node for spec, node in self._inputs if spec.kind in _WEIGHTS}
        for name, node in weights.items():
            if node.users and name not in self._state:
                self._importer.define(node, self._constant(tensors[name]))
        if not self._state:
            return
        # A model's state starts as zeros, so a flag tells the first call to read the weights.
        has_run = self.graph.add_input("has run", "bool", [])
        for name in self._state:
            if tensors[name].is_complex():
                raise Unsupported(f"it writes to {name!r}, which is complex")
            first = self._importer.type_of(tensors[name])
            x = self.graph.add_input(f"state {name}", first.dtype, first.shape)
            is_zeros = not _bytes_of(tensors[name]).any()
            x = x if is_zeros else where(has_run, x, self._constant(tensors[name]))
            self._importer.define(weights[name], x)

    def _constant(self, x: Any) -> Value:
        """A copy, as the model may change before the code is linked. Tied weights share one."""
        if isinstance(x, FakeTensor) or x.is_meta:
            raise Unsupported("a weight has no elements")
        self._importer.type_of(x)
        key = x.device, x.data_ptr(), x.dtype, x.shape, x.stride()
        if key not in self._constants:
            is_large = x.nbytes >= _LEAST_BYTES_IN_FILE and not x.is_complex()
            self._constants[key] = self._in_file(x) if is_large else self._importer.constant(x)
        return self._constants[key]

    def _in_file(self, x: Any) -> Value:
        try:
            with tempfile.TemporaryFile() as file:
                file.write(_bytes_of(x).numpy().data)
                file.flush()
                return ir.mapped_constant(self.graph, file.fileno(), name_of(x.dtype), x.shape)
        except OSError:
            return self._importer.constant(x)

    def _add_outputs(self, results: list[Value]) -> None:
        outputs = list(zip(self._program.graph_signature.output_specs, results, strict=True))
        returned = [
            x
            for spec, x in outputs
            if spec.kind not in (*_STATE, OutputKind.TOKEN)
            and not isinstance(spec.arg, ConstantArgument)
        ]
        for position, x in enumerate(returned):
            self.graph.add_output(f"output{position}", self._importer.as_port(x))
            if isinstance(x, Complex):
                self.complex_ports.append(f"output{position}")
        if self._state:
            self.graph.add_output("has run", self.graph.full([], True, "bool"))
            for spec, x in outputs:
                if spec.kind in _STATE:
                    self.graph.add_output(f"state {spec.target}", self._as_state(spec.target, x))
            self.graph.set_state_count(1 + len(self._state))

    def _as_state(self, name: str, x: Value) -> Value:
        """PyTorch copies a result into its buffer, which may convert and broadcast it."""
        [buffer] = [example_of(node) for spec, node in self._inputs if spec.target == name]
        self._importer.bind(buffer, x)
        return self._importer.value_of(buffer)


def compile_program(program: Any, options: dict[str, Any]) -> _core.Compiled:
    _core.check_target(options["target"])
    program = with_input_shapes(program, options["input_shapes"])
    dimensions = Dimensions(program)
    program = functional(program)
    _check_writes(program)
    edge = _Edge(program, dimensions)
    with contextlib.ExitStack() as stack:
        if dimensions.shape_env is not None:
            stack.enter_context(dimensions.shape_env.ignore_fresh_unbacked_symbols())
        try:
            edge.build(options)
        except Unsupported as error:
            raise UserError(f"can't compile the program: {error}") from error
    compiled: _core.Compiled = ir.compile(edge.graph, edge.complex_ports, options)
    return compiled
