"""Frees a translation from its example's sizes.

The first two axes of each input are symbols while the function is exported. What Python or PyTorch
then takes for granted of them becomes a condition of that variant. Where the user's code branched
on a size, the function is exported again at one that takes the other branch.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from polc._errors import UnsupportedOperation
from polc._torch.capture import SYMBOLIC_AXES, Exporter, Trace
from polc._torch.places import place_of_node
from polc._torch.subject import Shapes

MOST_GUESSES = 8
MOST_VARIANTS = 4


@dataclass
class Condition:
    holds: Any  # A sympy expression.
    place: str
    is_branch: bool = False  # Whether the function may work, differently, where it does not hold.
    is_squeeze: bool = False  # It is that a size is not 1, and a bounded size passes.


def expression_of(size: Any) -> Any:
    return sympy.Integer(size) if isinstance(size, int) else size.node.expr


def leading_axes(shapes: Shapes) -> range:
    """Those of the first input that hold the batch and the steps."""
    return range(2 if len(shapes[0]) == 3 else min(len(shapes[0]), 1)) if shapes else range(0)


def _holds_from(least: int, condition: Any) -> bool:
    ranges = dict.fromkeys(condition.free_symbols, ValueRanges(least, int_oo))
    return bool(bound_sympy(condition, ranges).lower == sympy.true)


def _squeezed_sizes(node: Node) -> Iterator[Any]:
    """Export takes a symbolic size to be more than 1. That matters if anything uses the result."""
    is_used = any(user.op != "output" for user in node.users)
    if is_used and getattr(node.target, "_opname", "") in ("squeeze", "squeeze_"):
        x, *dims = node.args
        shape = x.meta["val"].shape  # type: ignore[union-attr]
        axes: Any = dims[0] if dims else range(len(shape))
        yield from (shape[axis] for axis in ([axes] if isinstance(axes, int) else axes) if shape)


class Variant:
    """The function's graph for the inputs that fit `trace.sizes` and meet `conditions()`."""

    def __init__(self, trace: Trace, shapes: Shapes) -> None:
        self.trace, self.shapes = trace, shapes
        self._branches = [
            Condition(*question, is_branch=True) for question in trace.tracer.questions
        ]
        self._branches += [
            Condition(sympy.Ne(size.node.expr, 1), place_of_node(node), True, is_squeeze=True)
            for node in trace.program.graph.nodes
            for size in _squeezed_sizes(node)
            if isinstance(size, torch.SymInt)
        ]
        trace.decompose()
        self._fix_features()

    def _fix_features(self) -> None:
        """Widths that must add up, as before a linear layer, read better as numbers."""
        sizes = [size for shape in self.trace.sizes for size in shape]
        free = {expression_of(self.trace.sizes[0][axis]) for axis in leading_axes(self.shapes)}
        tied = [x for x in map(expression_of, sizes) if not x.is_Atom]
        tied += [
            x.holds for x in self.conditions() if isinstance(x.holds, sympy.Eq) and not x.is_branch
        ]
        for size in sizes:
            if any(x.has(expression_of(size)) for x in tied) and expression_of(size) not in free:
                int(size)

    def conditions(self) -> list[Condition]:
        """PyTorch's own operations mean the same at size 1, though they ask whether it is that."""
        own = [Condition(*guard) for guard in self.trace.guards.places.items()]
        found: dict[Any, Condition] = {}
        for each in [*self._branches, *own]:
            holds = self.trace.guards.environment.replace(each.holds)
            if holds.free_symbols and not _holds_from(1 if each.is_branch else 2, holds):
                found.setdefault(
                    holds, Condition(holds, each.place, each.is_branch, each.is_squeeze)
                )
        return list(found.values())

    def place_that_fixed(self, size: Any) -> str:
        symbol = getattr(getattr(size, "node", None), "_expr", None)
        places = self.trace.guards.places.items()
        return next((at for x, at in places if isinstance(x, sympy.Eq) and x.has(symbol)), "")

    def covers(self, shapes: Shapes) -> bool:
        pairs = [
            (expression_of(own), size)
            for pattern, shape in zip(self.trace.sizes, shapes, strict=True)
            for own, size in zip(pattern, shape, strict=True)
        ]
        values = {own: sympy.Integer(size) for own, size in pairs if own.is_Symbol}
        return all(own.xreplace(values) == size for own, size in pairs) and all(
            each.holds.xreplace(values) == sympy.true for each in self.conditions()
        )

    def other_branches(self) -> Iterator[Shapes]:
        """For each branch, sizes near to its numbers at which it would go the other way."""
        traced = {
            size.node._expr: size
            for shape in self.trace.sizes
            for size in shape
            if isinstance(size, torch.SymInt)
        }
        hints = {symbol: sympy.Integer(size.node.hint) for symbol, size in traced.items()}
        for branch in self._branches:
            for symbol in sorted(branch.holds.free_symbols & traced.keys(), key=str):
                numbers = {hints[symbol], *map(abs, branch.holds.atoms(sympy.Integer))}
                near = sorted({n + step for n in numbers for step in (-1, 0, 1, 2) if n + step > 0})
                others = [n for n in near if not branch.holds.xreplace(hints | {symbol: n})]
                if others:
                    yield self._resized(traced[symbol], int(others[-1]))

    def _resized(self, size: Any, new: int) -> Shapes:
        return [
            [
                new if isinstance(own, torch.SymInt) and own.node.expr == size.node.expr else old
                for own, old in zip(pattern, shape, strict=True)
            ]
            for pattern, shape in zip(self.trace.sizes, self.shapes, strict=True)
        ]


def _enlarged(shapes: Shapes, axis: int) -> Iterator[Shapes]:
    """With the first input's `axis` no longer 1, and each other's that may be the same one."""
    kinds = list(dict.fromkeys(map(tuple, shapes)))
    choices = [[axis]]
    choices += [
        [*(at for at, n in enumerate(kind[:SYMBOLIC_AXES]) if n == 1), -1] for kind in kinds[1:]
    ]
    for axes in islice(product(*choices), MOST_GUESSES):
        yield [
            [axis + 2 if at == axes[kinds.index(tuple(shape))] else n for at, n in enumerate(shape)]
            for shape in shapes
        ]


def _variant(exporter: Exporter, shapes: Shapes) -> Variant | None:
    with suppress(UnsupportedOperation):
        return Variant(exporter.with_symbols(shapes), shapes)
    return None


def _first_variant(exporter: Exporter) -> Variant | None:
    """Export fixes a size of 1, so a larger one stands in for it, if the function then still works
    and leaves it free."""
    shapes, found = exporter.function.shapes, None
    for axis in leading_axes(shapes):
        for guess in _enlarged(shapes, axis) if shapes[0][axis] == 1 else ():
            variant = _variant(exporter, guess)
            changed = [
                own
                for patterns in zip(
                    variant.trace.sizes if variant else (), guess, shapes, strict=False
                )
                for own, new, old in zip(*patterns, strict=True)
                if new != old
            ]
            if variant and all(expression_of(size).is_Symbol for size in changed):
                shapes, found = guess, variant
                break
    return found or _variant(exporter, shapes)


def general_variants(exporter: Exporter) -> list[Variant]:
    """The first covers the example. There are none if symbols are not needed, or do not work."""
    example = exporter.function.shapes
    has_symbols = leading_axes(example) or any(
        max(x[:SYMBOLIC_AXES], default=1) > 1 for x in example
    )
    is_needed = has_symbols and not exporter.example.tracer.is_shape_blind
    first = _first_variant(exporter) if is_needed else None
    if first is None:
        return []
    variants, wanted = [first], [example, *first.other_branches()]
    for shapes in islice(wanted, MOST_GUESSES):
        is_new = len(variants) < MOST_VARIANTS and not any(x.covers(shapes) for x in variants)
        variant = _variant(exporter, shapes) if is_new else None
        if variant and variant.trace.program.call_spec == first.trace.program.call_spec:
            variants.append(variant)
            wanted += variant.other_branches()
    variants.sort(key=lambda variant: not variant.covers(example))
    return variants if variants[0].covers(example) else []
