"""torch.export, down to the operations that have rules."""

import contextlib
import io
import logging
import operator
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from polc._errors import UnsupportedOperation
from polc._torch.graph import is_pytorch_file
from polc._torch.rules import RULES

aten = torch.ops.aten

# PyTorch knows how to express these in simpler operations, but by default keeps them whole.
_ALSO_DECOMPOSED = (
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d "
    "upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d grid_sampler_2d col2im "
    "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d"
)


@torch.library.custom_op("polc::stop_gradient", mutates_args=())
def _stop_gradient(x: torch.Tensor) -> torch.Tensor:
    """Stands for detach, which decomposing would drop."""
    return x.clone()


_stop_gradient.register_fake(torch.empty_like)


def _mutates(node: Node) -> bool:
    return bool(getattr(getattr(node.target, "_schema", None), "is_mutable", False))


def _ends_gradient(node: Node) -> bool:
    if node.target is not operator.getitem:
        return node.target in (aten.detach.default, aten.detach_.default)
    block: Any = node.args[0]
    return block.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not block.args[0]


def _mark_gradient_stops(module: GraphModule) -> None:
    graph = module.graph
    for node in list(graph.nodes):
        value = node.meta.get("val")
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        is_constant = any(
            each.target is aten.lift_fresh_copy.default for each in node.all_input_nodes
        )
        if is_float and _ends_gradient(node) and not is_constant:
            users = [user for user in node.users if not (_mutates(user) and user.args[0] is node)]
            if len(users) == len(node.users):
                with graph.inserting_after(node):
                    stop = graph.call_function(torch.ops.polc.stop_gradient.default, (node,))
                stop.meta = dict(node.meta)
                for user in users:
                    user.replace_input_with(node, stop)
    module.recompile()


def _decompositions() -> Any:
    table = torch.export.default_decompositions()
    wanted = [getattr(aten, name) for name in _ALSO_DECOMPOSED.split()]
    for operation, decomposition in torch._decomp.get_decompositions(wanted).items():
        table[operation] = decomposition
    for name in RULES:
        packet = getattr(aten, name, None)
        for overload in packet.overloads() if packet else ():
            table.pop(getattr(packet, overload), None)
    return table


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    """Quiet, with gradients on, and without distributions' checks, which branch on values."""
    distribution = torch.distributions.Distribution
    validates, silenced = distribution._validate_args, logging.root.manager.disable
    distribution.set_default_validate_args(False)
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stderr(io.StringIO()),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        logging.disable(silenced)
        distribution.set_default_validate_args(validates)


def _explain(error: Exception) -> str:
    reason = str(error).strip().partition("\n")[0]
    if "DataDependent" in type(error).__name__:
        reason = "a Python branch or a shape depends on a tensor's values; use torch.where"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not is_pytorch_file(frame.filename) and Path(frame.filename) != Path(__file__)
    ]
    place = "".join(traceback.format_list(frames[-1:])).rstrip()
    return f"torch.export cannot trace the module: {reason}\n{place}".rstrip()


def capture(
    module: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> ExportedProgram:
    try:
        with _tracing():
            program = torch.export.export(module, arguments, keywords, strict=False)
            with program.graph_module._set_replace_hook(program.graph_signature.get_replace_hook()):
                _mark_gradient_stops(program.graph_module)
            decomposed: ExportedProgram = program.run_decompositions(_decompositions())
            return decomposed
    except Exception as error:
        raise UnsupportedOperation(_explain(error)) from error
