"""torch.cond and scans. Their gradients are PyTorch's own, recorded from its backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from polc._jit.graph import Carry, Loop, Value
from polc._jit.origin import origin_of
from polc._jit.recorder import Recorder
from polc._torch.expression import Expr

Step = Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]


class _Capture(TorchFunctionMode):
    """Gives a body a stand-in for each tensor from outside it that needs a gradient."""

    def __init__(self, make: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._make = make
        self._first_node = torch._C._autograd._get_sequence_nr()
        self.originals: list[Tensor] = []
        self.stand_ins: list[Tensor] = []
        self.own: list[Tensor] = []

    def stand_in(self, value: Any) -> Any:
        if not (isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()):
            return value
        is_inner = value.grad_fn and value.grad_fn._sequence_nr() >= self._first_node
        if is_inner or any(value is each for each in (*self.own, *self.stand_ins)):
            return value
        for original, stand_in in zip(self.originals, self.stand_ins, strict=True):
            if value is original:
                return stand_in
        self.originals.append(value)
        self.stand_ins.append(self._make(value))
        return self.stand_ins[-1]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = pytree.tree_map(self.stand_in, (args, kwargs or {}))
        return func(*args, **kwargs)

    def misses_a_path(self, results: Sequence[Tensor]) -> bool:
        """A custom autograd.Function gets its arguments unseen."""
        ends = {each.grad_fn or id(each) for each in (*self.own, *self.stand_ins)}
        nodes: list[Any] = [each.grad_fn for each in results if each.grad_fn]
        seen = set(nodes)
        for node in nodes:
            if (id(node.variable) if hasattr(node, "variable") else node) in ends:
                continue
            if hasattr(node, "variable") or node._sequence_nr() < self._first_node:
                return True
            following = {each for each, _ in node.next_functions if each} - seen
            seen |= following
            nodes += following
        return False


def _refuse_missed_paths(recorder: Recorder, capture: _Capture, results: Sequence[Tensor]) -> None:
    if capture.misses_a_path(results):
        raise recorder.refuse(
            "an autograd.Function in this branch or loop takes a tensor from outside it",
            "Pass that tensor in as an operand.",
        )


def cond(
    recorder: Recorder,
    predicate: Any,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    operands: Sequence[Any],
) -> Any:
    """Runs both sides, and selects. The source then puts each side under an `if`."""
    if not isinstance(predicate, Tensor) or recorder.is_constant(predicate):
        return (if_true if predicate else if_false)(*operands)
    predicate = predicate.reshape(()).bool().clone()
    recorder.predicates.add(recorder.storages.of(predicate).value)
    sides = [
        pytree.tree_flatten(_branch(recorder, predicate, side, function, operands))
        for side, function in ((True, if_true), (False, if_false))
    ]
    (first, structure), (second, other_structure) = sides

    def kinds(items: list[Any]) -> list[Any]:
        return [(each.shape, each.dtype) if isinstance(each, Tensor) else each for each in items]

    if structure != other_structure or kinds(first) != kinds(second):
        raise recorder.refuse("the branches' results differ", "Give them equal shapes and types.")
    pairs = zip(first, second, strict=True)
    chosen = [torch.where(predicate, a, b) if isinstance(a, Tensor) else a for a, b in pairs]
    return pytree.tree_unflatten(chosen, structure)


class _Gate(torch.autograd.Function):
    """No gradient comes out of a side that is not taken, not even a NaN."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, predicate: Tensor, side: bool) -> Tensor:
        ctx.predicate, ctx.side = predicate, side
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        sides = gradient, torch.zeros_like(gradient)
        return torch.where(ctx.predicate, *(sides if ctx.side else sides[::-1])), None, None


def _branch(
    recorder: Recorder, predicate: Tensor, side: bool, function: Any, operands: Sequence[Any]
) -> Any:
    capture = _Capture(lambda x: _Gate.apply(x, predicate, side))
    recorder.branch_count += 1
    recorder.branches.append((recorder.branch_count, predicate, side))
    try:
        with recorder.without_python_effects():
            operands = pytree.tree_map(capture.stand_in, operands)
            with capture:
                results = function(*operands)
    finally:
        recorder.branches.pop()
    results = pytree.tree_map(capture.stand_in, results)
    tensors = [each for each in pytree.tree_leaves(results) if isinstance(each, Tensor)]
    _refuse_missed_paths(recorder, capture, tensors)
    return results


def _unrolled(step: Step, carry: list[Tensor], xs: list[Tensor], reverse: bool) -> list[Tensor]:
    """The last carries, then the stacks."""
    steps = list(zip(*(x.unbind() for x in xs), strict=True))
    ys = []
    for x in reversed(steps) if reverse else steps:
        carried, y = step(carry, list(x))
        carry = list(carried)
        ys.append(y)
    return [*carry, *map(torch.stack, zip(*(ys[::-1] if reverse else ys), strict=True))]


def _leaf(tensor: Tensor, needs_gradient: bool = True) -> Tensor:
    is_needed = needs_gradient and tensor.is_floating_point() and torch.is_grad_enabled()
    return tensor.detach().requires_grad_(is_needed)


class _Body:
    """One step of a loop, run on tensors that stand for its arguments."""

    def __init__(
        self, recorder: Recorder, length: int, reverse: bool, init: list[Tensor], xs: list[Tensor]
    ) -> None:
        self._recorder = recorder
        self.loop = Loop(length, reverse, origin_of())
        self._starts = [recorder.read(each) for each in init]
        self._befores = [Value(shape=x.shape, dtype=x.dtype, loop=self.loop) for x in self._starts]
        slices = [self.loop.slice_of(recorder.read(each)) for each in xs]
        with recorder.paused(), torch.no_grad():
            self.carry, self.xs = [x.clone() for x in init], [x[0].clone() for x in xs]
        pairs = zip([*self.carry, *self.xs], [*self._befores, *slices], strict=True)
        with self.entered():
            for tensor, value in pairs:
                recorder.bind(tensor, value)
        self.results: list[Expr] = []

    @contextmanager
    def entered(self) -> Iterator[None]:
        self._recorder.loop = self.loop
        try:
            yield
        finally:
            self._recorder.loop = None

    def finish(self, carry: Sequence[Tensor], ys: Sequence[Tensor]) -> None:
        read = self._recorder.read
        with self.entered():
            for start, before, after in zip(self._starts, self._befores, carry, strict=True):
                self.results.append(final := Value(shape=start.shape, dtype=start.dtype))
                self.loop.carries.append(Carry(start, before, read(after), final))
            self.results += [self.loop.stack_of(read(y)) for y in ys]
        self._recorder.graph.statements.append(self.loop)

    def bound(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Copies of what the whole loop really gave, as its results."""
        with self._recorder.paused():
            copies = [x.detach().clone(memory_format=torch.contiguous_format) for x in tensors]
        for tensor, value in zip(copies, self.results, strict=True):
            self._recorder.bind(tensor, value)
        return copies


class _Scan:
    """Records one step in each direction. The whole loop runs unrecorded, for the true values."""

    def __init__(
        self, recorder: Recorder, step: Step, init: list[Tensor], xs: list[Tensor], reverse: bool
    ) -> None:
        self._recorder, self._count = recorder, len(init)
        self._body = body = _Body(recorder, len(xs[0]), reverse, init, xs)
        capture = _Capture(_leaf)
        with body.entered(), recorder.without_python_effects():
            carry = [_leaf(each) for each in body.carry]
            slices = [_leaf(each, x.requires_grad) for each, x in zip(body.xs, xs, strict=True)]
            capture.own += [*carry, *slices]
            with capture:
                results = step(carry, slices)
            after, ys = pytree.tree_map(capture.stand_in, results)
        if [(x.shape, x.dtype) for x in after] != [(x.shape, x.dtype) for x in init]:
            raise recorder.refuse("a scan's carry changes its shape or type", "Keep them.")
        _refuse_missed_paths(recorder, capture, [*after, *ys])
        body.finish(after, ys)
        self._step_inputs, self._step_results = [*carry, *slices, *capture.stand_ins], [*after, *ys]
        self._first_captured = len(init) + len(xs)
        self.inputs = [*init, *xs, *capture.originals]

        with recorder.paused():
            leaves = [_leaf(x, x.requires_grad) for x in (*init, *xs)]
        capture.own += leaves
        with recorder.unrecorded(), capture:
            self._results = _unrolled(step, leaves[: len(init)], leaves[len(init) :], reverse)
        self._leaves = [*leaves, *capture.stand_ins]

    def forward(self) -> list[Tensor]:
        return self._body.bound(self._results)

    def backward(self, gradients: Sequence[Tensor | None]) -> list[Tensor | None]:
        recorder, count, first_captured = self._recorder, self._count, self._first_captured
        with recorder.unrecorded():
            actual = _gradients(self._results, self._leaves, gradients)
        carried = [at for at in range(count) if self._step_inputs[at].requires_grad]
        summed = [at for at in range(first_captured, len(actual)) if actual[at] is not None]
        stacked = [at for at in range(count, first_captured) if actual[at] is not None]
        given = {at: each for at, each in enumerate(gradients) if each is not None}
        sequences = [at for at in given if at >= count]
        init = [given[at] if at in given else torch.zeros_like(self.inputs[at]) for at in carried]
        init += [torch.zeros_like(self.inputs[at]) for at in summed]

        forward = self._body.loop
        xs = [given[at] for at in sequences]
        body = _Body(recorder, forward.length, not forward.reverse, init, xs)
        seeds = dict(zip(carried + sequences, body.carry[: len(carried)] + body.xs, strict=True))
        with body.entered():
            found = _gradients(
                self._step_results, self._step_inputs, [*map(seeds.get, range(len(gradients)))]
            )
            step = [
                torch.zeros_like(x) if each is None else each
                for x, each in zip(self._step_inputs, found, strict=True)
            ]
            totals = zip(summed, body.carry[len(carried) :], strict=True)
            after = [step[at] for at in carried] + [total + step[at] for at, total in totals]
        body.finish(after, [step[at] for at in stacked])
        places = carried + summed + stacked
        bound = body.bound([self.inputs[at] if actual[at] is None else actual[at] for at in places])
        results = dict(zip(places, bound, strict=True))
        return [None if each is None else results[at] for at, each in enumerate(actual)]


def _gradients(
    results: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor | None]
) -> list[Any]:
    """None for each input that has none."""
    pairs = [
        (y, g) for y, g in zip(results, seeds, strict=True) if y.requires_grad and g is not None
    ]
    wanted = [x for x in inputs if x.requires_grad]
    if not pairs or not wanted:
        return [None] * len(inputs)
    ys, gs = zip(*pairs, strict=True)
    found = iter(torch.autograd.grad(ys, wanted, gs, retain_graph=True, allow_unused=True))
    return [next(found) if x.requires_grad else None for x in inputs]


class _ScanFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recorded: _Scan, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.recorded = recorded
        ctx.set_materialize_grads(False)
        return tuple(recorded.forward())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise ctx.recorded._recorder.refuse(
                "a recurrent layer or a scan cannot be differentiated twice",
                "Write the loop over time in Python, with a cell.",
            )
        return None, *ctx.recorded.backward(gradients)


def scan(
    recorder: Recorder, step: Step, init: list[Tensor], xs: list[Tensor], reverse: bool = False
) -> list[Tensor]:
    """Along the first axis. Gives the last carries, then the stacks."""
    is_transformed = torch._C._are_functorch_transforms_active()
    if not recorder.is_at_top_level or is_transformed or len(xs[0]) == 1:
        return _unrolled(step, init, xs, reverse)
    recorded = _Scan(recorder, step, init, xs, reverse)
    return list(_ScanFunction.apply(recorded, *recorded.inputs))


def flat_scan(
    recorder: Recorder, combine: Callable[..., Any], init: Any, xs: Any, extra: Sequence[Any]
) -> list[Tensor]:
    """The operator behind torch's own scan."""

    def step(carry: list[Tensor], x: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = combine(*carry, *x, *extra)
        return results[: len(carry)], results[len(carry) :]

    return scan(recorder, step, list(init), list(xs))
