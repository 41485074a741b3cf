"""torch.export of one function, down to the operations that have rules."""

import contextlib
import gc
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import ismodule
from typing import Any

import torch
from torch import Tensor, nn
from torch._guards import detect_fake_mode
from torch.export import ExportedProgram
from torch.fx.experimental import _config as symbolic_config
from torch.utils import _pytree as pytree

from polc._errors import UnsupportedOperation
from polc._torch import aliases, gradients
from polc._torch.places import current_place, first_line, place_of_error, refusal
from polc._torch.python_state import DEEPEST, Change, locating
from polc._torch.rules import RULES
from polc._torch.subject import Function, Shapes, Subject
from polc._torch.tracer import Tracer

aten = torch.ops.aten

HOLDER = "holder."  # What export's name for a tensor of the subject starts with.
SYMBOLIC_AXES = 2

# PyTorch knows how to express these in simpler operations, but by default keeps them whole.
_ALSO_DECOMPOSED = (
    "grid_sampler_2d col2im addmv multi_margin_loss multilabel_margin_loss_forward max_unpool2d "
    "max_unpool3d"
)


def _decompositions() -> Any:
    table = torch.export.default_decompositions()
    wanted = [getattr(aten, name) for name in _ALSO_DECOMPOSED.split()]
    for operation, decomposition in torch._decomp.get_decompositions(wanted).items():
        table[operation] = decomposition
    for name in RULES:
        packet = getattr(aten, name, None)
        for overload in packet.overloads() if packet else ():
            table.pop(getattr(packet, overload), None)
    # PyTorch interpolates bytes in fixed point, which only its own decompositions follow.
    resizings = [aten.upsample_bilinear2d, aten.upsample_bicubic2d]
    for operation, decomposition in torch._decomp.get_decompositions(resizings).items():
        table[operation] = partial(_unless_float, decomposition)
    return table


def _unless_float(decomposition: Callable[..., Any], x: Tensor, *rest: Any, **named: Any) -> Any:
    return NotImplemented if x.is_floating_point() else decomposition(x, *rest, **named)


@contextlib.contextmanager
def _tracing() -> Iterator[list[warnings.WarningMessage]]:
    """With gradients on, and without distributions' checks, which branch on values. It gives the
    warnings, and turns any failure into a refusal, which says what export would have logged."""
    distribution = torch.distributions.Distribution
    validates, silenced = distribution._validate_args, logging.root.manager.disable
    distribution.set_default_validate_args(False)
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            contextlib.redirect_stderr(io.StringIO()),
            torch.inference_mode(False),
            torch.enable_grad(),
            symbolic_config.patch(backed_size_oblivious=True),  # type: ignore[attr-defined]
        ):
            yield caught
    except UnsupportedOperation:
        raise
    except Exception as error:
        reason = first_line(error)
        if "DataDependent" in type(error).__name__:
            reason = "a Python branch or a shape depends on a tensor's values; use torch.where"
        message = f"torch.export cannot trace the module: {reason}"
        raise refusal(message, place_of_error(error)) from error
    finally:
        logging.disable(silenced)
        distribution.set_default_validate_args(validates)


class PlacedGuards(list[Any]):
    """Stands for a ShapeEnv's list of what it has assumed of sizes, and notes each one's line."""

    def __init__(self) -> None:
        self.places: dict[Any, str] = {}
        self.environment: Any = None

    def append(self, guard: Any) -> None:
        self.places.setdefault(guard.expr, current_place())
        super().append(guard)


@dataclass
class Trace:
    """An export, and what the call did beside it."""

    program: ExportedProgram = field(init=False)
    tracer: Tracer = field(default_factory=Tracer)
    changes: list[Change] = field(default_factory=list)  # Of Python state, and not in the program.
    sizes: list[list[Any]] = field(default_factory=list)  # The shapes of the inputs.
    guards: PlacedGuards = field(default_factory=PlacedGuards)
    caught: list[warnings.WarningMessage] = field(default_factory=list)

    def decompose(self) -> None:
        with _tracing():
            aliases.separate(self.program)
            self.program = self.program.run_decompositions(_decompositions())
        gradients.settle(self.program)


def _carried(change: Change, tracer: Tracer) -> list[tuple[Tensor, Tensor]]:
    """The old and the new tensors, if the change is only one of their values and is ever seen."""
    (olds, before), (news, after) = (pytree.tree_flatten(x) for x in (change.old, change.new))
    pairs = [pair for pair in zip(olds, news, strict=False) if pair[0] is not pair[1]]
    is_seen = any(id(old) in tracer.operands or _is_traced(old) for old, _ in pairs)
    is_alike = before == after and all(
        isinstance(old, Tensor)
        and isinstance(new, Tensor)
        and (old.shape, old.dtype) == (new.shape, new.dtype)
        for old, new in pairs
    )
    return pairs if is_alike and is_seen else []


def _tensors_in(module: nn.Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])


def _is_traced(value: Any) -> bool:
    return isinstance(value, torch._subclasses.FakeTensor)


def _holds_traced(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        if any(map(_is_traced, level)):
            return True
        level = gc.get_referents(*(x for x in level if not callable(x) and not ismodule(x)))
    return False


def _store_rebound(trace: Trace, changes: list[Change], result: Any) -> Any:
    """Turns `self.h = new` into a write to the old tensor. The result must not see that write."""
    pairs = []
    for change in changes:
        if carried := _carried(change, trace.tracer):
            pairs += [(old, new.detach().clone()) for old, new in carried]
            change.put(change.old)
        else:
            trace.changes.append(change)
    result = pytree.tree_map_only(Tensor, torch.clone, result) if pairs else result
    for old, new in pairs:
        old.detach().copy_(new)
    return result


class _Unreadable:
    """Stands for the tensors that a first call left behind. Any use of it fails."""

    def __bool__(self) -> bool:
        raise TypeError("it was left by an earlier call")


class Exporter:
    """Exports a function at any sizes. Making one checks that the function can be, as `example`."""

    def __init__(self, subject: Subject, function: Function) -> None:
        self.function = function
        self._holder, self._surroundings = subject.holder, subject.surroundings
        self._hooks = list(gradients.standing_hooks(subject.holder))
        # A loss may ask for the gradient of any input, and code may branch on that.
        self._inputs_need_gradients = True
        try:
            self.example = self._export(function.shapes)
        except UnsupportedOperation:
            self._inputs_need_gradients = False
            self.example = self._export(function.shapes)
        if self.example.changes and not self._second_call_is_alike():
            raise self._refusal_of(self._worst_change)

    def with_symbols(self, shapes: Shapes) -> Trace:
        trace = self._export(shapes, is_symbolic=True)
        if changes := {x.path for x in trace.changes} - {x.path for x in self.example.changes}:
            raise UnsupportedOperation(f"at these sizes, the call changes {min(changes)}")
        return trace

    def _second_call_is_alike(self) -> bool:
        """Whether the changes only fill a cache, or leave tensors that no later call reads."""
        changes = self.example.changes
        self._worst_change = changes[0]
        with self._surroundings.preserved():
            for change in changes:
                change.put(pytree.tree_map_only(_holds_traced, lambda _: _Unreadable(), change.new))
            try:
                second = self._export(self.function.shapes)
            except UnsupportedOperation:
                return False
        restless = [
            x
            for x in second.changes
            if not _holds_traced(x.new)
            or pytree.tree_structure(x.old) != pytree.tree_structure(x.new)
        ]
        self._worst_change = (restless or changes)[0]
        codes = (each.program.graph_module.code for each in (self.example, second))
        return not restless and len({*codes}) == 1

    def _refusal_of(self, change: Change) -> UnsupportedOperation:
        places: list[str] = []
        self._export(self.function.shapes, around=lambda: locating(change, places))
        return refusal(
            f"from_torch cannot translate a change to {change.path}, which a later call depends on."
            " Only tensors that keep their shapes carry over; if the first call makes them, call"
            " the module once before importing it",
            "".join(places),
        )

    def _export(
        self,
        shapes: Shapes,
        is_symbolic: bool = False,
        around: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
    ) -> Trace:
        trace, wrapper, real = Trace(), nn.Module(), _tensors_in(self._holder)

        def forward(*arguments: Any, **keywords: Any) -> Any:
            self._prepare(trace, pytree.tree_leaves((arguments, keywords)))
            traced = _tensors_in(self._holder)
            trace.tracer.stand_ins = {id(x): traced[name] for name, x in real.items()}
            before = self._surroundings.contents()
            with trace.tracer.watching(is_symbolic):
                for name, hook in self._hooks:
                    self._holder.get_parameter(name).register_hook(hook)
                with around():
                    result = self.function.call(*arguments, **keywords)
                return _store_rebound(trace, self._surroundings.changes(before), result)

        forward.__signature__ = self.function.signature  # type: ignore[attr-defined]
        wrapper.holder, wrapper.forward = self._holder, forward
        example = self.function.example_of(shapes)
        symbolic = torch.export.ShapesCollection()
        for x in pytree.tree_leaves(example):
            if isinstance(x, Tensor):
                free = [axis for axis, size in enumerate(x.shape[:SYMBOLIC_AXES]) if size > 1]
                symbolic[x] = dict.fromkeys(free, torch.export.Dim.AUTO)
        with _tracing() as trace.caught, self._surroundings.preserved():
            trace.program = torch.export.export(
                wrapper, *example, dynamic_shapes=symbolic if is_symbolic else None, strict=False
            )
        return trace

    def _prepare(self, trace: Trace, leaves: Sequence[Any]) -> None:
        inputs = [x for x in leaves if isinstance(x, Tensor)]
        with torch._C.DisableTorchFunction():
            for x in inputs:
                x.requires_grad_(self._inputs_need_gradients and x.is_floating_point())
                trace.sizes.append(list(x.shape))
        mode: Any = detect_fake_mode(inputs)
        if mode:
            trace.guards.environment, mode.shape_env.guards = mode.shape_env, trace.guards
