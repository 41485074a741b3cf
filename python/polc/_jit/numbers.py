"""Python numbers that differ from call to call: a learning rate, an argument, an `.item()`.

They are PyTorch's symbolic numbers, so they pass through its C++ and reach the recorder. Whatever
needs an actual value pins the number: the program then holds only for that value.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from polc._torch.expression import Expr, binary, cast, lib, typed

if TYPE_CHECKING:
    from polc._jit.recorder import Recorder

Formula = Callable[[Sequence[Any]], Any]  # From a call's leaves.
SYMBOLIC = (torch.SymFloat, torch.SymInt, torch.SymBool)

_DTYPES = {float: "f32", int: "i64", bool: "bool"}
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**"}
_ARITHMETIC |= {"floordiv": "//", "mod": "%", "and": "&", "or": "|"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SYMBOLS = _ARITHMETIC | _COMPARISONS


def complement_of_power(base: float, exponent: Expr) -> Expr:
    """1 - base ** exponent without its cancellation, which float32 cannot afford."""
    return -lib.expm1(cast(exponent, "f32") * math.log(base))


@dataclass(eq=False)
class Node:
    """Its methods are those that c10::SymNode calls."""

    recorder: Recorder
    value: Any  # In this run.
    expression: Expr
    formula: Formula | None = None  # None if it comes from a tensor.
    leaves: frozenset[int] = frozenset()  # The positions that the formula reads.
    power: tuple[float, Expr] | None = None  # If it is a positive constant to a power.

    @classmethod
    def constant(cls, recorder: Recorder, value: Any) -> Node:
        return cls(recorder, value, cast(value, _DTYPES[type(value)]), lambda _: value)

    def pinned(self, *_: object) -> Any:
        self.recorder.pin(self)
        return self.value

    def _derive(self, function: Callable[..., Any], expression: Expr, *others: Node) -> Node:
        nodes = (self, *others)
        value = function(*(node.value for node in nodes))
        result = Node(self.recorder, value, typed(expression, (), _DTYPES[type(value)]))
        formulas = [node.formula for node in nodes if node.formula]
        if len(formulas) == len(nodes):
            result.formula = lambda leaves: function(*[each(leaves) for each in formulas])
            result.leaves = frozenset().union(*(node.leaves for node in nodes))
        return result

    @property
    def _is_literal(self) -> bool:
        return self.formula is not None and not self.leaves

    def combine(self, name: str, other: Node) -> Node:
        function = getattr(operator, f"__{name}__")
        kinds = {
            type(each) for each in (self.value, other.value, function(self.value, other.value))
        }
        is_logic = kinds == {bool} and name in ("and", "or")
        dtype = "bool" if is_logic else "f32" if float in kinds else "i64"
        left, right = (cast(node.expression, dtype) for node in (self, other))
        expression = binary(left, _SYMBOLS[name], right)
        if name == "sub" and other.power and self._is_literal and self.value == 1:
            expression = complement_of_power(*other.power)
        result = self._derive(function, expression, other)
        if name == "pow" and dtype == "f32" and self._is_literal and self.value > 0:
            result.power = self.value, right
        return result

    def neg(self) -> Node:
        return self.wrap(0).combine("sub", self)

    def sym_float(self) -> Node:
        return self._derive(float, lib.f32(self.expression))

    def wrap(self, value: Any) -> Node:
        return Node.constant(self.recorder, value)

    def is_float(self) -> bool:
        return type(self.value) is float

    def is_int(self) -> bool:
        return type(self.value) is int

    def is_bool(self) -> bool:
        return type(self.value) is bool

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("wrap_"):
            return self.wrap
        if name.startswith(("guard_", "expect_")) or name in ("int_", "bool_"):
            return self.pinned
        if name in ("is_nested_int", "is_constant", "statically_known_true"):
            return lambda *_: False
        if name in ("maybe_as_int", "constant_int", "constant_bool", "nested_int"):
            return lambda: None
        if name in ("has_hint", "is_symbolic"):
            return lambda: True
        if name == "clone":
            return lambda: self
        operation = name.removeprefix("sym_").removeprefix("float_").removeprefix("int_")
        if operation in _SYMBOLS:
            return partial(self.combine, operation)
        raise AttributeError(name)


def _operator(name: str, is_reflected: bool) -> Callable[[Any, Any], Any]:
    def apply(self: Any, other: Any) -> Any:
        if isinstance(other, torch.Tensor):
            return NotImplemented
        if isinstance(other, SYMBOLIC):
            operands: list[Any] = [self.node, other.node]
        elif type(other) in _DTYPES:
            operands = [self.node, self.node.wrap(other)]
        elif other is None or isinstance(other, str):
            return NotImplemented
        else:
            values = [self.node.pinned(), other]
            return getattr(operator, f"__{name}__")(*(values[::-1] if is_reflected else values))
        left, right = operands[::-1] if is_reflected else operands
        return symbolic(left.combine(name, right))

    return apply


def _on_the_value(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self.node.pinned(), name)(*arguments)


def _number_class(kind: type, base: type) -> type:
    """isinstance() takes it for a `kind`, but C cannot read it as one, and so cannot freeze it."""
    members: dict[str, Any] = {"__class__": property(lambda _: kind)}
    needs_value = "bool float int index round trunc floor ceil hash format repr str abs divmod"
    for name in (f"__{word}__" for word in needs_value.split()):
        if hasattr(kind, name):
            members[name] = _on_the_value(name)
    members |= {f"__{name}__": _operator(name, False) for name in _SYMBOLS}
    members |= {f"__r{name}__": _operator(name, True) for name in _ARITHMETIC}
    members["__neg__"] = lambda self: symbolic(self.node.neg())
    members["__abs__"] = lambda self: symbolic(
        self.node._derive(abs, lib.abs(self.node.expression))
    )
    members["__pos__"] = members["__copy__"] = lambda self: self
    members["__deepcopy__"] = lambda self, _: self
    return type(f"Traced{kind.__name__.title()}", (base,), members)


_CLASSES = {kind: _number_class(kind, base) for kind, base in zip(_DTYPES, SYMBOLIC, strict=True)}


def symbolic(node: Node) -> Any:
    return _CLASSES[type(node.value)](node)


def node_of(value: Any) -> Node | None:
    node = value.node if isinstance(value, SYMBOLIC) else None
    return node if isinstance(node, Node) else None
