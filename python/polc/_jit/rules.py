"""from_torch's rules, and those for what only a backward pass or an optimizer runs."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch._ops import OpOverload

from polc._torch import rules_images
from polc._torch.expression import Expr, aligned, binary, call, cast, lib, typed
from polc._torch.members import LONGEST_LITERAL, dtype_of, values_of
from polc._torch.rule import Rule, Unsupported
from polc._torch.rules import RULES
from polc._torch.rules_math import arithmetic
from polc._torch.rules_shape import filled

__all__ = ["LONGEST_LITERAL", "literal_of", "translate"]

_OWN: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _OWN.update(dict.fromkeys(names, Rule(function)))
        return function

    return register


class _NoModules:
    """A trace has tensors only."""

    def library_layer(self, *_: object) -> None:
        return None


def translate(func: OpOverload, arguments: Any, keywords: Any, result: Any) -> Sequence[Any]:
    """An expression for each of the operation's results, or for the first of them."""
    name = func.overloadpacket.__name__
    found = _OWN.get(name) or RULES.get(name)
    if found is None or func.namespace != "aten":
        raise Unsupported
    value = found.apply(func._schema, arguments, keywords, result, _NoModules())
    return value if isinstance(value, list) else [value]


def literal_of(tensor: Tensor) -> Expr:
    return typed(call(dtype_of(tensor), values_of(tensor)), tensor.shape, dtype_of(tensor))


def _register_filled(value: int, *names: str) -> None:
    @rule(*names)
    def fill(x: Any, result: Tensor, size: Any = None, stride: Any = None) -> Expr:
        return filled(result.shape, value, dtype_of(result))


_register_filled(0, "zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor")
_register_filled(0, "empty_like", "new_empty", "new_empty_strided")
_register_filled(1, "ones", "ones_like", "new_ones")


@rule("rsub")
def subtract_from(x: Expr, other: Any, alpha: Any, result: Tensor) -> Expr:
    return arithmetic(result, lambda a, b: b - (a if alpha == 1 else alpha * a), x, other)


@rule("lerp")
def lerp(x: Expr, end: Expr, weight: Any, result: Tensor) -> Expr:
    if isinstance(weight, Expr):
        return arithmetic(result, lib.lerp, x, end, weight)
    return arithmetic(result, lambda a, b: lib.lerp(a, b, float(weight)), x, end)


@rule("addcmul")
def add_product(x: Expr, tensor1: Expr, tensor2: Expr, value: Any, result: Tensor) -> Expr:
    return arithmetic(result, lambda a, b, c, k: a + k * b * c, x, tensor1, tensor2, value)


@rule("addcdiv")
def add_quotient(x: Expr, tensor1: Expr, tensor2: Expr, value: Any, result: Tensor) -> Expr:
    return arithmetic(result, lambda a, b, c, k: a + k * (b / c), x, tensor1, tensor2, value)


@rule("threshold_backward")
def threshold_backward(x: Expr, self: Expr, threshold: Any) -> Expr:
    gradient, value = aligned(x, self)
    return lib.where(binary(value, "<=", cast(threshold, "f32")), 0.0, gradient)


@rule("unfold_backward")
def unfold_backward(x: Expr, input_sizes: list[int], dim: int, size: int, step: int) -> Expr:
    zeros = typed(lib.zeros(input_sizes), input_sizes, "f32")
    return _gradient(lambda source: lib.unfold(source, dim, size, step), zeros, x)


def _gradient(forward: Callable[[Expr], Expr], x: Expr, gradient: Expr) -> Expr:
    """A backward kernel of PyTorch's, which polc derives from the forward one's rule."""
    source = typed(lib.detach(x), x.shape, x.dtype)
    return lib.grad(lib.sum(forward(source) * lib.detach(gradient)), source)


@rule("convolution_backward")
def convolution_backward(
    x: Expr,
    input: Expr,
    weight: Expr,
    bias_sizes: list[int] | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    output_mask: list[bool],
) -> list[Expr]:
    settings: Any = (stride, padding, dilation, transposed, output_padding, groups, _NoModules())

    def convolved(source: Expr, filters: Expr) -> Expr:
        return rules_images.convolution(source, filters, None, *settings)

    return [
        _gradient(lambda source: convolved(source, weight), input, x),
        _gradient(lambda filters: convolved(input, filters), weight, x),
        lib.sum(x, dim=[0, *range(2, x.ndim)]),
    ]


def _register_pools(count: int) -> None:
    @rule(f"avg_pool{count}d_backward")
    def average_pool_backward(
        x: Expr,
        self: Expr,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None,
    ) -> Expr:
        settings = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        forward = RULES[f"avg_pool{count}d"].function
        return _gradient(lambda source: forward(source, *settings), self, x)

    @rule(f"max_pool{count}d_with_indices_backward")
    def max_pool_backward(
        x: Expr,
        self: Expr,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        ceil_mode: bool,
        indices: Expr,
    ) -> Expr:
        settings = kernel_size, stride, padding, dilation, ceil_mode
        forward = RULES[f"max_pool{count}d_with_indices"].function
        return _gradient(lambda source: forward(source, *settings)[0], self, x)

    @rule(f"_adaptive_avg_pool{count}d_backward")
    def adaptive_average_pool_backward(x: Expr, self: Expr) -> Expr:
        forward = RULES[f"_adaptive_avg_pool{count}d"].function
        return _gradient(lambda source: forward(source, list(x.shape[-count:])), self, x)


_register_pools(2)
_register_pools(3)
