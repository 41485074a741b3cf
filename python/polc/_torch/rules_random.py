"""Rules for random draws."""

from typing import Any

from torch import Tensor

from polc._torch.expression import Expr, binary, call, lib
from polc._torch.rule import rule
from polc._torch.rules_math import scaled


@rule("rand", "rand_like", "uniform")
def uniform(x: Any, result: Tensor, start: float = 0, to: float = 1) -> Expr:
    draw = scaled(lib.rand(list(result.shape)), to - start)
    return start + draw if start else draw


@rule("randn", "randn_like")
def standard_normal(x: Any, result: Tensor) -> Expr:
    return lib.randn(list(result.shape))


@rule("normal_functional")
def fill_normal(x: Expr, mean: Any, std: Any) -> Expr:
    draw = scaled(lib.randn(list(x.shape)), std)
    return draw if mean == 0 else binary(mean, "+", draw)


@rule("normal")
def normal(x: Any, result: Tensor, std: Any, mean: Any = None, size: Any = None) -> Expr:
    center = x if mean is None else mean
    return lib.detach(center + std * lib.randn(list(result.shape)))


@rule("exponential")
def exponential(x: Expr, lambd: float) -> Expr:
    return scaled(-lib.log1p(-lib.rand(list(x.shape))), 1 / lambd)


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
    return lib.multinomial(x, num_samples, replacement)
