"""The parts of the algorithms' library that have no counterpart in the parity tests."""

import numpy as np
import pytest

import harness

PARTS = """
module norm = running_norm(2, clip=3.0)

entry project(probabilities: f32[N <= 8, 3], returns: f32[N, 3]) {
  projected = c51_project(probabilities, returns, -1.0, 1.0)
  return projected
}

entry observe(x: f32[N <= 16, 2]) {
  norm.update(x)
  y = norm(x)
  return y
}

entry explore(values: f32[3], epsilon: f32[]) {
  action = epsilon_greedy(expand(values, [3000, 3]), epsilon)
  return action
}
"""


def test_c51_keeps_a_target_that_lands_on_an_atom(build, device):
    cases = {
        0.0: [0, 1, 0],
        -1.0: [1, 0, 0],
        1.0: [0, 0, 1],
        0.25: [0, 0.75, 0.25],
        -7.0: [1, 0, 0],
        np.inf: [0, 0, 1],
    }
    inputs = {
        "probabilities": np.float32([[0.5, 0.25, 0.25]] * len(cases)),
        "returns": np.float32([[target] * 3 for target in cases]),
    }
    result = build(PARTS).run("project", inputs, device=device)
    assert result.outputs["projected"].tolist() == list(cases.values())


def test_running_norm_has_the_statistics_of_all_rows(build, device):
    x = np.random.default_rng(0).normal([1000, -2], [0.5, 3], (20, 2)).astype(np.float32)
    x[-1, 1] = 100
    state = None
    for rows in (x[:1], x[1:5], x[5:]):
        result = build(PARTS).run("observe", {"x": rows}, device=device, state=state)
        state = result.state
    x = x.astype(np.float64)
    assert state["norm.count"] == 20
    np.testing.assert_allclose(state["norm.running_mean"], x.mean(0), rtol=1e-6)
    np.testing.assert_allclose(state["norm.running_var"], x.var(0), rtol=1e-3)
    expected = np.clip((x[5:] - x.mean(0)) / x.std(0), -3, 3)
    np.testing.assert_allclose(result.outputs["y"], expected, atol=2e-3)


@pytest.mark.parametrize("epsilon", [0.0, 0.3, 1.0])
def test_epsilon_greedy(build, epsilon):
    inputs = {"values": np.float32([1, 5, 2]), "epsilon": np.float32(epsilon)}
    action = build(PARTS).run("explore", inputs).outputs["action"]
    expected = epsilon / 3 + np.array([0, 1 - epsilon, 0])
    shares = np.bincount(action, minlength=3) / len(action)
    np.testing.assert_allclose(shares, expected, rtol=0.2)


MISUSES = {
    "memory.add([obs])": "one tensor for each column",
    "memory.add([obs[:, :2], reward])": "shape [5, 3], found f32[5, 2]",
    "bandit_loss(q, obs, action, reward[:, none])": "the rewards must have the shape [5]",
    "bandit_loss(q, obs, action, reward, weights=obs)": "the weights must",
    "a2c_loss(categorical(q(obs)), q(obs), action, reward, reward)": "the values must",
    "discrete_sac_actor_loss(q, q, obs, 0.1)": "the critics' values must",
}


@pytest.mark.parametrize("statement", MISUSES)
def test_a_misuse_is_an_error_at_the_call(tmp_path, statement):
    source = tmp_path / "misuse.ir"
    source.write_text(
        "module q = mlp(3, [4], 2)\n"
        "module memory = replay_buffer(10, [zeros([3]), 0.0])\n"
        "entry f(obs: f32[5, 3], action: i64[5], reward: f32[5]) {\n"
        f"  {statement}\n"
        "  return reward\n"
        "}\n"
    )
    done = harness.polc("run", source, "f", check=False)
    assert done.returncode == 1
    assert done.stderr.startswith(f"{source}:4:")
    assert MISUSES[statement] in done.stderr
