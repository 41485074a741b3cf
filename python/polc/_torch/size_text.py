"""Symbolic sizes, and the conditions on them, in the language."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import sympy

from polc._torch.expression import Expr, binary, call, lib, literal
from polc._torch.places import in_one_line
from polc._torch.rule import Unsupported
from polc._torch.sizes import Condition, Variant, expression_of, leading_axes
from polc._torch.statements import Namespace


def _joined(operator: str) -> Callable[..., Expr]:
    return lambda *terms: reduce(lambda a, b: binary(a, operator, b), terms)


def _folded(function: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *terms: reduce(function, terms)


# By the name of sympy's or PyTorch's class.
_OPERATIONS: dict[str, Callable[..., Expr]] = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), _joined("//")),
    **dict.fromkeys(("Mod", "PythonMod"), _joined("%")),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), _joined("/")),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), _joined("**")),
    "Add": _joined("+"),
    "Mul": _joined("*"),
    "And": _joined("&"),
    "Or": _joined("|"),
    "Min": _folded(lib.minimum),
    "Max": _folded(lib.maximum),
    "Abs": lib.abs,
    "ToFloat": lib.f32,
    "TruncToInt": lib.i64,
    "OpaqueUnaryFn_sqrt": lib.sqrt,
    "FloorToInt": lambda x: lib.i64(lib.floor(x)),
    "CeilToInt": lambda x: lib.i64(lib.ceil(x)),
    "Not": lambda x: ~x,
}


def _sentence(what: str, place: str) -> str:
    text = f"this layer holds only {what}" + (f", because of {in_one_line(place)}" if place else "")
    return text.replace("\\", "").replace('"', "'")


class Sizes:
    """Names the inputs' axes, for all variants of one function."""

    def __init__(self, inputs: Sequence[str], names: Namespace, time_first: bool) -> None:
        self.definitions: dict[str, Expr] = {}
        self._inputs, self._names, self._time_first = inputs, names, time_first
        self._axes: dict[tuple[int, int], str] = {}

    def _size(self, position: int, axis: int) -> Expr:
        return lib.shape(Expr(self._inputs[position])).subscript(0, str(axis))

    def _name(self, symbol: Any, variant: Variant) -> str:
        places = [
            (position, axis)
            for position, shape in enumerate(variant.trace.sizes)
            for axis, size in enumerate(shape)
            if expression_of(size) == symbol
        ]
        if not places:
            raise Unsupported("with a size that no input gives")
        position, axis = places[0]
        if places[0] not in self._axes:
            wanted = f"{self._inputs[position]}_{'columns' if axis else 'rows'}"
            leading = leading_axes(variant.shapes)
            if position == 0 and axis in leading:
                wanted = "steps" if len(leading) == 2 and axis != self._time_first else "batch"
            self._axes[places[0]] = self._names.claim(wanted)
            self.definitions[self._axes[places[0]]] = self._size(position, axis)
        return self._axes[places[0]]

    def value(self, x: Any, variant: Variant) -> Expr:
        """Of a sympy expression."""
        if x.is_Symbol:
            return Expr(self._name(x, variant))
        if x.is_Number or x in (sympy.true, sympy.false):
            return literal(int(x) if x.is_Integer else float(x) if x.is_Number else bool(x))
        if x.is_Add and x.args[0].is_Number and x.args[0] < 0:
            return self.value(x - x.args[0], variant) - self.value(-x.args[0], variant)
        operands = [self.value(each, variant) for each in x.args]
        if x.is_Relational:
            return binary(operands[0], x.rel_op, operands[1])
        if type(x).__name__ not in _OPERATIONS:
            raise Unsupported(f"with the size {x}")
        return _OPERATIONS[type(x).__name__](*operands)

    def _pattern(self, shape: Sequence[Any], variant: Variant) -> Expr:
        return literal([self.value(expression_of(size), variant) for size in shape])

    def _holds(self, condition: Condition, variant: Variant) -> Expr:
        if condition.is_squeeze:
            return binary(self.value(condition.holds.lhs, variant), "is not", 1)
        return self.value(condition.holds, variant)

    def tests(self, variant: Variant) -> list[Expr]:
        """All are true of the inputs that the variant is for."""
        shapes = [
            binary(lib.shape(Expr(name)), "==", self._pattern(shape, variant))
            for name, shape in zip(self._inputs, variant.trace.sizes, strict=True)
        ]
        return shapes + [self._holds(each, variant) for each in variant.conditions()]

    def checks(self, variant: Variant) -> list[Expr]:
        """Statements that refuse any other inputs."""
        checks = []
        for axis in leading_axes(variant.shapes):
            size = variant.trace.sizes[0][axis]
            if expression_of(size).is_Integer and (place := variant.place_that_fixed(size)):
                what = f"for {int(size)} on axis {axis} of {self._inputs[0]}"
                is_so = binary(self._size(0, axis), "==", int(size))
                checks.append(call("assert", is_so, _sentence(what, place)))
        for name, shape in zip(self._inputs, variant.trace.sizes, strict=True):
            checks.append(lib.expect_shape(Expr(name), self._pattern(shape, variant), name))
        for each in variant.conditions():
            message = _sentence("for other sizes", each.place)
            checks.append(call("assert", self._holds(each, variant), message))
        return checks
