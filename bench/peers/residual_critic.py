"""bench/models/residual_critic.ir in PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.torch_steps import GAMMA, Adam, Agent, Compile, Outputs, Step, soft_update
from bench.workloads import Arrays


def project(probabilities: Tensor, returns: Tensor, bound: float) -> Tensor:
    """Onto atoms that are evenly spaced within the bound."""
    last = probabilities.shape[-1] - 1
    position = ((returns + bound) * (last / (2 * bound))).clamp(0, last)
    lower = position.long().clamp(max=last - 1)
    upper_share = probabilities * (position - lower)
    projected = torch.zeros_like(probabilities).scatter_add_(-1, lower, probabilities - upper_share)
    return projected.scatter_add_(-1, lower + 1, upper_share)


def of_lesser_mean(logits: Tensor, atoms: Tensor) -> Tensor:
    """For each row, the probabilities of the critic that expects less."""
    probabilities = logits.softmax(-1)
    first, second = (probabilities * atoms).sum(-1, keepdim=True)
    return torch.where(first < second, probabilities[0], probabilities[1])


class Residual(Agent):
    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.state[f"{name}.weight"], self.state[f"{name}.bias"]
        if weight.ndim == 1:
            return functional.layer_norm(x, weight.shape, weight, bias)
        normal = functional.layer_norm(x, x.shape[-1:])
        return torch.addcmul(bias[:, None], normal, weight[:, None])


class Critics(Residual):
    def __init__(self, weights: Arrays) -> None:
        super().__init__(weights, "cpu")
        self.opt = Adam(self.params("q."), lr=3e-4, weight_decay=1e-2)
        self.targets = self.params("q_target.")
        self.atoms = torch.linspace(-10, 10, self.state["q.out.bias"].shape[-1])

    def logits(self, name: str, obs: Tensor, action: Tensor) -> Tensor:
        x = self.linear(f"{name}.inp", torch.cat([obs, action], -1))
        hidden = self.linear(f"{name}.blk.a", self.layer_norm(f"{name}.blk.ln", x)).relu_()
        x = x + self.linear(f"{name}.blk.b", hidden)
        return self.linear(f"{name}.out", self.layer_norm(f"{name}.ln", x))

    def update(
        self, obs: Tensor, act: Tensor, rew: Tensor, done: Tensor, nobs: Tensor, nact: Tensor
    ) -> Outputs:
        with torch.no_grad():
            alive = (GAMMA * ~done).cumprod(1)
            reward = rew[:, :1] + (rew[:, 1:] * alive[:, :-1]).sum(1, keepdim=True)
            probabilities = of_lesser_mean(self.logits("q_target", nobs, nact), self.atoms)
            target = project(probabilities, reward + alive[:, -1:] * self.atoms, 10)
        loss = -(target * self.logits("q", obs, act).log_softmax(-1)).sum(-1).mean()
        self.opt.minimize(loss)
        with torch.no_grad():
            for weight in self.opt.params:
                if weight.ndim == 3:
                    weight.copy_(functional.normalize(weight, dim=-1))
        soft_update(self.targets, self.opt.params)
        return (loss.detach(),)


def make_step(weights: Arrays, entry: str, compile: Compile) -> Step:
    step: Step = compile(getattr(Critics(weights), entry))
    return step
