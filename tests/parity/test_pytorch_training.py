"""Trains the example models beside the same steps in PyTorch, from the same weights and noise."""

import copy

import numpy as np
import pytest
import torch
import torch_networks as networks
from torch import nn
from torch.distributions import Normal, TanhTransform

import harness
import parity
from parity import ACT, OBS, B, H, assert_close

STEPS = 5
BETA1 = 0.9


def stacked(modules):
    """The params of an ensemble's members, by the name that they share."""
    members = [dict(module.named_parameters()) for module in modules]
    return {name: [member[name] for member in members] for name in members[0]}


class Learner:
    """`state` maps polc's names to a param or a list of them, and `optimizers` to those names."""

    def add(self, prefix, params):
        self.state |= {f"{prefix}.{name}": param for name, param in dict(params).items()}

    def read(self, name, get=lambda param: param):
        held = self.state[name]
        value = torch.stack([get(x) for x in held]) if isinstance(held, list) else get(held)
        return value.detach().numpy().copy()

    def weights(self):
        return {name: self.read(name) for name in self.state}

    def gradients(self):
        return {
            f"{optimizer}.{name}": self.read(name, lambda param: param.grad)
            for optimizer, owners in self.optimizers.items()
            for name in self.state
            if name.split(".")[0] in owners
        }


def minimize(loss, optimizer, max_grad_norm=float("inf")):
    params = optimizer.param_groups[0]["params"]
    optimizer.zero_grad()
    loss.backward(inputs=params)
    norm = nn.utils.clip_grad_norm_(params, max_grad_norm)
    optimizer.step()
    return norm


class Sac(Learner):
    """Of sac.ir, and of masac.ir if `agents` is a dimension."""

    def __init__(self, hidden, activation, log_alpha, agents=()):
        self.agents = agents
        team = int(np.prod(agents))
        self.actor = networks.mlp(OBS, hidden, 2 * ACT, activation)
        critics = (networks.mlp(team * (OBS + ACT), hidden, 1, activation) for _ in range(2))
        self.q = nn.ModuleList(critics)
        self.q_target = copy.deepcopy(self.q)
        self.log_alpha = nn.Parameter(torch.tensor(log_alpha))
        self.target_entropy = -team * ACT
        self.q_opt = torch.optim.Adam(self.q.parameters(), lr=3e-4)
        self.actor_opt = torch.optim.Adam(self.actor.parameters(), lr=3e-4)
        self.alpha_opt = torch.optim.Adam([self.log_alpha], lr=3e-4)

        self.state = {"log_alpha": self.log_alpha}
        self.add("actor", self.actor.named_parameters())
        self.add("q", stacked(self.q))
        self.add("q_target", stacked(self.q_target))
        self.optimizers = {"q_opt": ["q"], "actor_opt": ["actor"], "alpha_opt": ["log_alpha"]}

    def batch(self):
        obs, next_obs = torch.randn(2, B, *self.agents, OBS)
        action, next_noise, noise = torch.randn(3, B, *self.agents, ACT)
        batch = parity.continuous_transitions() | {"obs": obs, "next_obs": next_obs}
        return batch | {"action": action.tanh(), "next_noise": next_noise, "noise": noise}

    def draw(self, obs, noise):
        loc, log_std = self.actor(obs).chunk(2, -1)
        normal = Normal(loc, log_std.clamp(-5, 2).exp())
        raw = loc + normal.scale * noise
        logp = normal.log_prob(raw) - TanhTransform().log_abs_det_jacobian(raw, raw.tanh())
        return raw.tanh(), logp.flatten(1).sum(1)

    def values(self, critics, obs, action):
        x = torch.cat([obs, action], -1).flatten(1)
        return torch.stack([critic(x).squeeze(-1) for critic in critics])

    def update(self, obs, action, reward, next_obs, terminated, next_noise, noise):
        with torch.no_grad():
            alpha = self.log_alpha.exp()
            next_action, next_logp = self.draw(next_obs, next_noise)
            next_value = self.values(self.q_target, next_obs, next_action).amin(0)
            target = reward + 0.99 * ~terminated * (next_value - alpha * next_logp)
        error = self.values(self.q, obs, action) - target
        q_loss = error.square().mean(1).sum()
        minimize(q_loss, self.q_opt)

        new_action, logp = self.draw(obs, noise)
        actor_loss = (alpha * logp - self.values(self.q, obs, new_action).amin(0)).mean()
        minimize(actor_loss, self.actor_opt)
        minimize(-self.log_alpha * (logp.detach() + self.target_entropy).mean(), self.alpha_opt)
        for slow, fast in zip(self.q_target.parameters(), self.q.parameters(), strict=True):
            slow.data.lerp_(fast.data, 0.005)
        td_error = error.abs().amax(0)
        return {"q_loss": q_loss, "actor_loss": actor_loss, "alpha": alpha, "td_error": td_error}


class Ppo(Learner):
    def __init__(self):
        self.actor = networks.mlp(OBS, [H, H], ACT, nn.Tanh)
        self.critic = networks.mlp(OBS, [H, H], 1, nn.Tanh)
        self.log_std = nn.Parameter(torch.zeros(ACT))
        self.state = {"log_std": self.log_std}
        self.add("actor", self.actor.named_parameters())
        self.add("critic", self.critic.named_parameters())
        self.opt = torch.optim.Adam(self.state.values(), lr=3e-4, eps=1e-5)
        self.optimizers = {"opt": ["actor", "critic", "log_std"]}

    def policy(self, obs):
        return Normal(self.actor(obs), self.log_std.exp())

    def batch(self):
        obs, action = torch.randn(B, OBS), torch.randn(B, ACT)
        drift, advantage, value_target = torch.randn(3, B)
        old_logp = self.policy(obs).log_prob(action).sum(-1).detach() + 0.3 * drift
        targets = {"advantage": advantage, "value_target": value_target}
        return {"obs": obs, "action": action, "old_logp": old_logp, **targets}

    def update(self, obs, action, old_logp, advantage, value_target):
        dist = self.policy(obs)
        advantage = (advantage - advantage.mean()) / advantage.std()
        ratio = (dist.log_prob(action).sum(-1) - old_logp).exp()
        policy_loss = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        value_loss = nn.functional.mse_loss(self.critic(obs).squeeze(-1), value_target)
        loss = policy_loss + 0.5 * value_loss - 0.01 * dist.entropy().sum(-1).mean()
        grad_norm = minimize(loss, self.opt, max_grad_norm=0.5)
        return {"policy_loss": policy_loss, "value_loss": value_loss, "grad_norm": grad_norm}


def train_side_by_side(model, learner, device):
    state = start = learner.weights()
    for step in range(STEPS):
        batch = learner.batch()
        result = model.run("update", parity.arrays(batch), device=device, state=state)
        outputs = learner.update(**batch)
        for name, value in result.outputs.items():
            assert_close(f"{name} at step {step}", value, outputs[name])
        for name, expected in learner.gradients().items():
            before, after = state.get(f"{name}.exp_avg", 0), result.state[f"{name}.exp_avg"]
            gradient = (after - BETA1 * before) / (1 - BETA1)
            assert_close(f"the gradient in {name} at step {step}", gradient, expected)
        state = result.state

    for name, final in learner.weights().items():
        assert_close(name, state[name], final)
        # The distance moved is a sharper test. A target network's is lost in float32's rounding.
        if not name.startswith("q_target"):
            moved = state[name] - start[name]
            assert_close(f"the change in {name}", moved, final - start[name], tolerance=1e-2)


def with_noise_inputs(name, action_type):
    """The example as it is written, except that the caller gives its two draws."""
    source = (harness.MODELS / name).read_text()
    draws = f"next_noise: {action_type}, noise: {action_type}"
    for old, new in {
        "terminated: bool[B]": f"terminated: bool[B], {draws}",
        "sample(policy(next_obs))": "sample(policy(next_obs), noise=next_noise)",
        "rsample(policy(obs))": "rsample(policy(obs), noise=noise)",
    }.items():
        assert source.count(old) == 1
        source = source.replace(old, new)
    return source


def test_sac(build, device):
    sizes = {"OBS": OBS, "ACT": ACT, "H": H, "B": B}
    model = build(with_noise_inputs("sac.ir", "f32[B, ACT]"), sizes)
    train_side_by_side(model, Sac([H, H], nn.ReLU, 0.0), device)


@pytest.mark.parametrize("device", parity.DEVICES)
def test_multi_agent_sac(build, device):
    model = build(
        with_noise_inputs("masac.ir", "f32[B, AGENTS, ACT]"), {"OBS": OBS, "ACT": ACT, "B": B}
    )
    train_side_by_side(model, Sac([400, 300], nn.LeakyReLU, -2.3, agents=(3,)), device)


def test_ppo(build, device):
    model = build(harness.MODELS / "ppo.ir", {"OBS": OBS, "ACT": ACT, "H": H, "B": B})
    train_side_by_side(model, Ppo(), device)
