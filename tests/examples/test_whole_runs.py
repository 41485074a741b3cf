"""The whole runs of examples/runs, and their scripts, at small sizes."""

import re
import sys

import numpy as np
import pytest

import harness

RUNS = harness.ROOT / "examples" / "runs"
SMALL_PPO = {"STEPS": 32, "T": 4, "EPOCHS": 1, "MINIBATCHES": 2, "H": 8, "EPISODES": 2}
SMALL = {
    "ppo_cartpole": ("ppo.ir", SMALL_PPO | {"ENV": "lambda: cartpole(6)"}),
    "ppo_acrobot": ("ppo.ir", SMALL_PPO | {"ENV": "lambda: acrobot(6)"}),
    "sac_pendulum": (
        "sac.ir",
        {"STEPS": 4, "T": 2, "WARM_UP": 2, "B": 4, "H": 8, "EPISODES": 2}
        | {"ENV": "lambda: pendulum(3)"},
    ),
    "pqn_breakout": (
        "pqn.ir",
        {"STEPS": 16, "ENVS": 2, "T": 4, "EPOCHS": 1, "MINIBATCHES": 2, "CHANNELS": 4, "H": 8}
        | {"EPISODES": 2, "ENV": "lambda: breakout(6)"},
    ),
}


def script(name, *arguments):
    paths = {"PYTHONPATH": str(harness.BUILD / "python")}
    command = sys.executable, RUNS / name, "--threads", 1, *arguments
    return harness.execute(*command, env=paths).stdout


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("POLC_CACHE", str(tmp_path))


@pytest.mark.parametrize("run", SMALL)
def test_a_run_passes_check(build, run, compiled_device):
    source, defines = SMALL[run]
    build(RUNS / source, defines).check(compiled_device, "--steps", 1)


def test_a_run_in_two_calls_anneals_as_one(build):
    state = build(RUNS / "ppo.ir", SMALL_PPO | {"CALL_STEPS": 16}).run("train", repeat=2).state
    assert state["steps"] == 32
    assert state["opt.lr"] == pytest.approx(2.5e-4 / 2)


def test_one_command_trains_and_draws(tmp_path):
    plot = tmp_path / "new" / "curves.svg"
    printed = script("train.py", "ppo_cartpole", "--seeds", 2, "-DSTEPS=40_000", "--plot", plot)
    scores = [float(score) for score in re.findall(r"(\S+) at the end of training", printed)]
    assert len(scores) == 2 and min(scores) > 50  # Random actions get about 22.
    assert "seed 2" in plot.read_text()


def test_a_sweep_gives_each_rate_to_its_members(tmp_path):
    plot = tmp_path / "sweep.svg"
    printed = script("sweep.py", "--rates", 0, 1e-3, "--seeds", 2, "-DSTEPS=20_000", "--plot", plot)
    frozen, learning = map(float, re.findall(r"(\S+) at the end of training", printed))
    assert frozen < 30 and learning > 50
    assert "rate 0.001" in plot.read_text()


def test_population_based_training_drops_the_rates_that_learn_nothing():
    printed = script("pbt.py", "--members", 4, "--generations", 5, "--steps", 5120)
    lowest = np.float64(re.findall(r"rates from (\S+)", printed))
    assert len(lowest) == 5 and lowest[-1] > 4 * lowest[0]
