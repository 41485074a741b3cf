"""An entry as a callable. The extension makes the calls."""

import sys
from collections import namedtuple
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn, Self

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
    kind = make("Outputs", fields, rename=True)
    kind.__reduce__ = lambda self: (_result, (fields, *self))
    return kind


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
    def _of(cls, instance: _native.Instance, index: int, description: Sequence[Any]) -> Self:
        name, inputs, outputs, bounds = description
        result_type = _result_type(tuple(output[0].replace(".", "_") for output in outputs))
        entry = cls(instance, index, tuple(sys.intern(each[0]) for each in inputs), result_type)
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
