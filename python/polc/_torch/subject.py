"""What from_torch is given: functions with example inputs, and the modules behind them."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from polc._errors import InvalidArgument
from polc._torch.python_state import Surroundings
from polc._torch.statements import Namespace

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Shapes = Sequence[Sequence[int]]


@dataclass
class Function:
    name: str
    call: Callable[..., Any]
    signature: inspect.Signature
    example: Arguments

    @property
    def shapes(self) -> Shapes:
        return [list(x.shape) for x in pytree.tree_leaves(self.example) if isinstance(x, Tensor)]

    def example_of(self, shapes: Shapes) -> Arguments:
        rest = iter(shapes)
        example: Arguments = pytree.tree_map_only(
            Tensor, lambda x: x.new_zeros(next(rest)), self.example
        )
        return example


def _as_tensor(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().clone()  # Export would take one tensor given twice for one input.
    if not hasattr(value, "__array__"):
        return value
    tensor = torch.tensor(value.__array__().copy())
    return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor


def _as_arguments(signature: inspect.Signature, example_inputs: Any) -> Arguments:
    """A dict is the function's keywords if it fits them, and otherwise its one argument."""
    inputs = pytree.tree_map(_as_tensor, example_inputs)
    if isinstance(inputs, dict):
        with suppress(TypeError):
            bound = signature.bind(**inputs)
            return bound.args, bound.kwargs
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def _function(name: str, call: Any, example_inputs: Any) -> Function:
    if not callable(call):
        raise TypeError(f"from_torch takes modules and functions, not {type(call).__name__}")
    if Namespace({"self"}).claim(name) != name:
        raise InvalidArgument(f"'{name}' cannot be the name of an entry")
    call = getattr(call, "_orig_mod", getattr(call, "_torchdynamo_orig_callable", call))
    try:
        signature = inspect.signature(call.forward if isinstance(call, nn.Module) else call)
    except ValueError:  # PyTorch's built-in functions have none.
        signature = inspect.signature(lambda *inputs, **keywords: None)
    return Function(name, call, signature, _as_arguments(signature, example_inputs))


def _is_lazy(module: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()]))


class Subject:
    """`holder` has every module that the functions can reach, and each param outside of those."""

    def __init__(self, given: Any, example_inputs: Any) -> None:
        if not isinstance(given, Mapping):
            given, example_inputs = {"forward": given}, {"forward": example_inputs}
        if not given or not isinstance(example_inputs, Mapping) or {*given} != {*example_inputs}:
            raise InvalidArgument("a dict of functions needs a dict of examples with the same keys")
        self.functions = [_function(name, given[name], example_inputs[name]) for name in given]
        self._gather()
        if _is_lazy(self.holder):
            for function in self.functions:
                function.call(*function.example[0], **function.example[1])
            self._gather()

    def _gather(self) -> None:
        calls = [function.call for function in self.functions]
        self.surroundings = Surroundings(*calls)
        owners = [getattr(call, "__self__", call) for call in calls]
        names = Namespace(set(dir(nn.Module())))
        found = {id(x): (path, x) for path, x in self.surroundings.objects}
        found |= {
            id(owner): (function.name, owner)
            for function, owner in zip(self.functions, owners, strict=True)
        }
        modules = [x for _, x in found.values() if isinstance(x, nn.Module)]
        inner = {id(x) for each in modules for x in [*each.children(), *each.parameters()]}
        self._owners = [owner for owner in owners if isinstance(owner, nn.Module)]
        self.holder = nn.Module()
        for path, value in found.values():
            if isinstance(value, nn.Module | nn.Parameter) and id(value) not in inner:
                wanted = re.sub(r"\W+", "_", path.removeprefix("self.")).strip("_")
                setattr(self.holder, names.claim(wanted), value)

    def root(self, used: Collection[str]) -> tuple[nn.Module, str]:
        """The module whose state the model has, given the names of the holder's tensors that are
        read; and what those names start with. A module that stands alone keeps its own keys."""
        heads = {name.partition(".")[0] for name in used}
        members = self.holder._modules | self.holder._parameters
        kept = {
            name: member
            for name, member in members.items()
            if name in heads or any(member is owner for owner in self._owners)
        }
        if len(kept) == 1 and isinstance(alone := next(iter(kept.values())), nn.Module):
            return alone, f"{next(iter(kept))}."
        root = type("Model", (nn.Module,), {})()
        for name, member in kept.items():
            setattr(root, name, member)
        return root, ""
