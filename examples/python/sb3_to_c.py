"""Trains a Stable-Baselines3 policy, imports it, and serves it from a C program with no Python.

python sb3_to_c.py FOLDER [--steps N]
"""

import argparse
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy

import polc


class Greedy(torch.nn.Module):
    """What `predict(obs, deterministic=True)` computes."""

    def __init__(self, policy: ActorCriticPolicy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, obs: torch.Tensor) -> dict[str, torch.Tensor]:
        action, _, _ = self.policy(obs, deterministic=True)
        return {"action": action}


def export(agent: PPO, folder: Path) -> Path:
    """Writes policy.so, policy.h and policy.safetensors, and builds the server beside them."""
    module = Greedy(agent.policy).eval()
    model = polc.from_torch(module, torch.zeros(1, 4), output=folder / "policy.so")
    model.save(folder / "policy.safetensors")
    server, source = folder / "serve_policy", Path(__file__).with_name("serve_policy.c")
    includes = ["-I", str(folder), "-I", polc.get_include()]
    link = ["-L", str(folder), "-l:policy.so", "-Wl,-rpath,$ORIGIN"]
    subprocess.run(["cc", "-O2", str(source), *includes, *link, "-o", str(server)], check=True)
    return server


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="where the artifact and the server go")
    parser.add_argument("--steps", type=int, default=20_000, help="of training")
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    agent = PPO("MlpPolicy", "CartPole-v1", n_steps=512, seed=1, device="cpu").learn(options.steps)
    command = [export(agent, folder), folder / "policy.safetensors"]
    env, steps, agreements = gym.make("CartPole-v1"), 1000, 0
    obs, _ = env.reset(seed=1)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as server:
        assert server.stdin and server.stdout
        for _ in range(steps):
            print(*obs.tolist(), file=server.stdin, flush=True)
            action = int(server.stdout.readline())
            agreements += action == int(agent.predict(obs, deterministic=True)[0])
            obs, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                obs, _ = env.reset()
    print(f"the C program chose Stable-Baselines3's action in {agreements} of {steps} steps")
    return 0 if agreements == steps else 1


if __name__ == "__main__":
    sys.exit(main())
