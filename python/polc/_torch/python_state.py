"""The Python objects that a function can reach, and what a call of it changes in them."""

from __future__ import annotations

import contextlib
import functools
import pickle
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import (
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
from torch import Tensor, nn

from polc._torch.places import current_place, is_users_file

MISSING = object()
LARGEST_WATCHED = 4096  # Items of a container or an array. Beyond that it is data, not state.
DEEPEST = 6  # Steps from a function or a module to what is still searched.
_OWN_TO_MODULES = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"} - {"training"}
_MEMBERS = ("_parameters", "_buffers", "_modules")


@dataclass(eq=False)
class Holder:
    """Something with slots: a dict, a list, a closure's cell, a generator of random numbers."""

    path: str  # With {} for a slot's key.
    read: Callable[[], dict[Any, Any]]
    write: Callable[[Any, Any], None] | None = None  # Without it, a change cannot be undone.


@dataclass
class Change:
    holder: Holder
    key: Any
    old: Any
    new: Any

    @property
    def path(self) -> str:
        return self.holder.path.replace("{}", str(self.key))

    def put(self, value: Any) -> None:
        if self.holder.write:
            self.holder.write(self.key, value)


def _mapping(path: str, items: Any, is_watched: Callable[[Any], bool] = lambda _: True) -> Holder:
    def write(key: Any, value: Any) -> None:
        if value is MISSING:
            items.pop(key, None)
        else:
            items[key] = value

    return Holder(path, lambda: {key: x for key, x in items.items() if is_watched(key)}, write)


def _collection(path: str, items: list[Any] | deque[Any] | set[Any]) -> Holder:
    """Its one slot has all of its items."""

    def write(_: Any, values: Any) -> None:
        items.clear()
        (items.update if isinstance(items, set) else items.extend)(values)

    return Holder(path, lambda: {"": tuple(items)}, write)


def _cell(name: str, cell: CellType) -> Holder:
    def read() -> dict[Any, Any]:
        with contextlib.suppress(ValueError):
            return {"": cell.cell_contents}
        return {}

    return Holder(name, read, lambda _, value: setattr(cell, "cell_contents", value))


def _array(path: str, array: np.ndarray[Any, Any]) -> Holder:
    def write(_: Any, data: bytes) -> None:
        array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)

    return Holder(path, lambda: {"": array.tobytes()}, write)


def _generator(path: str, state: Callable[[], Any]) -> Holder:
    return Holder(path, lambda: {"": pickle.dumps(state())})


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def _is_installed(path: str) -> bool:
    return not is_users_file(path) or path.startswith(sysconfig.get_path("purelib"))


def _file_of(kind: type) -> str:
    module = sys.modules.get(kind.__module__)
    return getattr(module, "__file__", None) or ("" if kind.__module__ == "__main__" else "<frozen")


def _has_own_caches(kind: type) -> bool:
    return kind.__module__.startswith("tensordict")


def _holders_of(value: Any, path: str) -> Iterator[Holder]:
    """Those that are a part of `value` itself."""
    if isinstance(value, FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        yield from (_cell(name, cell) for name, cell in cells)
        if not _is_installed(value.__code__.co_filename):
            yield _mapping("{}", value.__globals__, _names_in(value.__code__).__contains__)
    elif isinstance(value, nn.Module):
        yield from (_mapping(path + ".{}", vars(value)[kind]) for kind in _MEMBERS)
        if not _has_own_caches(type(value)):
            yield _mapping(path + ".{}", vars(value), lambda key: key not in _OWN_TO_MODULES)
    elif isinstance(value, dict) and len(value) <= LARGEST_WATCHED:
        yield _mapping(path + "[{}]", value)
    elif isinstance(value, list | deque | set) and len(value) <= LARGEST_WATCHED:
        yield _collection(path, value)
    elif isinstance(value, np.ndarray):
        if value.size <= LARGEST_WATCHED and not value.dtype.hasobject:
            yield _array(path, value)
    elif isinstance(value, np.random.Generator):
        yield _generator(path, lambda: value.bit_generator.state)
    elif isinstance(value, np.random.RandomState | random.Random):
        yield _generator(path, value.__getstate__)
    elif isinstance(value, type):
        if not _is_installed(_file_of(value)):
            yield Holder(path + ".{}", lambda: dict(vars(value)), functools.partial(setattr, value))
    elif hasattr(value, "__dict__") and not isinstance(value, Tensor | ModuleType | MethodType):
        kind = type(value)
        if kind is SimpleNamespace or (is_users_file(_file_of(kind)) and not _has_own_caches(kind)):
            yield _mapping(path + ".{}", vars(value))


def _fixed_parts(value: Any, path: str) -> Iterable[tuple[str, Any]]:
    """What `value` refers to, other than through a holder."""
    if isinstance(value, MethodType):
        return [("self", value.__self__), (path, value.__func__)]
    if isinstance(value, functools.partial):
        return [(path, value.func), (path, value.args), *value.keywords.items()]
    if isinstance(value, FunctionType):
        names = reversed(value.__code__.co_varnames[: value.__code__.co_argcount])
        return zip(names, reversed(value.__defaults__ or ()), strict=False)
    if isinstance(value, tuple):
        return [(f"{path}[{at}]", item) for at, item in enumerate(value[:LARGEST_WATCHED])]
    kinds = value.__bases__ if isinstance(value, type) else [type(value)]
    return [(kind.__name__, kind) for kind in kinds]


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, tuple) and isinstance(new, tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    is_plain = isinstance(old, int | float | str | bytes | np.generic) and type(old) is type(new)
    return old is new or (is_plain and bool(old == new))


Contents = list[dict[Any, Any]]


class Surroundings:
    """`objects` has all that the roots reach, each under its shortest path."""

    def __init__(self, *roots: Any) -> None:
        self.objects: list[tuple[str, Any]] = []
        self._holders = [
            _generator("the state of Python's random", random.getstate),
            _generator("the state of NumPy's random", np.random.get_state),
        ]
        pending, seen = deque(("self", root, 0) for root in roots), set()
        while pending:
            path, value, depth = pending.popleft()
            depth = 0 if isinstance(value, nn.Module) else depth
            if id(value) in seen or depth > DEEPEST:
                continue
            seen.add(id(value))
            self.objects.append((path, value))
            parts = list(_fixed_parts(value, path))
            for holder in _holders_of(value, path):
                self._holders.append(holder)
                parts += [
                    (holder.path.replace("{}", str(key)), x) for key, x in holder.read().items()
                ]
            pending += [(inner, part, depth + 1) for inner, part in parts]

    def contents(self) -> Contents:
        return [holder.read() for holder in self._holders]

    def changes(self, since: Contents) -> list[Change]:
        return [
            Change(holder, key, old.get(key, MISSING), new.get(key, MISSING))
            for holder, old, new in zip(self._holders, since, self.contents(), strict=True)
            for key in old | new
            if not _is_same(old.get(key, MISSING), new.get(key, MISSING))
        ]

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        before = self.contents()
        try:
            yield
        finally:
            for change in self.changes(before):
                change.put(change.old)


@contextlib.contextmanager
def locating(change: Change, places: list[str]) -> Iterator[None]:
    """Steps through the block's Python, and adds the user's line that makes the change."""
    old, last = change.holder.read().get(change.key, MISSING), ""

    def step(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal last
        if places or not is_users_file(frame.f_code.co_filename):
            return None
        if not _is_same(old, change.holder.read().get(change.key, MISSING)):
            places.append(last)
        last = current_place(frame.f_back if event == "return" else frame)
        return step

    previous = sys.gettrace()
    sys.settrace(step)
    try:
        yield
    finally:
        sys.settrace(previous)
