"""Makes `detach` and hooks plain operations of an exported graph, which still writes in place.

A detached tensor shares its source's storage, but not its gradient. Decomposing would keep only the
first fact. So it becomes a copy here, and a write to either is followed by one to the other, of the
value alone.
"""

import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

from polc._torch import markers
from polc._torch.places import place_of_node, refusal

aten = torch.ops.aten
_STATISTICS = ("running_mean", "running_var")


def _storages(node: Node) -> set[StorageWeakRef]:
    values = pytree.tree_leaves(node.meta.get("val"))
    tensors = [x for x in values if isinstance(x, Tensor) and x.layout == torch.strided]
    return {StorageWeakRef(x.untyped_storage()) for x in tensors}


def _written_by(node: Node) -> Iterator[Node]:
    if (
        not isinstance(node.target, torch._ops.OpOverload)
        or torch.Tag.inplace_view in node.target.tags
    ):
        return
    declared = node.target._schema.arguments
    given = dict(zip((each.name for each in declared), node.args, strict=False)) | node.kwargs
    # The norms' schemas do not say that they write.
    trains = given.get("training") or given.get("use_input_stats")
    for each in declared:
        if (each.alias_info and each.alias_info.is_write) or (trains and each.name in _STATISTICS):
            yield from (x for x in pytree.tree_leaves(given.get(each.name)) if isinstance(x, Node))


def _ancestors(node: Node, within: list[Node]) -> list[Node]:
    found = {node}
    for each in reversed(within):
        if each in found:
            found.update(each.all_input_nodes)
    return [each for each in within if each in found]


def _apply_hook(node: Node, before: list[Node]) -> None:
    """A hook also sees the gradient from uses that came before it, so it moves ahead of them."""
    x: Any = node.args[0]
    start = next(at for at in reversed(range(len(before))) if _is_incoming(before[at], x))
    inside = set(before[start:])
    users = [user for user in x.users if user is not node and user not in inside]
    since = [*before[before.index(x) + 1 :], node]
    earlier = [each for each in since if each in users and each.target is not aten.sym_size.int]
    if earlier:
        since = since[since.index(earlier[0]) :]
        moved = [each for each in since if each in inside or each is node]
        needed = set(_ancestors(node, since)) - {*moved}
        if needed or any(any(_written_by(each)) for each in since if each not in inside):
            raise refusal(
                "from_torch cannot translate this hook; register it before the tensor is used",
                place_of_node(node),
            )
        for each in moved:
            earlier[0].prepend(each)
    for user in users:
        if user.target is not aten.sym_size.int:
            user.replace_input_with(x, node)
    node.target, node.args = markers.with_gradient, (x, [x], [node.args[1]])


def _is_incoming(node: Node, of: Node) -> bool:
    return node.target is markers.incoming_gradient and node.args[0] is of


class _Storage:
    """Follows which nodes are views of which, and which are copies that must be kept equal."""

    def __init__(self, program: ExportedProgram) -> None:
        self._program = program
        self._roots: dict[Node, Node] = {}  # What each node is a view of.
        self._copies: list[Node] = []  # Each is one of its first argument.

    def note(self, node: Node, is_hook: bool) -> None:
        value = node.meta.get("val")
        is_float = isinstance(value, Tensor) and value.is_floating_point()
        viewed = [x for x in node.all_input_nodes if _storages(x) & _storages(node)]
        is_detach = is_float and node.target in (aten.detach.default, aten.detach_.default)
        if is_detach:
            node.target = markers.stop_gradient
        if is_detach or is_hook:
            self._copies.append(node)
        elif node.target is operator.getitem and viewed:
            viewed = [x for x in viewed[0].all_input_nodes if _storages(x) & _storages(node)]
        self._roots[node] = self._roots[viewed[0]] if viewed and not is_detach else node
        following = node.next
        for written in list(_written_by(node)):
            self._pass_on(self._roots[written], None, node, following)

    def _pass_on(self, root: Node, origin: Node | None, write: Node, following: Node) -> None:
        """Copies from `root`, which has changed, to all that share with it, but for `origin`."""
        if root.op == "placeholder":
            self._note_write_to_input(root, write)
        for copy in self._copies:
            source: Any = copy.args[0]
            if copy is origin or root not in (copy, self._roots[source]):
                continue
            if copy.target is markers.with_gradient and self._is_view(source):
                message = "from_torch cannot translate a write to a view that has a hook"
                raise refusal(message, place_of_node(write))
            fresh, stale = (copy, source) if root is copy else (source, copy)
            with write.graph.inserting_before(following):
                value = write.graph.call_function(markers.revalued, (fresh, stale))
                stored = write.graph.call_function(aten.copy_.default, (stale, value))
            value.meta, stored.meta = (write.meta | {"val": stale.meta["val"]} for _ in range(2))
            self._pass_on(self._roots[stale], copy, write, following)

    def _is_view(self, node: Node) -> bool:
        return self._roots[node] is not node and not any(_written_by(node))

    def _note_write_to_input(self, node: Node, write: Node) -> None:
        specs = self._program.graph_signature.input_specs
        at = next(at for at, spec in enumerate(specs) if spec.arg.name == node.name)
        if specs[at].kind == InputKind.USER_INPUT:
            raise refusal(
                f"from_torch cannot translate a write to the input '{node.name}', which the caller"
                " would not see; clone it first",
                place_of_node(write),
            )
        if specs[at].kind == InputKind.CONSTANT_TENSOR:
            specs[at] = replace(specs[at], kind=InputKind.BUFFER, persistent=False)


def separate(program: ExportedProgram) -> None:
    hooks = [node for node in program.graph.nodes if node.target is markers.hook]
    with program.graph_module._set_replace_hook(program.graph_signature.get_replace_hook()):
        for hook in hooks:
            nodes = list(program.graph.nodes)
            _apply_hook(hook, nodes[: nodes.index(hook)])
    storage = _Storage(program)
    for node in list(program.graph.nodes):
        storage.note(node, node in hooks)
    program.graph_module.recompile()
