"""AOTAutograd turns Dynamo's graphs into functional ones of ATen, forward and backward."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, cast

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx.node import map_arg
from torch.utils._python_dispatch import _disable_current_modes

from ingot._errors import UserError
from ingot._options import Options, for_core
from ingot.torch._fallbacks import Fallback, record, record_node
from ingot.torch._lowerings.table import aten
from ingot.torch._part import Part, layout_of
from ingot.torch._plan import Kind, Node, Plan, example_of, writes
from ingot.torch._saved_layouts import in_layouts, with_saved_layouts
from ingot.torch._stitch import stitch
from ingot.torch._tracing import upsampling_kept_whole


@functools.cache
def _draws_in_memory_order() -> bool:
    """Some builds of PyTorch fill a mask in the order of its indices instead."""
    with _disable_current_modes():
        plain, transposed = torch.empty(2, 8, 8, dtype=torch.bool, device="cpu")
        for mask in (plain, transposed.T):
            mask.bernoulli_(0.5, generator=torch.Generator().manual_seed(0))
        return bool(torch.equal(plain, transposed))


def _dropout(x: Any, p: Any, train: bool | None) -> Any:
    """PyTorch draws the mask, as it would eagerly. That needs no `x`, so it splits no part."""
    if train is False or not x.is_cpu or not isinstance(p, float) or not 0 < p < 1:
        return NotImplemented
    # Unlike eager's mask, the result of `bernoulli.p` is always contiguous.
    mask = torch.empty_like(x, dtype=torch.bool)
    layout = layout_of(mask) if _draws_in_memory_order() else list(range(x.ndim))
    keep = aten.bernoulli.p(mask.permute(layout), 1 - p)
    if layout != sorted(layout):
        keep = keep.permute([layout.index(axis) for axis in range(x.ndim)])
    return x * keep * (1 / (1 - p)), keep


def _unwrap_checks(graph: Any) -> None:
    """Takes the checks of linear algebra out of the chain of effects, since they can only fail."""
    check = aten._linalg_check_errors.default
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        token, target, *args = node.args
        if target is check:
            for item in list(node.users):
                item.replace_all_uses_with(token if item.args[1] == 0 else None)
                graph.erase_node(item)
            node.target, node.args, node.meta["val"] = check, tuple(args), None


def _infer_redraws(graph: Any, examples: Any) -> None:
    """Checkpointing draws its random numbers again, in nodes that PyTorch gives no example."""
    redraw = torch._prims.rng_prims.run_with_rng_state
    for node in graph.find_nodes(op="call_function", target=redraw):
        (_, target, *args), kwargs = map_arg((node.args, node.kwargs), example_of)
        with torch._guards.detect_fake_mode(examples):
            node.meta["val"] = target(*args, **kwargs)


def _holds_its_elements(x: Any) -> bool:
    """The gradient of a result that has none is None, and nothing reads it."""
    return x is None or (torch._C._has_storage(x) and not x.is_neg() and not x._is_zerotensor())


def _split(graph: Any, weights: Collection[Node]) -> tuple[Plan, dict[int, Part]]:
    """Only an import tells whether a node can be compiled, so this tries until all can."""
    refused: dict[Node, str] = {}
    while True:
        plan = Plan(graph, refused)
        stages = {plan.stages[x] for x, kind in plan.kinds.items() if kind is Kind.COMPILED}
        parts = {stage: Part(plan, stage, weights) for stage in stages}
        if not any(part.refused for part in parts.values()):
            return plan, parts
        for part in parts.values():
            refused |= part.refused


@contextlib.contextmanager
def _on_device(device: Any, options: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Gives the options for a GPU, and makes it the one that code is loaded on."""
    if device is None or device.type != "cuda":
        yield options
        return
    major, minor = torch.cuda.get_device_capability(device)
    suffix = "+tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else ""
    with torch.cuda.device(device):
        yield {**options, "target": f"sm_{major}{minor}{suffix}"}


class _Compiled:
    """One graph. Where its code fails, PyTorch runs it, and so raises its own error."""

    def __init__(
        self, module: Any, examples: Any, options: Mapping[str, Any], freeze: bool = False
    ) -> None:
        inputs = module.graph.find_nodes(op="placeholder")
        written = {node.args[0] for node in module.graph.nodes if writes(node)}
        static = (
            torch._guards.TracingContext.get().fw_metadata.static_input_indices if freeze else []
        )
        _unwrap_checks(module.graph)
        _infer_redraws(module.graph, examples)
        plan, parts = _split(module.graph, {inputs[i] for i in static} - written)
        for node, reason in plan.reasons.items():
            record_node(node, reason)
        # AOTAutograd then passes the arguments as one list.
        self._boxed_call = True
        self._eager = module.forward
        self._written = [i for i, node in enumerate(inputs) if node in written]
        # Dynamo guards the inputs of a forward graph, but nothing guards gradients.
        self._gradients = [
            i
            for i, node in enumerate(inputs)
            if node.name.startswith("tangents") and isinstance(example_of(node), torch.Tensor)
        ]
        try:
            with _on_device(plan.device, options) as its_options:
                self._run = stitch(module, plan, parts, its_options)
        except UserError as error:
            self._run = self._eager
            record(Fallback("a whole graph", "", str(error)))

    def __call__(self, arguments: list[Any]) -> Any:
        try:
            for i in self._gradients:
                if not _holds_its_elements(arguments[i]):
                    record(Fallback("a whole graph", "", "a gradient is batched or lazy"))
                    return self._eager(*arguments)
            return self._run(*arguments)
        except UserError as error:
            # The failed call may have changed these already, so a result from them would be wrong.
            for i in self._written:
                arguments[i] = arguments[i].clone()
            results = self._eager(*arguments)
            if self._written:
                raise
            record(Fallback("a whole graph", "", str(error)))
            return results
        finally:
            arguments.clear()


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """For `torch.compile(model, backend="ingot")`.

    `options` takes "freeze", and those of `ingot.compile`. The modes are Inductor's, and change
    nothing here.
    """
    rest = dict(options or {})
    freeze = bool(rest.pop("freeze", False))
    compile_graph = functools.partial(
        _Compiled, options=for_core(rest.pop("target", "host"), cast(Options, rest))
    )
    trace = aot_autograd(
        fw_compiler=lambda module, examples: compile_graph(with_saved_layouts(module), examples),
        bw_compiler=lambda module, examples: compile_graph(in_layouts(module, examples), examples),
        inference_compiler=functools.partial(compile_graph, freeze=freeze),
        decompositions={aten.native_dropout.default: _dropout},
        keep_inference_input_mutations=True,
    )
    with upsampling_kept_whole():
        return trace(graph, example_inputs)
