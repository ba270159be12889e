"""Compiles PyTorch's graphs for inference. PyTorch's own exporter writes them as ONNX."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ingot import _core
from ingot._errors import UserError
from ingot._executable import build
from ingot._operators import as_torch

__all__ = ["backend"]


@contextlib.contextmanager
def as_onnx_file(program: torch.export.ExportedProgram) -> Iterator[Path]:
    """Its inputs keep their names, and its outputs are output0, output1 and so on."""
    signature = program.graph_signature
    changed = [*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()]
    changed += [x.name for x in program.graph.find_nodes(op="placeholder") if _is_written(x)]
    if changed:
        raise UserError(f"the program writes to {changed[0]!r}; for inference, call model.eval()")
    names = [f"output{i}" for i in range(len(signature.user_outputs))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        try:
            torch.onnx.export(program, (), path, output_names=names, optimize=False, verbose=False)
        except torch.onnx.OnnxExporterError as error:
            raise UserError(f"PyTorch can't write the program as ONNX: {error}") from error
        yield path


def _is_written(node: Any) -> bool:
    """Whether an operation changes the tensor, or a view of it, in place."""
    for user in node.users:
        schema = getattr(user.target, "_schema", None)
        for argument, given in zip(schema.arguments if schema else (), user.args, strict=False):
            alias = argument.alias_info
            if given is node and alias and (alias.is_write or _is_written(user)):
                return True
    return False


def _is_weight(x: Any) -> bool:
    return isinstance(x, torch.nn.Parameter) or hasattr(x, "_dynamo_static_input_type")


def _sizes_of(node: Any) -> Sequence[Any]:
    value = node.meta.get("example_value")
    return value.shape if isinstance(value, torch.Tensor) else ()


class _WithWeights(torch.nn.Module):  # type: ignore[misc]
    """Dynamo's graph takes weights and sizes as arguments. This takes only the other tensors."""

    def __init__(self, compiled: _Compiled, arguments: Sequence[Any]) -> None:
        super().__init__()
        self.graph, self.compiled, self.arguments = compiled.graph, compiled, list(arguments)
        for i in compiled.weights:
            self.register_buffer(f"weight{i}", arguments[i].detach())

    def forward(self, *inputs: Any) -> Any:
        arguments = self.arguments.copy()
        for i, x in zip(self.compiled.inputs, inputs, strict=True):
            arguments[i] = x
        for i in self.compiled.weights:
            arguments[i] = getattr(self, f"weight{i}")
        for i, (source, axis) in self.compiled.sizes.items():
            arguments[i] = arguments[source].shape[axis]
        outputs = self.graph(*arguments)
        self.are_numbers = [not isinstance(x, torch.Tensor) for x in outputs]
        return outputs


class _Variant:
    """A graph as compiled for the present values of its weights."""

    def __init__(self, compiled: _Compiled, arguments: Sequence[Any]) -> None:
        # While they are held, no other tensor can take their place unseen.
        self.weights = [arguments[i].detach() for i in compiled.weights]
        self.ends = [_last_bytes(x) for x in self.weights]
        self.known_ends = [*map(bytes, self.ends)]
        inputs = tuple(arguments[i].detach().clone() for i in compiled.inputs)
        model = _WithWeights(compiled, arguments)
        varying = tuple(
            dict.fromkeys(compiled.varying_axes[i], torch.export.Dim.AUTO) for i in compiled.inputs
        )
        with torch.no_grad():
            shapes = (varying,) if inputs else None
            program = torch.export.export(model, inputs, dynamic_shapes=shapes)
        self.are_numbers = model.are_numbers
        options = dict(compiled.options)
        on_gpu = any(x.is_cuda for x in (*inputs, *self.weights))
        with as_onnx_file(program) as path:
            code = build(path, options.pop("target", "auto" if on_gpu else "host"), **options)
        self.function = code.load(torch.get_num_threads())["main"]
        self.fixed_sizes = [
            (i, axis, size)
            for i, info in zip(compiled.inputs, self.function.inputs, strict=True)
            for axis, size in enumerate(info.shape)
            if axis in compiled.varying_axes[i] and isinstance(size, int)
        ]

    def is_stale(self) -> bool:
        """PyTorch counts no change that goes through `.data`, so this looks for one."""
        return [*map(bytes, self.ends)] != self.known_ends

    def takes(self, arguments: Sequence[Any]) -> bool:
        return all(arguments[i].shape[axis] == size for i, axis, size in self.fixed_sizes)

    def __call__(self, inputs: list[Any]) -> list[Any]:
        on_gpu = bool(inputs) and inputs[0].is_cuda
        with _core.cuda_stream(torch.cuda.current_stream().cuda_stream if on_gpu else 0):
            given = self.function(*(x.detach().contiguous() for x in inputs))
        outputs = given if isinstance(given, tuple) else [given] * len(self.are_numbers)
        return [
            x.item() if is_number else torch.from_dlpack(x) if on_gpu else as_torch(torch, x)
            for x, is_number in zip(outputs, self.are_numbers, strict=True)
        ]


def _last_bytes(weight: Any) -> Any:
    if not weight.is_cpu or not weight.is_contiguous():
        return b""
    return weight.reshape(-1).view(torch.uint8)[-16:].numpy().data


class _Compiled:
    """One of Dynamo's graphs. It holds its weights packed, and is compiled again if they change."""

    # Instances of one class share a graph.
    MOST_VARIANTS = 256

    def __init__(self, graph: Any, examples: Sequence[Any], options: Mapping[str, Any]) -> None:
        self.graph, self.options = graph, options
        nodes = graph.graph.find_nodes(op="placeholder")
        tensors = [i for i, x in enumerate(examples) if isinstance(x, torch.Tensor)]
        self.weights = [i for i in tensors if _is_weight(examples[i])]
        self.inputs = [i for i in tensors if not _is_weight(examples[i])]
        self.varying_axes = {
            i: [axis for axis, size in enumerate(_sizes_of(nodes[i])) if not isinstance(size, int)]
            for i in self.inputs
        }
        places = {
            str(_sizes_of(nodes[i])[axis]): (i, axis)
            for i in self.inputs
            for axis in self.varying_axes[i]
        }
        numbers = {
            i: str(x.meta.get("example_value")) for i, x in enumerate(nodes) if i not in tensors
        }
        self.sizes = {i: places[name] for i, name in numbers.items() if name in places}
        self.other_numbers = [i for i in numbers if i not in self.sizes]
        self.variants: dict[object, tuple[list[int], list[_Variant]]] = {}

    def __call__(self, *arguments: Any) -> list[Any]:
        weights = [arguments[i] for i in self.weights]
        key = (*(x.data_ptr() for x in weights), *(arguments[i] for i in self.other_numbers))
        versions = [0 if x.is_inference() else x._version for x in weights]
        known, variants = self.variants.pop(key, (versions, []))
        if known != versions or (variants and variants[0].is_stale()):
            variants = []
        self.variants[key] = versions, variants
        if len(self.variants) > self.MOST_VARIANTS:
            del self.variants[next(iter(self.variants))]
        variant = next((x for x in variants if x.takes(arguments)), None)
        if variant is None:
            variants.append(variant := _Variant(self, arguments))
        return variant([arguments[i] for i in self.inputs])


def backend(
    graph: Any, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Any:
    """For `torch.compile(model, backend="ingot")`. `options` are those of `ingot.compile`."""
    return _Compiled(graph, example_inputs, options or {})
