"""The convention that all environments share, on one whose steps can be worked out by hand."""

import re

import numpy as np
import pytest

import harness

SOURCE = """
# Environment i counts its steps, gets the count as its reward, and terminates at i + 2.
layer counter(max_steps=3) {
  fn reset(n) {
    return record(count=zeros(n), limit=arange(n) + 2)
  }
  fn observe(state) {
    return state.count
  }
  fn step(state, action) {
    state.count += action
    return state, state.count, state.count == state.limit
  }
}

module envs = vector_env(counter(), 3)

entry collect() {
  seen, extra = rollout(envs, lambda obs: [ones(3), -obs], 4)
  return seen, extra
}

entry step() {
  seen = envs.step(ones(3))
  return seen
}

entry restart() {
  reset(envs)
  obs = envs.observe()
  return obs
}

entry evaluate() {
  returns = episode_returns(envs.env, ones_like, 3)
  return returns
}
"""
FIRST_STEPS = {
    "obs": [[0, 1, 0, 1], [0, 1, 2, 0], [0, 1, 2, 0]],
    "next_obs": [[1, 2, 1, 2], [1, 2, 3, 1], [1, 2, 3, 1]],
    "terminated": [[0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0]],
    "truncated": [[0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 1, 0]],
    "done": [[0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 1, 0]],
    "episode_return": [[0, 3, 0, 3], [0, 0, 6, 0], [0, 0, 6, 0]],
    "episode_length": [[0, 2, 0, 2], [0, 0, 3, 0], [0, 0, 3, 0]],
}


def test_a_rollout_resets_and_keeps_the_final_observation(build, device):
    outputs = build(SOURCE).run("collect", device=device).outputs
    assert {name: outputs[f"seen.{name}"].T.tolist() for name in FIRST_STEPS} == FIRST_STEPS
    np.testing.assert_array_equal(outputs["extra"], -outputs["seen.obs"])


def test_episodes_go_on_from_a_checkpoint_until_they_are_reset(build):
    model = build(SOURCE)
    state = model.run("collect").state
    outputs = model.run("step", state=state, repeat=2).outputs
    assert outputs["seen.episode_return"].tolist() == [3, 6, 6]
    assert model.run("restart", state=state).outputs["obs"].tolist() == [0, 0, 0]


def test_an_evaluation_counts_one_episode_in_each_environment(build, device):
    assert build(SOURCE).run("evaluate", device=device).outputs["returns"].tolist() == [3, 6, 6]


@pytest.mark.parametrize(
    ("env", "statement", "message"),
    [
        ("cartpole", "envs.step(zeros(2))", "needs an i64 action"),
        ("breakout", "envs.step(zeros(2, 1, dtype=i64))", "the action"),
        ("pendulum", "envs.step(zeros(2))", "the action"),
        ("cartpole", "rollout(envs, lambda obs: argmax(obs, -1), 5)", "gives `action, extra`"),
    ],
)
def test_a_wrong_kind_of_action_does_not_compile(build, env, statement, message):
    model = build(f"module envs = vector_env({env}(), 2)\nentry f() {{\n {statement}\n}}")
    assert message in harness.refusal("run", model.path, "f")


@pytest.mark.parametrize("action", [-1, 3])
def test_a_choice_out_of_range_is_an_error(build, tmp_path, action):
    source = "module envs = vector_env(acrobot(), 2)\nentry f(a: i64[2]) {\n envs.step(a)\n}"
    inputs = harness.save_tensors(tmp_path / "a.safetensors", {"a": [0, action]})
    assert "n_actions" in harness.refusal("run", build(source).artifact(), "f", "--inputs", inputs)


PAGE = (harness.ROOT / "docs" / "environments.md").read_text()
EXAMPLES = re.findall(r"```\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_the_pages_examples_pass_the_check(build, number):
    assert build(EXAMPLES[number]).check("cpu").returncode == 0
