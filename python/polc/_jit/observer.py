"""Follows the Python code of a step as it runs, to learn what it reads and what else it does."""

from __future__ import annotations

import builtins
import dis
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from polc._errors import Error
from polc._jit.origin import Author, Origin, author_of, origin_of, refusal
from polc._jit.snapshot import Slot, Snapshot, Whole

_MOVE_IT_OUT = "Do this outside the function."
# Functions of C with effects or results that a trace cannot hold, by their module or class.
_IMPURE = {
    "time": "Read the clock outside the function.",
    **dict.fromkeys(("TextIOWrapper", "BufferedWriter", "socket"), _MOVE_IT_OUT),
}


class Names(NamedTuple):
    """What a piece of code mentions."""

    attributes: frozenset[str]
    methods: frozenset[str]
    own: tuple[str, ...]  # Attributes of its first argument.
    globals: tuple[str, ...]
    imports: tuple[str, ...]


@cache
def names_in(code: CodeType) -> Names:
    first = code.co_varnames[0] if code.co_argcount else None
    attributes, methods, own, scope, imports = (set[str]() for _ in range(5))
    follows_first = is_first_rebound = False
    for each in dis.get_instructions(code) if code.co_names else ():
        name = each.opname
        if name in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME"):
            scope.add(each.argval)
        elif name == "IMPORT_NAME":
            imports.add(each.argval)
        elif name.endswith(("_ATTR", "_METHOD")) or name == "IMPORT_FROM":
            is_call = name == "LOAD_METHOD" or "NULL|self" in each.argrepr
            is_own = follows_first and not each.is_jump_target
            (own if is_own else methods if is_call else attributes).add(each.argval)
        elif name.startswith("STORE_") and first is not None:
            is_first_rebound |= first in (
                each.argval if type(each.argval) is tuple else [each.argval]
            )
        follows_first = name.startswith("LOAD_FAST") and each.argval == first
    if is_first_rebound:
        attributes, own = attributes | own, set()
    if "__dict__" in code.co_names:
        attributes |= {each for each in code.co_consts if isinstance(each, str)}
    in_order = (tuple(sorted(each)) for each in (own, scope, imports))
    return Names(frozenset(attributes), frozenset(methods), *in_order)


class Observer:
    def __init__(self, snapshot: Snapshot, on_rewind: Callable[[], None]) -> None:
        """`on_rewind` is called when the step sets the state of one of PyTorch's generators."""
        self._snapshot, self._on_rewind = snapshot, on_rewind
        self._seen: set[CodeType] = set()
        self._thread = threading.get_ident()
        self._importing = 0
        self.first_refusal: Error | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        previous = sys.getprofile()
        with ExitStack() as stack:
            for name in ("getattr", "hasattr", "setattr"):
                stack.enter_context(
                    patch.object(builtins, name, self._noting(getattr(builtins, name)))
                )
            sys.setprofile(self._on_event)
            try:
                yield
            finally:
                sys.setprofile(previous)

    def _noting(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """No hook is told the arguments of getattr, which may be a name that no code mentions."""

        def noted(owner: Any, name: str, *rest: Any) -> Any:
            if threading.get_ident() == self._thread and (observer := sys.getprofile()):
                sys.setprofile(None)
                with torch._C.DisableTorchFunction():
                    self._snapshot.note_own_names(owner, (name,))
                sys.setprofile(observer)
            return original(owner, name, *rest)

        return noted

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code.co_name == "<module>":  # A first use may import; that is no part of the step.
            self._importing += (event == "call") - (event == "return")
        elif self._importing or (author := author_of(code.co_filename)) is Author.POLC:
            return
        elif event == "call":
            with torch._C.DisableTorchFunction():
                self._on_call(frame, author)
        elif event == "c_call" and author is not Author.PACKAGE:
            self._on_builtin(frame, argument, author)

    def _on_call(self, frame: FrameType, author: Author) -> None:
        code, snapshot = frame.f_code, self._snapshot
        names = names_in(code)
        if code not in self._seen:
            self._seen.add(code)
            snapshot.note_names(names.attributes, names.methods)
            if author is not Author.PLATFORM:
                snapshot.note_globals(frame.f_globals, names.globals, author)
            for name in names.imports if author is Author.USER else ():
                relative = f"{frame.f_globals.get('__package__')}.{name}".rstrip(".")
                for each in (name, relative):
                    snapshot.add(sys.modules.get(each), each)
            if author is Author.USER and {"vars", "__dict__", "attrgetter"} & {*code.co_names}:
                snapshot.note_any_name()
        if names.own:
            snapshot.note_own_names(frame.f_locals.get(code.co_varnames[0]), names.own)

    def _on_builtin(self, frame: FrameType, function: Any, author: Author) -> None:
        owner, name = function.__self__, function.__name__
        fix = None
        if author is Author.USER:
            fix = _IMPURE.get(function.__module__ or type(owner).__name__)
            fix = _MOVE_IT_OUT if function in (print, input, open) else fix
        if isinstance(owner, torch.Generator) and name in ("manual_seed", "seed"):
            fix = "Seed outside the function."
        if isinstance(owner, torch.Generator) and name == "set_state":
            self._on_rewind()
        if fix:
            self._refuse(f"{name}() would run at the first call only", fix, frame)
        if function is next and author is Author.USER and self._snapshot.iterators:
            path = next(iter(self._snapshot.iterators.values()))
            self._refuse(
                f"the iterator {path} would move at the first call only", _MOVE_IT_OUT, frame
            )

    def _refuse(self, problem: str, fix: str, frame: FrameType) -> None:
        self.first_refusal = self.first_refusal or refusal(problem, fix, origin_of(frame))
        raise self.first_refusal


@contextmanager
def locating(watched: Slot | Whole, found: list[Origin]) -> Iterator[None]:
    """Adds to `found` the line that first changes it."""
    last: Origin = ()

    def look() -> Any:
        return id(watched.get()) if isinstance(watched, Slot) else watched.read(watched.owner)

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal last
        if found or author_of(frame.f_code.co_filename) not in (Author.USER, Author.PACKAGE):
            return None
        with torch._C.DisableTorchFunction():
            if look() != before:
                found.append(last)
        last = origin_of(frame.f_back if event == "return" else frame)
        return on_line

    before, previous = look(), sys.gettrace()
    sys.settrace(on_line)
    try:
        yield
    finally:
        sys.settrace(previous)
