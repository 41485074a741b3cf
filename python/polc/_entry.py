"""An entry as a callable. The extension takes plain calls, and passes the others to this."""

import sys
from collections import namedtuple
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from polc import _arrays, _native


class TensorInfo(NamedTuple):
    """An input, an output or a piece of state."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # With each bound at its limit.
    role: int  # A polc_role.
    bounds: tuple[int, ...]  # For each dimension, -1 or the index of its bound in the entry.


class Entry(_native.Entry):
    """Takes inputs by position or by name, and gives a named tuple of outputs.

    `out=` gives arrays to write the outputs to. `stream=` queues a call on CUDA arrays on that
    stream, without waiting.
    """

    name: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    bounds: tuple[tuple[str, int], ...]  # The name and the limit of each bounded dimension.
    _result_type: Any

    @classmethod
    def _of(cls, instance: _native.Instance, index: int, description: Sequence[Any]) -> Self:
        name, inputs, outputs, bounds = description
        fields = [output[0] for output in outputs]
        result_type = namedtuple("Outputs", fields, rename=True)  # type: ignore[misc]
        entry = cls(instance, index, tuple(sys.intern(each[0]) for each in inputs), result_type)
        entry.name, entry.bounds, entry._result_type = name, bounds, result_type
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

    def _call_in_general(self, arguments: tuple[Any, ...], keywords: dict[str, Any] | None) -> Any:
        left = dict(keywords or {})
        names = [info.name for info in self.inputs]
        named = {name: left.pop(name) for name in names if name in left}
        out, stream = left.pop("out", None), left.pop("stream", None)
        if left:
            raise TypeError(f"{self.name}() has no input '{next(iter(left))}': {self!r}")
        inputs = self._bind(arguments, named)
        outputs = None if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        if outputs is not None and len(outputs) != len(self.outputs):
            raise TypeError(f"out= needs an array for each output: {self!r}")
        stream = getattr(stream, "cuda_stream", stream)
        for value in (*inputs, *(outputs or ())):
            if _arrays.is_torch(value) and value.is_cuda:
                return self._call_for_torch(value.device, inputs, outputs, stream)
        return self._call_on_stream(inputs, outputs, stream)

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        names = [info.name for info in self.inputs]
        if len(arguments) > len(names):
            raise TypeError(f"{self.name}() was given {len(arguments)} inputs: {self!r}")
        for position, name in enumerate(names):
            if (position < len(arguments)) == (name in named):
                problem = "got two values for" if name in named else "is missing"
                raise TypeError(f"{self.name}() {problem} the input '{name}': {self!r}")
        return (*arguments, *(named[name] for name in names[len(arguments) :]))

    def _call_on_stream(
        self, inputs: tuple[Any, ...], outputs: tuple[Any, ...] | None, stream: int | None
    ) -> Any:
        def exported(values: Sequence[Any], infos: Sequence[TensorInfo]) -> tuple[Any, ...]:
            return tuple(
                _arrays.export(value, info.dtype, infos is self.outputs, stream or 0)
                if _arrays.is_on_gpu(value)
                else value
                for value, info in zip(values, infos, strict=True)
            )

        if outputs is None:
            return self._launch(exported(inputs, self.inputs), None, stream)
        self._launch(exported(inputs, self.inputs), exported(outputs, self.outputs), stream)
        return self._result_type._make(outputs)

    def _call_for_torch(
        self,
        device: Any,
        inputs: tuple[Any, ...],
        outputs: tuple[Any, ...] | None,
        stream: int | None,
    ) -> Any:
        """Behaves as a PyTorch operation does: on the current stream, with new CUDA tensors."""
        torch = sys.modules["torch"]
        inputs = tuple(
            value
            if _arrays.is_on_gpu(value)
            else torch.from_numpy(_arrays.adapt(value, info.dtype, info.name, 0, False)).to(device)
            for value, info in zip(inputs, self.inputs, strict=True)
        )
        if outputs is None:
            outputs = tuple(
                torch.empty(shape, dtype=_arrays.torch_dtype(info.dtype), device=device)
                for info, shape in zip(self.outputs, self._output_shapes(inputs), strict=True)
            )
        current = torch.cuda.current_stream(device).cuda_stream
        with torch.cuda.device(device):
            return self._call_on_stream(inputs, outputs, current if stream is None else stream)

    def _output_shapes(self, inputs: Sequence[Any]) -> list[list[int]]:
        values = {
            info.bounds[0]: value.shape[0] if len(value.shape) == len(info.shape) else 1
            for value, info in zip(inputs, self.inputs, strict=True)
            if info.shape
        }
        return [
            [
                size if bound < 0 else size // self.bounds[bound][1] * values[bound]
                for size, bound in zip(info.shape, info.bounds, strict=True)
            ]
            for info in self.outputs
        ]
