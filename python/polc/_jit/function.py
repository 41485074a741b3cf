"""The wrapper: finds the program for a call, or records a new one."""

from __future__ import annotations

import copy
import functools
import threading
import types
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from polc._compiler import Options
from polc._errors import Error
from polc._jit.effects import Call, carries_tensors
from polc._jit.observer import locating
from polc._jit.origin import Origin, refusal
from polc._jit.program import Machines, Program
from polc._jit.recorder import Recorder
from polc._jit.run import Request, Run
from polc._jit.snapshot import GENERATORS, MISSING, Slot, Whole
from polc._jit.trees import Flat
from polc._model import StrPath

P = ParamSpec("P")
R = TypeVar("R")

PROGRAMS_BEFORE_A_WARNING = 8
PROGRAMS_KEPT = 32
MOST_RUNS = 8  # Each but the last two has found something new to take as an argument.

# Recording replaces a few functions of the whole process.
_RECORDING = threading.RLock()


class Jitted(Generic[P, R]):
    """What polc.jit gives. Other attributes than its own are the function's."""

    __wrapped__: Callable[P, R]

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        if unknown := options.keys() - {"threads", "guard", "matmul", "flags", "schedule"}:
            raise TypeError(f"jit() has no option named '{min(unknown)}'")
        functools.update_wrapper(self, function, updated=())
        self._options = options
        self._lock = threading.RLock()
        self._programs: list[tuple[Any, Program]] = []  # With their keys; the last used is first.
        self._machines: Machines = weakref.WeakValueDictionary()
        self._held: dict[int, Any] = {}
        self._varying: dict[tuple[int, Any], Slot] = {}
        self._rebindings: Counter[str] = Counter()
        self._recorded = 0

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.__wrapped__, self._options)

    def __deepcopy__(self, memo: dict[int, Any]) -> Jitted[P, R]:
        return type(self)(copy.deepcopy(self.__wrapped__, memo), self._options)

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        if torch._C._len_torch_dispatch_stack() and _is_being_recorded():
            return self.__wrapped__(*arguments, **keywords)
        with self._lock:
            flat = Flat(self._held)
            key = flat.add_call(arguments, keywords), _modes()
            for at, (own_key, program) in enumerate(self._programs):
                if own_key == key and program.accepts(flat):
                    if at:
                        self._programs.insert(0, self._programs.pop(at))
                    return cast(R, program(flat))
            with _RECORDING:
                return cast(R, self._record(key, arguments, keywords))

    @property
    def source(self) -> str:
        """The last call as a model in polc's language, with the entry `step`."""
        return self._last().alone()[0].text

    def save(self, folder: StrPath, name: str = "model") -> None:
        """Writes the last call's source, artifact and header, and a checkpoint of the state now."""
        with self._lock:
            self._last().save(Path(folder), name)

    def _last(self) -> Program:
        if not self._programs:
            raise Error("polc.jit: call the function first, which compiles it")
        return self._programs[0][1]

    def _record(self, key: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        similar = [program for own_key, program in self._programs if own_key == key]
        reason = similar[0].guards.first_change() if similar else None
        if similar:
            self._vary(filter(self._keeps_changing, similar[0].guards.changed_slots()))

        def is_symbolic(position: int, number: Any) -> bool:
            """An integer is more often a size than a value, until it changes."""
            known = [each.numbers[position] for each in similar if position in each.numbers]
            is_argument = position < argument_count
            return type(number) is not int or not is_argument or any(x != number for x in known)

        flat = Flat(self._held)
        flat.add_call(arguments, keywords)
        argument_count = len(flat.leaves)
        request = Request(self.__wrapped__, arguments, keywords, self._held, [], is_symbolic)
        first, run = self._settle(request)
        try:
            program = Program(run, self._machines, self._options)
        except BaseException:
            if first:
                first[0].undo()
            raise
        self._varying = {k: slot for k, slot in self._varying.items() if k in run.snapshot.slots}
        self._programs.insert(0, ((run.structure, _modes()), program))
        del self._programs[PROGRAMS_KEPT:]
        self._count_program(reason, bool(similar))
        return first[0].effects.apply(first[1]) if first else program(run.actual)

    def _keeps_changing(self, slot: Slot) -> bool:
        old, new = slot.value, slot.get()
        if _is_numeric(old) and _is_numeric(new):
            return True
        # Once may be load_state_dict, and state is faster than an argument.
        self._rebindings[slot.path] += 1
        is_data = carries_tensors(new) or (new is None and isinstance(old, Tensor))
        return is_data and self._rebindings[slot.path] > 1

    def _vary(self, slots: Iterable[Slot]) -> bool:
        new = {slot.identity: slot for slot in slots if slot.identity not in self._varying}
        self._varying |= new
        return bool(new)

    def _attempt(self, request: Request) -> Run:
        present = [slot for slot in self._varying.values() if slot.get() is not MISSING]
        request.varying = sorted(present, key=lambda slot: slot.is_gradient)
        try:
            return Run(request)
        except Error:
            raise
        except Exception:  # Not all of PyTorch takes symbolic numbers. A true error comes again.
            request.is_symbolic = lambda *_: False
        return Run(request)

    def _settle(self, request: Request) -> tuple[tuple[Run, Call] | None, Run]:
        """A run that sets things up, as an optimizer's first does, is kept as the call's step.
        Then come runs that are undone, until two of them agree."""
        first: tuple[Run, Call] | None = None
        previous: Run | None = None
        try:
            for _ in range(MOST_RUNS):
                run = self._attempt(request)
                rates = [
                    s
                    for s in run.snapshot.slots.values()
                    if s.key == "lr" and type(s.value) is float
                ]
                aliased = {id(each): each for each in run.aliased_arguments()}
                has_learned = self._vary([*run.rebound, *rates])
                self._held |= aliased
                if run.lasting and not first and not aliased:
                    first = run, run.keep()
                    continue
                run.undo()
                if run.lasting and not aliased:
                    raise _changes_python(request, run.lasting)
                if previous and run.does_the_same_as(previous):
                    return first, run
                if previous:
                    break
                previous = None if has_learned or aliased else run
            raise refusal(
                "the step computes something else each time that it runs",
                "It reads something that polc cannot follow. Pass that in as an argument.",
            )
        except BaseException as error:
            if first:
                first[0].undo()
            if first and isinstance(error, Exception) and not isinstance(error, Error):
                paths = ", ".join(each.path for each in first[0].lasting[:3])
                raise refusal(
                    f"the step changes {paths}, and then fails when it runs again",
                    "Pass in what it uses up, as an argument, and clear that outside the function.",
                ) from error
            raise

    def _count_program(self, reason: str | None, has_same_shapes: bool) -> None:
        self._recorded += 1
        if self._recorded == PROGRAMS_BEFORE_A_WARNING:
            cause = (
                "a number that Python branches on"
                if has_same_shapes
                else "its arguments' shapes or objects"
            )
            name = getattr(self, "__name__", "this function")
            warnings.warn(
                f"polc.jit has compiled {name} {self._recorded} times, the last for a change in "
                f"{reason or cause}. Keep shapes fixed, and pass what changes as a tensor.",
                stacklevel=4,
            )


def _is_numeric(value: Any) -> bool:
    """A number, or floats such as Adam's betas, which OneCycleLR changes at every step."""
    if type(value) is tuple:
        return all(type(each) in (float, np.float64) for each in value)
    return type(value) in (int, float, np.float64)


def _modes() -> tuple[bool, ...]:
    return torch.is_grad_enabled(), torch._C._is_any_autocast_enabled()


def _is_being_recorded() -> bool:
    return any(isinstance(mode, Recorder) for mode in _get_current_dispatch_mode_stack())


def _changes_python(request: Request, changes: list[Slot | Whole]) -> Error:
    found: list[Origin] = []
    Run(request, locating(changes[0], found)).undo()
    is_draw = isinstance(changes[0].owner, GENERATORS)
    return refusal(
        f"the step changes {changes[0].path} each time, which a compiled step cannot do",
        "Draw with PyTorch, as in torch.rand(()), or pass the value in as an argument."
        if is_draw
        else "Change it outside the function, or keep it in a tensor and change that in place.",
        found[0] if found else (),
    )
