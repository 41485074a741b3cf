"""Expressions of the polc language, as a graph that Python's operators build."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import SymBool, SymFloat, SymInt
from torch.fx.experimental.symbolic_shapes import statically_known_true

COMPARISON, OR, XOR, AND, SUM, PRODUCT, UNARY, POWER, ATOM = range(9)
_PRECEDENCE = {"|": OR, "^": XOR, "&": AND, "+": SUM, "-": SUM, "**": POWER}
_PRECEDENCE |= dict.fromkeys(("*", "/", "//", "%", "@"), PRODUCT)
_PRECEDENCE |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "is not"), COMPARISON)

SYMBOLIC = (SymInt, SymFloat, SymBool)


def is_known(condition: Any) -> bool:
    """Whether it holds at every size. Asking for its truth would tie the translation to that."""
    return bool(statically_known_true(condition))


def is_same_shape(one: Sequence[int], other: Sequence[int]) -> bool:
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(is_known(a == b) for a, b in pairs)


@dataclass(eq=False)
class Expr:
    template: str  # With {} for each operand.
    operands: Sequence[tuple[Expr, int]] = ()  # Each with the precedence that spares it brackets.
    precedence: int = ATOM
    function: str = ""  # The library's or helper's name that goes before the template.
    calls_module: bool = False
    items: list[Expr] = field(default_factory=list)  # Of a call with several results.
    whole: Expr | None = None  # The call that this is an item of.

    # These are known only for the values of PyTorch's graph.
    shape: tuple[int, ...] = ()
    dtype: str = ""
    line: str = ""  # The Python statement that made it.
    place: str = ""  # That with its file, as in a traceback.

    size: Any = None  # A symbolic size or number, until `become` spells it.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __add__(self, other: Any) -> Expr:
        return binary(self, "+", other)

    def __radd__(self, other: Any) -> Expr:
        return binary(other, "+", self)

    def __sub__(self, other: Any) -> Expr:
        return binary(self, "-", other)

    def __rsub__(self, other: Any) -> Expr:
        return binary(other, "-", self)

    def __mul__(self, other: Any) -> Expr:
        return binary(self, "*", other)

    def __rmul__(self, other: Any) -> Expr:
        return binary(other, "*", self)

    def __truediv__(self, other: Any) -> Expr:
        return binary(self, "/", other)

    def __rtruediv__(self, other: Any) -> Expr:
        return binary(other, "/", self)

    def __pow__(self, other: Any) -> Expr:
        return binary(self, "**", other)

    def __matmul__(self, other: Any) -> Expr:
        return binary(self, "@", other)

    def __neg__(self) -> Expr:
        return Expr("-{}", [(self, UNARY)], UNARY)

    def __invert__(self) -> Expr:
        return Expr("~{}", [(self, UNARY)], UNARY)

    def become(self, other: Expr) -> None:
        self.template, self.operands = other.template, other.operands
        self.precedence, self.function, self.size = other.precedence, other.function, None

    def subscript(self, axis: int, index: Any) -> Expr:
        """Indexes one axis, by text such as "1:3", a slice, a number or a tensor."""
        before = "..., " if axis > 1 and axis == self.ndim - 1 else ":, " * axis
        index = Expr(index) if isinstance(index, str) else literal(index)
        return Expr(f"{{}}[{before}{{}}]", [(self, ATOM), (index, COMPARISON)])

    def unpack(self, count: int) -> list[Expr]:
        self.items = [Expr("", whole=self) for _ in range(count)]
        return self.items


def literal(value: Any) -> Expr:
    """A number, a bool, None, a string or a list; an expression stays as it is."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, list | tuple):
        items = [(literal(item), COMPARISON) for item in value]
        return Expr(f"[{', '.join('{}' for _ in items)}]", items)
    if isinstance(value, slice):
        ends = [value.start, value.stop, *([] if value.step is None else [value.step])]
        template = ":".join("" if end is None else "{}" for end in ends)
        return Expr(template, [(literal(end), COMPARISON) for end in ends if end is not None])
    if isinstance(value, SYMBOLIC):
        return Expr("", size=value)
    if value is None or isinstance(value, bool):
        return Expr(str(value).lower())
    if isinstance(value, str):
        return Expr(f'"{value}"'.replace("{", "{{").replace("}", "}}"))
    if not math.isfinite(value):
        return -Expr("", function="inf") if value < 0 else Expr("", function=str(value))
    return Expr(repr(value), precedence=UNARY if repr(value).startswith("-") else ATOM)


def binary(left: Any, operator: str, right: Any) -> Expr:
    own = _PRECEDENCE[operator]
    needs = (ATOM, UNARY) if own == POWER else (own + (own == COMPARISON), own + 1)
    operands = [(literal(left), needs[0]), (literal(right), needs[1])]
    return Expr(f"{{}} {operator} {{}}", operands, own)


def _arguments(*arguments: Any, **keywords: Any) -> Expr:
    places = ["{}" for _ in arguments] + [f"{name}={{}}" for name in keywords]
    operands = [(literal(value), COMPARISON) for value in (*arguments, *keywords.values())]
    return Expr(f"({', '.join(places)})", operands)


def call_module(path: str, *arguments: Any) -> Expr:
    call = _arguments(*arguments)
    return Expr(path + call.template, call.operands, calls_module=True)


class _Library:
    """lib.relu(x) is the call relu(x), of a function in polc's library or in helpers.ir."""

    def __getattr__(self, name: str) -> Callable[..., Expr]:
        def call(*arguments: Any, **keywords: Any) -> Expr:
            expression = _arguments(*arguments, **keywords)
            expression.function = name
            return expression

        return call


lib = _Library()


def call(name: str, *arguments: Any, **keywords: Any) -> Expr:
    result: Expr = getattr(lib, name)(*arguments, **keywords)
    return result


def cast(value: Any, dtype: str) -> Expr:
    """Of a value of the graph, or of a Python number."""
    if isinstance(value, SYMBOLIC):
        value = typed(literal(value), (), "i64" if isinstance(value, SymInt) else "")
    if not isinstance(value, Expr):
        number = literal({"f32": float, "bool": bool}.get(dtype, int)(value))
        number.dtype = dtype
        return number
    if value.dtype == dtype:
        return value
    return typed(call(dtype, value), value.shape, dtype)


def typed(value: Expr, shape: Sequence[int], dtype: str) -> Expr:
    value.shape, value.dtype = tuple(shape), dtype
    return value


def aligned(*values: Expr) -> list[Expr]:
    """Adds leading axes where polc would refuse to stretch both of two operands."""

    def is_ambiguous(short: Expr, long: Expr) -> bool:
        pairs = zip(reversed(short.shape), reversed(long.shape), strict=False)
        return short.ndim < long.ndim and any(
            is_known(other == 1) and not is_known(own == 1) for own, other in pairs
        )

    if not any(is_ambiguous(short, long) for short in values for long in values):
        return list(values)
    ndim = max(value.ndim for value in values)
    return [with_rank(value, ndim) if value.ndim else value for value in values]


def with_rank(value: Expr, ndim: int) -> Expr:
    while value.ndim < ndim:
        value = typed(lib.unsqueeze(value, 0), (1, *value.shape), value.dtype)
    return value
