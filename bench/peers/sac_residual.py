"""examples/models/sac_residual.ir's `update` in PyTorch."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.residual_critic import Residual, of_lesser_mean, project
from bench.peers.torch_steps import HALF_LOG_2PI, Adam, Compile, Outputs, Step, soft_update
from bench.workloads import Arrays

BOUND, LEAST_SCALE = 10.0, 0.01


class ResidualSac(Residual):
    def __init__(self, weights: Arrays) -> None:
        super().__init__(weights, "cpu")
        self.q_opt = Adam(self.params("q."), lr=3e-4, weight_decay=1e-2)
        self.actor_opt = Adam(self.params("actor."), lr=3e-4, weight_decay=1e-2)
        self.alpha_opt = Adam(self.params("log_alpha"), lr=3e-4)
        self.targets = self.params("q_target.")
        self.atoms = torch.linspace(-BOUND, BOUND, self.state["q.3.bias"].shape[-1])

    def net(self, name: str, *inputs: Tensor) -> Tensor:
        x = self.linear(f"{name}.0", torch.cat(inputs, -1))
        hidden = self.linear(f"{name}.1.net.0", self.layer_norm(f"{name}.1.norm", x)).relu_()
        x = x + self.linear(f"{name}.1.net.2", hidden)
        return self.linear(f"{name}.3", self.layer_norm(f"{name}.2", x))

    def sample(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        loc, raw_scale = self.net("actor", obs).chunk(2, -1)
        scale = functional.softplus(raw_scale + math.log(math.expm1(1 - LEAST_SCALE))) + LEAST_SCALE
        noise = torch.randn_like(loc)
        raw = loc + scale * noise
        log_jacobian = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        logp = -0.5 * noise.square() - scale.log() - HALF_LOG_2PI - log_jacobian
        return raw.tanh(), logp.sum(-1)

    def update(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        next_obs: Tensor,
        terminated: Tensor,
        discount: Tensor,
    ) -> Outputs:
        log_alpha = self.state["log_alpha"]
        with torch.no_grad():
            alpha = log_alpha.exp()
            next_action, next_logp = self.sample(next_obs)
            probabilities = of_lesser_mean(self.net("q_target", next_obs, next_action), self.atoms)
            soft_atoms = self.atoms - alpha * next_logp[:, None]
            returns = reward[:, None] + (discount * ~terminated)[:, None] * soft_atoms
            target = project(probabilities, returns, BOUND)
        q_loss = -(target * self.net("q", obs, action).log_softmax(-1)).sum((0, -1)).mean()
        self.q_opt.minimize(q_loss)

        new_action, logp = self.sample(obs)
        values = self.net("q", obs, new_action).softmax(-1) @ self.atoms
        actor_loss = (alpha * logp - values.amin(0)).mean()
        self.actor_opt.minimize(actor_loss)
        self.alpha_opt.minimize(-log_alpha * (logp.detach() - action.shape[-1]).mean())
        soft_update(self.targets, self.q_opt.params)
        return q_loss.detach(), actor_loss.detach()


def make_step(weights: Arrays, entry: str, compile: Compile) -> Step:
    step: Step = compile(getattr(ResidualSac(weights), entry))
    return step
