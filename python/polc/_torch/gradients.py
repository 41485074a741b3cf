"""Custom gradients: autograd.Function and hooks.

A rule is traced beside the forward pass, on a marker that stands for the incoming gradient. If it
only scales that, element by element, what it makes of ones is the slope for `with_gradient`. Any
other rule is refused, unless no gradient can reach it.
"""

import contextlib
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Node
from torch.utils.checkpoint import CheckpointFunction
from torch.utils.hooks import RemovableHandle

from polc._torch import markers
from polc._torch.expression import is_known, is_same_shape
from polc._torch.places import current_place, first_line, place_of, place_of_node, refusal

NOT_A_SCALING = "does more than scale the gradient element by element"
_COPIES = {
    "clone",
    "alias",
    "_to_copy",
    "lift_fresh_copy",
    "view",
    "expand",
    "stop_gradient",
    "neg",
}


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


class _Context(torch.autograd.function.FunctionCtx):
    def __init__(self, inputs: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(map(_is_float, inputs))
        self.to_save = self.non_differentiable = self.dirty_tensors = ()
        self.materialize_grads = True
        self.stand_ins: dict[int, Tensor] = {}  # For saved outputs, by identity.

    @property
    def saved_tensors(self) -> tuple[Tensor, ...]:
        return tuple(self.stand_ins.get(id(x), x) for x in self.to_save)


def _stretches_to(x: Tensor, y: Tensor) -> bool:
    pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
    return x.ndim <= y.ndim and all(is_known(own == 1) or own == other for own, other in pairs)


def _with_rule(
    function: Any, context: _Context, inputs: Sequence[Any], outputs: Sequence[Any], y: Tensor
) -> Any:
    """The output `y`, with the gradient that `function` states."""
    incoming = [
        markers.incoming_gradient(y)
        if each is y
        else torch.zeros_like(each)
        if isinstance(each, Tensor) and context.materialize_grads
        else None
        for each in outputs
    ]
    try:
        has_backward = function.backward is not Function.backward
        slopes = (function.backward if has_backward else function.vjp)(context, *incoming)
    except Exception as error:
        return markers.lost_gradient(y, f"cannot be traced ({first_line(error)})")
    pairs = zip(inputs, slopes if isinstance(slopes, tuple) else [slopes], strict=False)
    given = [(x, slope) for x, slope in pairs if _is_float(x) and slope is not None]
    if not all(_stretches_to(x, y) and slope.shape == y.shape for x, slope in given):
        return markers.lost_gradient(y, NOT_A_SCALING)
    return markers.with_gradient(y, [x for x, _ in given], [slope for _, slope in given])


def _own(function: type, name: str) -> Any:
    """The class's attribute, which intercepting_functions hides."""
    return inspect.getattr_static(function, name).__get__(None, function)


def _apply(function: Any, *inputs: Any) -> Any:
    if function is CheckpointFunction:
        return inputs[0](*inputs[2:])
    context = _Context(inputs)
    with torch.no_grad():
        forward, setup = _own(function, "forward"), _own(function, "setup_context")
        if setup is _own(Function, "setup_context"):
            result = forward(context, *inputs)
        else:
            bound = inspect.signature(forward).bind(*inputs)
            bound.apply_defaults()
            result = forward(*bound.args)
            setup(context, bound.args, result)
    if not torch.is_grad_enabled():
        return result
    if context.dirty_tensors:
        message = f"from_torch cannot translate {function.__name__}, which writes to its input"
        raise refusal(message, current_place())
    outputs = result if isinstance(result, tuple) else (result,)
    ruled = [
        y for y in outputs if _is_float(y) and all(y is not z for z in context.non_differentiable)
    ]
    # A slope that is made from an output needs that output's own gradient, for a second derivative.
    saved = {id(x) for x in context.to_save} - {id(x) for x in inputs}
    context.stand_ins = {
        id(y): _with_rule(function, context, inputs, outputs, y) for y in ruled if id(y) in saved
    }
    finals = {id(y): _with_rule(function, context, inputs, outputs, y) for y in ruled}
    results = tuple(finals.get(id(y), y.detach() if _is_float(y) else y) for y in outputs)
    return results if isinstance(result, tuple) else results[0]


@contextlib.contextmanager
def intercepting_functions(tracks_gradients: Callable[[], bool]) -> Iterator[None]:
    """`apply` is often bound long before the trace, but it looks up `forward` at each call."""

    def forward_of(function: Any) -> Callable[..., Any]:
        def forward(*arguments: Any) -> Any:
            if not isinstance(arguments[0], function._backward_cls):
                return _own(function, "forward")(*arguments)
            torch.set_grad_enabled(tracks_gradients())  # `apply` restores the mode afterwards.
            return _apply(function, *arguments[1:])

        return forward

    takes_context = property(lambda _: _own(Function, "setup_context"))
    with (
        patch.object(type(Function), "forward", property(forward_of), create=True),
        patch.object(type(Function), "setup_context", takes_context, create=True),
    ):
        yield


def register_hook(x: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Stands for Tensor.register_hook."""
    incoming = markers.incoming_gradient(x)
    changed = hook(incoming)
    markers.hook(x, incoming if changed is None else changed)
    return RemovableHandle(OrderedDict())


def standing_hooks(module: nn.Module) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Those that were registered on params beforehand. Hooks of other kinds are refused."""
    others = [
        *nn.modules.module._global_backward_hooks.values(),
        *nn.modules.module._global_backward_pre_hooks.values(),
    ]
    for part in module.modules():
        others += [*part._backward_hooks.values(), *part._backward_pre_hooks.values()]
    for name, param in module.named_parameters():
        others += (param._post_accumulate_grad_hooks or {}).values()
        yield from ((name, hook) for hook in (param._backward_hooks or {}).values())
    if others:
        raise refusal(
            "from_torch cannot translate a module's backward hook, or one that runs once a gradient"
            " is complete; remove it, or use Tensor.register_hook",
            place_of(others[0]),
        )


def _name(node: Node) -> str:
    return str(getattr(node.target, "_opname", ""))


class _Rules:
    """Tells which values of a decomposed graph are multiples of an incoming gradient."""

    def __init__(self, program: ExportedProgram) -> None:
        self._zeros: set[Node] = set()
        self._dependent: set[Node] = set()
        self._multiples: set[Node] = set()
        constants = program.graph_signature.inputs_to_lifted_tensor_constants
        for node in program.graph.nodes:
            if node.name in constants and not program.constants[constants[node.name]].any():
                self._zeros.add(node)
            elif node.target is markers.incoming_gradient:
                self._dependent.add(node)
                self._multiples.add(node)
            elif node.op == "call_function" and node.target is not markers.with_gradient:
                self._classify(node)

    def is_multiple(self, value: Any) -> bool:
        return value in self._multiples or self._is_zero(value)

    def _is_zero(self, value: Any) -> bool:
        return value in self._zeros if isinstance(value, Node) else value == 0

    def _terms(self, node: Node) -> Sequence[Any]:
        """The operands in which the node is linear, if the others are held fixed."""
        name, operands = _name(node), node.args
        if name == "mul":
            return [max(operands, key=lambda x: (x in self._dependent, self._is_zero(x)))]
        if name in _COPIES or (name == "div" and not node.kwargs.get("rounding_mode")):
            return operands[:1]
        if name in ("add", "sub"):
            return operands[:2]
        if name in ("where", "copy", "full", "full_like", "fill"):
            return operands[1:3] if name == "where" else operands[1:2]
        indices: Any = operands[1] if name == "index_put" else []
        is_masked = len(indices) == 1 and indices[0].meta["val"].dtype == torch.bool
        if name == "masked_fill" or is_masked:
            return [operands[0], operands[2]]
        return operands[:1] if name == "scalar_tensor" else ()

    def _classify(self, node: Node) -> None:
        terms, value = self._terms(node), node.meta.get("val", ())
        if terms and all(map(self._is_zero, terms)):
            self._zeros.add(node)
            return
        sources = [x for x in node.all_input_nodes if x in self._dependent]
        if not sources or _name(node) in ("full_like", "sym_size"):
            return
        self._dependent.add(node)
        is_square = _name(node) in ("mul", "div") and node.args[0] is node.args[1]
        if (
            _is_float(value)
            and not is_square
            and all(map(self.is_multiple, terms))
            and all(x in terms or _name(node) == "copy" for x in sources)
            and all(is_same_shape(x.meta["val"].shape, value.shape) for x in sources)
        ):
            self._multiples.add(node)


def settle(program: ExportedProgram) -> None:
    """Removes the markers that no gradient reaches, and refuses a rule that has no slope."""
    rules = _Rules(program)
    *body, output = program.graph.nodes
    results = zip(output.args[0], program.graph_signature.output_specs, strict=True)
    reached = {node for node, spec in results if spec.kind == OutputKind.USER_OUTPUT}
    for node in reversed(body):
        value = node.meta.get("val")
        if node not in reached or (isinstance(value, Tensor) and not _is_float(value)):
            if node.target in markers.OF_GRADIENTS:
                node.replace_all_uses_with(node.args[0])
        elif node.target is markers.lost_gradient:
            raise _unfollowed(node, node.args[1])
        elif node.target is markers.with_gradient:
            if not all(map(rules.is_multiple, node.args[2])):
                raise _unfollowed(node, NOT_A_SCALING)
            reached.update(node.args[1], node.args[2])
        elif node.target is markers.revalued:
            reached.add(node.args[1])
        elif node.target not in (markers.stop_gradient, markers.incoming_gradient):
            reached.update(node.all_input_nodes)


def _unfollowed(node: Node, reason: str) -> Exception:
    return refusal(
        f"from_torch cannot translate a gradient rule that {reason}; if no gradient is needed,"
        " import a function that detaches its results",
        place_of_node(node),
    )
