"""Attention as one call of the library's in each direction, so that its scores are never kept."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from polc._jit.numbers import node_of
from polc._jit.recorder import Recorder
from polc._torch.expression import Expr, lib, typed
from polc._torch.rules_layers import attention as rule

_EAGER = torch.ops.aten.scaled_dot_product_attention.default
_SCHEMA = _EAGER._schema.arguments


def attention(recorder: Recorder, *args: Any, **kwargs: Any) -> Tensor:
    """Where the backward pass could not run the forward one again, it is recorded in its parts."""
    given = {each.name: each.default_value for each in _SCHEMA}
    given |= dict(zip(given, args, strict=False)) | kwargs
    tensors: list[Any] = [given.pop(name) for name in ("query", "key", "value", "attn_mask")]
    is_plain = recorder.is_at_top_level and not torch._C._are_functorch_transforms_active()
    is_fixed = not any(map(node_of, given.values())) and not given["dropout_p"]
    if is_plain and is_fixed and all(x.numel() for x in tensors[:3]):
        return _Attention.apply(recorder, given, *tensors)  # type: ignore[no-any-return]
    return _EAGER(*args, **kwargs)  # type: ignore[no-any-return]


def _bound(recorder: Recorder, tensors: Sequence[Tensor], values: Sequence[Expr]) -> list[Tensor]:
    with recorder.paused():
        copies = [x.detach().clone(memory_format=torch.contiguous_format) for x in tensors]
    recorder.bind_together(
        [(x, typed(each, x.shape, "f32")) for x, each in zip(copies, values, strict=True)]
    )
    return copies


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recorder: Recorder, options: dict[str, Any], *tensors: Any) -> Tensor:
        ctx.recorder, ctx.options = recorder, options
        ctx.save_for_backward(*tensors)
        with recorder.unrecorded():
            y = _EAGER(*tensors, **options)
        operands: list[Any] = [None if x is None else recorder.read(x) for x in tensors]
        return _bound(recorder, [y], [rule(*operands, **options)])[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        recorder, tensors = ctx.recorder, ctx.saved_tensors
        wanted = [at for at, is_needed in enumerate(ctx.needs_input_grad[2:]) if is_needed]
        is_differentiated = torch.is_grad_enabled()

        def in_parts() -> Sequence[Tensor]:
            with torch.enable_grad():
                own = [None if x is None else x.view_as(x) for x in tensors]
                y = _EAGER(*own, **ctx.options)
            sources: list[Any] = [own[at] for at in wanted]
            return torch.autograd.grad(y, sources, gradient, create_graph=is_differentiated)

        if is_differentiated:
            found = in_parts()
        else:
            with recorder.unrecorded():
                found = in_parts()
            own: list[Any] = [None if x is None else lib.detach(recorder.read(x)) for x in tensors]
            total = lib.sum(rule(*own, **ctx.options) * lib.detach(recorder.read(gradient)))
            listed = lib.grad(total, [own[at] for at in wanted])
            found = _bound(recorder, found, [listed.subscript(0, at) for at in range(len(wanted))])
        return None, None, *map(dict(zip(wanted, found, strict=True)).get, range(len(tensors)))
