"""Sees PyTorch's functions as Python calls them, for what is lost before they reach kernels."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function

from polc._jit import attention, control, recurrent
from polc._jit.numbers import node_of
from polc._jit.recorder import Recorder

_READS_MEMORY = (
    Tensor.tolist,
    Tensor.numpy,
    Tensor.__dlpack__,
    Tensor.__repr__,
    Tensor.__format__,
    Tensor.apply_,
    Tensor.map_,
)
_BACKWARD = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_TAKES_A_RATE = (torch._fused_adam_, torch._fused_adamw_, torch._fused_sgd_)


class Interposer(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._entered: list[FunctionType] = []
        self.has_run_backward = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with self:
            if replacement := self._replacement(func, args, kwargs):
                return replacement()
        self._check(func, args)
        if func in _TAKES_A_RATE:
            kwargs = {**kwargs, "lr": _as_tensor(kwargs["lr"])}
        is_entered = func in self._entered and func not in _BACKWARD
        if not isinstance(func, FunctionType) or is_entered or set(types) - {Tensor}:
            return func(*args, **kwargs)
        # What a function of Python calls is the step's code too, and so are backward's hooks.
        self._entered.append(func)
        try:
            with self:
                return redispatch_function(func, types, args, kwargs)
        finally:
            self._entered.pop()

    def _check(self, func: Any, args: Any) -> None:
        recorder = self._recorder
        if func in _READS_MEMORY:
            recorder.allow_reading_tensors(args[0])
        if func in _BACKWARD:
            self.has_run_backward = True
            if recorder.branches and func is not torch.autograd.grad:
                raise recorder.refuse(
                    "backward() in a branch of torch.cond would set .grad whichever is taken",
                    "Return the loss from the branch, or use torch.autograd.grad.",
                )
        sets_data = func == Tensor.data.__set__ or func is Tensor.set_  # type: ignore[attr-defined]
        if sets_data and recorder.storages.of(args[0]).external:
            raise recorder.refuse(
                "this gives other memory to a tensor from outside the step",
                "Write to it in place, as in x.data.copy_(value). Call a lazy module once first.",
            )

    def _replacement(self, func: Any, args: Any, kwargs: Any) -> Callable[[], Any] | None:
        recorder = self._recorder
        if func is Tensor.item and args[0].numel() == 1:
            return lambda: recorder.item(args[0])
        if func in (torch.tensor, torch.as_tensor) and args and node_of(args[0]) and not args[1:]:
            return lambda: _as_tensor(args[0]).to(kwargs.get("device"), kwargs.get("dtype"))
        if func in (Tensor.__getitem__, Tensor.__setitem__) and self._picks_by_tensor(args[1]):
            return lambda: self._indexed_by_tensor(func, *args)
        if func is functional.one_hot and (count := _classes(*args, **kwargs)) > 0:
            return lambda: torch.zeros(
                *args[0].shape, count, dtype=torch.int64, device=args[0].device
            ).scatter_add(-1, args[0][..., None], torch.ones_like(args[0])[..., None])
        if func is torch.ops.higher_order.cond:
            return lambda: control.cond(recorder, *args)
        if func is torch.ops.higher_order.scan:
            return lambda: control.flat_scan(recorder, *args)
        if func is functional.scaled_dot_product_attention:
            return lambda: attention.attention(recorder, *args, **kwargs)
        if func in recurrent.CELLS:
            return lambda: recurrent.layers(recorder, func, *args)
        if func in recurrent.SINGLE_STEPS and len(args) == 6:
            return lambda: recurrent.single_step(func, *args)
        return None

    def _is_position(self, index: Any) -> bool:
        if not isinstance(index, Tensor) or index.ndim or index.dtype != torch.int64:
            return False
        is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(index)
        return not is_wrapped and not self._recorder.is_constant(index)

    def _picks_by_tensor(self, index: Any) -> bool:
        """PyTorch would read the position, to make a view."""
        items = index if isinstance(index, tuple) else (index,)
        others = [item for item in items if not self._is_position(item)]
        return len(others) == len(items) - 1 and all(isinstance(each, slice) for each in others)

    def _indexed_by_tensor(self, func: Any, x: Tensor, index: Any, *value: Any) -> Any:
        items = index if isinstance(index, tuple) else (index,)
        axis = next(at for at, item in enumerate(items) if self._is_position(item))
        items = tuple(item[None] if at == axis else item for at, item in enumerate(items))
        if value:
            kept = x.ndim - 1 - axis  # Axes after the indexed one.
            is_long = isinstance(value[0], Tensor) and value[0].ndim > kept
            return func(x, items, value[0].unsqueeze(-kept - 1) if is_long else value[0])
        result = func(x, items).squeeze(axis)
        self._recorder.storages.of(result).copy_of = "x[i], where i is a tensor"
        return result


def _classes(tensor: Tensor, num_classes: int = -1) -> int:
    return num_classes


def _as_tensor(number: Any) -> Any:
    if not (node := node_of(number)):
        return number
    return torch.scalar_tensor(number, dtype=torch.tensor(node.value).dtype)
