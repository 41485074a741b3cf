"""Soft actor-critic on a Gymnasium task: one training loop, run with polc and then with PyTorch.

python sac_gymnasium.py [--env Pendulum-v1] [--agents polc]
"""

import argparse
import copy
import csv
import math
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

import polc

Array = NDArray[Any]

SOURCE = """
const OBS = 3
const ACT = 1
const H = 256
const B = 256
const LR = 1e-3

module actor = mlp(OBS, [H, H], 2 * ACT)
module q = ensemble(2, mlp(OBS + ACT, [H, H], 1))
module q_target = copy(q)
param log_alpha: f32[] = 0.0

optimizer q_opt = adam(q, lr=LR)
optimizer actor_opt = adam([actor, log_alpha], lr=LR)

fn policy(obs) {
  loc, log_std = chunk(actor(obs), 2, dim=-1)
  return tanh_normal(loc, exp(clamp(log_std, -5.0, 2.0)))
}

fn values(critics, obs, action) {
  return squeeze(critics(cat([obs, action], dim=-1)), -1)
}

entry act(obs: f32[1, OBS], explore: bool[]) {
  dist = policy(obs)
  draw, _ = sample(dist)
  action = where(explore, draw, mode(dist))[0]
  return action
}

entry update(obs: f32[B, OBS], action: f32[B, ACT], reward: f32[B],
             next_obs: f32[B, OBS], terminated: bool[B]) {
  alpha = detach(exp(log_alpha))
  next_action, next_logp = sample(policy(next_obs))
  next_value = amin(values(q_target, next_obs, next_action), dim=0) - alpha * next_logp
  target = td0(reward, next_value, terminated, gamma=0.99)
  minimize(sum(mean((values(q, obs, action) - target) ** 2, dim=1)), q_opt)

  new_action, logp = rsample(policy(obs))
  actor_loss = mean(alpha * logp - amin(values(q, obs, new_action), dim=0))
  minimize(actor_loss - log_alpha * mean(detach(logp) - ACT), actor_opt)
  soft_update(q_target, q, tau=0.005)
}
"""


class PolcAgent:
    def __init__(self, n_obs: int, n_act: int, options: argparse.Namespace) -> None:
        sizes = {"OBS": n_obs, "ACT": n_act, "H": options.hidden, "B": options.batch}
        self.model = polc.compile(
            source=SOURCE,
            defines=sizes | {"LR": options.lr},
            seed=options.seed,
            threads=options.threads,
        )

    def act(self, obs: Array, explore: bool) -> Any:
        return self.model.act(obs, explore).action

    def update(self, *batch: Array) -> None:
        self.model.update(*batch)


class TorchAgent:
    """The same networks and the same update, in eager PyTorch."""

    def __init__(self, n_obs: int, n_act: int, options: argparse.Namespace) -> None:
        import torch
        from torch import nn

        def mlp(n_in: int, n_out: int) -> nn.Module:
            width = options.hidden
            layers = nn.Linear(n_in, width), nn.Linear(width, width), nn.Linear(width, n_out)
            return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])

        torch.manual_seed(options.seed)
        torch.set_num_threads(options.threads)
        torch.set_flush_denormal(True)
        self.torch = torch
        self.actor = mlp(n_obs, 2 * n_act)
        self.q = nn.ModuleList([mlp(n_obs + n_act, 1), mlp(n_obs + n_act, 1)])
        self.q_target = copy.deepcopy(self.q)
        self.log_alpha = torch.zeros((), requires_grad=True)
        self.actor_params = [*self.actor.parameters(), self.log_alpha]
        self.q_opt = torch.optim.Adam(self.q.parameters(), lr=options.lr, fused=True)
        self.actor_opt = torch.optim.Adam(self.actor_params, lr=options.lr, fused=True)

    def sample(self, obs: Any) -> tuple[Any, Any]:
        loc, log_std = self.actor(obs).chunk(2, -1)
        log_std, noise = log_std.clamp(-5, 2), self.torch.randn_like(loc)
        raw = loc + log_std.exp() * noise
        log_jacobian = 2 * (math.log(2) - raw - self.torch.nn.functional.softplus(-2 * raw))
        logp = -0.5 * (noise**2 + math.log(2 * math.pi)) - log_std - log_jacobian
        return raw.tanh(), logp.sum(-1)

    def values(self, critics: Any, obs: Any, action: Any) -> Any:
        joint = self.torch.cat([obs, action], -1)
        return self.torch.stack([critic(joint).squeeze(-1) for critic in critics])

    def act(self, obs: Array, explore: bool) -> Any:
        with self.torch.inference_mode():
            loc, log_std = self.actor(self.torch.from_numpy(obs).float()).chunk(2)
            if explore:
                loc = loc + log_std.clamp(-5, 2).exp() * self.torch.randn_like(loc)
            return loc.tanh().numpy()

    def update(self, *batch: Array) -> None:
        obs, action, reward, next_obs, terminated = map(self.torch.from_numpy, batch)
        with self.torch.no_grad():
            alpha = self.log_alpha.exp()
            next_action, next_logp = self.sample(next_obs)
            next_q = self.values(self.q_target, next_obs, next_action).amin(0)
            target = reward + 0.99 * (next_q - alpha * next_logp) * ~terminated
        self.q_opt.zero_grad()
        (self.values(self.q, obs, action) - target).square().mean(1).sum().backward()
        self.q_opt.step()

        new_action, logp = self.sample(obs)
        actor_loss = (alpha * logp - self.values(self.q, obs, new_action).amin(0)).mean()
        alpha_loss = -self.log_alpha * (logp.detach() - action.shape[1]).mean()
        self.actor_opt.zero_grad()
        (actor_loss + alpha_loss).backward(inputs=self.actor_params)
        self.actor_opt.step()
        with self.torch.no_grad():
            self.torch._foreach_lerp_([*self.q_target.parameters()], [*self.q.parameters()], 0.005)


AGENTS: dict[str, type[PolcAgent | TorchAgent]] = {"polc": PolcAgent, "torch": TorchAgent}


def make_env(name: str) -> gym.Env[Array, Array]:
    """With actions in [-1, 1]."""
    return gym.wrappers.RescaleAction(gym.make(name), np.float32(-1), np.float32(1))


def evaluate(agent: PolcAgent | TorchAgent, name: str, episodes: int) -> float:
    env, total = make_env(name), 0.0
    for episode in range(episodes):
        obs, _ = env.reset(seed=episode)
        terminated = truncated = False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(agent.act(obs, False))
            total += float(reward)
    return total / episodes


def train(kind: str, options: argparse.Namespace) -> Iterator[tuple[int, float, float]]:
    """Gives the step, the return and the seconds of training, at each evaluation."""
    env, rng = make_env(options.env), np.random.default_rng(options.seed)
    obs, _ = env.reset(seed=options.seed)
    n_obs, n_act = len(obs), math.prod(env.action_space.shape or ())
    agent = AGENTS[kind](n_obs, n_act, options)
    shapes: list[tuple[int, ...]] = [(n_obs,), (n_act,), (), (n_obs,)]
    replay: list[Array] = [np.zeros((options.steps, *shape), np.float32) for shape in shapes]
    replay.append(np.zeros(options.steps, bool))

    seconds = 0.0
    for step in range(1, options.steps + 1):
        start = time.perf_counter()
        is_learning = step > options.warmup
        action = agent.act(obs, True) if is_learning else rng.uniform(-1, 1, n_act).astype("f")
        next_obs, reward, terminated, truncated, _ = env.step(action)
        for column, value in zip(replay, (obs, action, reward, next_obs, terminated), strict=True):
            column[step - 1] = value
        obs = env.reset()[0] if terminated or truncated else next_obs
        if is_learning:
            rows = rng.integers(step, size=options.batch)
            agent.update(*(column[rows] for column in replay))
        seconds += time.perf_counter() - start
        if step % options.every == 0 or step == options.steps:
            yield step, evaluate(agent, options.env, options.episodes), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--env", default="Pendulum-v1")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--warmup", type=int, default=1000, help="steps with random actions")
    parser.add_argument("--every", type=int, default=1000, help="steps between evaluations")
    parser.add_argument("--episodes", type=int, default=10, help="in an evaluation")
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--csv", help="write the learning curves here")
    options = parser.parse_args()

    log = []
    for kind in options.agents:
        for step, score, seconds in train(kind, options):
            print(f"{kind:6} step {step:7}  return {score:9.1f}  {seconds:7.1f} s", flush=True)
            log.append((kind, step, round(score, 1), round(seconds, 5)))
    totals = {kind: seconds for kind, _, _, seconds in log}
    if len(totals) == len(AGENTS):
        print(f"polc trained {totals['torch'] / totals['polc']:.1f} times as fast as PyTorch")
    if options.csv:
        with open(options.csv, "w", newline="") as file:
            csv.writer(file).writerows([("agent", "step", "return", "seconds"), *log])


if __name__ == "__main__":
    main()
