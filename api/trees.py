"""Trees: tuples, named tuples, lists and dicts, nested at will. Anything else is a leaf."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import cast


def children(node: object) -> Sequence[object] | None:
    """What a node holds, or `None` for a leaf."""
    if isinstance(node, tuple | list):
        return node if type(node) in (tuple, list) or hasattr(node, "_fields") else None
    return list(node.values()) if isinstance(node, dict) and type(node) in (dict, OrderedDict) else None


def keys(node: object) -> Sequence[object]:
    """The subscripts that reach a node's children."""
    return list(node) if isinstance(node, dict) else range(len(children(node) or ()))


def rebuilt(node: object, items: Iterable[object]) -> object:
    """A node of the same kind that holds other children."""
    if isinstance(node, dict):
        return type(node)(zip(node, items, strict=True))
    return tuple.__new__(cast(type[tuple[object, ...]], type(node)), items) if isinstance(node, tuple) else list(items)


def leaves(tree: object) -> list[object]:
    below = children(tree)
    return [tree] if below is None else [leaf for child in below for leaf in leaves(child)]


def map_leaves(function: Callable[[object], object], tree: object) -> object:
    below = children(tree)
    return function(tree) if below is None else rebuilt(tree, [map_leaves(function, child) for child in below])


def with_leaves(tree: object, new: Iterable[object]) -> object:
    """A tree of the same structure with other leaves."""
    supply = iter(new)
    return map_leaves(lambda _: next(supply), tree)


def matching_leaves(tree: object, like: object) -> list[object] | None:
    """The leaves of a tree in the order of another's, or `None` if they nest differently. Sequences are all alike."""
    mine, theirs = children(tree), children(like)
    if mine is None or theirs is None:
        return [tree] if mine is theirs else None
    if isinstance(tree, dict) and isinstance(like, dict) and tree.keys() == like.keys():
        mine = [tree[key] for key in like]
    elif isinstance(tree, dict) or isinstance(like, dict) or len(mine) != len(theirs):
        return None
    found: list[object] = []
    for pair in zip(mine, theirs, strict=True):
        if (below := matching_leaves(*pair)) is None:
            return None
        found += below
    return found


def outline(tree: object, leaf: Callable[[object], str]) -> str:
    """A tree as text for a message."""
    below = children(tree)
    if below is None:
        return leaf(tree)
    parts = [outline(child, leaf) for child in below]
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{key!r}: {part}" for key, part in zip(tree, parts, strict=True)) + "}"
    return f"[{', '.join(parts)}]" if isinstance(tree, list) else f"({', '.join(parts)}{',' * (len(parts) == 1)})"
