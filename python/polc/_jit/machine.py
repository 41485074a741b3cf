"""A compiled step, with its state tied to the user's tensors.

Kernels find all state in one block. So the storage of each tensor that the step writes is given a
place in that block, and every alias of it follows. A storage that must stay where it is, is copied
in before each call and out after it.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from polc._compiler import Options, compile
from polc._jit.source import ENTRY, Source
from polc._model import Model

_SEED, _CALLS = "polc.seed", f"polc.calls.{ENTRY}"


class _DeviceMemory:
    def __init__(self, address: int, size: int, owner: Model) -> None:
        self.owner = owner
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


def _places(model: Model, device: torch.device) -> dict[str, Tensor]:
    """Each piece of state as a tensor, which keeps the model alive."""
    places = {}
    for index, state in enumerate(model._states):
        address = model._instance.state_address(state.role, index)
        size = state.dtype.itemsize * torch.Size(state.shape).numel()
        if device.type == "cpu":
            memory: Any = (ctypes.c_char * size).from_address(address)
            memory.owner = model
            raw = torch.frombuffer(memory, dtype=torch.uint8)
        else:
            raw = torch.as_tensor(_DeviceMemory(address, size, model), device=device)
        places[state.name] = raw.view(getattr(torch, state.dtype.name)).view(state.shape)
    return places


def _can_move(tensor: Tensor, place: Tensor) -> bool:
    """Not if anything may hold its address: NumPy, a file, another process or program, all of which
    make a storage fixed in size or shared; or, on a GPU, a captured graph."""
    storage = tensor.untyped_storage()
    is_free = tensor.is_cpu and storage.resizable() and not storage.is_shared()
    return (
        is_free
        and place.is_cpu
        and storage.nbytes() == place.nbytes
        and tensor.dtype == place.dtype
    )


class Machine:
    def __init__(self, source: Source, device: torch.device, options: Options) -> None:
        defaults: Options = {"threads": torch.get_num_threads()}
        self.model = compile(source=source.text, **(defaults | options | {"device": device}))
        self._entry = self.model.entries[ENTRY]
        self._device, self._is_on_cpu = device, device.type == "cpu"
        with torch.inference_mode(False):
            places = _places(self.model, device)
        self._seed, self._calls = places.get(_SEED), places.get(_CALLS)
        self._tensors = [external.whole for external in source.state.values()]
        self._names = list(source.state)
        self._addresses: list[int] = []
        self._copied: tuple[list[Tensor], list[Tensor]] = [], []
        self._vacated: list[torch.UntypedStorage] = []
        self.storages: set[int] = set()  # The addresses of those that a call writes.

    def settle(self) -> None:
        """Moves in what can move."""
        if list(map(Tensor.data_ptr, self._tensors)) == self._addresses:
            self._vacated.clear()
            return
        self._copied = [], []
        with torch.inference_mode(False):
            places = _places(self.model, self._device)
        for name, tensor in zip(self._names, self._tensors, strict=True):
            place = places[name]
            if tensor.data_ptr() == place.data_ptr():
                continue
            if _can_move(tensor, place):
                place.copy_(tensor)
                vacated = place.untyped_storage()
                tensor.untyped_storage()._swap_data_ptr_(vacated)  # type: ignore[attr-defined]
                self._vacated.append(vacated)  # Another thread may be reading it just now.
            else:
                self._copied[0].append(tensor)
                self._copied[1].append(place)
        self._addresses = list(map(Tensor.data_ptr, self._tensors))
        self.storages = set(self._addresses)

    def run(
        self, inputs: Sequence[Any], outputs: list[Tensor], generator: torch.Generator | None
    ) -> None:
        tensors, places = self._copied
        if tensors:
            torch._foreach_copy_(places, tensors)
        try:
            if self._is_on_cpu:
                self.model._instance.seed(
                    0
                )  # Like any write, it drops what was derived from state.
            elif self._calls is not None:
                self._calls.zero_()
            if self._calls is not None and self._seed is not None:
                self._seed.random_(generator=generator)
            self._entry(*inputs, out=outputs)
        finally:
            if tensors:
                torch._foreach_copy_(tensors, places)
