"""bench/models/world_model.ir in PyTorch.

torch.compile takes the step of each recurrence, what follows it, and the optimizer, each as one
graph. It would unroll the loops, and take that many times as long to compile.
"""

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.torch_steps import Adam, Agent, Compile, Outputs, Step
from bench.workloads import Arrays

HORIZON, GAMMA, LAMBDA, UNIMIX, BOUND = 15, 0.997, 0.95, 0.01, 20.0


def symlog(x: Tensor) -> Tensor:
    return x.sign() * x.abs().log1p()


def value_loss(logits: Tensor, target: Tensor) -> Tensor:
    last = logits.shape[-1] - 1
    position = ((symlog(target) + BOUND) * (last / (2 * BOUND))).clamp(0, last)[..., None]
    lower = position.long().clamp(max=last - 1)
    below, above = logits.log_softmax(-1).gather(-1, torch.cat([lower, lower + 1], -1)).chunk(2, -1)
    return -torch.lerp(below, above, position - lower).mean()


def free_kl(p: Tensor, q: Tensor) -> Tensor:
    return (p * (p.log() - q.log())).sum((-2, -1)).clamp(min=1)


def draw(probabilities: Tensor) -> Tensor:
    """One-hot, with the gradient of the probabilities."""
    fixed = probabilities.detach()
    index = (fixed / -torch.rand_like(fixed).log()).argmax(-1, keepdim=True)
    one_hot = index == torch.arange(fixed.shape[-1])
    return (probabilities + (one_hot.float() - fixed)).flatten(-2)


class World(Agent):
    def __init__(self, weights: Arrays, trained: tuple[str, ...], compile: Compile) -> None:
        super().__init__(weights, "cpu")
        for name, value in self.state.items():
            value.requires_grad_(name.startswith(trained))
        self.trained = [value for value in self.state.values() if value.requires_grad]
        self.groups, self.group_width = self.state["wm.hid.0.bias"].shape
        self.latents = len(self.state["wm.post.1.bias"])
        self.centers = torch.linspace(-BOUND, BOUND, len(self.state["critic.1.bias"]))
        self.descend = compile(Adam.descend_clipped)

    def dense(self, name: str, x: Tensor) -> Tensor:
        y, gain = self.linear(f"{name}.0", x), self.state[f"{name}.1.weight"]
        if gain.ndim == 1:
            return functional.silu(functional.rms_norm(y, gain.shape, gain, 1e-4))
        return functional.silu(functional.rms_norm(y, y.shape[-1:], None, 1e-4) * gain[:, None])

    def head(self, name: str, x: Tensor) -> Tensor:
        return self.linear(f"{name}.1", self.dense(f"{name}.0", x))

    def latent(self, name: str, x: Tensor) -> Tensor:
        """As many variables as classes."""
        classes = round(self.latents**0.5)
        logits: Tensor = self.head(name, x).unflatten(-1, (-1, classes))
        mixed: Tensor = (1 - UNIMIX) * logits.softmax(-1) + UNIMIX / classes
        return mixed

    def core(self, h: Tensor, z: Tensor, from_action: Tensor) -> Tensor:
        x = torch.cat([self.dense("wm.ih", h), self.dense("wm.iz", z), from_action], -1)
        blocks = h.unflatten(-1, (self.groups, -1)).transpose(0, 1)
        x = torch.cat([blocks, x.expand(self.groups, -1, -1)], -1)
        r, c, u = self.linear("wm.gates", self.dense("wm.hid", x)).chunk(3, -1)
        blocks = torch.lerp(blocks, (r.sigmoid() * c).tanh(), (u - 1).sigmoid())
        return blocks.transpose(0, 1).flatten(1)


class Observing(World):
    def __init__(self, weights: Arrays, compile: Compile) -> None:
        super().__init__(weights, ("wm.",), compile)
        self.opt = Adam(self.trained, lr=1e-4)
        self.embed, self.step, self.loss = map(compile, (self._embed, self._step, self._loss))

    def _embed(self, obs: Tensor, act: Tensor) -> Outputs:
        return self.dense("wm.enc", symlog(obs)), self.dense("wm.ia", act)

    def _step(self, h: Tensor, z: Tensor, e: Tensor, a: Tensor, keeps: Tensor) -> Outputs:
        h = self.core(h * keeps, z * keeps, a)
        p = self.latent("wm.post", torch.cat([h, e], -1))
        return h, draw(p), p

    def _loss(self, h: Tensor, z: Tensor, p: Tensor, obs: Tensor, rew: Tensor) -> Tensor:
        q, f = self.latent("wm.prior", h), torch.cat([h, z], -1)
        error = (self.head("wm.dec", f) - symlog(obs)).square().sum(-1).mean()
        kl = (free_kl(p.detach(), q) + 0.1 * free_kl(p, q.detach())).mean()
        return error + value_loss(self.head("wm.rew", f), rew) + kl

    def __call__(self, obs: Tensor, act: Tensor, rew: Tensor, first: Tensor) -> Outputs:
        # With gradients, the first step needs no graph of its own.
        widths = self.groups * self.group_width, self.latents
        h, z = (torch.zeros(obs.shape[1], width, requires_grad=True) for width in widths)
        steps = []
        for inputs in zip(*self.embed(obs, act), (~first)[..., None].float(), strict=True):
            h, z, p = self.step(h, z, *inputs)
            steps.append((h, z, p))
        loss = self.loss(*map(torch.stack, zip(*steps, strict=True)), obs, rew)
        self.descend(self.opt, list(torch.autograd.grad(loss, self.trained)), 1000.0)
        return (loss.detach(),)


class Imagining(World):
    def __init__(self, weights: Arrays, compile: Compile) -> None:
        super().__init__(weights, ("actor.", "critic."), compile)
        self.opt = Adam(self.trained, lr=3e-5)
        critic = {name: value for name, value in self.state.items() if name.startswith("critic.")}
        self.state |= {f"frozen_{name}": value.detach() for name, value in critic.items()}
        self.step, self.loss = map(compile, (self._step, self._loss))

    def _step(self, h: Tensor, z: Tensor) -> Outputs:
        loc, raw_scale = self.head("actor", torch.cat([h, z], -1).detach()).chunk(2, -1)
        action = loc.tanh() + (0.9 * (raw_scale + 2).sigmoid() + 0.1) * torch.randn_like(loc)
        h = self.core(h, z, self.dense("wm.ia", action))
        return h, draw(self.latent("wm.prior", h))

    def value(self, name: str, f: Tensor) -> Tensor:
        mean = self.head(name, f).softmax(-1) @ self.centers
        return mean.sign() * mean.abs().expm1()

    def _loss(self, f: Tensor) -> Tensor:
        reward, value = self.value("wm.rew", f[1:]), self.value("frozen_critic", f[1:])
        returns = [value[-1]]
        for term in reversed((reward + GAMMA * (1 - LAMBDA) * value).unbind()):
            returns.append(term + GAMMA * LAMBDA * returns[-1])
        ret = torch.stack(returns[:0:-1])
        low, high = ret.detach().quantile(torch.tensor([0.05, 0.95]))
        scale = self.state["scale"].lerp_(high - low, 0.01).clamp(min=1)
        return value_loss(self.head("critic", f[:-1].detach()), ret.detach()) - ret.mean() / scale

    def __call__(self, h: Tensor, z: Tensor) -> Outputs:
        states = [(h.detach().requires_grad_(), z.detach().requires_grad_())]
        for _ in range(HORIZON):
            states.append(self.step(*states[-1]))
        loss = self.loss(torch.stack([torch.cat(state, -1) for state in states]))
        self.descend(self.opt, list(torch.autograd.grad(loss, self.trained)), 100.0)
        return (loss.detach(),)


def make_step(weights: Arrays, entry: str, compile: Compile) -> Step:
    return (Imagining if entry == "imagine" else Observing)(weights, compile)
