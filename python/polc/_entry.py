"""An entry as a callable. The extension makes the calls."""

import sys
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np

from polc import _arrays, _native


class TensorInfo(NamedTuple):
    """An input, an output or a piece of state."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # With each bound at its limit.
    role: int  # A polc_role.
    bounds: tuple[int, ...]  # For each dimension, -1 or the index of its bound in the entry.


@cache
def _result_type(fields: tuple[str, ...]) -> Any:
    """A pickle cannot find this class by its name, so it holds the fields instead."""
    make: Any = namedtuple  # The type checker knows only fields that are written out.
    kind = make("Outputs", [name.replace(".", "_") for name in fields], rename=True)
    kind.__reduce__ = lambda self: (_result, (fields, *self))
    kind._names = fields
    for record in {name.partition(".")[0] for name in fields if "." in name} - {*kind._fields}:
        setattr(kind, record, _record_property(fields, record))
    return kind


def _record_property(fields: tuple[str, ...], record: str) -> property:
    places = [at for at, name in enumerate(fields) if name.startswith(f"{record}.")]
    kind = _result_type(tuple(fields[at].partition(".")[2] for at in places))
    return property(lambda self: kind._make(self[at] for at in places))


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) or (isinstance(value, tuple) and hasattr(value, "_fields"))


def _fields_of(name: str, value: Any) -> dict[str, Any]:
    """The arrays in a record, by their full names."""
    if not _is_record(value):
        return {name: value}
    if isinstance(value, tuple):
        fields: Any = value
        value = dict(zip(getattr(fields, "_names", fields._fields), value, strict=True))
    return {
        inner: array
        for key, item in value.items()
        for inner, array in _fields_of(f"{name}.{key}", item).items()
    }


def _result(fields: tuple[str, ...], *values: Any) -> Any:
    return _result_type(fields)(*values)


class Entry(_native.Entry):
    """Takes inputs by position or by name, and gives a named tuple of outputs.

    `out=` gives arrays to write the outputs to. `stream=` queues a call on CUDA arrays on that
    stream, without waiting.
    """

    name: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    bounds: tuple[tuple[str, int], ...]  # The name and the limit of each bounded dimension.

    @classmethod
    def _of(cls, instance: _native.Instance, index: int, description: Sequence[Any]) -> "Entry":
        name, inputs, outputs, bounds = description
        result_type = _result_type(tuple(output[0] for output in outputs))
        kind = _EntryOfRecords if any("." in each[0] for each in inputs) else cls
        entry = kind(instance, index, tuple(sys.intern(each[0]) for each in inputs), result_type)
        entry.name, entry.bounds = name, bounds
        entry.inputs = tuple(map(TensorInfo._make, inputs))
        entry.outputs = tuple(map(TensorInfo._make, outputs))
        return entry

    def __repr__(self) -> str:
        inputs = ", ".join(map(self._declaration, self.inputs))
        outputs = ", ".join(map(self._declaration, self.outputs))
        return f"entry {self.name}({inputs}) -> ({outputs})"

    def _declaration(self, info: TensorInfo) -> str:
        sizes = [
            str(size) if bound < 0 else f"{self.bounds[bound][0]} <= {size}"
            for size, bound in zip(info.shape, info.bounds, strict=True)
        ]
        return f"{info.name}: {_arrays.TYPE_NAMES[info.dtype.name]}[{', '.join(sizes)}]"

    def _refuse(self, arguments: tuple[Any, ...], keywords: dict[str, Any] | None) -> NoReturn:
        """Says what is wrong with arguments that the extension could not bind."""
        names, named = [info.name for info in self.inputs], keywords or {}
        if unknown := [name for name in named if name not in (*names, "out", "stream")]:
            raise TypeError(f"{self.name}() has no input '{unknown[0]}': {self!r}")
        if len(arguments) > len(names):
            raise TypeError(f"{self.name}() was given {len(arguments)} inputs: {self!r}")
        for position, name in enumerate(names):
            if (position < len(arguments)) == (name in named):
                problem = "got two values for" if name in named else "is missing"
                raise TypeError(f"{self.name}() {problem} the input '{name}': {self!r}")
        raise TypeError(f"out= needs an array for each output: {self!r}")


class _EntryOfRecords(Entry):
    """Also takes a mapping or a named tuple for a record. Other entries are spared the search."""

    def __call__(self, *inputs: Any, **named_inputs: Any) -> Any:
        names = [info.name for info in self.inputs]
        positional: dict[str, Any] = {}
        remaining = names
        for value in inputs:
            if not remaining:
                self._refuse((*names, value), None)
            root, dot, _ = remaining[0].partition(".")
            if dot and _is_record(value):
                positional |= _fields_of(root, value)
                remaining = [name for name in remaining if not name.startswith(f"{root}.")]
            else:
                positional[remaining[0]], remaining = value, remaining[1:]
        named: dict[str, Any] = {}
        for key, value in named_inputs.items():
            is_record = any(name.startswith(f"{key}.") for name in names)
            named |= _fields_of(key, value) if is_record else {key: value}
        if twice := positional.keys() & named.keys():
            raise TypeError(f"{self.name}() got two values for the input '{min(twice)}': {self!r}")
        return super().__call__(**positional, **named)
