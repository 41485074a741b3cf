"""Rules for reading and writing through indices."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from polc._torch.expression import Expr, aligned, binary, cast, is_known, lib, typed, with_rank
from polc._torch.rule import Unsupported, rule
from polc._torch.rules_shape import broadcast, inverse, permute


def _flat(x: Expr) -> Expr:
    return typed(lib.reshape(x, [-1]), [math.prod(x.shape)], x.dtype)


def _is_empty(x: Expr) -> bool:
    return is_known(math.prod(x.shape) == 0)


@rule("gather", needs_axis=True)
def gather(x: Expr, dim: int, index: Expr) -> Expr:
    return (
        lib.gather(x, dim, index)
        if index.ndim
        else lib.gather(x, dim, _flat(index)).subscript(0, 0)
    )


@rule("index_select", needs_axis=True)
def index_select(x: Expr, dim: int, index: Expr) -> Expr:
    return lib.index_select(x, dim, with_rank(index, 1))


@rule("embedding")
def embedding(x: Expr, indices: Expr, padding_idx: int) -> Expr:
    rows = x.subscript(0, indices)
    if padding_idx < 0:
        return rows
    is_padding = lib.unsqueeze(binary(indices, "==", padding_idx), -1)
    return lib.where(is_padding, lib.detach(rows), rows)


@rule("one_hot")
def one_hot(x: Expr, num_classes: int) -> Expr:
    return lib.one_hot(x, num_classes)


def _flat_positions(x: Expr, indices: Sequence[Expr | None]) -> tuple[list[int], Expr]:
    """The indexed axes, and positions within them as if they were one."""
    axes = [axis for axis, index in enumerate(indices) if index]
    given = [index for index in indices if index]
    if any(index.dtype != "i64" for index in given):
        raise Unsupported("with a mask; use torch.where")
    shape = torch.broadcast_shapes(*(index.shape for index in given))
    positions, *inner = (
        lib.from_start(with_rank(index, len(shape)), x.shape[axis])
        for axis, index in zip(axes, given, strict=True)
    )
    for axis, index in zip(axes[1:], inner, strict=True):
        positions = lib.joint_index(positions, index, x.shape[axis])
    return axes, typed(positions, shape, "i64")


def _indexed_first(x: Expr, axes: list[int]) -> tuple[Expr, list[int]]:
    """`x` with the indexed axes first, as one; and the other axes."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    moved = permute(x, axes + others)
    return (lib.flatten(moved, 0, len(axes) - 1) if len(axes) > 1 else moved), others


def _result_order(axes: list[int], others: list[int], index_ndim: int) -> list[int]:
    """Adjacent indexed axes leave the index's own in their place; otherwise those come first."""
    place = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    rest = [index_ndim + position for position in range(len(others))]
    return [*rest[:place], *range(index_ndim), *rest[place:]]


@rule("index", "_unsafe_index")
def index_by(x: Expr, indices: list[Expr | None]) -> Expr:
    axes, positions = _flat_positions(x, indices)
    rows, others = _indexed_first(x, axes)
    shape = [*positions.shape, *(x.shape[axis] for axis in others)]
    picked = typed(rows.subscript(0, positions), shape, x.dtype)
    return permute(picked, _result_order(axes, others, positions.ndim))


def _put_under_mask(x: Expr, axis: int, mask: Expr, values: Expr, accumulate: bool) -> Expr:
    """`values` has a row for each true element of the mask, or one for all."""
    rest = x.shape[axis + mask.ndim :]
    if values.ndim > len(rest) and not is_known(values.shape[-len(rest) - 1] == 1):
        count = values.shape[-len(rest) - 1]
        values = broadcast(values, [*x.shape[:axis], count, *rest], x.dtype)
        values = values.subscript(axis, lib.masked_places(mask, count, True))
    elif values.ndim > len(rest):
        values = broadcast(values, [*x.shape[:axis], 1, *rest], x.dtype)
        values = lib.reshape(values, [*x.shape[:axis], *[1] * mask.ndim, *rest])
    elif values.ndim:
        values = with_rank(values, x.ndim)
    mask = lib.reshape(mask, [*[1] * axis, *mask.shape, *[1] * len(rest)]) if axis or rest else mask
    return lib.where(mask, x + values if accumulate else values, x)


@rule("index_put", "_unsafe_index_put")
def index_put(x: Expr, indices: list[Expr | None], values: Expr, accumulate: bool) -> Expr:
    *skipped, last = indices
    if any(index and _is_empty(index) for index in indices):
        return x
    if last and last.dtype == "bool" and not any(skipped):
        return _put_under_mask(x, len(skipped), last, values, accumulate)
    axes, positions = _flat_positions(x, indices)
    rows, others = _indexed_first(x, axes)
    rest = [x.shape[axis] for axis in others]
    order = _result_order(axes, others, positions.ndim)
    shape = [[*positions.shape, *rest][axis] for axis in order]
    while values.ndim > len(shape):
        values = typed(values.subscript(0, 0), values.shape[1:], values.dtype)
    values = permute(broadcast(values, shape, x.dtype), inverse(order))
    flat = [math.prod(positions.shape), *rest]
    index = lib.expand(lib.reshape(positions, [-1] + [1] * len(rest)), flat)
    write = lib.scatter_add if accumulate else lib.scatter
    moved = [x.shape[axis] for axis in axes + others]
    rows = lib.reshape(write(rows, 0, index, lib.reshape(values, flat)), moved)
    return permute(typed(rows, moved, x.dtype), inverse(axes + others))


@rule("put")
def put(x: Expr, index: Expr, source: Expr, accumulate: bool) -> Expr:
    if _is_empty(index):
        return x
    return lib.reshape(
        index_put(_flat(x), [_flat(index)], _flat(source), accumulate), list(x.shape)
    )


@rule("masked_scatter")
def masked_scatter(x: Expr, mask: Expr, source: Expr, result: torch.Tensor) -> Expr:
    mask, x = aligned(broadcast(mask, result.shape, "bool"), x)
    places = lib.masked_places(mask, math.prod(source.shape), False)
    return lib.where(mask, _flat(source).subscript(0, places), x)


@rule("scatter_add", needs_axis=True)
def scatter_add(x: Expr, dim: int, index: Expr, src: Expr) -> Expr:
    return x if _is_empty(index) else lib.scatter_add(x, dim, with_rank(index, 1), src)


@rule("scatter", needs_axis=True)
def scatter(
    x: Expr,
    dim: int,
    index: Expr,
    src: Expr | None = None,
    value: Any = None,
    reduce: str | None = None,
) -> Expr:
    values = src or cast(value, x.dtype)
    if reduce:
        return scatter_reduce(
            x, dim, index, values, {"add": "sum", "multiply": "prod"}[reduce], True
        )
    return x if _is_empty(index) else lib.scatter(x, dim, with_rank(index, 1), values)


@rule("scatter_reduce", needs_axis=True)
def scatter_reduce(
    x: Expr, dim: int, index: Expr, src: Expr, reduce: str, include_self: bool
) -> Expr:
    if _is_empty(index):
        return x
    return lib.scatter_reduce(x, dim, with_rank(index, 1), src, reduce, include_self)


@rule("index_reduce", needs_axis=True)
def index_reduce(
    x: Expr, dim: int, index: Expr, source: Expr, reduce: str, include_self: bool
) -> Expr:
    along = [-1 if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
    spread = typed(lib.expand(lib.reshape(index, along), list(source.shape)), source.shape, "i64")
    return scatter_reduce(x, dim, spread, source, reduce, include_self)
