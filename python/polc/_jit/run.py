"""One recorded run of a step, on stand-ins for its arguments. It can be undone."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from polc._jit import libraries, trees
from polc._jit.effects import Call, Effects, carries_tensors
from polc._jit.graph import Value
from polc._jit.interposer import Interposer
from polc._jit.numbers import Node, node_of, symbolic
from polc._jit.observer import Observer
from polc._jit.origin import refusal
from polc._jit.recorder import Recorder
from polc._jit.snapshot import MISSING, Slot, Snapshot, Whole
from polc._jit.storages import require_dense, storage_id
from polc._jit.trees import Flat, Held
from polc._torch.expression import Expr
from polc._torch.members import dtype_of


class KeepsNumbers(Exception):
    """The step has put symbolic numbers where they would outlive the run."""


@dataclass
class Request:
    """A call, and what has been learned about its function."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    held: dict[int, Any]  # Arguments that the step also reaches by itself.
    varying: list[Slot]  # Places outside whose values are taken like arguments.
    is_symbolic: Callable[[int, Any], bool]  # Of the number at a position among the leaves.


class Run:
    def __init__(self, request: Request, around: AbstractContextManager[Any] | None = None) -> None:
        self.varying = list(request.varying)
        self.actual = Flat(request.held)
        self._originals = [slot.get() for slot in self.varying]
        self.structure = self.actual.add_call(request.arguments, request.keywords)
        self.argument_count = len(self.actual.leaves)
        self.slot_structures = list(map(self.actual.add, self._originals))
        self.snapshot = Snapshot()
        self.recorder = Recorder(lambda: [each.path for each in self.snapshot.changes()])
        self.graph = self.recorder.graph
        self.inputs: dict[Value, str] = {}
        self.given = Flat({})
        names = self._leaf_names(request)
        for position, leaf in enumerate(self.actual.leaves):
            is_symbolic = isinstance(leaf, Tensor) or request.is_symbolic(position, leaf)
            self.given.leaves.append(self._stand_in(position, names[position], is_symbolic))
        leaves = iter(self.given.leaves)
        call, *self._stand_ins = (
            trees.rebuilt(each, leaves, self.given.containers)
            for each in (self.structure, *self.slot_structures)
        )
        self._items = [dict(_items_of(each)) for each in self.given.containers]
        self._generator_states = torch.get_rng_state(), np.random.get_state(), random.getstate()
        for slot, stand_in in zip(self.varying, self._stand_ins, strict=True):
            slot.set(stand_in)
        try:
            self._note_roots(request)
            self.result = self._execute(request.function, call, around or nullcontext())
            self.changes = self.snapshot.changes()
            self.effects = self._effects(names)
        except BaseException:
            self.undo()
            raise

    def _leaf_names(self, request: Request) -> list[str]:
        parameters: list[str] = []
        with suppress(TypeError, ValueError):
            parameters += inspect.signature(request.function).parameters
        names = []
        for end, (first, *rest) in trees.ends(self.structure):
            is_named = isinstance(first, int) and first < len(parameters)
            path = "_".join(map(str, [parameters[first] if is_named else first, *rest]))
            if end[0] is Held:
                self._check_held(end[1].value, path)
                self.snapshot.add(end[1].value, path)
            elif end[0] is not None:
                names.append(path)
        for slot, structure in zip(self.varying, self.slot_structures, strict=True):
            leaves = (path for end, path in trees.ends(structure) if end[0] not in (Held, None))
            names += ["_".join(map(str, [slot.path, *path])) for path in leaves]
        return names

    @staticmethod
    def _check_held(value: Any, path: str) -> None:
        if isinstance(value, np.ndarray):
            raise refusal(f"{path} is a NumPy array", "Pass torch.as_tensor() of it.")

    def _stand_in(self, position: int, name: str, is_symbolic: bool) -> Any:
        leaf = self.actual.leaves[position]
        if isinstance(leaf, Tensor):
            require_dense(leaf)
            value = Value(shape=tuple(leaf.shape), dtype=dtype_of(leaf))
            stand_in = leaf.detach().clone(memory_format=torch.contiguous_format)
            self.recorder.bind(stand_in.requires_grad_(leaf.requires_grad), value)
        else:
            kind = int if type(leaf) is int else float
            value = Value(dtype="i64" if kind is int else "f32")
            node = Node(self.recorder, kind(leaf), value, lambda leaves: kind(leaves[position]))
            node.leaves = frozenset([position])
            stand_in = symbolic(node) if is_symbolic else node.pinned()
        self.graph.arguments[value] = position
        self.inputs[value] = name
        return stand_in

    def _note_roots(self, request: Request) -> None:
        function = request.function
        self.snapshot.add(function, "self" if isinstance(function, torch.nn.Module) else "")
        self.snapshot.add(np.random.mtrand._rand, "numpy.random")
        self.snapshot.add(random.random.__self__, "random")  # type: ignore[attr-defined]

    def _execute(
        self,
        function: Callable[..., Any],
        call: dict[Any, Any],
        around: AbstractContextManager[Any],
    ) -> Any:
        arguments = [value for key, value in call.items() if isinstance(key, int)]
        keywords = {key: value for key, value in call.items() if isinstance(key, str)}
        observer = Observer(self.snapshot, self.recorder.note_rewind)
        self._interposer = Interposer(self.recorder)
        try:
            with ExitStack() as stack:
                for context in (
                    torch.compiler.set_stance("force_eager"),
                    torch.autograd.set_multithreading_enabled(False),
                    sdpa_kernel(SDPBackend.MATH),
                    libraries.substitutes(self.recorder),
                    self.recorder,
                    self._interposer,
                    around,
                    observer.watching(),
                ):
                    stack.enter_context(context)
                result = function(*arguments, **keywords)
        except Exception as error:
            refused = self.recorder.first_refusal or observer.first_refusal
            if refused and refused is not error:
                raise refused from None
            raise
        if refused := self.recorder.first_refusal or observer.first_refusal:
            raise refused
        for external, refused in self.recorder.settings.items():
            if external.saved is not None:
                raise refused
            whole = Whole(
                external.whole, Tensor.tolist, "a tensor's value", external.whole.tolist()
            )
            self.snapshot.wholes.append(whole)
        return result

    @property
    def has_run_backward(self) -> bool:
        return self._interposer.has_run_backward

    def _is_rebinding(self, change: Slot | Whole) -> bool:
        """Whether a program can repeat it: a place gets new tensors, a number from arguments, or
        a module's mode."""
        if isinstance(change, Whole):
            return False
        if node := node_of(new := change.get()):
            return node.formula is not None and max(node.leaves) < self.argument_count
        if change.value is MISSING:
            return False
        if isinstance(new, Tensor) or (new is None and carries_tensors(change.value)):
            return True
        return carries_tensors(new) or (change.key == "training" and type(new) is bool)

    @property
    def given_ids(self) -> Collection[int]:
        stand_ins = (*self.given.leaves, *self.given.containers)
        inner = (getattr(each, "_tensordict", None) for each in self.given.containers)
        namespaces = (getattr(each, "__dict__", None) for each in self.given.containers)
        return {id(each) for each in (*stand_ins, *inner, *namespaces) if each is not None}

    def _effects(self, names: list[str]) -> Effects:
        given = self.given_ids
        outside = [change for change in self.changes if id(change.owner) not in given]
        self.rebound = [c for c in outside if isinstance(c, Slot) and self._is_rebinding(c)]
        self.lasting = [change for change in outside if change not in self.rebound]
        for change in self.lasting:
            value = change.get() if isinstance(change, Slot) else change.owner
            ends = [end[1].value for end, _ in trees.ends(Flat({}).add(value)) if end[0] is Held]
            if any(node and node.formula for node in map(node_of, ends)):
                raise KeepsNumbers
        effects = Effects(self.given, self.snapshot)
        effects.result = effects.recipe(self.result, "output")
        self.overwritten: list[int] = []
        gradients: dict[int, Tensor] = {}
        for value, position in self.graph.arguments.items():
            leaf = self.given.leaves[position]
            if not isinstance(leaf, Tensor):
                continue
            if self.recorder.storages.of(leaf).value is not value:
                self.overwritten.append(position)
                effects.overwrite(position, leaf, f"new_{names[position]}")
            if self.actual.leaves[position].requires_grad and leaf.grad is not None:
                self._check_history(self.actual.leaves[position], names[position])
                gradients[position] = leaf.grad
        if gradients:
            effects.accumulate(gradients)
        for position, container in enumerate(self.given.containers):
            effects.edit(position, container, self._items[position])
        for slot in self.rebound:
            effects.rebind(slot, slot.get())
        effects.finish()
        self.outputs: list[Expr] = [
            node.expression if (node := node_of(each)) else self.recorder.read(each)
            for each in effects.outputs
        ]
        return effects

    def _check_history(self, argument: Tensor, name: str) -> None:
        """Its gradient goes back after the step, too late for an optimizer within it."""
        nodes: list[Any] = [argument.grad_fn] if argument.grad_fn else []
        seen = {None, *nodes}
        for node in nodes:
            if known := self.snapshot.tensors.get(id(getattr(node, "variable", None))):
                raise refusal(
                    f"{name} was computed outside from {known[1]}, which the step also uses",
                    "Compute it inside the function, or pass its detach().",
                )
            nodes += (new := {each for each, _ in node.next_functions} - seen)
            seen |= new

    def aliased_arguments(self) -> list[Tensor]:
        """Those that the step also reaches by itself, and writes or trains there."""
        written = {storage_id(each.whole) for each in self.graph.written}
        return [
            leaf
            for leaf in self.actual.leaves[: self.argument_count]
            if isinstance(leaf, Tensor)
            and (storage_id(leaf) in written or (leaf.requires_grad and leaf in self.snapshot))
        ]

    def _put_back(self, is_forced: bool) -> None:
        for slot, stand_in, original in zip(
            self.varying, self._stand_ins, self._originals, strict=True
        ):
            if is_forced or slot.get() is stand_in:
                slot.set(original)

    def undo(self) -> None:
        for external in self.graph.written:
            external.whole.copy_(external.saved)  # type: ignore[arg-type]
        self.snapshot.restore()
        self._put_back(is_forced=True)
        for generator, state in reversed(self.recorder.generator_states):
            generator.set_state(state)
        torch.set_rng_state(self._generator_states[0])
        np.random.set_state(self._generator_states[1])
        random.setstate(self._generator_states[2])

    def keep(self) -> Call:
        """Lets the run stand as a step. What it did to its arguments is left to `effects`."""
        outputs = [
            torch.tensor(node.value) if (node := node_of(each)) else each.detach().clone()
            for each in self.effects.outputs
        ]
        call = Call(self.actual.leaves, self.actual.containers, outputs, {})
        self._put_back(is_forced=False)
        for slot in self.changes:
            if isinstance(slot, Slot) and (node := node_of(slot.get())):
                slot.set(node.value)
        return call

    def does_the_same_as(self, other: Run) -> bool:
        def externals(run: Run) -> list[int]:
            return [storage_id(x.whole) for x in run.graph.externals if not x.initial.is_constant]

        return self.graph.outline == other.graph.outline and externals(self) == externals(other)


def _items_of(container: Any) -> dict[Any, Any]:
    return trees.kind_of_container(type(container)).split(container)[1]
