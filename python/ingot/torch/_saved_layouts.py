"""Keeps channels last in the images that a forward graph saves for the backward one.

Convolutions compute in that layout, so eager's strides would cost two transpositions. The graphs
get explicit copies between the two layouts. Compiled code skips those, and anything that PyTorch
runs still sees eager's strides.
"""

from collections.abc import Sequence
from typing import Any

import torch

from ingot.torch._importer import tensors_in
from ingot.torch._lowerings.table import aten
from ingot.torch._plan import Node, example_of, is_view
from ingot.torch._symbols import typical

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_SAME_ELEMENTS = {aten.alias.default, aten.clone.default, aten.detach.default}


def _strides_of(x: Any) -> list[int]:
    return [typical(stride) for stride in x.stride()]


def _images_in(graph: Any) -> set[Node]:
    """The results of convolutions, and what is computed from those without a change of view."""
    images: set[Node] = set()
    for node in graph.nodes:
        follows = not is_view(node) or node.target in _SAME_ELEMENTS
        if node.target == aten.convolution.default or (
            follows
            and not images.isdisjoint(node.all_input_nodes)
            and any(x.ndim in _CHANNELS_LAST for x in tensors_in(example_of(node)))
        ):
            images.add(node)
    return images


def _add_copy(source: Node, memory_format: Any, example: Any) -> Node:
    graph = source.graph
    last = graph.find_nodes(op="placeholder")[-1] if source.op == "placeholder" else source
    with graph.inserting_after(last):
        copy = graph.call_function(aten.clone.default, (source,), {"memory_format": memory_format})
    copy.meta["val"] = example
    return copy


def _save_channels_last(node: Node) -> Node:
    """Returns the node to save. All others read the image through it, so it is stored once."""
    x, users = example_of(node), list(node.users)
    memory_format = _CHANNELS_LAST[x.ndim]
    with x.fake_mode:
        saved = _add_copy(node, memory_format, torch.empty_like(x, memory_format=memory_format))
        restored = _add_copy(saved, torch.contiguous_format, torch.empty_like(x))
    for user in users:
        user.replace_input_with(node, restored)
    return saved


def _is_plain(x: Any) -> bool:
    """Whether it is a contiguous image on the CPU, which channels last would lay out otherwise."""
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided or x.ndim not in _CHANNELS_LAST:
        return False
    sizes = [typical(size) for size in x.shape]
    usual = torch._prims_common.make_contiguous_strides_for(sizes)
    return x.is_cpu and _strides_of(x) == list(usual) and sizes[1] > 1 and usual[1] > 1


def with_saved_layouts(module: Any) -> Any:
    """Changes a forward graph. AOTAutograd passes the new strides on to the backward one."""
    context, graph = torch._guards.TracingContext.get(), module.graph
    output, images = graph.output_node(), _images_in(graph)
    visible = context.fw_metadata.num_forward
    chosen: dict[int, Node] = {}
    for position, result in enumerate(output.args[0][visible:], visible):
        node = result
        while node in images and node.target in _SAME_ELEMENTS:
            node = node.args[0]
        if node in images and node not in output.args[0][:visible] and _is_plain(example_of(node)):
            chosen[position] = node
    if not chosen or context.output_strides is None:
        return module
    saved = {node: _save_channels_last(node) for node in dict.fromkeys(chosen.values())}
    results = [saved[chosen[i]] if i in chosen else x for i, x in enumerate(output.args[0])]
    output.args = (tuple(results),)
    context.output_strides += [
        example_of(x).stride() if i in chosen else None for i, x in enumerate(results)
    ]
    module.recompile()
    return module


def in_layouts(module: Any, examples: Sequence[Any]) -> Any:
    """Changes a backward graph to take its inputs as the examples lie."""
    for node, given in zip(module.graph.find_nodes(op="placeholder"), examples, strict=True):
        x, users = example_of(node), list(node.users)
        if _is_plain(x) and _strides_of(given) != _strides_of(x):
            node.meta["val"] = given
            restored = _add_copy(node, torch.contiguous_format, x)
            for user in users:
                user.replace_input_with(node, restored)
    module.recompile()
    return module
