"""Replay of sequences and of n-step transitions, at the ends of episodes and at the ring's seam."""

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer

ENVS, KEPT, LENGTH, DRAWS = 3, 7, 4, 1000

# A row's obs is its number among all that were ever added.
MODEL = f"""
const CAPACITY = {ENVS * KEPT + 1}
module runs = sequence_replay_buffer(CAPACITY, [0], {ENVS})
module spans = n_step_replay_buffer(CAPACITY, [0, 0, 0.0, 0, false], {LENGTH}, 0.5, {ENVS})

entry step(obs: i64[{ENVS}], reward: f32[{ENVS}], terminated: bool[{ENVS}], done: bool[{ENVS}]) {{
  runs.add([obs], done)
  spans.add([obs, -obs, reward, obs + 1000, terminated], done)
}}

entry rollout(obs: i64[3, {ENVS}], reward: f32[3, {ENVS}], terminated: bool[3, {ENVS}],
              done: bool[3, {ENVS}]) {{
  runs.add([obs], done)
  spans.add([obs, -obs, reward, obs + 1000, terminated], done)
}}

entry sequences() {{
  (obs,), is_init, mask = runs.sample({DRAWS}, {LENGTH})
  return obs, is_init, mask
}}

entry transitions() {{
  (obs, action, reward, next_obs, terminated), discount = spans.sample({DRAWS})
  return obs, action, reward, next_obs, terminated, discount
}}

entry sequence_at(index: i64[]) {{
  obs = runs.read(index, 2)[0][0]
  return obs
}}
"""


def filled(model, device, steps):
    """The history, and the state after it: three steps at a time, and the rest one by one."""
    random = np.random.default_rng(steps)
    terminated, truncated = random.random((2, steps, ENVS)) < 0.15
    history = {
        "obs": np.arange(steps * ENVS).reshape(steps, ENVS),
        "reward": np.float32(random.normal(size=(steps, ENVS))),
        "terminated": terminated,
        "done": terminated | truncated,
    }
    calls = [("rollout", slice(t, t + 3)) for t in range(0, steps - 2, 3)]
    state = None
    for entry, at in calls + [("step", t) for t in range(3 * len(calls), steps)]:
        inputs = {name: column[at] for name, column in history.items()}
        state = model.run(entry, inputs, device=device, state=state).state
    return history, state


def assert_even(rows, expected):
    found, counts = np.unique(rows, return_counts=True)
    assert found.tolist() == expected.ravel().tolist()
    assert abs(counts - counts.mean()).max() < 4 * counts.mean() ** 0.5


@pytest.mark.parametrize("steps", [LENGTH, KEPT, 17])
def test_sequences(build, device, steps):
    history, state = filled(build(MODEL), device, steps)
    found = build(MODEL).run("sequences", device=device, state=state).outputs
    obs = found["obs"]
    assert_even(obs[:, 0], history["obs"][max(steps - KEPT, 0) : steps - LENGTH + 1])
    assert (np.diff(obs) == ENVS).all()
    is_init = np.concatenate([np.ones(ENVS, bool), history["done"].ravel()])[obs]
    assert (found["is_init"] == is_init).all()
    assert (found["mask"] == (is_init.cumsum(1) == is_init[:, :1])).all()


@pytest.mark.parametrize("steps", [1, KEPT, 17])
def test_n_step_transitions_are_those_of_stable_baselines3(build, device, steps):
    history, state = filled(build(MODEL), device, steps)
    found = build(MODEL).run("transitions", device=device, state=state).outputs
    assert_even(found["obs"], history["obs"][-KEPT:])
    assert (found["action"] == -found["obs"]).all()
    box = spaces.Box(-np.inf, np.inf, (1,))
    for env in range(ENVS):  # It would pick the environments at random.
        twin = NStepReplayBuffer(KEPT, box, box, "cpu", n_steps=LENGTH, gamma=0.5)
        for obs, reward, ended, done in zip(*(x[:, [env]] for x in history.values()), strict=True):
            info = {"TimeLimit.truncated": done[0] and not ended[0]}
            twin.add(obs, obs + 1000, obs, reward, done, [info])
        own = found["obs"] % ENVS == env
        batch = twin._get_samples(found["obs"][own] // ENVS % KEPT)
        expected = batch.rewards, batch.next_observations, batch.dones, batch.discounts
        for name, x in zip(["reward", "next_obs", "terminated", "discount"], expected, strict=True):
            np.testing.assert_allclose(found[name][own], x[:, 0], atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("steps", "entry", "inputs"),
    [
        (0, "transitions", None),
        (LENGTH - 1, "sequences", None),
        (KEPT + 2, "sequence_at", {"index": np.int64(ENVS)}),  # The newest step.
        (2, "sequence_at", {"index": np.int64(3 * ENVS)}),
        (KEPT, "sequence_at", {"index": np.int64(KEPT * ENVS)}),
    ],
)
def test_steps_that_have_not_happened_are_an_error(build, steps, entry, inputs):
    state = filled(build(MODEL), "cpu", steps)[1]
    with pytest.raises(pytest.fail.Exception, match="out of range"):
        build(MODEL).run(entry, inputs, state=state)
