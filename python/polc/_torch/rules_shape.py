"""Rules for operations that make and move tensors."""

import sys
from collections.abc import Sequence
from typing import Any

from torch import Tensor, sym_max, sym_min

from polc._torch.expression import Expr, call, cast, is_known, is_same_shape, lib, typed
from polc._torch.members import dtype_of
from polc._torch.rule import Unsupported, rule


def filled(shape: Sequence[int], value: Any, dtype: str) -> Expr:
    if dtype == "f32" and isinstance(value, int | float) and value in (0, 1):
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
    values = cast(typed(lib.arange(result.shape[0]), result.shape, "i64"), dtype_of(result))
    values = values if is_known(step == 1) else cast(step, values.dtype) * values
    return values if end is None or is_known(x == 0) else cast(x, dtype_of(result)) + values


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
    return x if is_same_shape(x.shape, shape) else typed(lib.expand(x, list(shape)), shape, dtype)


@rule("copy")
def copy(x: Expr, src: Expr) -> Expr:
    return broadcast(src, x.shape, x.dtype)


@rule("expand")
def expand(x: Expr, size: list[int]) -> Expr:
    return lib.expand(x, size)


@rule("view", "_unsafe_view", "view_copy")
def view(x: Expr, size: list[int] | None = None) -> Expr:
    if size is None:
        raise Unsupported("to another type")
    return lib.reshape(x, size)


@rule("permute", "permute_copy")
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
    axes = [axis for axis in dims if x.ndim and not is_known(x.shape[axis] != 1)]
    return lib.squeeze(x, axes[0] if len(axes) == 1 else axes) if axes else x


@rule("select")
def select(x: Expr, dim: int, index: int | Expr) -> Expr:
    position = lib.from_start(index, x.shape[dim]) if isinstance(index, Expr) else index
    return x.subscript(dim % x.ndim, position)


@rule("slice")
def take_slice(x: Expr, dim: int, start: int | None, end: int | None, step: int = 1) -> Expr:
    if isinstance(start, Expr) or isinstance(end, Expr):
        raise Unsupported("whose ends depend on a tensor's values")
    first = None if start is None or is_known(start == 0) else start
    stop = None if end is None or is_known(end >= sys.maxsize) else end
    if first is None and stop is None and is_known(step == 1):
        return x
    return x.subscript(dim % x.ndim, slice(first, stop, None if is_known(step == 1) else step))


@rule("narrow_copy")
def narrow(x: Expr, dim: int, start: int, length: int) -> Expr:
    return lib.narrow(x, dim, start, length)


@rule("split_with_sizes")
def split(x: Expr, split_sizes: list[int], dim: int) -> list[Expr]:
    if len(split_sizes) > 1 and all(is_known(size == split_sizes[0]) for size in split_sizes):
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
    return lib.repeat(x, repeats) if repeats else x


@rule("flip")
def flip(x: Expr, dims: Sequence[int]) -> Expr:
    return typed(lib.flip(x, list(dims)), x.shape, x.dtype) if dims and x.ndim else x


@rule("unfold", needs_axis=True)
def unfold(x: Expr, dimension: int, size: int, step: int) -> Expr:
    return lib.unfold(x, dimension, size, step)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _flattened_diagonal(
    x: Expr, offset: int, dim1: int, dim2: int
) -> tuple[Expr, list[int], tuple[Any, Any, Any]]:
    """`x` with the two axes last, as one; the order of its axes; and the diagonal's slice."""
    pair = [dim1 % x.ndim, dim2 % x.ndim]
    others = [axis for axis in range(x.ndim) if axis not in pair]
    rows, columns = x.shape[dim1], x.shape[dim2]
    shape = [*(x.shape[axis] for axis in others), rows * columns]
    flat = typed(lib.reshape(permute(x, others + pair), shape), shape, x.dtype)
    start = offset if offset >= 0 else -offset * columns
    length = sym_min(rows + min(offset, 0), columns - max(offset, 0))
    return flat, others + pair, (start, start + (length - 1) * (columns + 1) + 1, columns + 1)


@rule("diagonal")
def diagonal(x: Expr, offset: int, dim1: int, dim2: int) -> Expr:
    return lib.diagonal(x, offset, dim1, dim2)


@rule("diagonal_scatter")
def diagonal_scatter(x: Expr, src: Expr, offset: int, dim1: int, dim2: int) -> Expr:
    flat, order, places = _flattened_diagonal(x, offset, dim1, dim2)
    shape = [x.shape[axis] for axis in order]
    written = lib.reshape(slice_scatter(flat, src, -1, *places), shape)
    return permute(typed(written, shape, x.dtype), inverse(order))


@rule("slice_scatter")
def slice_scatter(
    x: Expr, src: Expr, dim: int, start: int | None, end: int | None, step: int
) -> Expr:
    if 0 in src.shape:
        return x
    size, start = x.shape[dim], start or 0
    first: Any = start if start >= 0 else sym_max(start + size, 0)
    src = cast(src, x.dtype)
    if step != 1:
        shape = [-1 if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
        places = lib.reshape(first + step * lib.arange(src.shape[dim]), shape)
        return lib.scatter(x, dim % x.ndim, lib.expand(places, list(src.shape)), src)
    stop = first + src.shape[dim]
    before = [take_slice(x, dim, 0, first)] if first else []
    after = [take_slice(x, dim, stop, None)] if stop < size else []
    return lib.cat([*before, src, *after], dim=dim) if before or after else src


@rule("select_scatter")
def select_scatter(x: Expr, src: Expr, dim: int, index: int) -> Expr:
    axis = dim % x.ndim
    shape = [*src.shape[:axis], 1, *src.shape[axis:]]
    row = typed(lib.unsqueeze(src, axis), shape, src.dtype)
    return slice_scatter(x, row, axis, index + x.shape[dim] if index < 0 else index, None, 1)
