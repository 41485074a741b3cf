"""A rule for each primitive that has no regions."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper

from polc._onnx.elementwise import FORMULAS, elementwise, where
from polc._onnx.graph import Node, Shape
from polc._onnx.writer import Writer, declaration, unbroadcast

Rule = Callable[[Writer, Node], str]

RULES: dict[str, Rule] = {
    **dict.fromkeys(FORMULAS, elementwise),
    "const": lambda w, node: w.expand(w.constant(node.value, node.dtype), node.shape),
    "iota": lambda w, node: w.range(node.shape[0]),
    "input": lambda w, node: w.entry.inputs[node.index].name,
    "call_word": lambda w, node: w.size(node.bound),
    "read": lambda w, node: w.states[node.index],
    "result": lambda w, node: w.results[node.inputs[0]][node.index],
    "detach": lambda w, node: w[node.inputs[0]],
    "slope": lambda w, node: w[node.inputs[0]],
    "reshape": lambda w, node: w.reshape(w[node.inputs[0]], node.shape),
    "permute": lambda w, node: w.op("Transpose", w[node.inputs[0]], perm=node.order),
    "broadcast": lambda w, node: w.expand(w.thin(node)[0], node.shape),
    "concat": lambda w, node: w.op("Concat", *(w[x] for x in node.inputs), axis=node.axis),
}


def rule(op: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES[op] = function
        return function

    return register


def _along(node: Node, vector: Shape) -> Shape:
    """The shape in which a vector lies along the node's axis."""
    return (1,) * node.axis + vector + (1,) * (len(node.shape) - node.axis - 1)


@rule("slice")
def _slice(w: Writer, node: Node) -> str:
    end = node.start + (node.size(node.axis) - 1) * node.step + 1
    settings = (w.ints([each]) for each in (node.start, end, node.axis, node.step))
    return w.op("Slice", w[node.inputs[0]], *settings)


def _window_places(windows: Node, axis: int, step: int) -> list[list[int]]:
    starts, offsets = step * np.arange(windows.size(axis)), np.arange(windows.size(axis + 1))
    return list((starts[:, None] + offsets).tolist())


@rule("window")
def _window(w: Writer, node: Node) -> str:
    places = w.ints(_window_places(node, node.axis, node.step))
    return w.op("Gather", w[node.inputs[0]], places, axis=node.axis)


@rule("fold")
def _fold(w: Writer, node: Node) -> str:
    (windows,), axis = node.inputs, node.axis
    places = np.ravel(_window_places(windows, axis, node.step))
    merged = (*node.shape[:axis], len(places), *node.shape[axis + 1 :])
    indices = w.expand(w.reshape(w.ints(places), _along(node, (len(places),))), merged)
    zeros = w.expand(w.constant(0, node.dtype), node.shape)
    values = w.reshape(w[windows], merged)
    return w.op("ScatterElements", zeros, indices, values, axis=axis, reduction="add")


@rule("reduce")
def _reduce(w: Writer, node: Node) -> str:
    kind = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}[
        node.combine
    ]
    axes = [axis for axis in range(len(node.shape)) if node.axes >> axis & 1]
    return w.op(kind, w[node.inputs[0]], w.ints(axes)) if axes else w[node.inputs[0]]


@rule("prefix")
def _prefix(w: Writer, node: Node) -> str:
    """ONNX has only sums, so the others are scans."""
    x, axis = w[node.inputs[0]], node.axis
    if node.combine == "add":
        return w.op("CumSum", x, w.ints(axis), reverse=node.reverse)
    limits = (-np.inf, np.inf) if node.dtype == "f32" else (-(2**63), 2**63 - 1)
    identity = {"mul": 1, "max": limits[0], "min": limits[1]}[node.combine]
    shape = node.shape[:axis] + node.shape[axis + 1 :]
    in_double = node.combine == "mul" and node.dtype == "f32"
    with w.subgraph() as nodes:
        arguments = [w.new_name("argument") for _ in range(2)]
        combined = FORMULAS[node.combine](w, node, *arguments)
        results = [combined, w.op("Identity", combined)]
    inputs, outputs = (
        [declaration(name, node.dtype, shape) for name in names] for names in (arguments, results)
    )
    start = w.expand(w.constant(identity, node.dtype), shape)
    if in_double:
        start, x = (w.op("Cast", each, to=TensorProto.DOUBLE) for each in (start, x))
        for port in inputs + outputs:
            port.type.tensor_type.elem_type = TensorProto.DOUBLE
    along = {f"scan_{side}_axes": [axis] for side in ("input", "output")}
    along |= {f"scan_{side}_directions": [node.reverse] for side in ("input", "output")}
    body = helper.make_graph(nodes, w.new_name("graph"), inputs, outputs)
    running = w.op_with_results(2, "Scan", start, x, body=body, num_scan_inputs=1, **along)[1]
    return w.op("Cast", running, to=TensorProto.FLOAT) if in_double else running


def _first_in_order(w: Writer, node: Node, count: int) -> str:
    """TopK does not say where NaN goes. A double has room for it above a float's infinity."""
    keys = w[node.inputs[0]]
    if node.inputs[0].dtype == "f32":
        wide, largest = (
            w.op("Cast", x, to=TensorProto.DOUBLE)
            for x in (keys, w.floats(np.finfo(np.float32).max))
        )
        infinity = w.op("Add", largest, largest)
        keys = w.op(
            "Where",
            w.op("IsNaN", keys),
            w.op("Add", infinity, infinity),
            w.op("Min", wide, infinity),
        )
    wanted = w.ints([count])
    return w.op_with_results(2, "TopK", keys, wanted, axis=node.axis, largest=node.reverse)[1]


@rule("argsort")
def _argsort(w: Writer, node: Node) -> str:
    return _first_in_order(w, node, node.size(node.axis))


@rule("select")
def _select(w: Writer, node: Node) -> str:
    length = node.inputs[0].size(node.axis)
    ranks = w.op("Clip", w[node.inputs[1]], w.ints(0), w.ints(length - 1))
    return w.op("GatherElements", _first_in_order(w, node, length), ranks, axis=node.axis)


def _gemm(w: Writer, product: Node, *bias: str) -> str:
    left, right = product.inputs
    if right.op == "permute":
        return w.op("Gemm", w[left], w[right.inputs[0]], *bias, transB=1)
    return w.op("Gemm", w[left], w[right], *bias)


@rule("matmul")
def _matmul(w: Writer, node: Node) -> str:
    return _gemm(w, node) if len(node.shape) == 2 else w.op("MatMul", *(w[x] for x in node.inputs))


@rule("add")
def _add(w: Writer, node: Node) -> str:
    """A linear layer takes its bias into Gemm. Its product may have had its rows merged."""
    product, bias = node.inputs
    product = product.inputs[0] if product.op == "reshape" else product
    columns = node.shape[-1:]
    is_linear = product.op == "matmul" and product.shape[1:] == columns and product in w
    if not is_linear or unbroadcast(bias).shape != columns:
        return elementwise(w, node)
    result = _gemm(w, product, w[unbroadcast(bias)])
    return result if product.shape == node.shape else w.reshape(result, node.shape)


def _checked(w: Writer, node: Node, indices: str) -> str:
    """ONNX would count a negative index from the end. This moves it to where it is an error."""
    beyond = w.size(node.inputs[0].shape[node.axis])
    return w.op("Where", w.op("Less", indices, w.ints(0)), beyond, indices)


@rule("gather")
def _gather(w: Writer, node: Node) -> str:
    source, indices = node.inputs
    thin = indices.inputs[0] if indices.op == "broadcast" else indices
    length = node.shape[node.axis : node.axis + 1]
    if thin.shape == _along(node, length):
        return w.op(
            "Gather", w[source], _checked(w, node, w.reshape(w[thin], length)), axis=node.axis
        )
    return w.op("GatherElements", w[source], _checked(w, node, w[indices]), axis=node.axis)


def _scatter_combined(w: Writer, node: Node) -> str:
    """ONNX does not say whether NaN wins a max or a min, so a sum brings it to its places."""
    base, indices, values = (w[x] for x in node.inputs)
    indices = _checked(w, node, indices)
    result = w.op("ScatterElements", base, indices, values, axis=node.axis, reduction=node.combine)
    if node.combine in ("add", "mul") or node.dtype != "f32":
        return result
    base, values = (w.op("Where", w.op("IsNaN", x), x, w.floats(0)) for x in (base, values))
    nans = w.op("ScatterElements", base, indices, values, axis=node.axis, reduction="add")
    return w.op("Where", w.op("IsNaN", nans), nans, result)


@rule("scatter")
def _scatter(w: Writer, node: Node) -> str:
    """ONNX leaves open which duplicate wins, so this finds the last one for each place."""
    if node.combine:
        return _scatter_combined(w, node)
    base, indices, values = (w[x] for x in node.inputs)
    indices, given = _checked(w, node, indices), node.inputs[1].shape
    if given[node.axis] == 1:
        return w.op("ScatterElements", base, indices, values, axis=node.axis)
    turns = w.reshape(w.range(given[node.axis]), _along(node, (given[node.axis],)))
    never = w.expand(w.ints(-1), node.shape)
    last = w.op(
        "ScatterElements", never, indices, w.expand(turns, given), axis=node.axis, reduction="max"
    )
    latest = w.op("GatherElements", values, last, axis=node.axis)
    return where(w, node, w.op("Less", last, w.ints(0)), base, latest)
