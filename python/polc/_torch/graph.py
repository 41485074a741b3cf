"""Walks an exported graph, and applies each operation's rule."""

import operator
import os
import re
from typing import Any

import torch
from torch.fx import Node

from polc._errors import UnsupportedOperation
from polc._torch.expression import Expr
from polc._torch.members import Members, dtype_of
from polc._torch.rule import Unsupported
from polc._torch.rules import RULES

_PYTORCH = os.path.dirname(torch.__file__) + os.sep
_FRAME = re.compile(r'File "(.*)", line \d+, in .*(?:\n(?!\s*File ")(.*))?')


def is_pytorch_file(path: str) -> bool:
    return path.startswith(_PYTORCH)


def _frame(node: Node, of_pytorch_too: bool) -> re.Match[str] | None:
    """The innermost line of the user's that led to the node."""
    frames = list(_FRAME.finditer(node.meta.get("stack_trace") or ""))
    own = [frame for frame in frames if not is_pytorch_file(frame[1])]
    return next(reversed(own or (frames if of_pytorch_too else [])), None)


def _refusal(node: Node, problem: str) -> UnsupportedOperation:
    called = node.meta.get("torch_fn", ("", ""))[1].rpartition(".")[2]
    name = f"{called} ({node.target})" if called else str(node.target)
    path = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("",))[0]
    frame = _frame(node, of_pytorch_too=True)
    return UnsupportedOperation(
        f"from_torch cannot translate {name}{problem and ' '}{problem}"
        + (f", in the submodule '{path}'" if path else "")
        + (f"\n  {frame[0]}" if frame else "")
    )


def _describe(value: Any, example: Any, line: str) -> None:
    """Notes the shape and the type that PyTorch worked out."""
    if isinstance(value, list):
        for item, item_example in zip(value, example, strict=False):
            _describe(item, item_example, line)
    elif isinstance(value, Expr) and isinstance(example, torch.Tensor):
        if not all(isinstance(size, int) for size in example.shape):
            raise Unsupported("because its shape depends on a tensor's values")
        value.shape, value.dtype = tuple(example.shape), dtype_of(example)
        value.line = value.line or line


def _apply(node: Node, values: dict[Node, Any], members: Members) -> Any:
    arguments: Any = torch.fx.node.map_arg(node.args, values.__getitem__)
    keywords: Any = torch.fx.node.map_arg(node.kwargs, values.__getitem__)
    if node.target is operator.getitem:
        if arguments[1] >= len(arguments[0]):
            raise _refusal(node.all_input_nodes[0], f"with its result {arguments[1]}")
        return arguments[0][arguments[1]]
    if not isinstance(node.target, torch._ops.OpOverload):
        raise Unsupported
    rule = RULES.get(node.target.overloadpacket.__name__)
    if rule is None or node.target.namespace not in ("aten", "polc"):
        raise Unsupported
    value = rule.apply(node.target._schema, arguments, keywords, node.meta["val"], members)
    frame = _frame(node, of_pytorch_too=False)
    _describe(value, node.meta["val"], (frame and frame[2]) or "")
    return value


def translate(graph: torch.fx.Graph, inputs: dict[Node, Any], members: Members) -> list[Any]:
    """The graph's results. What they do not need, such as an assertion, is left out."""
    *body, output = graph.nodes
    needed = {output}
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    values = dict(inputs)
    for node in body:
        if node in needed and node not in values:
            try:
                values[node] = None if node.op == "get_attr" else _apply(node, values, members)
            except Unsupported as problem:
                raise _refusal(node, str(problem)) from None
    return [values[each] if isinstance(each, Node) else each for each in output.args[0]]
