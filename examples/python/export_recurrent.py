"""Trains a recurrent policy, exports it as C and as ONNX, and plays the same episodes with each.

python export_recurrent.py FOLDER [--updates N] [--episodes N]
"""

import argparse
import ctypes
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import onnxruntime

import polc

HIDDEN = 16
Policy = Callable[[Any, Any], Sequence[Any]]  # From positions and h, to an action and the next h.


def c_policy(source: Path) -> Policy:
    library = source.with_suffix(".so")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-lm", "-o", library], check=True)
    policy_act = ctypes.CDLL(str(library)).policy_act

    def act(positions: Any, h: Any) -> Sequence[Any]:
        action = np.zeros(1, np.int64)
        policy_act(positions.ctypes, h.ctypes, action.ctypes, h.ctypes)
        return action, h

    return act


def onnx_policy(path: Path) -> Policy:
    session = onnxruntime.InferenceSession(path)
    return lambda positions, h: session.run(["action", "next_h"], {"positions": positions, "h": h})


def play(policy: Policy, seed: int) -> float:
    env, h = gym.make("CartPole-v1"), np.zeros((1, 1, HIDDEN), np.float32)
    obs, _ = env.reset(seed=seed)
    total, is_over = 0.0, False
    while not is_over:
        action, h = policy(obs[None, ::2].copy(), h)
        obs, reward, terminated, truncated, _ = env.step(action[0])
        total, is_over = total + float(reward), terminated or truncated
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="where policy.c, policy.h and policy.onnx go")
    parser.add_argument("--updates", type=int, default=3000)
    parser.add_argument("--episodes", type=int, default=5)
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    source = Path(__file__).with_name("blind_cartpole.ir")
    model = polc.compile(source, defines={"HIDDEN": HIDDEN}, threads=1)
    for _ in range(options.updates):
        model.train()
    model.export("act", folder / "policy.c")
    model.export("act", folder / "policy.onnx")

    policies: dict[str, Policy] = {
        "polc": model.act,
        "C": c_policy(folder / "policy.c"),
        "ONNX": onnx_policy(folder / "policy.onnx"),
    }
    returns = set()
    for name, policy in policies.items():
        mean = sum(play(policy, seed) for seed in range(options.episodes)) / options.episodes
        print(f"{name}: a mean return of {mean:.1f}")
        returns.add(mean)
    return 0 if len(returns) == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
