"""What a call must do besides computing: build its result, and change what the step changed."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from polc._jit import trees
from polc._jit.numbers import node_of
from polc._jit.origin import refusal
from polc._jit.snapshot import Slot, Snapshot, is_same
from polc._jit.trees import Flat


class Call(NamedTuple):
    """The caller's objects, and what has been made for it."""

    leaves: list[Any]
    containers: list[Any]
    outputs: Sequence[Any]
    built: dict[int, Any]  # Containers, so that each is made once.


Recipe = Callable[[Call], Any]


def carries_tensors(value: Any) -> bool:
    flat = Flat({})
    flat.add(value)
    return any(isinstance(leaf, Tensor) for leaf in flat.leaves)


def _is_kept(after: Any, before: Any) -> bool:
    return after is before or (not carries_tensors(after) and is_same(after, before))


class Effects:
    def __init__(self, given: Flat, snapshot: Snapshot) -> None:
        """`given` has the stand-ins that the step ran on."""
        self._snapshot = snapshot
        self._recipes: dict[int, Recipe] = {}
        self._kept: list[Any] = []  # So that their ids stay theirs.
        for at, leaf in enumerate(given.leaves):
            if isinstance(leaf, Tensor):
                self._recipes[id(leaf)] = lambda call, at=at: call.leaves[at]  # type: ignore[misc]
        for at, container in enumerate(given.containers):
            self._recipes[id(container)] = lambda call, at=at: call.containers[at]  # type: ignore[misc]
        self.outputs: list[Any] = []  # Tensors, and numbers that come from tensors.
        self.names: list[str] = []  # Empty for those that only PyTorch has a use for.
        self.actions: list[Recipe] = []
        self.result: Recipe = lambda _: None

    def finish(self) -> None:
        """Lets go of the step's own objects."""
        self._recipes, self._kept, self._snapshot = {}, [], Snapshot()

    def output(self, value: Any, name: str) -> Recipe:
        at = len(self.outputs)
        self.outputs.append(value)
        self.names.append(name)
        if node := node_of(value):
            kind = type(node.value)
            return lambda call: kind(call.outputs[at].item())
        return lambda call: call.outputs[at]

    def recipe(self, value: Any, name: str) -> Recipe:
        if id(value) not in self._recipes:
            self._kept.append(value)
            self._recipes[id(value)] = self._new_recipe(value, name)
        return self._recipes[id(value)]

    def _new_recipe(self, value: Any, name: str) -> Recipe:
        if (node := node_of(value)) and (formula := node.formula):
            return lambda call: formula(call.leaves)
        if not node and (value in self._snapshot or isinstance(value, (*trees.ATOMS, int, float))):
            return lambda _: value
        if node or isinstance(value, Tensor):
            return self.output(value, name)
        kind = trees.kind_of(type(value))  # type: ignore[arg-type]
        if kind is None and (callable(value) or isinstance(value, weakref.ref)):
            if getattr(value, "__closure__", None):
                raise refusal(
                    "a function made by the step outlives it", "Keep its tensors instead.", ()
                )
            return lambda _: value
        if kind is None and not hasattr(value, "__dict__"):
            return lambda _: copy.copy(value)
        kind = kind or trees.OBJECT
        description, items = kind.split(value)
        key, join, own_type = id(value), kind.join, type(value)
        self._recipes[key] = lambda _: None  # For a cycle, such as a transform's to its inverse.
        parts = {k: self.recipe(item, name and f"{name}_{k}") for k, item in items.items()}

        def build(call: Call) -> Any:
            if key not in call.built:
                made = {k: part(call) for k, part in parts.items()}
                call.built[key] = join(own_type, description, made)
            return call.built[key]

        return build

    def rebind(self, slot: Slot, value: Any) -> None:
        is_named = isinstance(value, Tensor) and not slot.is_gradient
        recipe = self.recipe(value, f"new_{slot.path}" if is_named else "")
        self.actions.append(lambda call: slot.set(recipe(call)))

    def overwrite(self, position: int, value: Tensor, name: str) -> None:
        recipe = self.output(value, name)
        self.actions.append(lambda call: call.leaves[position].detach().copy_(recipe(call)))

    def accumulate(self, gradients: dict[int, Tensor]) -> None:
        """In one backward pass, since the arguments at these positions may share a graph."""
        recipes = {at: self.output(gradient, "") for at, gradient in gradients.items()}
        self.actions.append(
            lambda call: torch.autograd.backward(
                [call.leaves[at] for at in recipes], [each(call) for each in recipes.values()]
            )
        )

    def edit(self, position: int, container: Any, before: dict[Any, Any]) -> None:
        """Repeats on the caller's container what the step did to its stand-in."""
        kind = trees.kind_of_container(type(container))
        after = kind.split(container)[1]
        changed = [k for k in after if k not in before or not _is_kept(after[k], before[k])]
        removed = [k for k in before if k not in after]
        put, remove = kind.put, kind.remove
        if not changed and not removed:
            return
        if put is None or (remove is None and after.keys() != before.keys()):
            raise refusal(
                f"the step changes the length of a {type(container).__name__} that it was given",
                "Return the new items instead.",
                (),
            )
        recipes = {key: self.recipe(after[key], str(key)) for key in changed}

        def repeat(call: Call) -> None:
            for key in removed if remove else ():
                remove(call.containers[position], key)  # type: ignore[misc]
            for key, recipe in recipes.items():
                put(call.containers[position], key, recipe(call))

        self.actions.append(repeat)

    def apply(self, call: Call) -> Any:
        for action in self.actions:
            action(call)
        return self.result(call)
