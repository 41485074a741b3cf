"""Short runs of the C trainers. `examples/train.py` makes the full ones."""

import csv
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from safetensors.numpy import load_file

import harness
from examples import train

TRAINERS = harness.BUILD / "examples"
RECIPES = train.load_recipes()

# The steps of a short run, and a return that it beats and an untrained policy is far from.
SHORT_RUNS = {
    "sac": (6000, -500),
    "sac_discrete": (3000, 80),
    "masac": (2500, -15),
    "dqn_double": (5000, 80),
    "dqn_bandit": (3000, 1.2),
    "dqn_lstm": (8000, 60),
    "ppo": (60000, -700),
    "ppo_lstm": (60000, 120),
    "ppo_masked": (30000, -10),
    "ppo_mpi": (60000, -700),
}


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return train.Runner(harness.BUILD, tmp_path_factory.mktemp("runs"))


def shortened(name, steps, episodes):
    recipe = RECIPES[name]
    if not (TRAINERS / recipe.trainer).exists():
        pytest.skip(f"this build has no {recipe.trainer}")
    options = f"{recipe.options} --evaluations 1 --episodes {episodes}"
    return replace(recipe, steps=steps, options=options)


def off_policy(runner, name, *options, env=None):
    recipe = RECIPES[name]
    model = ["--model", runner.artifact(recipe), "--env", env or recipe.env]
    return harness.execute(TRAINERS / "off_policy", *model, *options, check=False)


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_learns(runner, name):
    steps, least = SHORT_RUNS[name]
    episodes = 1000 if name == "dqn_bandit" else 30
    assert runner.train(shortened(name, steps, episodes), seed=1) > least


@pytest.mark.parametrize("name", [name for name in RECIPES if name not in SHORT_RUNS])
def test_takes_its_first_steps(runner, name):
    recipe = shortened(name, 100 if RECIPES[name].teacher else 1100, episodes=1)
    if recipe.teacher:  # An untrained one will do.
        data = runner.folder / f"{name}.data"
        assert off_policy(runner, recipe.teacher, "--steps", 500, "--record", data).returncode == 0
        recipe = replace(recipe, teacher="", options=f"{recipe.options} --data {data}")
    assert np.isfinite(runner.train(recipe, seed=1))
    state = load_file(runner.checkpoint(recipe, 1))
    assert min(state[key] for key in state if key.endswith("opt.step")) > 0
    assert all(np.isfinite(state[key]).all() for key in state if ".weight" in key)


def test_the_script_prints_a_row_for_each_recipe(tmp_path):
    options = ["--seeds", 1, 2, "--steps", 1100, "--build", harness.BUILD, "--out", tmp_path]
    output = harness.execute(sys.executable, train.__file__, "dqn_bandit", *options).stdout
    name, env, steps, returns, mean = output.splitlines()[-1].strip("| ").split(" | ")
    assert (name, env, steps) == ("`dqn_bandit`", "bandit", "1,100")
    assert float(mean) == pytest.approx(np.float64(returns.split(", ")).mean(), abs=0.011)


def test_the_docs_have_the_returns_of_every_recipe():
    page = (harness.ROOT / "docs" / "examples.md").read_text()
    for recipe in RECIPES.values():
        assert f"| `{recipe.name}` | {recipe.env} | {recipe.steps:,} |" in page


def test_sac_pendulum_reports_and_saves(tmp_path, compiled_device):
    options = ["--steps", 1002, "--evaluations", 2, "--episodes", 1, "--log", "log.csv"]
    program = TRAINERS / "sac_pendulum"
    output = harness.execute(program, "--device", compiled_device, *options, cwd=tmp_path).stdout
    with open(tmp_path / "log.csv") as log:
        rows = list(csv.DictReader(log))
    assert [row["step"] for row in rows] == ["501", "1002"]
    assert f"final return: {float(rows[-1]['return']):.2f}" in output
    assert "*" in output
    assert load_file(tmp_path / "sac_pendulum.safetensors")["q_opt.step"] == 2


def test_a_run_repeats_exactly_on_any_number_of_threads(runner, tmp_path):
    states = []
    for threads in (1, 2):
        saved = tmp_path / f"{threads}.safetensors"
        options = ["--steps", 1100, "--episodes", 1, "--threads", threads, "--save", saved]
        assert off_policy(runner, "dqn_double", *options).returncode == 0
        states.append(load_file(saved))
    harness.assert_same_bits(*states)


def read_transitions(path, obs_size, action_type):
    header, data = path.read_bytes().split(b"\n", 1)
    rows = int(header.split()[-1])
    obs, flags = ("f4", (rows, obs_size)), ("?", (rows,))
    columns = [("obs", *obs), ("action", action_type, (rows,)), ("reward", "f4", (rows,))]
    columns += [("next_obs", *obs), ("is_init", *flags), ("terminated", *flags), ("done", *flags)]
    return np.frombuffer(data, columns)[0]


@pytest.mark.parametrize(
    ("name", "gymnasium_name", "action_type", "state_of", "action_of"),
    [
        (
            "sac_bounded",
            "Pendulum-v1",
            "f4",
            lambda x: [np.arctan2(x[1], x[0]), x[2]],
            lambda x: [2 * x],
        ),
        ("dqn_double", "CartPole-v1", "i8", list, int),
    ],
    ids=["pendulum", "cartpole"],
)
def test_an_environment_agrees_with_gymnasium(
    runner, tmp_path, name, gymnasium_name, action_type, state_of, action_of
):
    path = tmp_path / "data"
    assert (
        off_policy(runner, name, "--steps", 400, "--epsilon", 1, "--record", path).returncode == 0
    )
    env = gymnasium.make(gymnasium_name).unwrapped
    data = read_transitions(path, env.observation_space.shape[0], action_type)
    assert data["done"].sum() >= 2
    for row in range(400):
        env.reset(seed=0)
        env.state = np.float64(state_of(data["obs"][row]))
        next_obs, reward, terminated, _, _ = env.step(action_of(data["action"][row]))
        np.testing.assert_allclose(data["next_obs"][row], next_obs, atol=1e-5)
        assert data["reward"][row] == pytest.approx(reward, abs=1e-5)
        assert data["terminated"][row] == terminated


@pytest.mark.parametrize(
    ("env", "options", "code", "message"),
    [
        ("cartpole", ["--steps", "many"], 2, "--steps needs a whole number"),
        ("cartpole", ["--speed", "1"], 2, "--speed is not an option"),
        ("moon", [], 1, "there are: pendulum"),
        ("bandit", [], 1, "set the model's sizes with -D"),
        ("cartpole", ["--load", "missing.safetensors"], 1, "missing.safetensors"),
        ("cartpole", ["--data", __file__], 1, "is not a data set of cartpole"),
    ],
)
def test_bad_input_gets_a_message(runner, env, options, code, message):
    done = off_policy(runner, "dqn_double", *options, env=env)
    assert done.returncode == code
    assert message in done.stderr


def test_a_data_set_that_is_cut_short_is_refused(runner, tmp_path):
    path = tmp_path / "data"
    off_policy(runner, "dqn_double", "--steps", 50, "--record", path)
    path.write_bytes(path.read_bytes()[:-1])
    done = off_policy(runner, "dqn_double", "--data", path)
    assert done.returncode == 1
    assert "is damaged" in done.stderr
