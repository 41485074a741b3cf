"""The Python objects that a step reaches, as they were before it ran.

Only the attributes that its code names are followed, so the rest of a trainer may change freely.
Code is seen before it runs, so each attribute is seen before the step can change it.
"""

from __future__ import annotations

import argparse
import contextvars
import ctypes
import functools
import itertools
import operator
import pickle
import queue
import random
import sys
import threading
import types
import weakref
from collections import ChainMap, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.sharedctypes import SynchronizedBase
from typing import Any

import numpy as np
from torch import Tensor, nn

from polc._jit.origin import Author, author_of
from polc._jit.trees import ATOMS, is_tensordict

MISSING: Any = type("Missing", (), {"__repr__": lambda _: "nothing"})()

# A step that uses one of these moves it on, and is refused. So they need no guard.
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_PLAIN_OBJECTS = (
    *(types.SimpleNamespace, argparse.Namespace, functools.partial, ChainMap, UserDict, UserList),
    *(threading.local, threading.Event, queue.Queue),
)
# What a module always reads, if only by its __dict__.
_OF_MODULES = ("_parameters", "_buffers", "_modules")
# The rest of a TensorDict's attributes are its notes to itself, which change when it is read.
_OF_TENSORDICTS = ("_tensordict", "_param_td", "_source", "tensordicts", "_batch_size")

# State that has no attributes, as something that compares equal while it stays the same.
_FINGERPRINTS: list[tuple[Any, Callable[[Any], Any]]] = [
    (np.ndarray, np.ndarray.tobytes),
    ((bytearray, ctypes._SimpleCData, ctypes.Array), bytes),
    (SynchronizedBase, lambda shared: bytes(shared.get_obj())),
    (random.Random, lambda generator: generator.getstate()),
    (np.random.Generator, pickle.dumps),
    (np.random.RandomState, pickle.dumps),
    (contextvars.ContextVar, lambda variable: variable.get(None)),
    (itertools.count, repr),
]


def _has_author(value: Any) -> Author:
    """Of a module, a class or a function."""
    module = value if isinstance(value, types.ModuleType) else sys.modules.get(value.__module__)
    if module is None or module.__name__ == "__main__":
        return Author.USER
    path = getattr(module, "__file__", None)
    return author_of(path) if path else Author.PLATFORM


@dataclass(eq=False)
class Slot:
    """A place that holds one object."""

    owner: Any
    key: Any
    read: Callable[[Any, Any], Any]
    path: str
    value: Any = None  # When it was first seen.

    @property
    def identity(self) -> tuple[int, Any]:
        return id(self.owner), self.key

    @property
    def is_gradient(self) -> bool:
        return self.key == "grad" and isinstance(self.owner, Tensor)

    def get(self) -> Any:
        try:
            return self.read(self.owner, self.key)
        except (LookupError, AttributeError, ValueError):
            return MISSING

    def set(self, value: Any) -> None:
        if self.read is getattr_:
            setattr(self.owner, self.key, value)
        elif self.read is _class_attribute:
            type.__setattr__(self.owner, self.key, value)
        else:
            self.owner[self.key] = value


getattr_ = getattr  # The observer replaces the builtin while it looks.


def _class_attribute(kind: type, name: str) -> Any:
    return vars(kind)[name]


@dataclass(eq=False)
class Whole:
    """A container's keys or length, or the fingerprint of some other object."""

    owner: Any
    read: Callable[[Any], Any]
    path: str
    value: Any
    copy: Any = None

    def restore(self) -> None:
        if self.copy is not None:
            self.owner.clear()
            (getattr(self.owner, "extend", None) or self.owner.update)(self.copy)


@dataclass(eq=False)
class _Attributes:
    live: Any  # An instance's __dict__, a module's globals or a class.
    before: dict[str, Any]
    path: str
    author: Author


class Snapshot:
    def __init__(self) -> None:
        self.slots: dict[tuple[int, Any], Slot] = {}
        self.wholes: list[Whole] = []
        self.tensors: dict[int, tuple[Tensor, str]] = {}
        self.instances: list[dict[str, Any]] = []  # A new attribute would hide the class's.
        self.iterators: dict[int, str] = {}
        self._objects: dict[int, Any] = {}
        self._attributes: dict[int, _Attributes] = {}
        self._holders: defaultdict[str, list[_Attributes]] = defaultdict(list)
        self._names: set[str] = set()
        self._methods: set[str] = set()
        self._own_names: defaultdict[int, set[str]] = defaultdict(set)
        self._follows_all = False
        self._queue: deque[tuple[Any, str]] = deque()

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._objects

    def add(self, value: Any, path: str) -> None:
        self._queue.append((value, path))
        self._drain()

    def note_names(self, names: Iterable[str], methods: Iterable[str] = ()) -> None:
        """Attributes that some code uses, of objects that cannot be told."""
        new = {*names} - self._names, {*methods} - self._methods
        self._names |= new[0]
        self._methods |= new[1]
        for name in sorted(new[0] | new[1]):
            for holder in self._holders.get(name, ()):
                self._follow_if_named(holder, name)
        self._drain()

    def note_own_names(self, owner: Any, names: Iterable[str]) -> None:
        known = self._own_names[id(owner)]
        if new := [name for name in names if name not in known]:
            known.update(new)
            if id(owner) in self._objects:
                self._follow_own(owner, new)
                self._drain()

    def note_any_name(self) -> None:
        """The user's code reads attributes by names that it computes."""
        self._follows_all = True
        for holder in list(self._attributes.values()):
            for name in holder.before:
                self._follow_if_named(holder, name)
        self._drain()

    def note_globals(self, scope: dict[str, Any], names: Iterable[str], author: Author) -> None:
        holder = _Attributes(scope, scope, "", author)
        for name in names:
            if name in scope:
                self._follow(holder, name)
        self._drain()

    def _drain(self) -> None:
        while self._queue:
            value, path = self._queue.popleft()
            if id(value) not in self._objects and not isinstance(value, (*ATOMS, int, float)):
                self._objects[id(value)] = value
                self._open(value, path)

    def _add_slot(self, slot: Slot, value: Any) -> None:
        if slot.identity not in self.slots:
            slot.value = value
            self.slots[slot.identity] = slot
            self._queue.append((value, slot.path))

    def _open(self, value: Any, path: str) -> None:
        if isinstance(value, Tensor):
            self.tensors[id(value)] = value, path
            if value.is_leaf and (value.requires_grad or isinstance(value, nn.Parameter)):
                for name in ("grad", "requires_grad"):
                    slot = Slot(value, name, getattr_, f"{path}.{name}")
                    self._add_slot(slot, slot.get())
            return
        for kind, read in _FINGERPRINTS:
            if isinstance(value, kind):
                self.wholes.append(Whole(value, read, path, read(value)))
                return
        if is_tensordict(type(value)):
            for name in sorted(vars(value).keys() & _OF_TENSORDICTS):
                slot = Slot(vars(value), name, dict.__getitem__, f"{path}.{name}")
                self._add_slot(slot, slot.get())
            return
        if isinstance(value, Iterator):
            self.iterators[id(value)] = path
        self._open_container(value, path)
        self._open_callable(value, path)
        self._open_attributes(value, path)

    def _open_container(self, value: Any, path: str) -> None:
        if isinstance(value, dict):
            items, is_transparent = dict(dict.items(value)), path.endswith(_TRANSPARENT)
            self.wholes.append(Whole(value, len, path, len(value), items))
            for key, item in items.items():
                inner = (
                    f"{path.rpartition('.')[0]}.{key}"
                    if is_transparent
                    else f"{path}[{_shown(key)}]"
                )
                self._add_slot(Slot(value, key, dict.__getitem__, inner), item)
        elif isinstance(value, list | deque):
            self.wholes.append(Whole(value, len, path, len(value), list(value)))
            for at, item in enumerate(value):
                self._add_slot(Slot(value, at, operator.getitem, f"{path}[{at}]"), item)
        elif isinstance(value, set):
            self.wholes.append(Whole(value, frozenset, path, frozenset(value), set(value)))
        elif isinstance(value, tuple):
            self._queue.extend((item, f"{path}[{at}]") for at, item in enumerate(value))

    def _open_callable(self, value: Any, path: str) -> None:
        if isinstance(value, types.MethodType | types.BuiltinMethodType):
            self._queue.append((value.__self__, path.rpartition(".")[0] or "self"))
            self._queue.append((getattr(value, "__func__", None), path))
        elif isinstance(value, types.FunctionType):
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                slot = Slot(cell, "cell_contents", getattr_, name)
                self._add_slot(slot, slot.get())
            self._queue.extend((each, path) for each in (value.__defaults__, value.__kwdefaults__))
        elif isinstance(value, functools.partial):
            self._queue.extend((each, path) for each in (value.func, value.args, value.keywords))
        elif isinstance(value, property):
            self._queue.append((value.fget, path))
        elif isinstance(value, classmethod | staticmethod):
            self._queue.append((value.__func__, path))
        elif isinstance(value, weakref.ref):
            self._queue.append((value(), path))

    def _open_attributes(self, value: Any, path: str) -> None:
        is_definition = isinstance(value, type | types.ModuleType | types.FunctionType)
        author = _has_author(value if is_definition else type(value))
        if author is Author.PLATFORM and not _holds_settings(value):
            return
        if isinstance(value, type):
            self._queue.extend((base, base.__name__) for base in value.__bases__)
        elif not is_definition:
            self._queue.append((type(value), type(value).__name__))
            self._open_slots(value, path)
        if hasattr(value, "__dict__"):
            live = value if isinstance(value, type) else vars(value)
            holder = _Attributes(
                live, dict(vars(value)), path, author if is_definition else Author.USER
            )
            self._attributes[id(value)] = holder
            self.instances += [] if is_definition else [vars(value)]
            for name in holder.before:
                self._holders[name].append(holder)
                self._follow_if_named(holder, name)
        self._follow_own(value, _OF_MODULES if isinstance(value, nn.Module) else ())
        self._follow_own(value, sorted(self._own_names.get(id(value), ())))

    def _open_slots(self, value: Any, path: str) -> None:
        for kind in type(value).__mro__:
            for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
                if isinstance(member, types.MemberDescriptorType):
                    slot = Slot(value, name, getattr_, f"{path}.{name}")
                    if (held := slot.get()) is not MISSING:
                        self._add_slot(slot, held)

    def _follow_own(self, owner: Any, names: Iterable[str]) -> None:
        """An attribute is the object's own, or one of its classes'."""
        classes = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
        self._queue.extend((kind, kind.__name__) for kind in classes if kind not in self)
        for each in (owner, *classes):
            if each not in self:
                self._own_names[id(each)].update(names)
            elif holder := self._attributes.get(id(each)):
                for name in names:
                    if name in holder.before:
                        self._follow(holder, name)

    def _follow_if_named(self, holder: _Attributes, name: str) -> None:
        value = holder.before[name]
        is_called = name in self._methods or (name.startswith("__") and name.endswith("__"))
        is_any = self._follows_all and holder.author is Author.USER and not name.startswith("_")
        if name in self._names or is_any or (is_called and _is_code(value)):
            self._follow(holder, name)

    def _follow(self, holder: _Attributes, name: str) -> None:
        value, path = holder.before[name], f"{holder.path}.{name}".lstrip(".")
        if name in ("__dict__", "__doc__", "__annotations__"):
            return
        is_table = isinstance(value, dict | set) and not any(isinstance(key, str) for key in value)
        if holder.author is not Author.USER and is_table and name.startswith("_"):
            return  # A package's memo, which grows with whatever else the program does.
        if holder.author is Author.USER or not _is_code(value):
            read = _class_attribute if isinstance(holder.live, type) else dict.__getitem__
            self._add_slot(Slot(holder.live, name, read, path), value)
        elif isinstance(value, type | types.ModuleType) or not isinstance(
            value, types.FunctionType
        ):
            self._queue.append((value, path))

    def watch_for_new_attributes(self) -> Callable[[], list[Slot]]:
        """A function that gives the named attributes which objects lacked, and now have."""
        names, own_names = self._names | self._methods, self._own_names
        holders = [
            (holder.live, set(holder.before), holder.path, own_names.get(owner, ()))
            for owner, holder in self._attributes.items()
            if isinstance(holder.live, dict) and holder.author is Author.USER
        ]
        return lambda: [
            Slot(live, name, dict.__getitem__, f"{path}.{name}", MISSING)
            for live, before, path, own in holders
            for name in live.keys() - before
            if name in names or name in own
        ]

    def changes(self, same: Callable[[Any, Any], bool] | None = None) -> list[Slot | Whole]:
        slots = [x for x in self.slots.values() if not (same or is_same)(x.get(), x.value)]
        wholes = [each for each in self.wholes if each.read(each.owner) != each.value]
        return [*wholes, *slots, *self.watch_for_new_attributes()()]

    def restore(self) -> None:
        for changed in self.changes(operator.is_):
            if isinstance(changed, Whole):
                changed.restore()
            elif changed.value is MISSING and isinstance(changed.owner, dict):
                del changed.owner[changed.key]
            elif changed.value is not MISSING:
                changed.set(changed.value)


_TRANSPARENT = tuple(f".{name}" for name in (*_OF_MODULES, "_tensordict"))


def _shown(key: Any) -> str:
    return repr(key) if isinstance(key, str | int) else "..."


def _is_code(value: Any) -> bool:
    return callable(value) or isinstance(value, types.ModuleType) or hasattr(type(value), "__get__")


def _holds_settings(value: Any) -> bool:
    """Of the platform's objects: PyTorch's instances, and Python's bags of attributes."""
    is_definition = isinstance(value, type | types.ModuleType | types.FunctionType)
    is_torch = type(value).__module__.startswith(("torch.nn", "torch.optim", "torch.distributions"))
    return not is_definition and (is_torch or isinstance(value, _PLAIN_OBJECTS))


def is_same(first: Any, second: Any) -> bool:
    """Numbers and strings are the same if they are equal, and so are tuples of the same things.
    So are TensorDicts, which `to_module` wraps anew around the same tensors."""
    if first is second or type(first) is not type(second):
        return first is second
    if type(first) is tuple:
        return len(first) == len(second) and all(map(is_same, first, second))
    if is_tensordict(type(first)):
        return is_same(tuple(first.items()), tuple(second.items()))
    return (type(first) in (int, float) or isinstance(first, ATOMS)) and bool(first == second)
