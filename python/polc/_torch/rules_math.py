"""Rules for element-wise operations."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from polc._torch.expression import Expr, aligned, binary, call, cast, lib, typed, with_rank
from polc._torch.members import dtype_of
from polc._torch.rule import rule


def promoted(dtype: str, *values: Any) -> list[Expr]:
    return aligned(*(cast(value, dtype) for value in values))


def arithmetic(result: Tensor, compute: Callable[..., Expr], *values: Any) -> Expr:
    """polc has no arithmetic on u8 or bool, so theirs goes through i64."""
    dtype = dtype_of(result)
    if dtype in ("f32", "i64"):
        return compute(*promoted(dtype, *values))
    return call(dtype, compute(*promoted("i64", *values)))


def _register_unary(name: str, compute: Callable[[Expr], Expr]) -> None:
    rule(name)(lambda x, result: arithmetic(result, compute, x))


def _register_rounding(name: str) -> None:
    rule(name)(lambda x: call(name, x) if x.dtype == "f32" else x)


def _register_binary(name: str, compute: Callable[[Expr, Expr], Expr]) -> None:
    rule(name)(lambda x, other, result: arithmetic(result, compute, x, other))


def _register_comparison(name: str, operator: str) -> None:
    @rule(name)
    def compare(x: Expr, other: Any) -> Expr:
        is_float = "f32" in (x.dtype, getattr(other, "dtype", ""))
        is_float |= isinstance(other, float | torch.SymFloat)
        left, right = promoted("f32" if is_float else "i64", x, other)
        return binary(left, operator, right)


def _register_logic(name: str, compute: Callable[[Expr, Expr], Expr]) -> None:
    @rule(f"logical_{name}", f"bitwise_{name}")
    def combine(x: Any, other: Any, result: Tensor) -> Expr:
        if dtype_of(result) == "bool":
            return compute(*promoted("bool", x, other))
        return arithmetic(result, compute, x, other)


def _register_tables() -> None:
    same_name = (
        "exp exp2 expm1 frac log log1p log2 log10 sqrt rsqrt reciprocal abs sign erf erfc erfinv "
        "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
        "sinc sigmoid relu silu mish hardsigmoid hardswish lgamma digamma"
    )
    for name in same_name.split():
        _register_unary(name, getattr(lib, name))
    for name in ("floor", "ceil", "trunc"):
        _register_rounding(name)
    _register_unary("neg", lambda x: -x)
    _register_unary("sgn", lib.sign)
    _register_unary(
        "angle", lambda x: lib.detach(lib.where(lib.isnan(x), x, lib.signbit(x) * math.pi))
    )
    _register_unary("log_sigmoid", lib.logsigmoid)
    _register_binary("mul", lambda x, y: x * y)
    _register_binary("floor_divide", lambda x, y: binary(x, "//", y))
    _register_binary("remainder", lambda x, y: binary(x, "%", y))
    _register_binary("ldexp", lambda x, y: x * binary(2.0, "**", y))
    _register_binary("__lshift__", lambda x, y: x * binary(2, "**", y))
    _register_binary("__rshift__", lambda x, y: binary(x, "//", binary(2, "**", y)))
    same_name = "maximum minimum fmax fmin fmod copysign atan2 hypot logaddexp xlogy"
    for name in same_name.split():
        _register_binary(name, getattr(lib, name))
    comparisons = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
    for name, operator in comparisons.items():
        _register_comparison(name, operator)
    _register_logic("and", lambda x, y: binary(x, "&", y))
    _register_logic("or", lambda x, y: binary(x, "|", y))
    _register_logic("xor", lambda x, y: binary(x, "^", y))


_register_tables()


def scaled(value: Expr, factor: Any) -> Expr:
    return value if factor == 1 else binary(factor, "*", value)


@rule("add")
def add(x: Any, other: Any, result: Tensor, alpha: Any = 1) -> Expr:
    return arithmetic(result, lambda a, b: a + scaled(b, alpha), x, other)


@rule("sub")
def subtract(x: Any, other: Any, result: Tensor, alpha: Any = 1) -> Expr:
    return arithmetic(result, lambda a, b: a - scaled(b, alpha), x, other)


@rule("div")
def divide(x: Any, other: Any, result: Tensor, rounding_mode: str | None = None) -> Expr:
    def compute(a: Expr, b: Expr) -> Expr:
        if rounding_mode == "trunc" and dtype_of(result) == "f32":
            return lib.trunc(a / b)
        if rounding_mode == "trunc":
            return lib.sign(a) * lib.sign(b) * binary(lib.abs(a), "//", lib.abs(b))
        return binary(a, "//" if rounding_mode else "/", b)

    return arithmetic(result, compute, x, other)


@rule("pow")
def power(x: Any, exponent: Any, result: Tensor) -> Expr:
    if isinstance(exponent, int):
        return arithmetic(result, lambda base: base**exponent, x)
    return arithmetic(result, lambda a, b: a**b, x, exponent)


@rule("round")
def round_to(x: Expr, decimals: int = 0) -> Expr:
    if x.dtype != "f32":
        return x
    return lib.round(x * 10.0**decimals) / 10.0**decimals if decimals else lib.round(x)


@rule("_local_scalar_dense")
def item(x: Expr) -> Expr:
    return typed(lib.detach(lib.reshape(x, [])), (), x.dtype)


@rule("logical_not", "bitwise_not")
def invert(x: Expr, result: Tensor) -> Expr:
    if dtype_of(result) == "bool":
        return ~cast(x, "bool")
    return arithmetic(result, lambda value: -1 - value, x)


@rule("isnan")
def is_nan(x: Expr) -> Expr:
    return lib.isnan(cast(x, "f32"))


@rule("isinf")
def is_infinite(x: Expr) -> Expr:
    return lib.isinf(cast(x, "f32"))


@rule("where")
def where(x: Expr, self: Any, other: Any, result: Tensor) -> Expr:
    dtype = dtype_of(result)
    return lib.where(*aligned(cast(x, "bool"), cast(self, dtype), cast(other, dtype)))


@rule("masked_fill")
def masked_fill(x: Expr, mask: Expr, value: Any, result: Tensor) -> Expr:
    return where(mask, value, x, result)


@rule("clamp")
def clamp(x: Expr, min: Any, max: Any, result: Tensor) -> Expr:
    if min is None:
        return arithmetic(result, lambda value, high: lib.clamp(value, max=high), x, max)
    return arithmetic(result, lib.clamp, x, min, *([] if max is None else [max]))


@rule("hardtanh")
def hardtanh(x: Expr, min_val: float, max_val: float, result: Tensor) -> Expr:
    return arithmetic(result, lib.hardtanh, x, min_val, max_val)


@rule("leaky_relu")
def leaky_relu(x: Expr, negative_slope: float) -> Expr:
    return lib.leaky_relu(x) if negative_slope == 0.01 else lib.leaky_relu(x, negative_slope)


@rule("elu")
def elu(x: Expr, alpha: float, scale: float, input_scale: float) -> Expr:
    if input_scale != 1:
        is_linear = binary(x, ">", 0.0)
        curved = alpha * lib.expm1(input_scale * lib.where(is_linear, 0.0, x))
        return scaled(lib.where(is_linear, x, curved), scale)
    return scaled(lib.elu(x) if alpha == 1 else lib.elu(x, alpha), scale)


@rule("celu")
def celu(x: Expr, alpha: float) -> Expr:
    return lib.celu(x, alpha)


@rule("gelu")
def gelu(x: Expr, approximate: str) -> Expr:
    return lib.gelu(x) if approximate == "none" else lib.gelu(x, approximate)


@rule("softplus")
def softplus(x: Expr, beta: float, threshold: float) -> Expr:
    return lib.softplus(x) if (beta, threshold) == (1, 20) else lib.softplus(x, beta, threshold)


@rule("stop_gradient")
def stop_gradient(x: Expr) -> Expr:
    return lib.detach(x)


@rule("with_gradient")
def with_gradient(x: Expr, inputs: list[Expr], slopes: list[Expr]) -> Expr:
    inputs = [with_rank(each, x.ndim) for each in inputs]
    if len(inputs) == 1:
        return lib.with_gradient(x, inputs[0], slopes[0])
    return lib.with_gradient(x, inputs, slopes)


@rule("incoming_gradient")
def incoming_gradient(x: Expr) -> Expr:
    return lib.ones(list(x.shape))


@rule("revalued")
def revalued(x: Expr, old: Expr) -> Expr:
    return lib.with_gradient(x, old, 1.0)


@rule("polygamma")
def polygamma(x: int, self: Expr) -> Expr:
    return lib.polygamma(x, self)


@rule("signbit")
def sign_bit(x: Expr) -> Expr:
    return lib.signbit(x)
