"""Collects ONNX's nodes and constants. A value is known by its name."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, ValueInfoProto, helper

from polc._onnx.graph import DTYPES, Bounded, Dim, Entry, Node, Shape


def element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(DTYPES[dtype]))


def declaration(name: str, dtype: str, shape: Shape) -> ValueInfoProto:
    dims = [dim if isinstance(dim, int) else str(dim) for dim in shape]
    return helper.make_tensor_value_info(name, element_type(dtype), dims)


def unbroadcast(node: Node) -> Node:
    """What ONNX's own broadcasting makes the same of."""
    while node.op in ("broadcast", "detach", "slope") or (
        node.op == "reshape" and _without_ones(node.shape) == node.inputs[0].shape
    ):
        node = node.inputs[0]
    return node


def _without_ones(shape: Shape) -> Shape:
    return _without_ones(shape[1:]) if shape[:1] == (1,) else shape


class Writer:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.nodes: list[NodeProto] = []  # Of the innermost graph that is open.
        self.constants: dict[str, NDArray[Any]] = {}
        self._values: ChainMap[Node, str] = ChainMap()
        self.results: dict[Node, list[str]] = {}  # Of a scan or an if.
        self._taken = {port.name for port in entry.inputs + entry.outputs}
        self._counts: Counter[str] = Counter()
        self._known_constants: dict[object, str] = {}
        self.states = [self._new_constant(state.name, state.values) for state in entry.states]
        self._bounds: dict[str, str] = {}
        for port in entry.inputs:
            if port.shape and isinstance(rows := port.shape[0], Bounded):
                size = self.op("Shape", port.name, start=0, end=1)
                if rows.factor > 1:
                    size = self.op("Div", size, self.ints([rows.factor]))
                self._bounds.setdefault(rows.bound, size)

    def __getitem__(self, node: Node) -> str:
        return self._values[node]

    def __setitem__(self, node: Node, name: str) -> None:
        self._values[node] = name

    def __contains__(self, node: Node) -> bool:
        """Whether the open graph can see its value."""
        return node in self._values

    def new_name(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    @contextmanager
    def subgraph(self) -> Iterator[list[NodeProto]]:
        outer = self.nodes, self._values
        self.nodes, self._values = [], self._values.new_child()
        yield self.nodes
        self.nodes, self._values = outer

    def add(self, kind: str, inputs: Sequence[str], outputs: Sequence[str], **attrs: Any) -> None:
        self.nodes.append(helper.make_node(kind, inputs, outputs, self.new_name(kind), **attrs))

    def op(self, kind: str, *inputs: str, **attrs: Any) -> str:
        (output,) = self.op_with_results(1, kind, *inputs, **attrs)
        return output

    def op_with_results(self, count: int, kind: str, *inputs: str, **attrs: Any) -> list[str]:
        outputs = [self.new_name(kind.lower()) for _ in range(count)]
        self.add(kind, inputs, outputs, **attrs)
        return outputs

    def _new_constant(self, stem: str, values: NDArray[Any]) -> str:
        name = self.new_name(stem)
        self.constants[name] = values
        return name

    def constant(self, values: ArrayLike, dtype: str) -> str:
        array: NDArray[Any] = np.asarray(values, DTYPES[dtype])
        key = dtype, array.shape, array.tobytes()
        if key not in self._known_constants:
            self._known_constants[key] = self._new_constant("constant", array)
        return self._known_constants[key]

    def ints(self, values: ArrayLike) -> str:
        return self.constant(values, "i64")

    def floats(self, values: ArrayLike) -> str:
        return self.constant(values, "f32")

    def cast(self, x: str, dtype: str) -> str:
        return self.op("Cast", x, to=element_type(dtype))

    def sizes(self, shape: Iterable[Dim]) -> str:
        """A vector of the sizes in this call."""
        dims = list(shape)
        if all(isinstance(dim, int) for dim in dims):
            return self.ints(np.array(dims))
        parts = list(map(self._as_vector, dims))
        return self.op("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    def _as_vector(self, dim: Dim) -> str:
        if isinstance(dim, int):
            return self.ints([dim])
        bound = self._bounds[dim.bound]
        return bound if dim.factor == 1 else self.op("Mul", bound, self.ints([dim.factor]))

    def size(self, dim: Dim) -> str:
        return self.ints(dim) if isinstance(dim, int) else self.op("Squeeze", self._as_vector(dim))

    def range(self, dim: Dim) -> str:
        return self.op("Range", self.ints(0), self.size(dim), self.ints(1))

    def reshape(self, x: str, shape: Shape) -> str:
        if sum(isinstance(dim, Bounded) for dim in shape) == 1:
            shape = tuple(dim if isinstance(dim, int) else -1 for dim in shape)
        return self.op("Reshape", x, self.sizes(shape))

    def expand(self, x: str, shape: Shape) -> str:
        return self.op("Expand", x, self.sizes(shape)) if shape else x

    def thin(self, node: Node) -> tuple[str, Shape]:
        """The least that broadcasts to the node's value, and its shape."""
        node = unbroadcast(node)
        if node.op == "const":
            return self.constant(node.value, node.dtype), ()
        return self[node], node.shape
