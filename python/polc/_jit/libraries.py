"""TorchRL's ways to fixed shapes, which it takes by itself only under torch.compile or on request.

Each substitute gives the original's result, and acts only on the thread that is being recorded.
"""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from polc._jit import control
from polc._jit.recorder import Recorder


def _scan(recorder: Recorder, combine: Any, init: Any, xs: Any, *, dim: int = 0) -> tuple[Any, Any]:
    (starts, carry_tree), (sequences, x_tree) = map(pytree.tree_flatten, (init, xs))
    y_trees = []

    def step(carry: list[Tensor], x: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        after, y = combine(carry_tree.unflatten(carry), x_tree.unflatten(x))
        ys, y_tree = pytree.tree_flatten(y)
        y_trees.append(y_tree)
        return pytree.tree_leaves(after), ys

    results = control.scan(recorder, step, starts, [x.movedim(dim, 0) for x in sequences])
    stacks = [y.movedim(0, dim) for y in results[len(starts) :]]
    return carry_tree.unflatten(results[: len(starts)]), y_trees[0].unflatten(stacks)


def _advantages(
    recorder: Recorder,
    gamma: Any,
    lmbda: Any,
    state_value: Tensor,
    next_state_value: Tensor,
    reward: Tensor,
    done: Tensor,
    terminated: Tensor | None = None,
    *,
    time_dim: int = -2,
) -> tuple[Tensor, Tensor]:
    terminated = done if terminated is None else terminated
    if len({x.shape for x in (state_value, next_state_value, reward, done, terminated)}) > 1:
        raise RuntimeError("All input tensors (value, reward and done states) must share a shape.")
    errors = reward + gamma * ~terminated * next_state_value - state_value
    xs = [each.movedim(time_dim, 0) for each in (errors, gamma * lmbda * ~done)]

    def step(later: list[Tensor], x: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        advantage = x[0] + x[1] * later[0]
        return [advantage], [advantage]

    stacked = control.scan(recorder, step, [torch.zeros_like(xs[0][0])], xs, reverse=True)[1]
    advantage = stacked.movedim(0, time_dim)
    return advantage, advantage + state_value


def _values(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """An estimator's values, for which a next observation that is NaN is the present one."""
    call = inspect.signature(original).bind(*arguments, **keywords)
    estimator, data, value_key = (call.arguments[name] for name in ("self", "data", "value_key"))
    call.arguments["data"] = clean = data.copy()
    for key in (call.arguments.get("value_net") or estimator.value_network).in_keys:
        root, following = data.get(key, None), data.get(("next", key), None)
        is_pair = root is not None and following is not None and root.shape == following.shape
        if is_pair and root.is_floating_point():
            clean.set(("next", key), torch.where(following.isnan(), root, following))
    result = original(*call.args, **call.kwargs)
    data.update(clean.select(value_key, ("next", value_key), strict=False))
    return result


def _on_this_thread(substitute: Callable[..., Any], original: Callable[..., Any]) -> Any:
    thread = threading.get_ident()
    return lambda *args, **kwargs: (substitute if threading.get_ident() == thread else original)(
        *args, **kwargs
    )


class _Backend:
    """An LSTMModule's `recurrent_backend`. Its default splits and pads by the values of is_init."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def __get__(self, module: Any, kind: type) -> Any:
        if module is None:
            return self
        layer: Any = module._modules.get("lstm") or module._modules.get("gru")
        can_scan = not (layer.dropout or layer.bidirectional or layer.proj_size)
        is_recorded = threading.get_ident() == self._thread
        return "scan" if can_scan and is_recorded else vars(module)["recurrent_backend"]

    def __set__(self, module: Any, backend: str) -> None:
        vars(module)["recurrent_backend"] = backend


@contextmanager
def substitutes(recorder: Recorder) -> Iterator[None]:
    estimators = sys.modules.get("torchrl.objectives.value.advantages")
    functional = sys.modules.get("torchrl.objectives.value.functional")
    continuous = sys.modules.get("torchrl.modules.distributions.continuous")
    recurrent = sys.modules.get("torchrl.modules.tensordict_module.rnn")
    table: list[tuple[Any, str, Callable[..., Any]]] = [
        (estimators, "generalized_advantage_estimate", partial(_advantages, recorder)),
        (estimators, "vec_generalized_advantage_estimate", partial(_advantages, recorder)),
        (estimators, "is_dynamo_compiling", lambda: True),
        (functional, "is_dynamo_compiling", lambda: True),
        (continuous, "is_compiling", lambda: True),
        (recurrent, "_scan", partial(_scan, recorder)),
    ]
    estimator = getattr(estimators, "ValueEstimatorBase", None)
    if estimator and hasattr(estimator, "_sanitize_next_obs_nan"):
        table.append((estimator, "_sanitize_next_obs_nan", lambda data, _: data))
        table.append((estimator, "_call_value_nets", partial(_values, estimator._call_value_nets)))
    with ExitStack() as stack:
        for owner, name, substitute in table:
            if original := getattr(owner, name, None):
                either = _on_this_thread(substitute, original)
                either = (
                    staticmethod(either) if isinstance(vars(owner)[name], staticmethod) else either
                )
                stack.enter_context(patch.object(owner, name, either))
        if recurrent and hasattr(recurrent, "_scan"):
            for kind in (recurrent.LSTMModule, recurrent.GRUModule):
                stack.enter_context(
                    patch.object(kind, "recurrent_backend", _Backend(), create=True)
                )
        yield
