"""Watches a function while torch.export traces it, and spells out what export would drop.

Every way to stop a gradient becomes `detach`, a custom gradient becomes a marker, and each node
gets the user's innermost line.
"""

import builtins
import contextlib
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from polc._torch import gradients, markers
from polc._torch.places import current_place, is_users_file, refusal

# Beside the element-wise functions, these are translated alike for inputs of any shape.
_SHAPE_BLIND = (
    "linear layer_norm embedding dropout cat softmax log_softmax sum mean argmax "
    "detach float to contiguous dtype device _set_grad_enabled"
)
# All but one act on a gradient unseen. PyTorch decomposes the last one's second result wrongly.
_REFUSED = (
    *("backward", "grad", "grad_fn", "register_post_accumulate_grad_hook"),
    "_scaled_dot_product_flash_attention_for_cpu",
)


def _name_of(function: Any) -> str:
    """For a property's getter, the property's."""
    name = getattr(function, "__name__", "")
    return str(function.__self__.__name__ if name == "__get__" else name)


@cache
def _has_tag(name: str, tag: torch.Tag) -> bool:
    packet: Any = getattr(torch.ops.aten, name, None)
    overloads = packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else ()
    return any(tag in getattr(packet, overload).tags for overload in overloads)


def _is_shape_blind(name: str) -> bool:
    plain = name.strip("_")
    return name in _SHAPE_BLIND.split() or any(
        _has_tag(each, torch.Tag.pointwise) for each in (plain, plain.removeprefix("r"))
    )


def _writes(name: str, keywords: dict[str, Any]) -> bool:
    name = name.partition(".")[0]
    if name.endswith("__"):
        return name == "__setitem__" or bool(re.fullmatch("__i(add|sub|mul|.*div|mod|pow)__", name))
    if name.endswith("_"):
        return not _has_tag(name, torch.Tag.inplace_view)
    return bool(keywords.get("inplace")) or keywords.get("out") is not None


def _call_detached(
    function: Callable[..., Any], given: Any, is_cut_off: Callable[[Tensor], bool]
) -> Any:
    """An operand that comes back, as from an in-place operation, is itself again."""
    originals: dict[int, Tensor] = {}

    def detached(x: Tensor) -> Tensor:
        alias = x.detach() if is_cut_off(x) else x
        originals[id(alias)] = x
        return alias

    arguments, keywords = pytree.tree_map_only(Tensor, detached, given)
    result = function(*arguments, **keywords)
    return originals.get(id(result), result)


class Tracer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.is_shape_blind = True
        # What the user's code asked about symbolic sizes: the answer in sympy, and the line.
        self.questions: list[tuple[Any, str]] = []
        self.operands: dict[int, Tensor] = {}  # All that any function was given, by identity.
        # Export's own for a module's tensors, which a closure may hold too. By their identity.
        self.stand_ins: dict[int, Tensor] = {}
        self._frozen: set[int] = set()  # Params whose requires_grad the function has turned off.
        self._is_in_operation = False
        self._tracks_gradients = True  # As Python has set it. autograd.Function does so in C++.

    @contextlib.contextmanager
    def watching(self, has_symbolic_sizes: bool) -> Iterator[None]:
        """These four do not pass through a TorchFunctionMode."""
        answer, length = torch.SymBool.__bool__, builtins.len

        def noted_answer(question: torch.SymBool) -> bool:
            condition, holds = question.node.expr, answer(question)
            if is_users_file(next(_callers())):
                self.questions.append((condition if holds else ~condition, current_place()))
            return holds

        def symbolic_length(x: Any) -> Any:
            is_sized = isinstance(x, Tensor) and not self._is_in_operation and x.dim()
            return x.shape[0] if is_sized else length(x)

        with (
            patch.object(torch.SymBool, "__bool__", noted_answer),
            patch.object(builtins, "len", symbolic_length if has_symbolic_sizes else length),
            patch.object(torch._C, "_InferenceMode", lambda on: torch.set_grad_enabled(not on)),
            gradients.intercepting_functions(lambda: self._tracks_gradients),
            self,
        ):
            yield

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name, keywords = _name_of(function), keywords or {}
        if any(id(x) in self.stand_ins for x in pytree.tree_leaves((arguments, keywords))):
            arguments, keywords = pytree.tree_map(
                lambda x: self.stand_ins.get(id(x), x), (arguments, keywords)
            )
        self.is_shape_blind &= _is_shape_blind(name)
        if function is Tensor.register_hook:
            with self:
                return gradients.register_hook(*arguments, **keywords)
        graph = get_proxy_mode().tracer.graph  # type: ignore[union-attr]
        last = graph._root.prev
        with patch.object(self, "_is_in_operation", True):
            result = self._call(function, name, arguments, keywords)
        while last.next.op != "root":
            last = last.next
            last.stack_trace = current_place()
        return result

    def _call(self, function: Any, name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
        owner = getattr(getattr(function, "__self__", None), "__name__", "")
        if name == "_set_grad_enabled":
            self._tracks_gradients = arguments[0]
            with torch._C.DisableTorchFunction():  # Export would make a subgraph of the block.
                return function(*arguments, **keywords)
        if name == "data":
            return arguments[0].detach()
        if name == "__set__" and owner == "data":
            arguments[0].detach().copy_(_of_same_kind(*arguments).detach())
            return None
        if name == "requires_grad_" or (name == "__set__" and owner == "requires_grad"):
            x = arguments[0]
            if all([*arguments[1:], *keywords.values()]):
                self._frozen.discard(id(x))
            elif x.requires_grad:
                self._frozen.add(id(x))
            return function(*arguments, **keywords)
        if name.partition(".")[0] in _REFUSED:
            raise refusal(f"from_torch cannot translate a use of {name}", current_place())
        if name in markers.RECURRENT and not keywords and isinstance(arguments[3], bool):
            function = markers.RECURRENT[name]
        return self._call_with_stops(function, name, (arguments, keywords))

    def _call_with_stops(self, function: Any, name: str, given: Any) -> Any:
        operands = {id(x): x for x in pytree.tree_leaves(given) if isinstance(x, Tensor)}
        self.operands |= operands
        is_tracked = torch.is_grad_enabled()
        if not is_tracked and _writes(name, given[1]):
            return _call_detached(function, given, Tensor.is_floating_point)
        if self._frozen & operands.keys():
            result = _call_detached(function, given, lambda x: id(x) in self._frozen)
        else:
            result = function(*given[0], **given[1])

        def stopped(y: Tensor) -> Tensor:
            return y.detach() if y.is_floating_point() and id(y) not in operands else y

        is_stopped = not is_tracked and isinstance(result, Tensor | tuple | list)
        if is_stopped and not isinstance(result, torch.Size):
            return pytree.tree_map_only(Tensor, stopped, result)
        return result


def _callers() -> Iterator[str]:
    """The files of the running frames, beyond this one and SymInt's."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_filename not in (__file__, torch.__file__):
            yield frame.f_code.co_filename


def _of_same_kind(old: Tensor, new: Tensor) -> Tensor:
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        raise refusal("from_torch cannot give .data another shape or type", current_place())
    return new
