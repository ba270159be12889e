"""The record of what runs in PyTorch, and not in compiled code."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ingot.torch._importer import can_try
from ingot.torch._plan import is_view


class Fallback(NamedTuple):
    """An operator that runs eagerly. `place` is the file and line that calls it, if known."""

    operator: str
    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.operator}{self.place and ' at '}{self.place}: {self.reason}"


_recorded: dict[Fallback, None] = {}


def fallbacks() -> list[Fallback]:
    """What runs eagerly in the graphs that have been compiled since `clear_fallbacks`."""
    return list(_recorded)


def clear_fallbacks() -> None:
    _recorded.clear()


def record(fallback: Fallback) -> None:
    _recorded[fallback] = None


def record_node(node: Any, reason: str) -> None:
    """Leaves out what computes nothing. A wrapper of one operator goes by that operator's name."""
    if (
        not isinstance(node.target, torch._ops.OperatorBase)
        or is_view(node)
        or node.target is torch.ops.aten._assert_scalar.default
    ):
        return
    target = next((x for x in node.args if isinstance(x, torch._ops.OpOverload)), node.target)
    if torch.Tag.nondeterministic_seeded in getattr(target, "tags", ()) and not can_try(target):
        reason = "it draws PyTorch's own random numbers"
    record(Fallback(str(target), place_of(node), reason))


def place_of(node: Any) -> str:
    """The innermost line of a node's stack that is not PyTorch's own."""
    frames = re.findall(r'^\s*File "(.*)", line (\d+)', node.meta.get("stack_trace") or "", re.M)
    folder = Path(torch.__file__).parent
    own = [frame for frame in frames if not Path(frame[0]).is_relative_to(folder)]
    return ":".join((own or frames)[-1]) if frames else ""
