"""examples/models/ppo_rsl.ir's `update` in PyTorch, for one epoch.

torch.compile takes a minibatch's whole step as one graph, which reads nothing on the host.
"""

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.torch_steps import HALF_LOG_2PI, Adam, Agent, Compile, Outputs, Step
from bench.workloads import Arrays

MINIBATCHES, CLIP, DESIRED_KL = 4, 0.2, 0.01


class RslPpo(Agent):
    def __init__(self, weights: Arrays, compile: Compile) -> None:
        super().__init__(weights, "cpu")
        self.lr = torch.tensor(1e-3)
        self.actor_opt = Adam(self.params("actor."), self.lr)
        self.critic_opt = Adam(self.params("critic."), self.lr)
        self.minibatch = compile(self._minibatch)

    def net(self, name: str, x: Tensor) -> Tensor:
        for index in 0, 2, 4:
            x = functional.elu_(self.linear(f"{name}.mlp.{index}", x))
        return self.linear(f"{name}.mlp.6", x)

    @torch.no_grad()
    def adapt_rate(self, old_loc: Tensor, old_scale: Tensor, loc: Tensor, scale: Tensor) -> None:
        ratio = (old_scale / scale).square()
        kl = 0.5 * (ratio + ((old_loc - loc) / scale).square() - 1 - ratio.log()).sum(-1).mean()
        is_slow = (kl < DESIRED_KL / 2) & (kl > 0)
        lr = torch.where(is_slow, (self.lr * 1.5).clamp(max=1e-2), self.lr)
        self.lr.copy_(torch.where(kl > 2 * DESIRED_KL, (self.lr / 1.5).clamp(min=1e-5), lr))

    def _minibatch(self, rows: Tensor, *rollout: Tensor) -> Tensor:
        obs, action, old_logp, old_value, old_loc, old_scale, advantage, target = (
            column[rows] for column in rollout
        )
        loc = self.net("actor", obs)
        scale = self.state["actor.distribution.std_param"].clamp(1e-6, 1e6)
        self.adapt_rate(old_loc, old_scale, loc, scale)
        logp = (-0.5 * ((action - loc) / scale).square() - scale.log() - HALF_LOG_2PI).sum(-1)
        ratio = (logp - old_logp).exp()
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
        self.actor_opt.minimize_clipped(-gain - 0.01 * scale.log().sum(), 1.0)

        value = self.net("critic", obs).squeeze(-1)
        clipped = old_value + (value - old_value).clamp(-CLIP, CLIP)
        value_loss = torch.maximum((value - target).square(), (clipped - target).square()).mean()
        self.critic_opt.minimize_clipped(value_loss, 1.0)
        return torch.stack([-gain, value_loss]).detach()

    def update(self, *rollout: Tensor) -> Outputs:
        order = torch.randperm(len(rollout[0])).view(MINIBATCHES, -1)
        losses = torch.stack([self.minibatch(rows, *rollout) for rows in order])
        return *losses.mean(0), self.lr.clone()


def make_step(weights: Arrays, entry: str, compile: Compile) -> Step:
    step: Step = getattr(RslPpo(weights, compile), entry)
    return step
