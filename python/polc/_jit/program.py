"""A step, compiled for one structure of arguments and one state of Python's objects."""

from __future__ import annotations

import dataclasses
import functools
import operator
import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from polc._compiler import Options, compile
from polc._errors import Error, InvalidArgument
from polc._jit import source
from polc._jit.effects import Call
from polc._jit.graph import TYPES, External
from polc._jit.guards import Guards
from polc._jit.machine import Machine
from polc._jit.numbers import node_of
from polc._jit.origin import refusal
from polc._jit.run import Run
from polc._jit.storages import storage_id
from polc._jit.trees import Flat

Machines = MutableMapping[tuple[Any, ...], Machine]

_GRADIENT = operator.attrgetter("grad")
_IS_PRESENT = functools.partial(operator.is_not, None)


class _NoGradient(torch.autograd.Function):
    """For a result that eager PyTorch could differentiate, so that trying to is an error."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, results: list[Tensor]) -> Tensor:
        return results[0].detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise refusal(
            "gradients cannot pass back through a jitted function",
            "Put backward() inside it.",
        )


def _identifier(path: str) -> str:
    return re.sub(r"^(self|_)+|_(?=_)|_$", "", re.sub(r"\W+", "_", path, flags=re.ASCII))[-100:]


def _describe_externals(run: Run) -> list[Tensor]:
    """Names each after the user's tensor in it. Gives the user's tensors that the step writes."""
    externals = {storage_id(each.whole): each for each in run.graph.externals}
    written = []
    for tensor, path in run.snapshot.tensors.values():
        if torch._C._has_storage(tensor) and (external := externals.get(storage_id(tensor))):
            if not external.is_reached:
                external.path = _identifier(path) or external.path
            external.is_reached = True
            external.is_param |= tensor.requires_grad and tensor.dtype == torch.float32
            written += [tensor] if external.saved is not None and not tensor.is_inference() else []
    for external in run.graph.written:
        if external.whole.is_floating_point() and external.whole.dtype != torch.float32:
            raise refusal(
                f"the step writes {external.path}, which is {external.whole.dtype}",
                "polc computes in float32, so convert it with .float().",
            )
    return written


def _device_of(run: Run) -> torch.device:
    """Scalars may be on the CPU beside tensors on a GPU, as Adam's step is."""
    tensors = [*run.actual.leaves, *(each.whole for each in run.graph.externals)]
    devices = {x.device for x in (*tensors, *run.effects.outputs) if isinstance(x, Tensor)}
    others = devices - {torch.device("cpu")}
    if len(others) > 1:
        raise refusal("the step uses several GPUs", "Make one step for each.")
    return others.pop() if others else torch.device("cpu")


class Program:
    def __init__(self, run: Run, machines: Machines, options: Options) -> None:
        """`run` has been undone."""
        self._graph, self._effects, self._options = run.graph, run.effects, options
        # Gradients come last. They have their tensors' shapes, so only their presence can differ.
        self._varying = [slot for slot in run.varying if not slot.is_gradient]
        self._slot_structures = run.slot_structures[: len(self._varying)]
        self._trained = [slot.owner for slot in run.varying if slot.is_gradient]
        self._has_gradient = [each.grad is not None for each in self._trained]
        self._pins, self._overwritten = run.recorder.pins, run.overwritten
        self._argument_count = run.argument_count
        self._inputs = {value: _identifier(name) or "x" for value, name in run.inputs.items()}
        self._written = _describe_externals(run)
        names = [_identifier(name.removeprefix("output_")) for name in run.effects.names]
        names = [f"output_{name}" if name[:1].isdigit() else name for name in names]
        self._outputs = list(zip(names, run.outputs, strict=True))
        if len(set(run.graph.generators)) > 1:
            raise refusal("the step draws from several generators", "Use one for all draws.")
        self._generator = next(iter(run.graph.generators), None)
        self._device = _device_of(run)

        outputs = [(name or "effect", value) for name, value in self._outputs]
        written = source.write(run.graph, self._inputs, outputs, stands_alone=False)
        self._positions = [run.graph.arguments[value] for value in written.arguments]
        self._tensor_positions = [
            at for at in self._positions if isinstance(run.actual.leaves[at], Tensor)
        ]
        self._constants = [each.whole for each in written.constants]
        key = written.text, self._device, *(storage_id(x.whole) for x in written.state.values())
        self._machine = machines.get(key) or Machine(written, self._device, options)
        machines[key] = self._machine
        self._examples = [
            torch.empty(value.shape, dtype=TYPES[value.dtype], device=self._device)
            for value in run.outputs
        ]
        self._finishes = self._finishes_of(run)
        self.guards = Guards(run.snapshot, run.varying, run.given_ids)
        for external in run.graph.written:
            if not external.is_reached:
                self.guards.add_tensor(external.whole, external.path)
        self.numbers = {
            at: x for at, x in enumerate(run.actual.leaves[: run.argument_count]) if type(x) is int
        }
        run.effects.outputs.clear()

    def _finishes_of(self, run: Run) -> list[tuple[int, Any]]:
        """For the outputs that are not yet what the step gave."""
        finishes: list[tuple[int, Any]] = []
        anchor = torch.zeros((), requires_grad=True)
        for at, (given, example) in enumerate(
            zip(run.effects.outputs, self._examples, strict=True)
        ):
            if node_of(given):
                continue
            if (given.device, given.dtype) != (example.device, example.dtype):
                finishes.append((at, lambda x, to=(given.device, given.dtype): x.to(*to)))
            if given.requires_grad and not run.has_run_backward:
                finishes.append((at, lambda x: _NoGradient.apply(anchor, [x])))
        return finishes

    def accepts(self, flat: Flat) -> bool:
        """If so, `flat` has gained the values of the places that vary."""
        if self.guards.first_change() is not None:
            return False
        gradients = list(map(_GRADIENT, self._trained))
        if gradients and list(map(_IS_PRESENT, gradients)) != self._has_gradient:
            return False
        leaves, containers = len(flat.leaves), len(flat.containers)
        structures = [flat.add(slot.get()) for slot in self._varying]
        if structures == self._slot_structures and (
            not self._pins or all(formula(flat.leaves) == value for formula, value in self._pins)
        ):
            flat.leaves += filter(_IS_PRESENT, gradients)
            return True
        del flat.leaves[leaves:], flat.containers[containers:]
        return False

    def __call__(self, flat: Flat) -> Any:
        leaves, machine = flat.leaves, self._machine
        if self.guards.has_memory_moved:
            self.guards.has_memory_moved = False
            machine.settle()
        inputs = [*map(leaves.__getitem__, self._positions), *self._constants]
        self._check_aliases(inputs, leaves)
        outputs = list(map(torch.empty_like, self._examples))
        machine.run(inputs, outputs, self._generator)
        torch._C._increment_version(self._written)
        for at, finish in self._finishes:
            outputs[at] = finish(outputs[at])
        return self._effects.apply(Call(leaves, flat.containers, outputs, {}))

    def _check_aliases(self, inputs: list[Any], leaves: list[Any]) -> None:
        """The step was recorded on arguments that had memory of their own."""
        written = self._machine.storages
        tensors = map(leaves.__getitem__, self._tensor_positions)
        addresses = map(torch.UntypedStorage.data_ptr, map(Tensor.untyped_storage, tensors))
        is_shared = bool(written) and not written.isdisjoint(addresses)
        for position in self._overwritten:
            others = [*inputs, *(leaves[at] for at in self._overwritten)]
            own = (position in self._positions) + 1
            is_shared |= sum(_overlap(leaves[position], each) for each in others) > own
        if is_shared:
            raise InvalidArgument(
                "polc.jit: an argument shares memory with a tensor that the step writes; "
                "pass a clone() of it"
            )

    def alone(self) -> tuple[source.Source, dict[str, Any]]:
        """The step without PyTorch, and the values of its state."""
        graph, outputs = self._graph, [each for each in self._outputs if each[0]]
        present = Flat({})
        for slot in self._varying:
            present.add(slot.get())
        pairs = zip(list(graph.arguments)[self._argument_count :], present.leaves, strict=False)
        numbers = [
            External(torch.tensor(leaf, dtype=TYPES[value.dtype]), value, path=self._inputs[value])
            for value, leaf in pairs
            if not isinstance(leaf, Tensor)
        ]
        inputs = {v: n for v, n in self._inputs.items() if all(v is not x.initial for x in numbers)}
        whole = dataclasses.replace(graph, externals=graph.externals + numbers)
        written = source.write(whole, inputs, outputs, stands_alone=True)
        return written, {name: each.whole.cpu() for name, each in written.state.items()}

    def save(self, folder: Path, name: str) -> None:
        if replaced := self.guards.replaced_tensor():
            raise Error(f"polc.jit: {replaced} has been replaced; call the function, and then save")
        written, state = self.alone()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.ir").write_text(written.text)
        options: Options = {"device": self._device, "output": folder / f"{name}.so"}
        model = compile(folder / f"{name}.ir", **(self._options | options))
        if state:
            model.load_state_dict(state)
        model.seed(torch.initial_seed())
        model.save(folder / f"{name}.safetensors")


def _overlap(first: Tensor, second: Any) -> bool:
    def extent(x: Tensor) -> tuple[int, int]:
        last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
        return x.data_ptr(), x.data_ptr() + (last + 1) * x.element_size()

    if not isinstance(second, Tensor):
        return False
    (start, end), (other_start, other_end) = extent(first), extent(second)
    return start < other_end and other_start < end
