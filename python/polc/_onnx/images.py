"""Convolutions and pooling as ONNX's own operators. functions.py says how a rule works."""

from typing import Any

from polc._onnx.graph import Node
from polc._onnx.writer import Writer

Setting = int | list[int]


def _for_axes(setting: Setting, count: int) -> list[int]:
    settings = [int(each) for each in (setting if isinstance(setting, list) else [setting])]
    return settings * (count // len(settings))


def _over_batch(
    w: Writer, kind: str, count: int, x: Node, *others: Node | None, **attrs: Any
) -> str:
    """The operator, on an image over `count` axes that may lack the batch's."""
    weights = [w[other] for other in others if other]
    if len(x.shape) == count + 2:
        return w.op(kind, w[x], *weights, **attrs)
    batch = w.op("Unsqueeze", w[x], w.ints([0]))
    return w.op("Squeeze", w.op(kind, batch, *weights, **attrs), w.ints([0]))


def convolution(
    w: Writer, _: Node, x: Node, weight: Node, bias: Node | None, stride: Setting,
    padding: Setting | str, dilation: Setting, groups: int,
) -> str:  # fmt: skip
    kernel = [weight.size(axis) for axis in range(2, len(weight.shape))]
    count = len(kernel)
    strides, dilations = _for_axes(stride, count), _for_axes(dilation, count)
    if padding == "same":
        totals = [gap * (size - 1) for size, gap in zip(kernel, dilations, strict=True)]
        pads = [total // 2 for total in totals] + [(total + 1) // 2 for total in totals]
    else:
        pads = 2 * _for_axes(0 if isinstance(padding, str) else padding, count)
    attrs = {"strides": strides, "pads": pads, "dilations": dilations, "group": int(groups)}
    return _over_batch(w, "Conv", count, x, weight, bias, kernel_shape=kernel, **attrs)


def transposed_convolution(
    w: Writer, _: Node, x: Node, weight: Node, bias: Node | None, stride: Setting,
    padding: Setting, output_padding: Setting, groups: int, dilation: Setting,
) -> str | None:  # fmt: skip
    count = len(weight.shape) - 2
    strides, added = _for_axes(stride, count), _for_axes(output_padding, count)
    if any(extra >= step for extra, step in zip(added, strides, strict=True)):
        return None  # ONNX Runtime refuses that.
    attrs = {"pads": 2 * _for_axes(padding, count), "dilations": _for_axes(dilation, count)}
    attrs |= {"strides": strides, "output_padding": added}
    return _over_batch(w, "ConvTranspose", count, x, weight, bias, group=int(groups), **attrs)


def _pool(
    w: Writer, kind: str, count: int, x: Node, kernel: Setting, stride: Setting | None,
    padding: Setting, **attrs: Any,
) -> str | None:  # fmt: skip
    sizes, margins = _for_axes(kernel, count), _for_axes(padding, count)
    if len(x.shape) - count not in (1, 2) or max(margins) >= min(sizes):
        return None
    strides = _for_axes(stride or kernel, count)
    return _over_batch(
        w, kind, count, x, kernel_shape=sizes, strides=strides, pads=2 * margins, **attrs
    )


def max_pool(
    count: int, w: Writer, _: Node, dilation: Setting = 1, ceil_mode: bool = False,
    return_indices: bool = False, **settings: Any,
) -> str | None:  # fmt: skip
    """Runtimes differ on where ceil_mode ends."""
    if ceil_mode or return_indices:
        return None
    return _pool(w, "MaxPool", count, dilations=_for_axes(dilation, count), **settings)


def avg_pool(
    count: int, w: Writer, _: Node, ceil_mode: bool = False, count_include_pad: bool = True,
    divisor_override: object = None, **settings: Any,
) -> str | None:  # fmt: skip
    if ceil_mode or divisor_override:
        return None
    return _pool(w, "AveragePool", count, count_include_pad=int(count_include_pad), **settings)
