"""What a trace holds: statements over values, each of which is assigned once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from polc._errors import Error
from polc._jit.origin import Origin
from polc._torch.expression import Expr
from polc._torch.statements import in_order

TYPES = {"f32": torch.float32, "i64": torch.int64, "u8": torch.uint8, "bool": torch.bool}


@dataclass(eq=False)
class Value(Expr):
    """A leaf of expressions. It gets its name, the template, when the source is written."""

    template: str = ""
    loop: Loop | None = None
    is_constant: bool = False  # The same in every call, so Python may read it.
    definition: Expr | None = None
    refusal: Error | None = None  # Why it cannot be computed, which matters only if it is needed.


def values_in(expressions: Iterable[Expr]) -> list[Value]:
    return [each for each in in_order(list(expressions)) if isinstance(each, Value)]


@dataclass(eq=False)
class Compute:
    results: dict[Value, Expr]
    origin: Origin = ()
    choice: tuple[Value, Expr, Expr] | None = None  # Of a torch.cond: its predicate and sides.


@dataclass(eq=False)
class Store:
    """`state` holds `value` from here on, and `result` reads it."""

    state: External
    value: Expr
    result: Value


@dataclass(eq=False)
class Carry:
    start: Expr
    before: Value
    after: Expr
    final: Value


@dataclass(eq=False)
class Loop:
    """A scan along the first axis."""

    length: int
    reverse: bool
    origin: Origin
    body: list[Statement] = field(default_factory=list)
    carries: list[Carry] = field(default_factory=list)
    slices: dict[Value, Expr] = field(default_factory=dict)  # A step's part of each sequence.
    stacks: dict[Value, Expr] = field(default_factory=dict)  # Each with what a step adds to it.

    def slice_of(self, sequence: Expr) -> Value:
        known = next((part for part, whole in self.slices.items() if whole is sequence), None)
        part = known or Value(shape=sequence.shape[1:], dtype=sequence.dtype, loop=self)
        self.slices[part] = sequence
        return part

    def stack_of(self, part: Expr) -> Expr:
        if isinstance(part, Value) and part in self.slices:
            return self.slices[part]
        known = next((whole for whole, each in self.stacks.items() if each is part), None)
        whole = known or Value(shape=(self.length, *part.shape), dtype=part.dtype)
        self.stacks[whole] = part
        return whole


Statement = Compute | Store | Loop


@dataclass(eq=False)
class External:
    """Memory that was there before the step: a param, a buffer, an optimizer's state."""

    whole: Tensor  # All of it, row-major.
    initial: Value
    saved: Tensor | None = None  # What it held before the step, if the step writes it.
    path: str = "tensor"  # How Python reaches it.
    name: str = ""  # In the source.
    is_reached: bool = False  # Whether Python has a path to it.
    is_param: bool = False


@dataclass
class Graph:
    statements: list[Statement] = field(default_factory=list)
    externals: list[External] = field(default_factory=list)
    arguments: dict[Value, int] = field(default_factory=dict)  # Each with its leaf's position.
    generators: list[torch.Generator | None] = field(default_factory=list)  # Of each draw.
    outline: list[object] = field(default_factory=list)  # Equal for runs that did the same.

    @property
    def written(self) -> Sequence[External]:
        return [external for external in self.externals if external.saved is not None]
