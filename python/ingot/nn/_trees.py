"""Tuples, lists and dicts of arrays, nested to any depth."""

from collections.abc import Callable
from typing import Any


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """None holds no leaf."""
    if isinstance(tree, dict):
        return {key: map_leaves(change, x) for key, x in tree.items()}
    if isinstance(tree, tuple | list):
        items = [map_leaves(change, x) for x in tree]
        return getattr(tree, "_make", type(tree))(items)
    return None if tree is None else change(tree)


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return leaves


def with_leaves(like: Any, leaves: list[Any]) -> Any:
    rest = iter(leaves)
    return map_leaves(lambda _: next(rest), like)


def leaves_like(like: Any, tree: Any) -> list[Any]:
    """In the order of `like`, whatever that of the keys in `tree`."""
    if isinstance(like, dict):
        return [x for key in like for x in leaves_like(like[key], tree[key])]
    if isinstance(like, tuple | list):
        return [x for pair in zip(like, tree, strict=True) for x in leaves_like(*pair)]
    return [] if like is None else [tree]
