"""Trains ppo_transformer.ir to recall a cue.

An episode shows one of four cues, then nothing for up to eight steps, and then asks for it. The
right answer earns 1, so a policy without memory gets 0.25.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import polc

MODEL = Path(__file__).resolve().parents[1] / "models" / "ppo_transformer.ir"
CUES, ENVS, STEPS, LONGEST = 4, 32, 20, 10
SIZES = {"OBS": CUES + 1, "ACTIONS": CUES, "H": 16, "HEADS": 2, "LAYERS": 1, "LR": 3e-3}
EPOCHS, GAMMA = 2, 0.9

Rollout = dict[str, NDArray[Any]]


def roll_out(model: polc.Model, rng: np.random.Generator) -> tuple[Rollout, float]:
    """A batch for `update`, and the share of right answers."""
    age, cue, length = np.zeros((3, ENVS), np.int64)
    steps = []
    for _ in range(STEPS):
        is_init = age == 0
        cue = np.where(is_init, rng.integers(CUES, size=ENVS), cue)
        length = np.where(is_init, rng.integers(2, LONGEST + 1, size=ENVS), length)
        is_asked = age == length - 1
        obs = np.column_stack([np.eye(CUES)[cue] * is_init[:, None], is_asked]).astype(np.float32)
        action, logp, value = model.act(obs, is_init)
        steps.append((obs, is_init, action, logp, value, is_asked, is_asked & (action == cue)))
        age = np.where(is_asked, 0, age + 1)
    obs, is_init, action, logp, value, done, reward = (
        np.stack(column, 1) for column in zip(*steps, strict=True)
    )
    returns, later = np.empty_like(value), value[:, -1]
    for t in reversed(range(STEPS)):
        later = returns[:, t] = np.where(done[:, t], reward[:, t], GAMMA * later)
    batch = {"obs": obs, "is_init": is_init, "action": action, "old_logp": logp}
    batch |= {"advantage": returns - value, "value_target": returns}
    return batch, reward.sum() / done.sum()


def train(seed: int, rollouts: int) -> float:
    """The share of right answers in five more rollouts."""
    defines = SIZES | {"ENVS": ENVS, "B": ENVS, "T": STEPS}
    model, rng = polc.compile(MODEL, defines=defines, seed=seed), np.random.default_rng(seed)
    for _ in range(rollouts):
        batch, _ = roll_out(model, rng)
        for _ in range(EPOCHS):
            model.update(**batch)
    return float(np.mean([roll_out(model, rng)[1] for _ in range(5)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rollouts", type=int, default=100)
    arguments = parser.parse_args()
    for each in range(1, arguments.seeds + 1):
        print(f"seed {each}: {train(each, arguments.rollouts):.3f} right")
