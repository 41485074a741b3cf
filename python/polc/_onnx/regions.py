"""An entry, its branches and its scans, each as a graph.

Every node is written in turn. What an operator has made needless is dropped at the end.
"""

from collections.abc import Sequence

from onnx import GraphProto, NodeProto, helper, numpy_helper

from polc._onnx.functions import as_operator
from polc._onnx.graph import Entry, Node, Region
from polc._onnx.primitives import RULES
from polc._onnx.writer import Writer, declaration


def _write_nodes(w: Writer, region: Region) -> None:
    for node in region.nodes:
        if node.op in CONTROL:
            # ONNX has no assertions, and one may be all that a branch or a scan is there for.
            w.results[node] = CONTROL[node.op](w, node) if node.regions[0].results else []
        elif node.op not in DROPPED:
            w[node] = as_operator(w, node) or RULES[node.op](w, node)


def _subgraph(w: Writer, region: Region, arguments: Sequence[Node]) -> GraphProto:
    with w.subgraph() as nodes:
        for argument in arguments:
            w[argument] = w.new_name("argument")
        inputs = [declaration(w[x], x.dtype, x.shape) for x in arguments]
        _write_nodes(w, region)
        outputs = [declaration(w.op("Identity", w[y]), y.dtype, y.shape) for y in region.results]
    return helper.make_graph(nodes, w.new_name("graph"), inputs, outputs)


def _if(w: Writer, node: Node) -> list[str]:
    then, otherwise = (_subgraph(w, region, []) for region in node.regions)
    return w.op_with_results(
        len(then.output), "If", w[node.inputs[0]], then_branch=then, else_branch=otherwise
    )


def _scan(w: Writer, node: Node) -> list[str]:
    """The step's index becomes the last sequence."""
    (region,) = node.regions
    body = _subgraph(w, region, region.arguments[1:] + region.arguments[:1])
    inputs = [*(w[x] for x in node.inputs), w.range(node.count)]
    sequences, stacks = len(inputs) - node.carry_count, len(region.results) - node.carry_count
    return w.op_with_results(
        len(region.results),
        "Scan",
        *inputs,
        body=body,
        num_scan_inputs=sequences,
        scan_input_directions=[node.reverse] * sequences,
        scan_output_directions=[node.reverse] * stacks or None,
    )


CONTROL = {"if": _if, "scan": _scan}
DROPPED = {"require"}


def _drop_unused(graph: GraphProto, used: set[str]) -> None:
    """Adds to `used` what the graph uses."""
    used.update(output.name for output in graph.output)
    kept: list[NodeProto] = []
    for node in reversed(graph.node):
        if used.isdisjoint(node.output):
            continue
        used.update(node.input)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _drop_unused(attribute.g, used)
        kept.append(node)
    del graph.node[:]
    graph.node.extend(reversed(kept))


def write_entry(entry: Entry) -> GraphProto:
    w = Writer(entry)
    _write_nodes(w, entry.body)
    for port, result in zip(entry.outputs, entry.body.results, strict=True):
        w.add("Identity", [w[result]], [port.name])
    inputs, outputs = (
        [declaration(port.name, port.dtype, port.shape) for port in ports]
        for ports in (entry.inputs, entry.outputs)
    )
    graph = helper.make_graph(w.nodes, entry.name, inputs, outputs)
    used: set[str] = set()
    _drop_unused(graph, used)
    graph.initializer.extend(
        numpy_helper.from_array(values, name)
        for name, values in w.constants.items()
        if name in used
    )
    return graph
