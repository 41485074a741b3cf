"""examples/models/ppo_transformer.ir in PyTorch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.torch_steps import (
    Adam,
    Compile,
    Outputs,
    Step,
    categorical_entropy,
    clip_loss,
    pick,
)
from bench.peers.transformer import Attend, Blocks
from bench.workloads import Arrays


class Ppo(Blocks):
    CACHES = ("keys", "values")

    def __init__(self, weights: Arrays) -> None:
        super().__init__(weights, "agent.")
        self.opt = Adam(self.params("agent."), lr=2.5e-4, eps=1e-5)
        self.places = self.state["agent.places"]
        self.steps = torch.zeros(len(self.caches["agent.blocks.0.keys"]), dtype=torch.int64)

    def forward(self, obs: Tensor, position: Tensor, attend: Callable[[str], Attend]) -> Outputs:
        x = self.linear("agent.encoder", obs) + functional.embedding(position, self.places)
        for name in self.blocks:
            normed = self.layer_norm(f"{name}.attention_norm", x)
            x = x + self.linear(f"{name}.out", self.attention(name, normed, attend(name)))
            normed = self.layer_norm(f"{name}.mlp_norm", x)
            x = x + self.feed_forward(f"{name}.feed_forward", normed)
        x = self.layer_norm("agent.norm", x)
        return self.linear("agent.logits", x).log_softmax(-1), self.linear("agent.value", x)[..., 0]

    @torch.no_grad()
    def act(self, obs: Tensor, is_init: Tensor) -> Outputs:
        position = torch.where(is_init, 0, self.steps % len(self.places))
        self.steps.copy_(position + 1)
        log_probs, value = self.forward(
            obs[:, None], position[:, None], lambda name: partial(self.over_cache, name, position)
        )
        action = (log_probs - (-torch.rand_like(log_probs).log()).log()).argmax(-1)
        return action[:, 0], pick(log_probs, action)[:, 0], value[:, 0]

    def update(
        self,
        obs: Tensor,
        is_init: Tensor,
        action: Tensor,
        old_logp: Tensor,
        advantage: Tensor,
        value_target: Tensor,
    ) -> Outputs:
        time = torch.arange(obs.shape[1])
        start = torch.where(is_init, time, 0).cummax(1).values
        is_seen = (time >= start[..., None]) & (time <= time[:, None])
        attend = partial(functional.scaled_dot_product_attention, attn_mask=is_seen[:, None])
        log_probs, value = self.forward(obs, time - start, lambda _: attend)
        policy_loss = clip_loss(pick(log_probs, action), old_logp, advantage)
        value_loss = functional.mse_loss(value, value_target)
        loss = policy_loss + 0.5 * value_loss - 0.01 * categorical_entropy(log_probs)
        return policy_loss.detach(), value_loss.detach(), self.opt.minimize_clipped(loss, 0.5)


def make_step(weights: Arrays, entry: str, compile: Compile) -> Step:
    step: Step = compile(getattr(Ppo(weights), entry))
    return step
