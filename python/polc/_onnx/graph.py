"""A frozen entry, as ir/frozen.c prints it. ir/ops.def says what its nodes mean."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

DTYPES = {"f32": np.float32, "i64": np.int64, "bool": np.bool_, "u8": np.uint8}


@dataclass(frozen=True)
class Bounded:
    """The size `factor` times the value that a call gives the bound."""

    bound: str
    factor: int

    def __str__(self) -> str:
        return self.bound if self.factor == 1 else f"{self.factor}*{self.bound}"


Dim = int | Bounded
Shape = tuple[Dim, ...]


@dataclass
class Port:
    name: str
    dtype: str
    shape: Shape


@dataclass
class State:
    name: str
    values: NDArray[Any]


@dataclass
class Call:
    """Of a public function of the library. A tensor among its arguments is a Node."""

    function: str
    arguments: dict[str, Any]


@dataclass
class Region:
    arguments: list[Node]
    nodes: list[Node]
    results: list[Node]


@dataclass(eq=False)
class Node:
    op: str
    dtype: str
    shape: Shape
    inputs: list[Node] = field(repr=False)
    regions: list[Region] = field(repr=False)
    calls: list[Call] = field(default_factory=list)  # That give this node, outermost first.
    value: Any = None
    index: int = 0
    axis: int = 0
    axes: int = 0
    start: int = 0
    step: int = 0
    count: int = 0
    carry_count: int = 0
    reverse: int = 0
    combine: str = ""
    order: list[int] = field(default_factory=list)
    bound: Dim = 0  # Of a call_word.

    def size(self, axis: int) -> int:
        """Along an axis that cannot be bounded."""
        size = self.shape[axis]
        assert isinstance(size, int)
        return size


@dataclass
class Entry:
    name: str
    inputs: list[Port]
    outputs: list[Port]
    states: list[State]
    body: Region


def _elements(fields: dict[str, Any]) -> NDArray[Any]:
    dtype = np.dtype(DTYPES[fields["dtype"]]).newbyteorder("<")
    return np.frombuffer(bytes.fromhex(fields["elements"]), dtype)


class _Reader:
    def __init__(self, bounds: list[dict[str, Any]]) -> None:
        self.bounds = bounds
        self.nodes: dict[int, Node] = {}

    def dim(self, size: int, number: int) -> Dim:
        """A bound whose limit is 1 is no bound."""
        bound: dict[str, Any] = self.bounds[number - 1] if number else {"limit": 1}
        return Bounded(bound["name"], size // bound["limit"]) if bound["limit"] > 1 else size

    def shape(self, fields: dict[str, Any]) -> Shape:
        return tuple(self.dim(*dim) for dim in fields["dims"])

    def port(self, fields: dict[str, Any]) -> Port:
        return Port(fields["name"], fields["dtype"], self.shape(fields))

    def node(self, fields: dict[str, Any]) -> Node:
        inputs = [self.nodes[number] for number in fields["inputs"]]
        regions = list(map(self.region, fields["regions"]))
        shape = self.shape(fields)
        node = Node(fields["op"], fields["dtype"], shape, inputs, regions, **fields["attrs"])
        if node.op == "const":
            node.value = _elements(fields)[0]
        if node.op == "call_word":
            node.bound = self.dim(self.bounds[node.index]["limit"], node.index + 1)
        self.nodes[fields["id"]] = node
        return node

    def region(self, fields: dict[str, Any]) -> Region:
        arguments, nodes = (list(map(self.node, fields[key])) for key in ("arguments", "nodes"))
        return Region(arguments, nodes, [self.nodes[number] for number in fields["results"]])

    def note_call(self, fields: dict[str, Any]) -> None:
        arguments = {name: self.nodes[number] for name, number in fields["tensors"].items()}
        arguments |= {name: json.loads(text) for name, text in fields["others"].items()}
        self.nodes[fields["result"]].calls.insert(0, Call(fields["function"], arguments))


def read_entry(text: str) -> Entry:
    fields = json.loads(text)
    reader = _Reader(fields["bounds"])
    body = reader.region(fields["body"])
    for call in fields["calls"]:
        reader.note_call(call)
    inputs, outputs = (list(map(reader.port, fields[key])) for key in ("inputs", "outputs"))
    states = [
        State(state["name"], _elements(state).reshape([size for size, _ in state["dims"]]))
        for state in fields["states"]
    ]
    return Entry(fields["name"], inputs, outputs, states, body)
