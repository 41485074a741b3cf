"""The classic control tasks beside Gymnasium's. Errors grow fast in these systems, so each of
Gymnasium's steps starts from polc's state."""

import gymnasium
import numpy as np
import pytest

ENVS, STEPS = 8, 520
TASKS = {
    # The name there, the state in its order, and a policy that gets to the end of an episode.
    "cartpole": ("CartPole-v1", "x speed angle spin", "i64(3 * s.angle + s.spin > -0.1 * s.speed)"),
    "pendulum": ("Pendulum-v1", "angle spin", "3 * sign(s.spin)[:, none]"),
    "acrobot": (
        "Acrobot-v1",
        "shoulder elbow shoulder_spin elbow_spin",
        "2 * i64(s.elbow_spin > 0)",
    ),
    "mountain_car": ("MountainCar-v0", "x speed", "2 * i64(s.speed > 0)"),
}
ENTRY = """
module {name}_envs = vector_env({name}(), {envs})

entry play_{name}() {{
  envs = {name}_envs
  fn step(_, _) {{
    s = envs.episodes.state
    skilled = {policy}
    is_choice = dtype(skilled) == i64
    wild = randint(envs.env.n_actions, [{envs}]) if is_choice else 2 * randn_like(skilled)
    pick = where(arange({envs}) % 2 == 0, record(action=skilled), record(action=wild))
    return none, [stack([getattr(s, field) for field in {fields}], -1), envs.step(pick.action)]
  }}
  _, (state, seen) = scan(step, none, length={steps})
  return state, seen
}}

entry start_{name}() {{
  obs = {name}_envs.env.observe({name}_envs.env.reset(1000))
  return obs
}}
"""
SOURCE = "".join(
    ENTRY.format(name=name, fields=fields.split(), policy=policy, envs=ENVS, steps=STEPS)
    for name, (_, fields, policy) in TASKS.items()
)


def gymnasiums_steps(name, states, actions):
    """One environment's, through all of its episodes."""
    env = gymnasium.make(name, disable_env_checker=True)
    env.reset(seed=0)
    for state, action in zip(states, actions, strict=True):
        env.unwrapped.state = state.astype(np.float64)
        step = env.step(action)[:4]
        yield step
        if any(step[2:]):
            env.reset()


@pytest.mark.parametrize("task", TASKS)
def test_each_step_is_gymnasiums(build, task, device):
    seen = build(SOURCE).run(f"play_{task}", device=device).outputs
    for i in range(ENVS):
        steps = gymnasiums_steps(TASKS[task][0], seen["state"][:, i], seen["seen.action"][:, i])
        obs, reward, terminated, truncated = map(np.array, zip(*steps, strict=True))
        np.testing.assert_allclose(seen["seen.next_obs"][:, i], obs, rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(seen["seen.reward"][:, i], reward, rtol=1e-5, atol=1e-5)
        np.testing.assert_array_equal(seen["seen.terminated"][:, i], terminated)
        np.testing.assert_array_equal(seen["seen.truncated"][:, i], truncated)
    going_on = ~seen["seen.done"][:-1]
    np.testing.assert_allclose(
        seen["seen.obs"][1:][going_on], seen["seen.next_obs"][:-1][going_on], atol=1e-6
    )
    assert seen["seen.truncated"].any()
    assert seen["seen.terminated"].any() == (task != "pendulum")


@pytest.mark.parametrize("task", TASKS)
def test_episodes_start_as_gymnasiums_do(build, task):
    ours = build(SOURCE).run(f"start_{task}").outputs["obs"]
    env = gymnasium.make(TASKS[task][0])
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(len(ours))])
    levels = [0, 0.1, 0.5, 0.9, 1]
    gap = np.quantile(ours, levels, axis=0) - np.quantile(theirs, levels, axis=0)
    assert (abs(gap) <= 0.1 * np.ptp(theirs, axis=0)).all()
