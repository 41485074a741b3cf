"""A PyTorch module as a compiled model."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from polc._compiler import Options, build, instantiate, source_file
from polc._errors import InvalidArgument
from polc._model import IncompatibleKeys, Model
from polc._torch.capture import capture
from polc._torch.sizes import generalised
from polc._torch.source import Forward, Translation
from polc._torch.statements import Namespace


class ImportedModel(Model):
    """Its state_dict is the module's own: the same keys, and PyTorch tensors."""

    _state_names: dict[str, str]  # polc's name for each key.
    _empty: dict[str, Any]  # What the module's state_dict has that holds no numbers.

    def _state_indices(self, module: str) -> dict[str, int]:
        indices = super()._state_indices(module)
        return (
            indices if module else {key: indices[name] for key, name in self._state_names.items()}
        )

    def state_dict(self, module: str = "") -> dict[str, Any]:
        state = {key: torch.from_numpy(value) for key, value in super().state_dict(module).items()}
        return state if module else state | self._empty

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, *, module: str = ""
    ) -> IncompatibleKeys:
        kept = {key: value for key, value in state_dict.items() if key not in self._empty}
        return super().load_state_dict(kept, strict, module=module)


def _as_tensor(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().clone()  # Export would take one tensor given twice for one input.
    if not hasattr(value, "__array__"):
        return value
    tensor = torch.tensor(value.__array__().copy())
    return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor


def _as_arguments(module: nn.Module, example_inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A dict is forward's keywords if it fits them, and otherwise its one argument."""
    inputs = pytree.tree_map(_as_tensor, example_inputs)
    if isinstance(inputs, dict):
        with suppress(TypeError):
            bound = inspect.signature(module.forward).bind(**inputs)
            return bound.args, bound.kwargs
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def import_module(
    module: nn.Module, example_inputs: Any, name: str, options: Options
) -> ImportedModel:
    if not isinstance(module, nn.Module):
        raise TypeError(f"from_torch takes a torch.nn.Module, not {type(module).__name__}")
    if Namespace({"forward"}).claim(name) != name:
        raise InvalidArgument(f"'{name}' cannot be the name of the module")
    given, module = module, getattr(module, "_orig_mod", module)
    arguments, keywords = _as_arguments(module, example_inputs)
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        module(*arguments, **keywords)
    leaves, structure = pytree.tree_flatten((arguments, keywords))

    def translate_for(examples: list[Tensor]) -> Forward:
        rest = iter(examples)
        inputs = [next(rest) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        return Translation(module, capture(module, *structure.unflatten(inputs)), name).forward

    translation = Translation(module, capture(module, arguments, keywords), name)
    examples = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    time_first = any(not getattr(each, "batch_first", True) for each in module.modules())
    source = translation.source(
        generalised(translation.forward, examples, translate_for, time_first)
    )
    model = instantiate(ImportedModel, build(source_file(source), options), options)

    members = translation.members
    names = {key: f"{name}.{own}" for key, own in members.state_names.items()}
    model._state_names, model._empty = names, {}
    model.load_state_dict({key: tensor.cpu() for key, tensor in members.tensors.items()})
    model._state_names = {}
    for key, value in given.state_dict().items():
        if own_name := names.get(key if given is module else key.removeprefix("_orig_mod.")):
            model._state_names[key] = own_name
        else:
            model._empty[key] = value
    return model
