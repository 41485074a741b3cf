"""Rules for reductions, sorting and products."""

import operator
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from torch import Tensor

from polc._torch.expression import Expr, aligned, call, cast, is_known, lib, typed
from polc._torch.members import dtype_of
from polc._torch.rule import Unsupported, rule
from polc._torch.rules_math import arithmetic, scaled

Dims = int | Sequence[int] | None


def _kept(keepdim: bool) -> dict[str, bool]:
    return {"keepdim": True} if keepdim else {}


def reduced(name: str, x: Expr, dim: Dims, keepdim: bool, **options: Any) -> Expr:
    """No dims, or an empty list of them, means all."""
    dims = [dim] if isinstance(dim, int) else list(dim or (range(x.ndim) if keepdim else ()))
    if dims and x.ndim:
        options = {"dim": dims[0] if len(dims) == 1 else dims, **options}
    return call(name, x, **options, **_kept(keepdim and x.ndim > 0))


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
    @rule(f"arg{name}", needs_axis=True)
    def position(x: Expr, dim: int | None, keepdim: bool) -> Expr:
        return call(f"arg{name}", x, **({"dim": dim} if dim is not None else {}), **_kept(keepdim))

    rule(f"cum{name}", needs_axis=True)(lambda x, dim: call(f"cum{name}", x, dim).unpack(2))

    @rule(name)
    def extreme(
        x: Expr, result: Any, other: Any = None, dim: int | None = None, keepdim: bool = False
    ) -> Expr | list[Expr]:
        if other is not None:
            return arithmetic(result, getattr(lib, f"{name}imum"), x, other)
        if dim is None:
            return call(f"a{name}", x)
        if not x.ndim:
            return [x, lib.i64(0)]
        return reduced(name, x, dim, keepdim).unpack(2)


def _register_along(name: str, *operations: str) -> None:
    @rule(*operations, needs_axis=True)
    def along(x: Expr, dim: int, result: Tensor) -> Expr:
        return call(name, cast(x, dtype_of(result)), dim=dim)


def _register_median(name: str) -> None:
    @rule(name)
    def median(x: Expr, dim: int | None = None, keepdim: bool = False) -> Expr | list[Expr]:
        if dim is None:
            return call(name, x)
        return call(name, x, dim, keepdim).unpack(2) if x.ndim else [x, lib.i64(0)]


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
    _register_median("median")
    _register_median("nanmedian")
    _register_along("safe_softmax", "_safe_softmax")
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
    return reduced("norm", x, dim, keepdim, **({} if ord == 2 else {"p": ord}))


@rule("binary_cross_entropy")
def binary_cross_entropy(x: Expr, target: Expr, weight: Expr | None, reduction: int) -> Expr:
    losses = typed(lib.binary_cross_entropy(x, target, reduction="none"), x.shape, "f32")
    losses = operator.mul(*aligned(losses, weight)) if weight else losses
    return call(("identity", "mean", "sum")[reduction], losses)


@rule("dist")
def distance(x: Expr, other: Expr, p: float) -> Expr:
    left, right = aligned(x, other)
    return vector_norm(typed(left - right, (), "f32"), p, None, False)


@rule("_cdist_forward")
def distances(x: Expr, x2: Expr, p: float, compute_mode: int | None) -> Expr:
    if compute_mode:
        return lib.cdist(
            x, x2, p, f"{'use' if compute_mode == 1 else 'donot_use'}_mm_for_euclid_dist"
        )
    return lib.cdist(x, x2, p)


@rule("_pdist_forward")
def pair_distances(x: Expr, p: float) -> Expr:
    rows = int(x.shape[0])
    firsts, seconds = zip(*combinations(range(rows), 2), strict=True)
    differences = x.subscript(0, firsts) - x.subscript(0, seconds)
    return vector_norm(typed(differences, x.shape, "f32"), p, -1, False)


@rule("sort", needs_axis=True)
def sort(x: Expr, dim: int, descending: bool) -> list[Expr]:
    return lib.sort(x, dim, descending).unpack(2)


@rule("topk", needs_axis=True)
def top_k(x: Expr, k: int, dim: int, largest: bool, sorted: bool) -> list[Expr]:
    return lib.topk(x, k, dim, largest).unpack(2)


@rule("kthvalue", needs_axis=True)
def kth_value(x: Expr, k: int, dim: int, keepdim: bool) -> list[Expr]:
    return lib.kthvalue(x, k, dim, keepdim).unpack(2)


@rule("searchsorted")
def search_sorted(
    x: Expr, self: Any, right: bool, side: str | None, out_int32: bool, sorter: Expr | None
) -> Expr:
    x = lib.gather(x, -1, sorter) if sorter else x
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
    if x.dtype != "f32":
        raise Unsupported("on integers")
    is_empty = is_known(mat1.shape[1] == 0)
    product = lib.zeros([mat1.shape[0], mat2.shape[1]]) if is_empty else scaled(mat1 @ mat2, alpha)
    return product + scaled(x, beta) if beta else product


@rule("addbmm")
def add_products(x: Expr, batch1: Expr, batch2: Expr, beta: float, alpha: float) -> Expr:
    product = scaled(lib.sum(batch1 @ batch2, dim=0), alpha)
    return product + scaled(x, beta) if beta else product


@rule("bilinear")
def bilinear(x: Expr, input2: Expr, weight: Expr, bias: Expr | None) -> Expr:
    y = lib.einsum("...i,oij,...j->...o", x, weight, input2)
    return y + bias if bias else y
