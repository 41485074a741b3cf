"""Walks an exported graph, and applies each operation's rule."""

import operator
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from polc._errors import UnsupportedOperation
from polc._torch.expression import SYMBOLIC, Expr, is_known
from polc._torch.members import Members, dtype_of
from polc._torch.places import code_at, place_of_node, refusal
from polc._torch.rule import Unsupported
from polc._torch.rules import RULES
from polc._torch.statements import in_order


def _refusal(node: Node, problem: str) -> UnsupportedOperation:
    called = node.meta.get("torch_fn", ("", ""))[1].rpartition(".")[2]
    name = f"{called} ({node.target})" if called else str(node.target)
    path = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("",))[0]
    path = ".".join(path.split(".")[2:])  # Within the holder's module.
    return refusal(
        f"from_torch cannot translate {name}{problem and ' '}{problem}"
        + (f", in the submodule '{path}'" if path else ""),
        place_of_node(node),
    )


def _describe(value: Any, example: Any, place: str) -> None:
    """Notes the shape and the type that PyTorch worked out."""
    if isinstance(value, list):
        for item, item_example in zip(value, example, strict=False):
            _describe(item, item_example, place)
    elif isinstance(value, Expr) and isinstance(example, torch.Tensor):
        value.shape, value.dtype = tuple(example.shape), dtype_of(example)
        value.line, value.place = value.line or code_at(place), value.place or place


def _is_empty(example: Any) -> bool:
    return isinstance(example, torch.Tensor) and is_known(example.numel() == 0)


def _apply(node: Node, values: dict[Node, Any], members: Members) -> Any:
    arguments: Any = torch.fx.node.map_arg(node.args, values.__getitem__)
    keywords: Any = torch.fx.node.map_arg(node.kwargs, values.__getitem__)
    example = node.meta.get("val")
    if node.target is operator.getitem:
        if arguments[1] >= len(arguments[0]) or arguments[0][arguments[1]] is None:
            raise _refusal(node.all_input_nodes[0], f"with its result {arguments[1]}")
        return arguments[0][arguments[1]]
    if not isinstance(node.target, torch._ops.OpOverload):
        raise Unsupported
    tensors = [x for x in pytree.tree_leaves(example) if isinstance(x, torch.Tensor)]
    if any(free_unbacked_symbols(x.shape) for x in tensors):
        raise Unsupported("because its shape depends on a tensor's values")
    rule = RULES.get(node.target.overloadpacket.__name__)
    if _is_empty(example):
        value = Expr("")
    elif rule is None or node.target.namespace not in ("aten", "prims", "polc"):
        raise Unsupported
    else:
        value = rule.apply(node.target._schema, arguments, keywords, example, members)
    _describe(value, example, place_of_node(node))
    return value


def _is_size(node: Node) -> bool:
    """Arithmetic on the inputs' sizes, which PyTorch has already done in symbols."""
    example = node.meta.get("val")
    return isinstance(example, SYMBOLIC) and not free_unbacked_symbols(example)


def translate(graph: torch.fx.Graph, inputs: dict[Node, Any], members: Members) -> list[Any]:
    """The graph's results. What they do not need, such as an assertion, is left out."""
    *body, output = graph.nodes
    values = {node: node.meta["val"] for node in body if _is_size(node)} | inputs
    needed = {output}
    for node in reversed(graph.nodes):
        if node in needed and node not in values:
            needed.update(node.all_input_nodes)
    for node in body:
        if node in needed and node not in values:
            try:
                values[node] = None if node.op == "get_attr" else _apply(node, values, members)
            except Unsupported as problem:
                raise _refusal(node, str(problem)) from None
    results = [values[each] if isinstance(each, Node) else each for each in output.args[0]]
    # A rule may leave an empty operand out, as cat's does. The language has no such tensors.
    kept = set(in_order([each for each in results if isinstance(each, Expr)]))
    for node, value in values.items():
        if _is_empty(node.meta.get("val")) and value in kept:
            user = next(iter(node.users)) if node.op == "placeholder" else node
            raise _refusal(user, "with a tensor that has no elements")
    return results
