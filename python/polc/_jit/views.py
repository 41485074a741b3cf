"""Strided views, as reshapes, slices and permutations of the value that fills their storage.

PyTorch has already worked out every view's strides, so no view operation needs a rule, and aliases
that pass no dispatcher, such as `.data`, are found like any other.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from polc._torch.expression import Expr, lib, typed


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def of(cls, tensor: Tensor) -> Layout:
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    @classmethod
    def row_major(cls, shape: Sequence[int]) -> Layout:
        return cls(tuple(shape), tuple(math.prod(shape[at + 1 :]) for at in range(len(shape))))

    @property
    def moving_axes(self) -> list[int]:
        """Those along which the address changes, from the outermost in memory."""
        axes = [at for at, size in enumerate(self.shape) if size > 1 and self.strides[at]]
        return sorted(axes, key=lambda axis: -self.strides[axis])

    @property
    def memory_shape(self) -> list[int]:
        return [self.shape[axis] for axis in self.moving_axes]

    def fills(self, elements: int) -> bool:
        """Whether it has each element of a storage of that size exactly once."""
        strides = tuple(self.strides[axis] for axis in self.moving_axes)
        is_dense = strides == Layout.row_major(self.memory_shape).strides and not self.offset
        return is_dense and math.prod(self.shape) == math.prod(self.memory_shape) == elements


def reshaped(x: Expr, shape: Sequence[int]) -> Expr:
    if x.shape == tuple(shape):
        return x
    if x.function == "reshape" and x.operands[0][0].dtype:
        return reshaped(x.operands[0][0], shape)
    return typed(lib.reshape(x, list(shape)), shape, x.dtype)


def _permuted(x: Expr, order: Sequence[int]) -> Expr:
    if list(order) == sorted(order):
        return x
    return typed(lib.permute(x, list(order)), [x.shape[axis] for axis in order], x.dtype)


def _sliced(x: Expr, axis: int, kept: range) -> Expr:
    if len(kept) == x.shape[axis]:
        return x
    text = f"{kept[0]}:{kept[-1] + 1}" + (f":{kept.step}" if kept.step > 1 else "")
    shape = [len(kept) if at == axis else size for at, size in enumerate(x.shape)]
    return typed(x.subscript(axis, text), shape, x.dtype)


def _in_memory_order(x: Expr, layout: Layout) -> Expr:
    """Without its axes of size 1."""
    axes = sorted(layout.moving_axes)
    x = reshaped(x, [layout.shape[axis] for axis in axes])
    return _permuted(x, [axes.index(axis) for axis in layout.moving_axes])


def _in_own_order(x: Expr, layout: Layout) -> Expr:
    axes = layout.moving_axes
    x = _permuted(reshaped(x, layout.memory_shape), [axes.index(axis) for axis in sorted(axes)])
    x = reshaped(x, [size if at in axes else 1 for at, size in enumerate(layout.shape)])
    if x.shape == layout.shape:
        return x
    return typed(lib.expand(x, list(layout.shape)), layout.shape, x.dtype)


@dataclass
class Box:
    """A view as a range along each axis, once its storage has this shape."""

    shape: list[int]
    ranges: list[range]


def _box_at(cuts: set[int], elements: int, view: Layout) -> Box | None:
    """`cuts` are the strides of the storage's axes."""
    edges = sorted(cuts | {1, elements}, reverse=True)
    if any(outer % inner for outer, inner in pairwise(edges)):
        return None
    left = [(view.shape[axis], view.strides[axis]) for axis in view.moving_axes]
    box = Box([], [])
    for outer, inner in pairwise(edges):
        start, count, step = view.offset % outer // inner, 1, 1
        if left and left[0][1] * left[0][0] > inner and left[0][1] < outer:
            size, stride = left.pop(0)
            if stride < inner:  # This axis of the view goes on into the next of the storage.
                if inner % stride or size * stride % inner:
                    return None
                left.insert(0, (inner // stride, stride))
                size, stride = size * stride // inner, inner
            if stride % inner:
                return None
            count, step = size, stride // inner
        kept = range(start, start + count * step, step)
        if kept[-1] >= outer // inner:
            return None
        box.shape.append(outer // inner)
        box.ranges.append(kept)
    return None if left else box


def _box(base: Layout, view: Layout) -> Box | None:
    """Keeps the storage's own axes where it can, since the passes follow slices along those."""
    elements = math.prod(base.shape)
    own, wanted = ({each.strides[axis] for axis in each.moving_axes} for each in (base, view))
    choices = (own, own | wanted, wanted)
    return next(filter(None, (_box_at(cuts, elements, view) for cuts in choices)), None)


def _addresses(view: Layout) -> Expr:
    total = lib.full(list(view.shape), view.offset)
    for axis in view.moving_axes:
        line = [size if at == axis else 1 for at, size in enumerate(view.shape)]
        total = total + lib.reshape(lib.arange(view.shape[axis]), line) * view.strides[axis]
    return total


def read(contents: Expr, base: Layout, view: Layout) -> Expr:
    """`contents` fills the storage, in the layout `base`."""
    if view == base:
        return contents
    x, elements = _in_memory_order(contents, base), math.prod(base.shape)
    if Layout(tuple(view.memory_shape), tuple(view.strides[at] for at in view.moving_axes)).fills(
        elements
    ):
        return _in_own_order(x, view)
    box = _box(base, view)
    if box is None:
        return typed(reshaped(x, [elements]).subscript(0, _addresses(view)), view.shape, x.dtype)
    x = reshaped(x, box.shape)
    for axis, kept in enumerate(box.ranges):
        x = _sliced(x, axis, kept)
    return _in_own_order(x, view)


def _spliced(old: Expr, new: Expr, ranges: list[range], axis: int = 0) -> Expr:
    if axis == len(ranges):
        return new
    kept = ranges[axis]
    middle = _spliced(_sliced(old, axis, kept), new, ranges, axis + 1)
    before, after = range(kept[0]), range(kept[-1] + 1, old.shape[axis])
    parts = [_sliced(old, axis, each) if each else None for each in (before, after)]
    if not any(parts):
        return middle
    joined = lib.cat([part for part in (parts[0], middle, parts[1]) if part], dim=axis)
    return typed(joined, old.shape, old.dtype)


def write(contents: Expr, base: Layout, view: Layout, value: Expr) -> Expr:
    """The storage's contents once `view`, which repeats no element, holds `value`."""
    if view == base:
        return value
    elements = math.prod(base.shape)
    if view.fills(elements):
        return _in_own_order(_in_memory_order(value, view), base)
    old, box = _in_memory_order(contents, base), _box(base, view)
    if box and all(kept.step == 1 for kept in box.ranges):
        new = reshaped(_in_memory_order(value, view), [len(kept) for kept in box.ranges])
        return _in_own_order(_spliced(reshaped(old, box.shape), new, box.ranges), base)
    count = math.prod(view.shape)
    places = lib.reshape(_addresses(view), [count])
    sources = lib.scatter_add(lib.full([elements], 0), 0, places, lib.arange(1, count + 1))
    new = lib.cat([reshaped(old, [elements]), reshaped(value, [count])])
    chosen = lib.where(lib.bool(sources), sources + (elements - 1), lib.arange(elements))
    return _in_own_order(typed(new.subscript(0, chosen), [elements], old.dtype), base)
