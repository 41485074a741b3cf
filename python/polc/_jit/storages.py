"""What each storage holds while a step is recorded. A write gives it a new value."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from polc._jit import views
from polc._jit.graph import External, Graph, Loop, Value
from polc._jit.origin import refusal
from polc._jit.views import Layout
from polc._torch.members import dtype_of


def storage_id(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def require_dense(tensor: Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_complex():
        raise refusal("sparse, nested and complex tensors are not supported", "Use dense ones.")


def over_storage(tensor: Tensor, layout: Layout) -> Tensor:
    """An alias that autograd and the tensor's version know nothing of."""
    with torch.inference_mode(False):
        alias = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return alias.set_(tensor.untyped_storage(), layout.offset, layout.shape, layout.strides)


@dataclass(eq=False)
class Storage:
    memory: torch.UntypedStorage  # Held, so that no other takes its id.
    dtype: torch.dtype
    layout: Layout
    value: Value
    loop: Loop | None = None  # In which it was made.
    branches: int = 0  # How many of torch.cond's had been entered by then.
    external: External | None = None
    copy_of: str = ""  # What PyTorch would have shared it with, so that a write would be lost.


class Storages:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[int, Storage] = {}

    def __contains__(self, tensor: Tensor) -> bool:
        return storage_id(tensor) in self._known

    def add(self, tensor: Tensor, value: Value, loop: Loop | None, branches: int) -> Storage:
        """The tensor has all of its storage that will ever be read."""
        layout = Layout.of(tensor)
        if tensor.numel() and not layout.fills(tensor.numel()):
            raise refusal("an operation's result has gaps in memory", "Use a contiguous tensor.")
        storage = Storage(tensor.untyped_storage(), tensor.dtype, layout, value, loop, branches)
        self._known[storage_id(tensor)] = storage
        return storage

    def of(self, tensor: Tensor) -> Storage:
        """One that the step has not made was there before it."""
        require_dense(tensor)
        return self._known.get(storage_id(tensor)) or self._add_external(tensor)

    def _add_external(self, tensor: Tensor) -> Storage:
        elements = tensor.untyped_storage().nbytes() // tensor.element_size()
        shape: tuple[int, ...] = (elements,)
        for candidate in (tensor, tensor._base):
            if candidate is not None and (layout := Layout.of(candidate)).fills(elements):
                shape = layout.shape if candidate.is_contiguous() else tuple(layout.memory_shape)
                break
        else:
            rest = tuple(tensor.shape[1:])
            if tensor.is_contiguous() and rest and all(rest) and elements % math.prod(rest) == 0:
                shape = (elements // math.prod(rest), *rest)
        whole = over_storage(tensor, views.Layout.row_major(shape))
        external = External(whole, Value(shape=shape, dtype=dtype_of(tensor)))
        self._graph.externals.append(external)
        storage = self.add(whole, external.initial, None, 0)
        storage.external = external
        return storage
