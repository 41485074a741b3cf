"""Whether the Python objects that a step read are still as they were. This runs at every call."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from polc._jit.effects import carries_tensors
from polc._jit.snapshot import GENERATORS, Slot, Snapshot, getattr_, is_same
from polc._jit.storages import over_storage
from polc._jit.trees import is_tensordict
from polc._jit.views import Layout
from polc._native import first_failure

ITEM, ATTRIBUTE, LENGTH, RESULT = range(4)  # The extension's kinds of check.

_HOOKS = operator.attrgetter("_backward_hooks", "_post_accumulate_grad_hooks")
_CHANGED: Any = object()

# For a check that has failed: what to expect from now on if that does no harm, or else _CHANGED.
Appeal = Callable[[], Any]


def _appeal_slot(slot: Slot) -> Any:
    if not is_same(found := slot.get(), slot.value):
        return _CHANGED
    return slot.value if is_tensordict(type(found)) else found  # Only the old one is guarded.


class Guards:
    def __init__(
        self, snapshot: Snapshot, varying: Collection[Slot], given: Collection[int]
    ) -> None:
        """`given` has the ids of the step's own arguments."""
        self._checks: list[tuple[int, Any, Any, Any]] = []
        self._appeals: list[tuple[str, Appeal]] = []
        self.has_memory_moved = True  # Until the program has looked.
        skipped = {slot.identity for slot in varying}
        self._slots = [
            slot
            for slot in snapshot.slots.values()
            if slot.identity not in skipped and id(slot.owner) not in given
        ]
        for slot in self._slots:
            owner = vars(slot.owner) if isinstance(slot.owner, type) else slot.owner
            check = ATTRIBUTE if slot.read is getattr_ else ITEM, owner, slot.key, slot.value
            self._add(check, slot.path, partial(_appeal_slot, slot))
        for whole in snapshot.wholes:
            if id(whole.owner) not in given and not isinstance(whole.owner, GENERATORS):
                kind = LENGTH if whole.read is len else RESULT
                self._add((kind, whole.owner, whole.read, whole.value), whole.path)
        has_gained = snapshot.watch_for_new_attributes()
        for each in snapshot.instances:
            appeal = partial(lambda own: _CHANGED if has_gained() else len(own), each)
            self._add((LENGTH, each, None, len(each)), "an object's attributes", appeal)
        for tensor, path in snapshot.tensors.values():
            if id(tensor) not in given and _has_memory(tensor):
                self.add_tensor(tensor, path)

    def _add(
        self, check: tuple[int, Any, Any, Any], path: str, appeal: Appeal = lambda: _CHANGED
    ) -> None:
        self._checks.append(check)
        self._appeals.append((path, appeal))

    def add_tensor(self, tensor: Tensor, path: str) -> None:
        alias = over_storage(tensor, Layout.of(tensor))

        def appeal() -> Any:
            """It may still have its storage, which has been given other memory."""
            self.has_memory_moved = True
            return tensor.data_ptr() if tensor.is_set_to(alias) else _CHANGED

        self._add((RESULT, tensor, Tensor.data_ptr, tensor.data_ptr()), f"{path}.data", appeal)
        if tensor.requires_grad:
            hooks = tuple(map(copy.copy, _HOOKS(tensor)))
            self._add((RESULT, tensor, _HOOKS, hooks), f"the hooks of {path}")

    def first_change(self) -> str | None:
        at = first_failure(self._checks, 0)
        while at is not None:
            path, appeal = self._appeals[at]
            if (expected := appeal()) is _CHANGED:
                return path
            self._checks[at] = (*self._checks[at][:3], expected)
            at = first_failure(self._checks, at + 1)
        return None

    def replaced_tensor(self) -> str | None:
        """One whose place has another by now, as after an optimizer's load_state_dict."""
        slots = (
            x.path for x in self.changed_slots() if not x.is_gradient and _holds_state(x.value)
        )
        memory = (x for x, appeal in self._appeals if x.endswith(".data") and appeal() is _CHANGED)
        return next(slots, None) or next(memory, None)

    def changed_slots(self) -> list[Slot]:
        return [slot for slot in self._slots if not is_same(slot.get(), slot.value)]


def _holds_state(value: Any) -> bool:
    return isinstance(value, Tensor | nn.Module) or carries_tensors(value)


def _has_memory(tensor: Tensor) -> bool:
    is_plain = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    is_dense = is_plain and tensor.layout == torch.strided and not tensor.is_meta
    return is_dense and not nn.parameter.is_lazy(tensor) and torch._C._has_storage(tensor)
