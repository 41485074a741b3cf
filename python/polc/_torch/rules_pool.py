"""Rules for pooling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from polc._torch.expression import Expr, lib, typed
from polc._torch.rule import rule
from polc._torch.rules_layers import for_each_axis, padded, windows_of


def _pooled(x: Expr, value: float, sizes: Sequence[int], *geometry: Sequence[int] | int) -> Expr:
    """Windows at positions of `sizes`, with `value` around `x` as far as they reach."""
    kernel, stride, padding, dilation = (for_each_axis(each, len(sizes)) for each in geometry)
    axes = zip(sizes, x.shape[-len(sizes) :], kernel, stride, padding, dilation, strict=True)
    after = [
        max((wanted - 1) * step + gap * (width - 1) + 1 - size - before, 0)
        for wanted, size, width, step, before, gap in axes
    ]
    return windows_of(padded(x, padding, after, value), kernel, stride, dilation)


def _first_maxima(x: Expr, count: int, windows: Callable[[Expr, Any], Expr]) -> list[Expr]:
    """Values and indices. `windows` cuts up the last `count` axes, padded with a filler."""
    plane = x.shape[-count:]
    places = typed(lib.reshape(lib.arange(math.prod(plane)), list(plane)), plane, "i64")
    lowest = -math.inf if x.dtype == "f32" else 0 if x.dtype == "u8" else 1 - 2**63
    cut = windows(x, lowest), windows(places, math.prod(plane))
    return lib.first_maxima(x, *cut, count).unpack(2)


def _register_pools(count: int) -> None:
    offsets = list(range(-count, 0))

    @rule(f"max_pool{count}d_with_indices")
    def max_pool(
        x: Expr,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        ceil_mode: bool,
        result: Any,
    ) -> list[Expr]:
        geometry = kernel_size, stride or kernel_size, padding, dilation
        sizes = result[0].shape[-count:]
        maxima = [*_first_maxima(x, count, lambda y, filler: _pooled(y, filler, sizes, *geometry))]
        if count == 2 and not ceil_mode and set(dilation) == {1} and not any(padding):
            maxima[0] = lib.max_pool2d(x, *(for_each_axis(each, count) for each in geometry[:2]))
        return maxima

    @rule(f"avg_pool{count}d")
    def average_pool(
        x: Expr,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        ceil_mode: bool,
        count_include_pad: bool,
        result: Tensor,
        divisor_override: int | None = None,
    ) -> Expr:
        sizes, stride, padding = (
            result.shape[-count:],
            stride or kernel_size,
            for_each_axis(padding, count),
        )
        if not (ceil_mode or divisor_override) and (count_include_pad or not any(padding)):
            return lib.mean(_pooled(x, 0, sizes, kernel_size, stride, padding, 1), dim=offsets)
        total = lib.sum(_pooled(x, 0, sizes, kernel_size, stride, padding, 1), dim=offsets)
        counted = typed(lib.ones(list(x.shape[-count:])), x.shape[-count:], "f32")
        if count_include_pad:
            counted, padding = padded(counted, padding, padding, 1), [0] * count
        divisor = lib.sum(_pooled(counted, 0, sizes, kernel_size, stride, padding, 1), dim=offsets)
        return total / (divisor_override or divisor)

    @rule(f"_adaptive_avg_pool{count}d", f"adaptive_avg_pool{count}d")
    def adaptive_average_pool(x: Expr, output_size: list[int]) -> Expr:
        return _adaptive_mean(x, for_each_axis(output_size, count))

    @rule(f"adaptive_max_pool{count}d")
    def adaptive_max_pool(x: Expr, output_size: list[int]) -> list[Expr]:
        sizes = for_each_axis(output_size, count)
        return _first_maxima(x, count, lambda y, _: _adaptive_windows(y, sizes))


def _spans(size: int, count: int) -> list[tuple[int, int]]:
    return [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


def _adaptive_mean(x: Expr, sizes: list[int]) -> Expr:
    first, shape = x.ndim - len(sizes), x.shape
    for axis, wanted in enumerate(sizes, first):
        size = shape[axis]
        if size % wanted == 0:
            x = lib.mean(lib.unfold(x, axis, size // wanted, size // wanted), dim=-1)
        else:
            parts = [x.subscript(axis, slice(*span)) for span in _spans(size, wanted)]
            x = lib.stack([lib.mean(part, dim=axis) for part in parts], dim=axis)
    return x


def _adaptive_windows(x: Expr, sizes: list[int]) -> Expr:
    """A shorter window repeats its last element."""
    first, shape = x.ndim - len(sizes), x.shape
    for axis, wanted in enumerate(sizes, first):
        if shape[axis] % wanted == 0:
            x = lib.unfold(x, axis, shape[axis] // wanted, shape[axis] // wanted)
        else:
            spans = _spans(int(shape[axis]), wanted)
            width = max(end - start for start, end in spans)
            places = [[min(start + k, end - 1) for k in range(width)] for start, end in spans]
            x = lib.movedim(x.subscript(axis, places), axis + 1, -1)
    return x


for _count in (1, 2, 3):
    _register_pools(_count)
