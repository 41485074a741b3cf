"""Whether the Python objects that a step read are still as they were. This runs at every call."""

from __future__ import annotations

import copy
import operator
from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import compress, count
from typing import Any

import torch
from torch import Tensor, nn

from polc._jit.snapshot import GENERATORS, Slot, Snapshot, is_same
from polc._jit.storages import over_storage
from polc._jit.trees import is_tensordict
from polc._jit.views import Layout

_SETTINGS_OF_A_TENSOR = operator.attrgetter(
    "requires_grad", "_backward_hooks", "_post_accumulate_grad_hooks"
)


class Guards:
    """Each check is a `map` of a function of C, so it takes tens of nanoseconds."""

    def __init__(
        self, snapshot: Snapshot, varying: Collection[Slot], given: Collection[int]
    ) -> None:
        """`given` has the ids of the step's own arguments."""
        skipped = {slot.identity for slot in varying}
        self._slots = [
            slot
            for slot in snapshot.slots.values()
            if slot.identity not in skipped and id(slot.owner) not in given
        ]
        by_reader: defaultdict[Callable[..., Any], list[Slot]] = defaultdict(list)
        for slot in self._slots:
            by_reader[slot.read].append(slot)
        self._groups = [
            (read, [s.owner for s in slots], [s.key for s in slots], [s.value for s in slots])
            for read, slots in by_reader.items()
        ]
        wholes = [
            each
            for each in snapshot.wholes
            if id(each.owner) not in given and not isinstance(each.owner, GENERATORS)
        ]
        self._sized = [each.owner for each in wholes if each.read is len]
        self._sizes = list(map(len, self._sized))
        self._instances = snapshot.instances
        self._instance_sizes = list(map(len, self._instances))
        self._added_attributes = snapshot.watch_for_new_attributes()
        self._wholes = wholes
        self._others = [each for each in wholes if each.read is not len]
        found = [each for each in snapshot.tensors.values() if id(each[0]) not in given]
        self._paths = [path for tensor, path in found if _has_memory(tensor)]
        self._tensors = [tensor for tensor, _ in found if _has_memory(tensor)]
        self._aliases = [over_storage(each, Layout.of(each)) for each in self._tensors]
        self._addresses = list(map(Tensor.data_ptr, self._tensors))
        self._leaves = [x for x in self._tensors if x.requires_grad or isinstance(x, nn.Parameter)]
        self._settings = [tuple(map(copy.copy, _SETTINGS_OF_A_TENSOR(x))) for x in self._leaves]

    def hold(self) -> bool:
        if list(map(len, self._sized)) != self._sizes:
            return False
        if (sizes := list(map(len, self._instances))) != self._instance_sizes:
            if self._added_attributes():
                return False
            self._instance_sizes = sizes
        try:
            for read, owners, keys, values in self._groups:
                is_identical = all(map(operator.is_, map(read, owners, keys), values))
                if not is_identical and not self._are_equal(list(map(read, owners, keys)), values):
                    return False
        except (LookupError, AttributeError, ValueError):
            return False
        if list(map(_SETTINGS_OF_A_TENSOR, self._leaves)) != self._settings:
            return False
        if list(map(Tensor.data_ptr, self._tensors)) != self._addresses and not self._have_moved():
            return False
        return not self._others or all(each.read(each.owner) == each.value for each in self._others)

    @staticmethod
    def _are_equal(found: list[Any], expected: list[Any]) -> bool:
        for at in compress(count(), list(map(operator.is_not, found, expected))):
            if not is_same(found[at], expected[at]):
                return False
            if not is_tensordict(type(found[at])):  # Whose items are guarded in the old one only.
                expected[at] = found[at]
        return True

    def _have_moved(self) -> bool:
        """Whether each still has its storage, which a program may have given other memory."""
        if are_kept := all(map(Tensor.is_set_to, self._tensors, self._aliases)):
            self._addresses = list(map(Tensor.data_ptr, self._tensors))
        return are_kept

    def changed_slots(self) -> list[Slot]:
        return [slot for slot in self._slots if not is_same(slot.get(), slot.value)]

    def changed_paths(self) -> list[str]:
        pairs = zip(self._paths, self._tensors, self._aliases, strict=True)
        return [
            *(slot.path for slot in self.changed_slots() + self._added_attributes()),
            *(each.path for each in self._wholes if each.read(each.owner) != each.value),
            *(f"{path}.data" for path, tensor, alias in pairs if not tensor.is_set_to(alias)),
        ]


def _has_memory(tensor: Tensor) -> bool:
    is_plain = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    is_dense = is_plain and tensor.layout == torch.strided and not tensor.is_meta
    return is_dense and not nn.parameter.is_lazy(tensor) and torch._C._has_storage(tensor)
