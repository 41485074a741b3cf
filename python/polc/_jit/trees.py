"""Nested arguments and results as a flat list of leaves, and a structure that can be hashed."""

from __future__ import annotations

import dataclasses
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Transform

Structure = tuple[Any, ...]

ATOMS = (
    type(None),
    bool,
    str,
    bytes,
    Enum,
    torch.dtype,
    torch.device,
    torch.Size,
    range,
    np.generic,
)

_FACTS = operator.attrgetter("shape", "dtype", "device", "requires_grad")


class Kind(NamedTuple):
    """A kind of container."""

    split: Callable[[Any], tuple[Any, dict[Any, Any]]]  # Into a description and its items.
    join: Callable[[Any, Any, dict[Any, Any]], Any]  # From its type, and those.
    put: Callable[[Any, Any, Any], object] | None = None
    remove: Callable[[Any, Any], object] | None = None


def _join_sequence(kind: Any, _: None, items: dict[Any, Any]) -> Any:
    return kind(*items.values()) if hasattr(kind, "_fields") else kind(list(items.values()))


def _join_dict(kind: Any, factory: Any, items: dict[Any, Any]) -> Any:
    return kind(factory, items) if factory else kind(items)


def _join_object(kind: Any, _: None, items: dict[str, Any]) -> Any:
    result = kind.__new__(kind)
    for name, value in items.items():
        object.__setattr__(result, name, value)
    return result


def _split_dataclass(value: Any) -> tuple[None, dict[str, Any]]:
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None, fields | getattr(value, "__dict__", {})


def _split_tensordict(value: Any) -> tuple[Any, dict[Any, Any]]:
    names = tuple(value.names) if value._has_names() else None
    items = value._tensordict if type(value).__name__ == "TensorDict" else dict(value.items())
    return (value.batch_size, value.device, names), items


def _join_tensordict(_: type, description: Any, items: dict[Any, Any]) -> Any:
    size, device, names = description
    names = list(names) if names else None
    make = sys.modules["tensordict"].TensorDict._new_unsafe
    return make(items, batch_size=size, device=device, names=names, nested=False)


def _split_tensorclass(value: Any) -> tuple[None, dict[Any, Any]]:
    return None, {"tensors": value._tensordict, "others": value._non_tensordict}


_SEQUENCE = Kind(lambda value: (None, dict(enumerate(value))), _join_sequence)
_LIST = _SEQUENCE._replace(put=list.__setitem__)
_DICT = Kind(
    lambda value: (getattr(value, "default_factory", None), value),
    _join_dict,
    lambda value, key, item: value.__setitem__(key, item),
    lambda value, key: value.pop(key),
)
OBJECT = Kind(lambda value: (None, vars(value)), _join_object, setattr, delattr)
_DATACLASS = OBJECT._replace(split=_split_dataclass)
_TENSORDICT = Kind(
    _split_tensordict,
    _join_tensordict,
    lambda value, key, item: value.set(key, item),
    lambda value, key: value.del_(key),
)
_TENSORCLASS = Kind(
    _split_tensorclass, lambda kind, _, items: kind._from_tensordict(*items.values())
)


def is_tensordict(kind: type) -> bool:
    return "tensordict" in sys.modules and issubclass(
        kind, sys.modules["tensordict"].TensorDictBase
    )


@cache
def kind_of(kind: type) -> Kind | None:
    tensordict = sys.modules.get("tensordict")
    if issubclass(kind, (nn.Module, *ATOMS)):
        return None
    if tensordict and tensordict.is_tensorclass(kind):
        return _TENSORCLASS
    if is_tensordict(kind):
        return _TENSORDICT
    for base, found in ((tuple, _SEQUENCE), (list, _LIST), (dict, _DICT)):
        if issubclass(kind, base):
            return found
    if dataclasses.is_dataclass(kind):
        return _DATACLASS
    return OBJECT if issubclass(kind, SimpleNamespace | Distribution | Transform) else None


def _is_a_batch(value: Any) -> bool:
    """An object of the user's own class, with nothing but data in it."""
    items = [*vars(value).values()] if hasattr(value, "__dict__") and not callable(value) else []
    tensors = [item for item in items if isinstance(item, Tensor) or is_tensordict(type(item))]
    others = sum(isinstance(item, (*ATOMS, int, float, tuple)) for item in items)
    is_trained = any(each.requires_grad for each in tensors)
    return bool(tensors) and len(tensors) + others == len(items) and not is_trained


def kind_of_container(kind: type) -> Kind:
    return kind_of(kind) or OBJECT


class Held:
    """An object that stands for itself, such as a module or a param."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Held) and other.value is self.value


class Flat:
    """Takes values apart. A structure is one of these:

    (Tensor, facts) or (float,) or (int,), for a leaf;
    (None, type, value) for an atom; (Held, held); (Kind, type, description, keys, structures).
    """

    def __init__(self, held: dict[int, Any]) -> None:
        self._held = held
        self.leaves: list[Any] = []
        self.containers: list[Any] = []

    def add_call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Structure:
        """As one dict, by position and by name."""
        self.containers.append({})
        structures = tuple(map(self.add, (*arguments, *keywords.values())))
        return Kind, dict, None, (*range(len(arguments)), *keywords), structures

    def add(self, value: Any) -> Structure:
        kind = type(value)
        if id(value) in self._held:
            return Held, Held(value)
        if kind is Tensor or isinstance(value, Tensor):
            facts = _FACTS(value)
            if kind is nn.Parameter or (facts[-1] and value.is_leaf and value.grad is not None):
                return Held, Held(value)
            self.leaves.append(value)
            return Tensor, facts
        if kind is float or kind is int or kind is np.float64:
            self.leaves.append(value)
            return (int if kind is int else float,)
        if container := kind_of(kind) or (_is_a_batch(value) and OBJECT):  # type: ignore[arg-type]
            self.containers.append(value)
            description, items = container.split(value)
            return Kind, kind, description, tuple(items), tuple(map(self.add, items.values()))
        return (None, kind, value) if isinstance(value, ATOMS) else (Held, Held(value))


def rebuilt(structure: Structure, leaves: Iterator[Any], containers: list[Any]) -> Any:
    """Adds each new container to `containers`, in the order in which Flat finds them."""
    tag = structure[0]
    if tag is Kind:
        _, kind, description, keys, structures = structure
        position = len(containers)
        containers.append(None)
        items = {
            k: rebuilt(each, leaves, containers) for k, each in zip(keys, structures, strict=True)
        }
        containers[position] = kind_of_container(kind).join(kind, description, items)
        return containers[position]
    return structure[1].value if tag is Held else structure[2] if tag is None else next(leaves)


def ends(
    structure: Structure, path: Sequence[Any] = ()
) -> Iterator[tuple[Structure, Sequence[Any]]]:
    """Everything but containers, with the keys that lead to it."""
    if structure[0] is Kind:
        for key, each in zip(*structure[3:], strict=True):
            yield from ends(each, (*path, key))
    else:
        yield structure, path
