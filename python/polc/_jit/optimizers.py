"""PyTorch's fused optimizers, which have no decompositions. Names are those of their schemas."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from polc._jit.origin import refusal


def _refuse_scaling(grad_scale: Tensor | None = None, found_inf: Tensor | None = None) -> None:
    if grad_scale is not None or found_inf is not None:
        raise refusal("a GradScaler is not supported", "polc computes in float32, so drop it.")


def _adam(
    is_decoupled: bool,
    item: Callable[[Tensor], Any],
    params: list[Tensor],
    grads: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    max_exp_avg_sqs: list[Tensor],
    state_steps: list[Tensor],
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    **scaling: Tensor | None,
) -> None:
    _refuse_scaling(**scaling)
    for at, (param, grad) in enumerate(zip(params, grads, strict=True)):
        grad = -grad if maximize else grad
        if weight_decay and is_decoupled:
            param.mul_(1 - lr * weight_decay)
        elif weight_decay:
            grad = grad + weight_decay * param
        exp_avgs[at].lerp_(grad, 1 - beta1)
        second = exp_avg_sqs[at].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        if amsgrad:
            second = max_exp_avg_sqs[at].clamp_min_(second)
        step = item(state_steps[at])
        spread = second.sqrt() * (1 - beta2**step) ** -0.5 + eps
        param.sub_(exp_avgs[at] / spread * (lr / (1 - beta1**step)))


def _sgd(
    item: Callable[[Tensor], Any],
    params: list[Tensor],
    grads: list[Tensor],
    momentum_buffers: list[Tensor],
    *,
    weight_decay: float,
    momentum: float,
    lr: Any,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    **scaling: Tensor | None,
) -> None:
    _refuse_scaling(**scaling)
    for at, (param, grad) in enumerate(zip(params, grads, strict=True)):
        grad = -grad if maximize else grad
        grad = grad + weight_decay * param if weight_decay else grad
        if momentum:
            velocity = momentum_buffers[at]
            velocity.copy_(grad if is_first_step else momentum * velocity + (1 - dampening) * grad)
            grad = torch.add(grad, velocity, alpha=momentum) if nesterov else velocity
        param.sub_(grad * lr)


FUSED: dict[str, Callable[..., None]] = {
    "_fused_adam_": partial(_adam, False),
    "_fused_adamw_": partial(_adam, True),
    "_fused_sgd_": _sgd,
}
