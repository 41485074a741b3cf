"""Operators of polc's own, which carry through torch.export what it would drop or unroll.

They are only ever traced. Each has a rule by its name, or is gone before translation.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from polc._torch.expression import is_known


def _define(name: str, schema: str, example: Callable[..., Any]) -> Any:
    operator = torch.library.custom_op(f"polc::{name}", example, mutates_args=(), schema=schema)
    operator.register_fake(example)
    return getattr(torch.ops.polc, name).default


def _like(x: Tensor, *_: Any) -> Tensor:
    """Its strides decide whether a later reshape is a view, so they stay, unless they overlap."""
    if any(is_known(stride == 0) for stride in x.stride()):
        return x.new_empty(x.shape)
    return x.new_empty_strided(x.shape, x.stride())


def _recurrent_results(x: Tensor, hx: Tensor | list[Tensor], *settings: Any) -> tuple[Tensor, ...]:
    states, is_bidirectional = hx if isinstance(hx, list) else [hx], settings[-2]
    y = x.new_empty([*x.shape[:2], states[0].shape[-1] * (1 + is_bidirectional)])
    return y, *(state.new_empty(state.shape) for state in states)


stop_gradient = _define("stop_gradient", "(Tensor x) -> Tensor", _like)
# As the language's function, with the slopes written as what they make of an incoming_gradient.
with_gradient = _define(
    "with_gradient", "(Tensor x, Tensor[] inputs, Tensor[] slopes) -> Tensor", _like
)
incoming_gradient = _define("incoming_gradient", "(Tensor x) -> Tensor", _like)
# `x`, through which no gradient may be needed, for this reason.
lost_gradient = _define("lost_gradient", "(Tensor x, str reason) -> Tensor", _like)
# The new value of a tensor whose gradient still goes to the old.
revalued = _define("revalued", "(Tensor x, Tensor old) -> Tensor", _like)
# Becomes a with_gradient that takes the place of `x` in all its uses.
hook = _define("hook", "(Tensor x, Tensor slope) -> Tensor", _like)
OF_GRADIENTS = (stop_gradient, with_gradient, lost_gradient, revalued)

# PyTorch's own would be unrolled to find their shapes, which fixes the number of steps.
RECURRENT = {
    kind: _define(
        kind,
        str(getattr(torch.ops.aten, kind).input._schema).partition(kind + ".input")[2],
        _recurrent_results,
    )
    for kind in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}
