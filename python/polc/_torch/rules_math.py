"""Rules for element-wise operations, reductions, products and random draws."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from polc._torch.expression import Expr, aligned, binary, call, cast, lib, typed
from polc._torch.members import dtype_of
from polc._torch.rule import Unsupported, rule

Dims = int | Sequence[int] | None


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
        is_float = x.dtype == "f32" or getattr(other, "dtype", "") == "f32" or type(other) is float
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
        "exp expm1 log log1p log2 log10 sqrt rsqrt reciprocal abs sign erf "
        "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
        "sigmoid relu silu mish hardsigmoid hardswish"
    )
    for name in same_name.split():
        _register_unary(name, getattr(lib, name))
    for name in ("floor", "ceil", "trunc"):
        _register_rounding(name)
    _register_unary("neg", lambda x: -x)
    _register_unary("exp2", lambda x: binary(2.0, "**", x))
    _register_unary("erfc", lambda x: 1.0 - lib.erf(x))
    _register_unary("log_sigmoid", lib.logsigmoid)
    _register_binary("mul", lambda x, y: x * y)
    _register_binary("floor_divide", lambda x, y: binary(x, "//", y))
    _register_binary("remainder", lambda x, y: binary(x, "%", y))
    _register_binary("fmod", lambda x, y: lib.sign(x) * binary(lib.abs(x), "%", lib.abs(y)))
    _register_binary("hypot", lambda x, y: lib.sqrt(x**2 + y**2))
    _register_binary("__lshift__", lambda x, y: x * binary(2, "**", y))
    _register_binary("__rshift__", lambda x, y: binary(x, "//", binary(2, "**", y)))
    for name in ("maximum", "minimum", "fmax", "fmin", "copysign", "atan2", "logaddexp"):
        _register_binary(name, getattr(lib, name))
    comparisons = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
    for name, operator in comparisons.items():
        _register_comparison(name, operator)
    _register_logic("and", lambda x, y: binary(x, "&", y))
    _register_logic("or", lambda x, y: binary(x, "|", y))
    _register_logic("xor", lambda x, y: binary(x, "^", y))


_register_tables()


def _scaled(value: Expr, factor: Any) -> Expr:
    return value if factor == 1 else binary(factor, "*", value)


@rule("add")
def add(x: Any, other: Any, result: Tensor, alpha: Any = 1) -> Expr:
    return arithmetic(result, lambda a, b: a + _scaled(b, alpha), x, other)


@rule("sub")
def subtract(x: Any, other: Any, result: Tensor, alpha: Any = 1) -> Expr:
    return arithmetic(result, lambda a, b: a - _scaled(b, alpha), x, other)


@rule("div")
def divide(x: Any, other: Any, result: Tensor, rounding_mode: str | None = None) -> Expr:
    def compute(a: Expr, b: Expr) -> Expr:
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
        x = lib.where(binary(x, ">", 0.0), x, input_scale * x)
    return _scaled(lib.elu(x) if alpha == 1 else lib.elu(x, alpha), scale)


@rule("gelu")
def gelu(x: Expr, approximate: str) -> Expr:
    return lib.gelu(x) if approximate == "none" else lib.gelu(x, approximate)


@rule("softplus")
def softplus(x: Expr, beta: float, threshold: float) -> Expr:
    return lib.softplus(x) if (beta, threshold) == (1, 20) else lib.softplus(x, beta, threshold)


@rule("stop_gradient")
def stop_gradient(x: Expr) -> Expr:
    return lib.detach(x)


def reduced(name: str, x: Expr, dim: Dims, keepdim: bool, **options: Any) -> Expr:
    """No dims, or an empty list of them, means all."""
    dims = [dim] if isinstance(dim, int) else list(dim or (range(x.ndim) if keepdim else ()))
    if dims and x.ndim:
        options = {"dim": dims[0] if len(dims) == 1 else dims, **options}
    return call(name, x, **options, **({"keepdim": True} if keepdim and x.ndim else {}))


def _register_reduction(name: str) -> None:
    @rule(name)
    def reduce(x: Expr, result: Tensor, dim: Dims = None, keepdim: bool = False) -> Expr:
        return arithmetic(result, lambda value: reduced(name, value, dim, keepdim), x)


def _register_deviation(name: str) -> None:
    @rule(name)
    def deviation(
        x: Expr,
        dim: Dims = None,
        keepdim: bool = False,
        unbiased: bool = True,
        correction: float | None = None,
    ) -> Expr:
        correction = int(unbiased) if correction is None else correction
        return reduced(
            name, x, dim, keepdim, **({"correction": correction} if correction != 1 else {})
        )

    @rule(f"{name}_mean")
    def with_mean(
        x: Expr,
        dim: Dims = None,
        keepdim: bool = False,
        unbiased: bool = True,
        correction: float | None = None,
    ) -> list[Expr]:
        return [deviation(x, dim, keepdim, unbiased, correction), reduced("mean", x, dim, keepdim)]


def _register_extreme(name: str) -> None:
    rule(f"arg{name}")(lambda x, dim, keepdim: reduced(f"arg{name}", x, dim, keepdim))

    @rule(name)
    def extreme(
        x: Expr, result: Any, other: Any = None, dim: int | None = None, keepdim: bool = False
    ) -> Expr | list[Expr]:
        if other is not None:
            return arithmetic(result, getattr(lib, f"{name}imum"), x, other)
        if dim is None:
            return call(f"a{name}", x)
        return reduced(name, x, dim, keepdim).unpack(2)


def _register_along(name: str, *operations: str) -> None:
    rule(*operations)(lambda x, dim, result: call(name, cast(x, dtype_of(result)), dim=dim))


def _register_truth(name: str) -> None:
    @rule(name)
    def truth(x: Expr, result: Tensor, dim: Dims = None, keepdim: bool = False) -> Expr:
        return cast(typed(reduced(name, x, dim, keepdim), result.shape, "bool"), dtype_of(result))


def _register_reductions() -> None:
    for name in ("sum", "mean", "amax", "amin", "logsumexp", "prod"):
        _register_reduction(name)
    _register_truth("any")
    _register_truth("all")
    _register_deviation("var")
    _register_deviation("std")
    _register_extreme("max")
    _register_extreme("min")
    _register_along("softmax", "softmax", "_softmax")
    _register_along("log_softmax", "log_softmax", "_log_softmax")
    _register_along("cumsum", "cumsum")
    _register_along("cumprod", "cumprod")
    _register_along("logcumsumexp", "logcumsumexp")


_register_reductions()


@rule("linalg_vector_norm")
def vector_norm(x: Expr, ord: float, dim: Dims, keepdim: bool) -> Expr:
    if ord == -math.inf:
        return reduced("amin", typed(lib.abs(x), x.shape, "f32"), dim, keepdim)
    if ord == 0:
        return reduced("sum", cast(cast(x, "bool"), "f32"), dim, keepdim)
    return reduced("norm", x, dim, keepdim, **({} if ord == 2 else {"p": ord}))


@rule("dist")
def distance(x: Expr, other: Expr, p: float) -> Expr:
    left, right = aligned(x, other)
    return vector_norm(left - right, p, None, False)


@rule("_cdist_forward")
def distances(x: Expr, x2: Expr, p: float, compute_mode: int | None) -> Expr:
    differences = lib.unsqueeze(x, -2) - lib.unsqueeze(x2, -3)
    return vector_norm(typed(differences, (*x.shape, 1), "f32"), p, -1, False)


@rule("sort")
def sort(x: Expr, dim: int, descending: bool) -> list[Expr]:
    return lib.sort(x, dim, descending).unpack(2)


@rule("topk")
def top_k(x: Expr, k: int, dim: int, largest: bool, sorted: bool) -> list[Expr]:
    return lib.topk(x, k, dim, largest).unpack(2)


@rule("median")
def median(x: Expr, dim: int | None = None, keepdim: bool = False) -> Expr | list[Expr]:
    if dim is None:
        flat = typed(lib.reshape(x, [-1]), [math.prod(x.shape)], x.dtype)
        return sort(flat, 0, False)[0].subscript(0, str((flat.shape[0] - 1) // 2))
    middle = (x.shape[dim] - 1) // 2
    index = f"{middle}:{middle + 1}" if keepdim else str(middle)
    return [each.subscript(dim % x.ndim, index) for each in sort(x, dim, False)]


@rule("searchsorted")
def search_sorted(x: Expr, self: Expr, right: bool, side: str | None, out_int32: bool) -> Expr:
    return lib.searchsorted(x, self, right=right or side == "right")


@rule("bucketize")
def bucketize(x: Expr, boundaries: Expr, right: bool, out_int32: bool) -> Expr:
    return lib.searchsorted(boundaries, x, right=right)


@rule("matmul", "mm", "bmm")
def matmul(x: Expr, other: Expr | None = None, mat2: Expr | None = None) -> Expr:
    if x.dtype != "f32":
        raise Unsupported("on integers")
    return x @ (other or mat2)


@rule("addmm")
def add_product(x: Expr, mat1: Expr, mat2: Expr, beta: float, alpha: float) -> Expr:
    return _scaled(mat1 @ mat2, alpha) + _scaled(x, beta) if beta else _scaled(mat1 @ mat2, alpha)


@rule("rand", "rand_like", "uniform")
def uniform(x: Any, result: Tensor, start: float = 0, to: float = 1) -> Expr:
    draw = _scaled(lib.rand(list(result.shape)), to - start)
    return start + draw if start else draw


@rule("randn", "randn_like")
def standard_normal(x: Any, result: Tensor) -> Expr:
    return lib.randn(list(result.shape))


@rule("normal_functional")
def fill_normal(x: Expr, mean: Any, std: Any) -> Expr:
    draw = _scaled(lib.randn(list(x.shape)), std)
    return draw if mean == 0 else binary(mean, "+", draw)


@rule("normal")
def normal(x: Any, result: Tensor, std: Any, mean: Any = None, size: Any = None) -> Expr:
    center = x if mean is None else mean
    return lib.detach(center + std * lib.randn(list(result.shape)))


@rule("exponential")
def exponential(x: Expr, lambd: float) -> Expr:
    return _scaled(-lib.log1p(-lib.rand(list(x.shape))), 1 / lambd)


@rule("bernoulli")
def bernoulli(x: Expr, p: Any = None) -> Expr:
    return call(x.dtype, binary(lib.rand(list(x.shape)), "<", x if p is None else p))


@rule("randint")
def random_integers(x: int, size: list[int], high: int | None = None) -> Expr:
    return lib.randint(x, size) if high is None else x + lib.randint(high - x, size)


@rule("randperm")
def random_order(x: int) -> Expr:
    return lib.randperm(x)


@rule("multinomial")
def multinomial(x: Expr, num_samples: int, replacement: bool) -> Expr:
    if num_samples > 1 and not replacement:
        raise Unsupported("with several samples and no replacement")
    logits = lib.expand(lib.unsqueeze(lib.log(x), -2), [*x.shape[:-1], num_samples, x.shape[-1]])
    return lib.sample(lib.categorical(logits)).unpack(2)[0]
