"""Rules for operations that make, move and index tensors."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from polc._torch.expression import Expr, aligned, binary, call, cast, lib, typed, with_rank
from polc._torch.members import dtype_of
from polc._torch.rule import Unsupported, rule


def filled(shape: Sequence[int], value: Any, dtype: str) -> Expr:
    if dtype == "f32" and not isinstance(value, Expr) and value in (0, 1):
        return call("ones" if value else "zeros", list(shape))
    return lib.full(list(shape), cast(value, dtype), dtype=Expr("", function=dtype))


@rule("full", "full_like", "fill")
def full(x: Any, result: Tensor, fill_value: Any = None, value: Any = None) -> Expr:
    return filled(result.shape, value if fill_value is None else fill_value, dtype_of(result))


@rule("scalar_tensor")
def scalar(x: Any, result: Tensor) -> Expr:
    return filled((), x, dtype_of(result))


@rule("empty", "empty_strided", "empty_permuted")
def empty(x: Any, result: Tensor, stride: Any = None, physical_layout: Any = None) -> Expr:
    return filled(result.shape, 0, dtype_of(result))


@rule("arange")
def arange(x: Any, result: Tensor, end: Any = None, step: Any = 1) -> Expr:
    values = cast(typed(lib.arange(len(result)), result.shape, "i64"), dtype_of(result))
    values = values if step == 1 else step * values
    return values if end is None or x == 0 else x + values


@rule("linspace")
def linspace(x: Any, end: Any, steps: int, result: Tensor) -> Expr:
    return cast(typed(lib.linspace(x, end, steps), [steps], "f32"), dtype_of(result))


@rule("clone", "alias", "lift_fresh_copy", "_to_copy")
def convert(x: Expr, result: Tensor) -> Expr:
    if result.dtype.itemsize < 4 and dtype_of(result) not in ("u8", "bool"):
        raise Unsupported(f"to {result.dtype}")
    return cast(x, dtype_of(result))


def broadcast(x: Expr, shape: Sequence[int], dtype: str) -> Expr:
    x = cast(x, dtype)
    return x if x.shape == tuple(shape) else typed(lib.expand(x, list(shape)), shape, dtype)


@rule("copy")
def copy(x: Expr, src: Expr) -> Expr:
    return broadcast(src, x.shape, x.dtype)


@rule("expand")
def expand(x: Expr, size: list[int]) -> Expr:
    return lib.expand(x, size)


@rule("view", "_unsafe_view")
def view(x: Expr, size: list[int] | None = None) -> Expr:
    if size is None:
        raise Unsupported("to another type")
    return lib.reshape(x, size)


@rule("permute")
def permute(x: Expr, dims: Sequence[int]) -> Expr:
    order = [dim % x.ndim for dim in dims]
    moved = [axis for axis, source in enumerate(order) if axis != source]
    if not moved:
        return x
    result = lib.transpose(x, *moved) if len(moved) == 2 else lib.permute(x, order)
    return typed(result, [x.shape[axis] for axis in order], x.dtype)


@rule("unsqueeze")
def unsqueeze(x: Expr, dim: int) -> Expr:
    return lib.unsqueeze(x, dim)


@rule("squeeze")
def squeeze(x: Expr, dim: int | list[int] | None = None) -> Expr:
    dims = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = [axis % x.ndim for axis in dims if x.ndim and x.shape[axis] == 1]
    for axis in sorted(axes, reverse=True):
        x = lib.squeeze(x, axis)
    return x


@rule("select")
def select(x: Expr, dim: int, index: int) -> Expr:
    return x.subscript(dim % x.ndim, str(index))


@rule("slice")
def take_slice(x: Expr, dim: int, start: int | None, end: int | None, step: int = 1) -> Expr:
    stop = "" if end is None or end >= x.shape[dim] else end
    if not start and stop == "" and step == 1:
        return x
    return x.subscript(dim % x.ndim, f"{start or ''}:{stop}" + (f":{step}" if step != 1 else ""))


@rule("split_with_sizes")
def split(x: Expr, split_sizes: list[int], dim: int) -> list[Expr]:
    if len(split_sizes) > 1 and len(set(split_sizes)) == 1:
        return lib.chunk(x, len(split_sizes), dim=dim).unpack(len(split_sizes))
    starts = [sum(split_sizes[:count]) for count in range(len(split_sizes))]
    return [take_slice(x, dim, at, at + size) for at, size in zip(starts, split_sizes, strict=True)]


@rule("cat")
def concatenate(x: list[Expr], dim: int, result: Tensor) -> Expr:
    parts = [cast(part, dtype_of(result)) for part in x if 0 not in part.shape]
    return parts[0] if len(parts) == 1 else lib.cat(parts, dim=dim)


@rule("stack")
def stack(x: list[Expr], dim: int, result: Tensor) -> Expr:
    return lib.stack([cast(part, dtype_of(result)) for part in x], dim=dim)


@rule("repeat")
def repeat(x: Expr, repeats: list[int]) -> Expr:
    return lib.repeat(x, repeats)


@rule("flip")
def flip(x: Expr, dims: Sequence[int]) -> Expr:
    return typed(lib.flip(x, list(dims)), x.shape, x.dtype)


@rule("unfold")
def unfold(x: Expr, dimension: int, size: int, step: int) -> Expr:
    return lib.unfold(x, dimension, size, step)


@rule("diagonal")
def diagonal(x: Expr, offset: int, dim1: int, dim2: int, result: Tensor) -> Expr:
    pair = [dim1 % x.ndim, dim2 % x.ndim]
    others = [axis for axis in range(x.ndim) if axis not in pair]
    rows, columns = x.shape[dim1], x.shape[dim2]
    flat = lib.reshape(permute(x, others + pair), [*result.shape[:-1], rows * columns])
    start = offset if offset >= 0 else -offset * columns
    end = start + (result.shape[-1] - 1) * (columns + 1) + 1
    return flat.subscript(len(others), f"{start}:{end}:{columns + 1}")


@rule("constant_pad_nd")
def pad(x: Expr, pad: Sequence[int], value: Any = 0) -> Expr:
    """`pad` has a pair for each axis, from the last. A negative width cuts."""
    shape, dtype = list(x.shape), x.dtype
    for pair, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        axis = len(shape) - 1 - pair
        x = typed(
            take_slice(x, axis, max(-before, 0), after if after < 0 else None), x.shape, dtype
        )
        shape[axis] += before + after
    if max(pad, default=0) > 0:
        filler = {"value": cast(value, dtype)} if value else {}
        x = lib.pad(x, [max(width, 0) for width in pad], **filler)
    return typed(x, shape, dtype)


@rule("gather")
def gather(x: Expr, dim: int, index: Expr) -> Expr:
    return lib.gather(_cut_like(x, index, but=dim), dim, index)


def _cut_like(x: Expr, other: Expr, but: int | None = None) -> Expr:
    source, kept = x, None if but is None else but % x.ndim
    for axis, size in enumerate(other.shape):
        if axis != kept and size < source.shape[axis]:
            x = x.subscript(axis, f":{size}")
    return x


@rule("index_select")
def index_select(x: Expr, dim: int, index: Expr) -> Expr:
    return lib.index_select(x, dim, index if index.ndim else lib.unsqueeze(index, 0))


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
    positions = None
    ndim = max(index.ndim for index in given)
    for axis, index in zip(axes, given, strict=True):
        index = lib.from_start(with_rank(index, ndim), x.shape[axis])
        positions = index if positions is None else positions * x.shape[axis] + index
    assert positions
    shapes = zip(*(with_rank(index, ndim).shape for index in given), strict=True)
    return axes, typed(positions, [max(sizes) for sizes in shapes], "i64")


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


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@rule("index_put", "_unsafe_index_put")
def index_put(x: Expr, indices: list[Expr | None], values: Expr, accumulate: bool) -> Expr:
    *skipped, last = indices
    if last and last.dtype == "bool" and not any(skipped) and math.prod(values.shape) == 1:
        mask = last
        for _ in range(x.ndim - len(skipped) - last.ndim):
            mask = typed(lib.unsqueeze(mask, -1), (*mask.shape, 1), "bool")
        mask, x = aligned(mask, x)
        return lib.where(mask, x + values if accumulate else values, x)
    axes, positions = _flat_positions(x, indices)
    rows, others = _indexed_first(x, axes)
    rest = [x.shape[axis] for axis in others]
    order = _result_order(axes, others, positions.ndim)
    shape = [[*positions.shape, *rest][axis] for axis in order]
    values = permute(broadcast(values, shape, x.dtype), _inverse(order))
    flat = [math.prod(positions.shape), *rest]
    index = lib.expand(lib.reshape(positions, [-1] + [1] * len(rest)), flat)
    rows = call(
        "scatter_add" if accumulate else "scatter", rows, 0, index, lib.reshape(values, flat)
    )
    moved = [x.shape[axis] for axis in axes + others]
    return permute(typed(lib.reshape(rows, moved), moved, x.dtype), _inverse(axes + others))


@rule("scatter_add")
def scatter_add(x: Expr, dim: int, index: Expr, src: Expr) -> Expr:
    return lib.scatter_add(x, dim, index, _cut_like(src, index))


@rule("scatter")
def scatter(x: Expr, dim: int, index: Expr, src: Expr | None = None, value: Any = None) -> Expr:
    values = _cut_like(src, index) if src else filled(index.shape, value, x.dtype)
    return lib.scatter(x, dim % x.ndim, index, values)


@rule("slice_scatter")
def slice_scatter(
    x: Expr, src: Expr, dim: int, start: int | None, end: int | None, step: int
) -> Expr:
    first, stop, _ = slice(start, end).indices(x.shape[dim])
    if step != 1:
        shape = [-1 if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
        places = lib.reshape(first + step * lib.arange(src.shape[dim]), shape)
        return lib.scatter(x, dim % x.ndim, lib.expand(places, list(src.shape)), src)
    before = [take_slice(x, dim, 0, first)] if first else []
    after = [take_slice(x, dim, stop, None)] if stop < x.shape[dim] else []
    return lib.cat([*before, src, *after], dim=dim) if before or after else src


@rule("select_scatter")
def select_scatter(x: Expr, src: Expr, dim: int, index: int) -> Expr:
    index %= x.shape[dim]
    return slice_scatter(x, lib.unsqueeze(src, dim), dim, index, index + 1, 1)
