"""Rules for the operations behind layers. They call a layer of polc's library where one fits."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from polc._torch.expression import Expr, binary, call, call_module, lib, typed
from polc._torch.members import Members
from polc._torch.rule import Unsupported, rule
from polc._torch.rules_shape import flip, pad, permute

MOST_AXES = 8  # The language's limit.


def _plus(value: Expr, bias: Expr | None) -> Expr:
    return value + bias if bias else value


def _affine(value: Expr, weight: Expr | None, bias: Expr | None) -> Expr:
    return _plus(value * weight if weight else value, bias)


@rule("linear")
def linear(x: Expr, weight: Expr, bias: Expr | None, members: Members) -> Expr:
    if path := members.library_layer("linear", [weight, bias]):
        return call_module(path, x)
    return _plus(x @ permute(weight, range(weight.ndim)[::-1]), bias)


@rule("native_dropout")
def dropout(x: Expr, p: float, train: bool | None) -> list[Expr]:
    return [x if train is False else lib.dropout(x, p)]


def _moments(x: Expr, dims: Any, eps: float, keepdim: bool = False) -> list[Expr]:
    """The mean and the reciprocal deviation, which a norm gives beside its result."""
    return [lib.mean(x, dims, keepdim), lib.rsqrt(lib.var(x, dims, False, keepdim) + eps)]


@rule("native_layer_norm")
def layer_norm(
    x: Expr,
    normalized_shape: list[int],
    weight: Expr | None,
    bias: Expr | None,
    eps: float,
    members: Members,
) -> list[Expr]:
    dims = list(range(-len(normalized_shape), 0))
    path = members.library_layer("layer_norm", [weight, bias], eps)
    y = call_module(path, x) if path else _affine(lib.standard_score(x, dims, eps), weight, bias)
    return [y, *_moments(lib.detach(x), dims, eps, keepdim=True)]


def _per_channel(value: Expr | None, ndim: int) -> Expr | None:
    """[C] as [1, C, 1, ...]."""
    return lib.reshape(value, [1, -1] + [1] * (ndim - 2)) if value and ndim > 2 else value


@rule("native_group_norm")
def group_norm(
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> list[Expr]:
    groups = lib.reshape(x, [N, group, -1])
    normal = lib.reshape(lib.standard_score(groups, -1, eps), lib.shape(x))
    y = _affine(normal, _per_channel(weight, x.ndim), _per_channel(bias, x.ndim))
    return [y, *_moments(groups, -1, eps)]


@rule("_native_batch_norm_legit_no_training")
@rule("_native_batch_norm_legit", "_native_batch_norm_legit_functional")
def batch_norm(
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    momentum: float,
    eps: float,
    running_mean: Expr | None = None,
    running_var: Expr | None = None,
    training: bool = False,
) -> list[Expr | None]:
    """The last two of its five results are the new running statistics."""
    dims = [0, *range(2, x.ndim)]
    if training:
        normal = lib.standard_score(x, dims, eps)
    else:
        mean, var = (_per_channel(each, x.ndim) for each in (running_mean, running_var))
        normal = (x - mean) / lib.sqrt(binary(var, "+", eps))
    y = _affine(normal, _per_channel(weight, x.ndim), _per_channel(bias, x.ndim))
    if training and running_mean and running_var:
        running_mean = running_mean + momentum * (lib.mean(x, dim=dims) - running_mean)
        running_var = running_var + momentum * (lib.var(x, dim=dims) - running_var)
    moments = _moments(lib.detach(x), dims, eps) if training else [None, None]
    return [y, *moments, running_mean, running_var]


def for_each_axis(values: int | Sequence[int], count: int) -> list[int]:
    listed = [values] if isinstance(values, int) else list(values)
    return listed * (count // len(listed))


def padded(x: Expr, before: Sequence[int], after: Sequence[int], value: float = 0) -> Expr:
    pairs = reversed(list(zip(before, after, strict=True)))
    return pad(x, [width for pair in pairs for width in pair], value)


def windows_of(
    x: Expr, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Expr:
    """The last axes become positions, and an axis of offsets follows for each."""
    first = x.ndim - len(kernel)
    for axis, (size, step, gap) in enumerate(zip(kernel, stride, dilation, strict=True), first):
        span = gap * (size - 1) + 1
        shape = [*x.shape, size]
        shape[axis] = (shape[axis] - span) // step + 1
        x = typed(lib.unfold(x, axis, span, step), shape, x.dtype)
        if gap > 1:
            # The gradient of a slice with a step needs one more axis.
            taps = f"::{gap}" if x.ndim < MOST_AXES else list(range(0, span, gap))
            x = typed(x.subscript(x.ndim - 1, taps), shape, x.dtype)
    return x


def _correlate(x: Expr, weight: Expr, stride: list[int], dilation: list[int], groups: int) -> Expr:
    count = len(stride)
    windows = windows_of(x, weight.shape[2:], stride, dilation)
    positions, offsets = range(2, 2 + count), range(2 + count, 2 + 2 * count)
    columns = permute(windows, [0, 1, *offsets, *positions])
    depth, sizes = math.prod(weight.shape[1:]), windows.shape[2 : 2 + count]
    columns = lib.reshape(columns, [x.shape[0], groups, depth, math.prod(sizes)])
    product = lib.reshape(weight, [1, groups, -1, depth]) @ columns
    return lib.reshape(product, [x.shape[0], weight.shape[0], *sizes])


def _spread(x: Expr, stride: list[int]) -> Expr:
    """Puts stride - 1 zeros after each element of the spatial axes."""
    for axis, step in enumerate(stride, 2):
        if step > 1:
            shape = [size * step if at == axis else size for at, size in enumerate(x.shape)]
            spaced = lib.pad(
                lib.unsqueeze(x, axis + 1), [0, 0] * (x.ndim - axis - 1) + [0, step - 1]
            )
            x = typed(lib.flatten(spaced, axis, axis + 1), shape, "f32")
    return x


def _transposed_weight(weight: Expr, groups: int) -> Expr:
    inputs, outputs, *kernel = weight.shape
    grouped = lib.reshape(weight, [groups, inputs // groups, outputs, *kernel])
    shape = [groups * outputs, inputs // groups, *kernel]
    swapped = typed(lib.reshape(lib.transpose(grouped, 1, 2), shape), shape, "f32")
    return flip(swapped, range(2, weight.ndim))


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
    result: Tensor,
) -> Expr:
    count = weight.ndim - 2
    stride, padding, dilation = (for_each_axis(each, count) for each in (stride, padding, dilation))
    settings = (stride, padding, dilation, groups)
    if not transposed and (path := members.library_layer("conv2d", [weight, bias], settings)):
        return call_module(path, x)
    after = padding
    if transposed:
        x, weight, stride = _spread(x, stride), _transposed_weight(weight, groups), [1] * count
        reaches = [gap * (size - 1) for gap, size in zip(dilation, weight.shape[2:], strict=True)]
        padding = [reach - width for reach, width in zip(reaches, padding, strict=True)]
        sizes = zip(result.shape[2:], x.shape[2:], reaches, padding, strict=True)
        after = [wanted + reach - size - before for wanted, size, reach, before in sizes]
    y = _correlate(padded(x, padding, after), weight, stride, dilation, groups)
    return _plus(y, _per_channel(bias, x.ndim))


def _scanned(
    kind: str, x: Expr, states: list[Expr], weights: list[Expr], has_biases: bool, reverse: bool
) -> list[Expr]:
    """One direction of one layer, over [B, T, F]: its outputs, then its last states."""
    names = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * has_biases, "weight_hr"]
    given = dict(zip(names, weights, strict=False))
    return lib.recurrence(kind, x, states, **given, reverse=reverse).unpack(1 + len(states))


def _register_recurrent(kind: str) -> None:
    @rule(kind)
    def recurrent(
        x: Expr,
        hx: Expr | list[Expr],
        params: list[Expr],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        members: Members,
        batch_first: bool | None = None,
    ) -> list[Expr]:
        if batch_first is None:
            raise Unsupported("on a packed sequence")
        states = hx if isinstance(hx, list) else [hx]
        drops = train and dropout > 0 and num_layers > 1
        y = x if batch_first else lib.transpose(x, 0, 1)
        if not drops and (path := members.library_layer(kind, params, (num_layers, bidirectional))):
            swapped = [lib.transpose(state, 0, 1) for state in states]
            y, *last = call_module(path, y, *swapped).unpack(1 + len(states))
            finals = [lib.transpose(state, 0, 1) for state in last]
            return [y if batch_first else lib.transpose(y, 0, 1), *finals]

        directions = 1 + bidirectional
        width = len(params) // (num_layers * directions)
        ends = []
        for layer in range(num_layers):
            source, outputs = lib.dropout(y, dropout) if drops and layer else y, []
            for at in range(layer * directions, (layer + 1) * directions):
                starts = [state.subscript(0, str(at)) for state in states]
                weights = list(params[at * width : (at + 1) * width])
                y, *last = _scanned(kind, source, starts, weights, has_biases, at % directions == 1)
                outputs.append(y)
                ends.append(last)
            y = lib.cat(outputs, dim=-1) if bidirectional else y
        finals = [lib.stack(list(each)) for each in zip(*ends, strict=True)]
        return [y if batch_first else lib.transpose(y, 0, 1), *finals]


for _kind in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    _register_recurrent(_kind)
