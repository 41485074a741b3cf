"""The benchmark's entries in PyTorch, written for speed on any device.

A step takes tensors and returns a tuple of them. It updates its state in place and never reads a
value on the host, so it is one graph for torch.compile and can be captured in a CUDA graph.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bench.workloads import Arrays, Workload

Outputs = tuple[Tensor, ...]
Step = Callable[..., Outputs]
Activation = Callable[[Tensor], Tensor]
Compile = Callable[[Any], Any]

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
GAMMA = 0.99
TAU = 0.005
BETA1, BETA2 = 0.9, 0.999


class Adam:
    """torch.optim.AdamW(fused=True, capturable=True), without its Python overhead."""

    def __init__(
        self, params: list[Tensor], lr: Any, eps: float = 1e-8, weight_decay: float = 0.0
    ) -> None:
        self.params, self.lr, self.eps, self.weight_decay = params, lr, eps, weight_decay
        self.exp_avg = [torch.zeros_like(param) for param in params]
        self.exp_avg_sq = [torch.zeros_like(param) for param in params]
        self.step = torch.zeros((), device=params[0].device)

    def minimize(self, loss: Tensor) -> None:
        self._apply(list(torch.autograd.grad(loss, self.params)))

    def minimize_clipped(self, loss: Tensor, max_norm: float) -> Tensor:
        return self.descend_clipped(list(torch.autograd.grad(loss, self.params)), max_norm)

    def descend_clipped(self, grads: list[Tensor], max_norm: float) -> Tensor:
        if torch.compiler.is_compiling():  # The compiler fuses these, but calls out for a norm.
            norm = torch.stack([grad.square().sum() for grad in grads]).sum().sqrt()
        else:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads)))
        scale = (max_norm / (norm + 1e-6)).clamp(max=1.0)
        self._apply(list(torch._foreach_mul(grads, scale)))
        return norm

    @torch.no_grad()
    def _apply(self, grads: list[Tensor]) -> None:
        self.step += 1
        if torch.compiler.is_compiling():
            self._apply_decomposed(grads)
            return
        # The fused kernel walks memory, so a gradient must be laid out as its param is.
        grads = [grad.contiguous() for grad in grads]
        torch._fused_adamw_(
            self.params,
            grads,
            self.exp_avg,
            self.exp_avg_sq,
            [],
            [self.step] * len(grads),
            lr=self.lr,
            beta1=BETA1,
            beta2=BETA2,
            weight_decay=self.weight_decay,
            eps=self.eps,
            amsgrad=False,
            maximize=False,
        )

    def _apply_decomposed(self, grads: list[Tensor]) -> None:
        """The same step in operations that the compiler can fuse with their neighbours."""
        step_size = self.lr / (1 - BETA1**self.step)
        correction = (1 - BETA2**self.step).rsqrt()
        torch._foreach_lerp_(self.exp_avg, grads, 1 - BETA1)
        torch._foreach_lerp_(self.exp_avg_sq, torch._foreach_mul(grads, grads), 1 - BETA2)
        deviation = torch._foreach_mul(torch._foreach_sqrt(self.exp_avg_sq), correction)
        direction = torch._foreach_div(self.exp_avg, torch._foreach_add(deviation, self.eps))
        if self.weight_decay:
            torch._foreach_mul_(self.params, 1 - self.lr * self.weight_decay)
        torch._foreach_sub_(self.params, torch._foreach_mul(direction, step_size))


class Agent:
    """Weights under polc's names, and the layers that the models share."""

    def __init__(self, weights: Arrays, device: str) -> None:
        self.state = {
            name: torch.tensor(value, device=device, requires_grad=not name.startswith("q_target"))
            for name, value in weights.items()
        }

    def params(self, prefix: str = "") -> list[Tensor]:
        return [value for name, value in self.state.items() if name.startswith(prefix)]

    def linear(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.state[f"{name}.weight"], self.state[f"{name}.bias"]
        if weight.ndim == 2:
            return functional.linear(x, weight, bias)
        return torch.baddbmm(bias[:, None], x.expand(len(weight), -1, -1), weight.mT)

    def mlp(self, name: str, x: Tensor, activation: Activation) -> Tensor:
        x = activation(self.linear(f"{name}.0", x))
        x = activation(self.linear(f"{name}.2", x))
        return self.linear(f"{name}.4", x)


@torch.no_grad()
def soft_update(target: list[Tensor], source: list[Tensor]) -> None:
    torch._foreach_lerp_(target, source, TAU)


def clip_loss(logp: Tensor, old_logp: Tensor, advantage: Tensor) -> Tensor:
    advantage = (advantage - advantage.mean()) / advantage.std().clamp(min=1e-6)
    ratio = (logp - old_logp).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()


def pick(values: Tensor, index: Tensor) -> Tensor:
    return values.gather(-1, index[..., None]).squeeze(-1)


def categorical_entropy(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs).sum(-1).mean()


class Dqn(Agent):
    def __init__(self, weights: Arrays, device: str) -> None:
        super().__init__(weights, device)
        self.opt = Adam(self.params("q."), lr=2.5e-4)
        self.targets = self.params("q_target.")

    def update(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminated: Tensor
    ) -> Outputs:
        next_value = self.mlp("q_target", next_obs, torch.relu).amax(-1)
        target = reward + GAMMA * next_value * ~terminated
        loss = functional.mse_loss(pick(self.mlp("q", obs, torch.relu), action), target)
        self.opt.minimize(loss)
        soft_update(self.targets, self.opt.params)
        return (loss.detach(),)


class Sac(Agent):
    def __init__(self, weights: Arrays, device: str) -> None:
        super().__init__(weights, device)
        self.q_opt = Adam(self.params("q."), lr=3e-4)
        self.actor_opt = Adam(self.params("actor."), lr=3e-4)
        self.alpha_opt = Adam(self.params("log_alpha"), lr=3e-4)
        self.targets = self.params("q_target.")

    def activation(self, x: Tensor) -> Tensor:
        return torch.relu(x)

    def report(self, alpha: Tensor, error: Tensor) -> Tensor:
        return alpha

    def draw(self, obs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        loc, log_std = self.mlp("actor", obs, self.activation).chunk(2, -1)
        log_std = log_std.clamp(-5.0, 2.0)
        noise = torch.randn_like(loc)
        return loc + log_std.exp() * noise, noise, log_std

    def sample(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        raw, noise, log_std = self.draw(obs)
        log_jacobian = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        logp = -0.5 * noise.square() - log_std - HALF_LOG_2PI - log_jacobian
        return raw.tanh(), logp.flatten(1).sum(1)

    def values(self, critics: str, obs: Tensor, action: Tensor) -> Tensor:
        joint = torch.cat([obs, action], -1).flatten(1)
        return self.mlp(critics, joint, self.activation).squeeze(-1)

    @torch.no_grad()
    def act(self, obs: Tensor) -> Outputs:
        return (self.draw(obs)[0].tanh(),)

    def update(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminated: Tensor
    ) -> Outputs:
        log_alpha = self.state["log_alpha"]
        with torch.no_grad():
            alpha = log_alpha.exp()
            next_action, next_logp = self.sample(next_obs)
            next_value = self.values("q_target", next_obs, next_action).amin(0) - alpha * next_logp
            target = reward + GAMMA * next_value * ~terminated
        error = self.values("q", obs, action) - target
        q_loss = error.square().mean(1).sum()
        self.q_opt.minimize(q_loss)

        new_action, logp = self.sample(obs)
        actor_loss = (alpha * logp - self.values("q", obs, new_action).amin(0)).mean()
        self.actor_opt.minimize(actor_loss)

        self.alpha_opt.minimize(-log_alpha * (logp.detach() - action.shape[1:].numel()).mean())
        soft_update(self.targets, self.q_opt.params)
        return q_loss.detach(), actor_loss.detach(), self.report(alpha, error.detach())


class Masac(Sac):
    def activation(self, x: Tensor) -> Tensor:
        return functional.leaky_relu(x)

    def report(self, alpha: Tensor, error: Tensor) -> Tensor:
        return error.abs().amax(0)


class ActorCritic(Agent):
    lr, eps = 3e-4, 1e-5

    def __init__(self, weights: Arrays, device: str) -> None:
        super().__init__(weights, device)
        self.opt = Adam(self.params(), lr=self.lr, eps=self.eps)

    def minimize(self, policy_loss: Tensor, value_loss: Tensor, entropy: Tensor) -> Outputs:
        grad_norm = self.opt.minimize_clipped(policy_loss + 0.5 * value_loss - 0.01 * entropy, 0.5)
        return policy_loss.detach(), value_loss.detach(), grad_norm


class Ppo(ActorCritic):
    def advantages(
        self, reward: Tensor, value: Tensor, next_value: Tensor, terminated: Tensor, done: Tensor
    ) -> Outputs:
        deltas = (reward + GAMMA * next_value * ~terminated - value).unbind()
        decays = (GAMMA * 0.95 * ~done).unbind()
        rows = [deltas[-1]]
        for delta, decay in zip(deltas[-2::-1], decays[-2::-1], strict=True):
            rows.append(torch.addcmul(delta, decay, rows[-1]))
        advantage = torch.stack(rows[::-1])
        return advantage, advantage + value

    def update(
        self, obs: Tensor, action: Tensor, old_logp: Tensor, advantage: Tensor, value_target: Tensor
    ) -> Outputs:
        log_std = self.state["log_std"]
        z = (action - self.mlp("actor", obs, torch.tanh)) / log_std.exp()
        logp = (-0.5 * z.square() - log_std - HALF_LOG_2PI).sum(-1)
        value = self.mlp("critic", obs, torch.tanh).squeeze(-1)
        return self.minimize(
            clip_loss(logp, old_logp, advantage),
            functional.mse_loss(value, value_target),
            (log_std + 0.5 + HALF_LOG_2PI).sum(),
        )


class PpoLstm(ActorCritic):
    """nn.LSTM cannot reset inside a sequence, so this loops, with the input matmul hoisted."""

    lr = 2.5e-4

    def input_gates(self, obs: Tensor) -> Tensor:
        bias = self.state["agent.core.bias_ih_l0"] + self.state["agent.core.bias_hh_l0"]
        x = self.linear("agent.encoder", obs).tanh()
        return functional.linear(x, self.state["agent.core.weight_ih_l0"], bias)

    def cell(self, gates: Tensor, h: Tensor, c: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
        gates = torch.addmm(gates, h * keep, self.state["agent.core.weight_hh_l0"].T)
        i, f, g, o = gates.chunk(4, -1)
        c = f.sigmoid() * (c * keep) + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def recur(self, obs: Tensor, h: Tensor, c: Tensor, is_init: Tensor) -> Tensor:
        h, c, ys = h[:, 0], c[:, 0], []
        keeps = (~is_init).float().T[..., None].unbind()
        for gates, keep in zip(self.input_gates(obs.transpose(0, 1)).unbind(), keeps, strict=True):
            h, c = self.cell(gates, h, c, keep)
            ys.append(h)
        return torch.stack(ys, 1)

    def heads(self, y: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = self.linear("agent.logits", y).log_softmax(-1)
        return log_probs, self.linear("agent.value", y).squeeze(-1)

    @torch.no_grad()
    def act(self, obs: Tensor, h: Tensor, c: Tensor, is_init: Tensor) -> Outputs:
        h, c = self.cell(self.input_gates(obs), h[:, 0], c[:, 0], (~is_init).float()[:, None])
        log_probs, value = self.heads(h)
        action = (log_probs - (-torch.rand_like(log_probs).log()).log()).argmax(-1)
        return action, pick(log_probs, action), value, h[:, None], c[:, None]

    def update(
        self,
        obs: Tensor,
        h: Tensor,
        c: Tensor,
        is_init: Tensor,
        action: Tensor,
        old_logp: Tensor,
        advantage: Tensor,
        value_target: Tensor,
    ) -> Outputs:
        log_probs, value = self.heads(self.recur(obs, h, c, is_init))
        return self.minimize(
            clip_loss(pick(log_probs, action), old_logp, advantage),
            functional.mse_loss(value, value_target),
            categorical_entropy(log_probs),
        )


class Atari(ActorCritic):
    lr, eps = 1e-4, 1e-8

    def update(self, obs: Tensor, action: Tensor, value_target: Tensor) -> Outputs:
        x = obs / 255.0
        for name, stride in (("conv1", 4), ("conv2", 2), ("conv3", 1)):
            weight, bias = self.state[f"{name}.weight"], self.state[f"{name}.bias"]
            x = functional.conv2d(x, weight, bias, stride).relu_()
        features = self.linear("hidden", x.flatten(1)).relu_()
        log_probs = self.linear("logits", features).log_softmax(-1)
        error = value_target - self.linear("value", features).squeeze(-1)
        return self.minimize(
            -(pick(log_probs, action) * error.detach()).mean(),
            error.square().mean(),
            categorical_entropy(log_probs),
        )


class WideCell(Agent):
    def __init__(self, weights: Arrays, device: str) -> None:
        super().__init__(weights, device)
        self.optimizer = Adam(self.params(), lr=1e-4)

    def update(self, x: Tensor) -> Outputs:
        encoded = self.mlp("enc", x, torch.relu)
        h, states = torch.zeros_like(encoded[0]), []
        for each in encoded.unbind():
            r, z, n = self.linear("cell", torch.cat([h, each], -1)).chunk(3, -1)
            h = torch.lerp(h, (r.sigmoid() * n).tanh(), z.sigmoid())
            states.append(h)
        loss = torch.stack(states).square().mean()
        self.optimizer.minimize(loss)
        return (loss.detach(),)


AGENTS: dict[str, type[Agent]] = {
    "atari": Atari,
    "dqn": Dqn,
    "masac": Masac,
    "ppo": Ppo,
    "ppo_lstm": PpoLstm,
    "sac": Sac,
    "wide_cell": WideCell,
}


def make_agent(workload: Workload, device: str = "cpu") -> Agent:
    return AGENTS[workload.model](workload.weights(), device)


def make_step(workload: Workload, device: str = "cpu") -> Step:
    """The workload's entry on a fresh agent."""
    step: Step = getattr(make_agent(workload, device), workload.entry)
    return step


def make_batches(workload: Workload, device: str = "cpu") -> list[tuple[Tensor, ...]]:
    return [
        tuple(torch.tensor(value, device=device) for value in batch.values())
        for batch in workload.batches()
    ]


def compile_step(step: Step, **settings: Any) -> Step:
    """The whole step, backward passes included, as one graph. `settings` go to torch.compile."""
    torch._dynamo.config.trace_autograd_ops = True
    return torch.compile(step, fullgraph=True, dynamic=False, **settings)
