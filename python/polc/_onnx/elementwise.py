"""The element-wise primitives. Where ONNX's operator means something else at the edges, or ONNX
Runtime lacks it for a type, several make up the exact meaning."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest

import numpy as np
from onnx import TensorProto

from polc._onnx.graph import Node
from polc._onnx.writer import Writer, unbroadcast

Formula = Callable[..., str]

_OPERATORS = {
    "neg": "Neg", "abs": "Abs", "relu": "Relu", "floor": "Floor", "round": "Round", "sqrt": "Sqrt",
    "exp": "Exp", "log": "Log", "sin": "Sin", "cos": "Cos", "tanh": "Tanh", "sigmoid": "Sigmoid",
    "erf": "Erf",
    "add": "Add", "sub": "Sub", "mul": "Mul", "pow": "Pow", "max": "Max", "min": "Min",
    "eq": "Equal", "lt": "Less", "le": "LessOrEqual",
}  # fmt: skip


def _operator(kind: str, w: Writer, _: Node, *operands: str) -> str:
    return w.op(kind, *operands)


def _logical(kind: str, w: Writer, node: Node, x: str, y: str) -> str:
    return w.op(kind if node.dtype == "bool" else f"Bitwise{kind}", x, y)


def _fma(w: Writer, _: Node, x: str, y: str, z: str) -> str:
    return w.op("Add", w.op("Mul", x, y), z)


def _expm1(w: Writer, _: Node, x: str) -> str:
    half = w.op("Tanh", w.op("Mul", x, w.floats(0.5)))
    return w.op("Mul", half, w.op("Add", w.op("Exp", x), w.floats(1)))


def _log1p(w: Writer, _: Node, x: str) -> str:
    """Near 0, it makes up for what adding 1 rounds off."""
    rounded = w.op("Add", x, w.floats(1))
    log, kept = w.op("Log", rounded), w.op("Sub", rounded, w.floats(1))
    corrected = w.op("Mul", log, w.op("Div", x, kept))
    near = w.op("Where", w.op("Equal", kept, w.floats(0)), x, corrected)
    return w.op("Where", w.op("Less", x, w.floats(1)), near, log)


def _div(w: Writer, node: Node, x: str, y: str) -> str:
    if node.dtype == "f32":
        return w.op("Div", x, y)
    is_special = w.op("Or", w.op("Equal", y, w.ints(0)), w.op("Equal", y, w.ints(-1)))
    divisor = w.op("Where", is_special, w.ints(1), y)
    quotient = w.op("Div", x, divisor)
    is_inexact = w.op("Not", w.op("Equal", w.op("Mul", quotient, divisor), x))
    is_negative = w.op("Xor", w.op("Less", x, w.ints(0)), w.op("Less", divisor, w.ints(0)))
    floored = w.op("Sub", quotient, w.cast(w.op("And", is_inexact, is_negative), "i64"))
    return w.op("Where", is_special, w.op("Mul", x, y), floored)


def _fmod(w: Writer, _: Node, x: str, y: str) -> str:
    return w.op("Mod", x, y, fmod=1)


def _shr(w: Writer, _: Node, x: str, y: str) -> str:
    bits, places = (
        w.op("Cast", each, to=TensorProto.UINT64) for each in (x, w.op("BitwiseAnd", y, w.ints(63)))
    )
    return w.cast(w.op("BitShift", bits, places, direction="RIGHT"), "i64")


def where(w: Writer, node: Node, condition: str, x: str, y: str) -> str:
    if node.dtype != "bool":
        return w.op("Where", condition, x, y)
    return w.op("Or", w.op("And", condition, x), w.op("And", w.op("Not", condition), y))


def _truncate(w: Writer, x: str) -> str:
    limits, edge = np.iinfo(np.int64), 2.0**63
    fits = w.op("Less", w.op("Abs", x), w.floats(edge))
    whole = w.cast(w.op("Where", fits, x, w.floats(0)), "i64")
    whole = w.op("Where", w.op("GreaterOrEqual", x, w.floats(edge)), w.ints(limits.max), whole)
    return w.op("Where", w.op("LessOrEqual", x, w.floats(-edge)), w.ints(limits.min), whole)


def _cast(w: Writer, node: Node, x: str) -> str:
    source = unbroadcast(node.inputs[0]).dtype
    if source == "f32" and node.dtype in ("i64", "u8"):
        x, source = _truncate(w, x), "i64"
    return x if source == node.dtype else w.cast(x, node.dtype)


FORMULAS: dict[str, Formula] = {
    **{op: partial(_operator, kind) for op, kind in _OPERATORS.items()},
    **{kind.lower(): partial(_logical, kind) for kind in ("And", "Or", "Xor")},
    "expm1": _expm1, "log1p": _log1p, "div": _div, "fmod": _fmod, "shr": _shr, "where": where,
    "cast": _cast, "fma": _fma,
}  # fmt: skip


def elementwise(w: Writer, node: Node) -> str:
    names, shapes = zip(*map(w.thin, node.inputs), strict=True)
    result = FORMULAS[node.op](w, node, *names)
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    reached = tuple(next((dim for dim in column if dim != 1), 1) for column in columns)[::-1]
    return result if reached == node.shape else w.expand(result, node.shape)
