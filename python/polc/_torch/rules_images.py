"""Rules for convolutions, pooling, padding and resizing, which the library computes."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from polc._torch.expression import Expr, call, call_module, cast, lib
from polc._torch.members import Members, for_all_axes, non_defaults
from polc._torch.rule import Unsupported, rule

RESIZING_MODES = {
    **{f"upsample_nearest{count}d": "nearest" for count in (1, 2, 3)},
    **{f"_upsample_nearest_exact{count}d": "nearest-exact" for count in (1, 2, 3)},
    "upsample_linear1d": "linear",
    "upsample_bilinear2d": "bilinear",
    "upsample_trilinear3d": "trilinear",
    "upsample_bicubic2d": "bicubic",
}


@rule("convolution")
def convolution(
    x: Expr,
    weight: Expr,
    bias: Expr | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    members: Members,
) -> Expr:
    settings = non_defaults(
        stride=(for_all_axes(stride), 1),
        padding=(for_all_axes(padding), 0),
        output_padding=(for_all_axes(output_padding) if transposed else 0, 0),
        dilation=(for_all_axes(dilation), 1),
        groups=(groups, 1),
    )
    kind = f"conv{'_transpose' if transposed else ''}{weight.ndim - 2}d"
    if path := members.library_layer(kind, [weight, bias], settings):
        return call_module(path, x)
    function = lib.transposed_convolution if transposed else lib.convolution
    return function(x, weight, bias, **settings)


def _window(kernel: list[int], stride: list[int], padding: list[int]) -> list[Any]:
    return [for_all_axes(each) for each in (kernel, stride or kernel, padding)]


def _register_for_axes(count: int) -> None:
    @rule(f"max_pool{count}d_with_indices")
    def max_pool(
        x: Expr,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        ceil_mode: bool,
    ) -> list[Expr]:
        options = non_defaults(dilation=(for_all_axes(dilation), 1), ceil_mode=(ceil_mode, False))
        window = _window(kernel_size, stride, padding)
        return call(f"max_pool{count}d", x, *window, **options, return_indices=True).unpack(2)

    @rule(f"avg_pool{count}d")
    def average_pool(
        x: Expr,
        kernel_size: list[int],
        stride: list[int],
        padding: list[int],
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None = None,
    ) -> Expr:
        options = non_defaults(
            ceil_mode=(ceil_mode, False),
            count_include_pad=(count_include_pad, True),
            divisor_override=(divisor_override, None),
        )
        return call(f"avg_pool{count}d", x, *_window(kernel_size, stride, padding), **options)

    @rule(f"_adaptive_avg_pool{count}d", f"adaptive_avg_pool{count}d")
    def adaptive_average_pool(x: Expr, output_size: list[int]) -> Expr:
        return call(f"adaptive_avg_pool{count}d", x, output_size)

    @rule(f"adaptive_max_pool{count}d")
    def adaptive_max_pool(x: Expr, output_size: list[int]) -> list[Expr]:
        return call(f"adaptive_max_pool{count}d", x, output_size, return_indices=True).unpack(2)

    @rule(f"reflection_pad{count}d")
    def reflect(x: Expr, padding: list[int]) -> Expr:
        return lib.pad(x, padding, "reflect")

    @rule(f"replication_pad{count}d")
    def replicate(x: Expr, padding: list[int]) -> Expr:
        return lib.pad(x, padding, "replicate")


@rule("constant_pad_nd")
def pad_with_constant(x: Expr, pad: Sequence[int], value: Any) -> Expr:
    return lib.pad(x, pad, **({"value": cast(value, x.dtype)} if value else {}))


def _register_resizing(name: str, mode: str) -> None:
    @rule(name)
    def resize(
        x: Expr,
        result: Tensor,
        output_size: Any,
        align_corners: bool = False,
        scale_factors: list[float] | None = None,
        scales: float | None = None,
        scales_d: float | None = None,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Expr:
        sizes = list(result.shape[2:])
        factors = scale_factors or [k for k in (scales, scales_d, scales_h, scales_w) if k]
        options = non_defaults(mode=(mode, "nearest"), align_corners=(align_corners, False))
        if x.dtype != "f32" and not mode.startswith("nearest"):
            raise Unsupported("of integers, which PyTorch resizes in fixed point")
        if not factors or align_corners:
            return lib.interpolate(x, sizes, **options)
        scaled = [math.floor(n * factor) for n, factor in zip(x.shape[2:], factors, strict=False)]
        if not scale_factors and scaled != sizes:
            raise Unsupported("with scales that do not give its size")
        return lib.interpolate(x, scale_factor=factors, **options)


@rule("pixel_shuffle")
def pixel_shuffle(x: Expr, upscale_factor: int) -> Expr:
    return lib.pixel_shuffle(x, upscale_factor)


@rule("pixel_unshuffle")
def pixel_unshuffle(x: Expr, downscale_factor: int) -> Expr:
    return lib.pixel_unshuffle(x, downscale_factor)


for _count in (1, 2, 3):
    _register_for_axes(_count)
for _name, _mode in RESIZING_MODES.items():
    _register_resizing(_name, _mode)
