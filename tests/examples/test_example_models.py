"""Every example model agrees with the reference, and does what its first lines say."""

import itertools
import json

import numpy as np
import pytest

import harness

SMALL = json.loads((harness.MODELS / "small.json").read_text())


def small(build, name):
    defines = {const: json.dumps(value) for const, value in SMALL[name].items()}
    return build(harness.MODELS / name, defines)


def changed(before, after, prefix):
    names = [name for name in after if name.startswith(prefix)]
    assert names
    return any((before[name] != after[name]).any() for name in names)


def initial_state(model):
    return model.run("act").state


def test_every_model_has_small_sizes():
    assert sorted(SMALL) == sorted(path.name for path in harness.MODELS.glob("*.ir"))


@pytest.mark.parametrize("name", SMALL)
def test_passes_check(build, name):
    small(build, name).check("cpu")


@pytest.mark.parametrize(("name", "actor"), [("td3.ir", "actor."), ("crossq.ir", "policy.")])
def test_the_actor_is_delayed(build, name, actor):
    model = small(build, name)
    states = [initial_state(model)]
    for _ in range(3):
        states.append(model.run("update", state=states[-1]).state)
    steps = list(itertools.pairwise(states))
    assert [changed(*step, actor) for step in steps] == [True, False, True]
    assert all(changed(*step, "q.") for step in steps)


def test_cql_clones_until_its_count_and_then_follows_the_critics(build):
    model = small(build, "cql.ir")
    start = initial_state(model)
    raised = start | {"q.net.4.bias": start["q.net.4.bias"] + 100}

    def actor_loss(state, updates):
        return model.run("update", state=state | {"updates": np.int64(updates)}).outputs[
            "actor_loss"
        ]

    assert actor_loss(raised, 0) == actor_loss(start, 0)
    assert actor_loss(raised, 1) == pytest.approx(actor_loss(start, 1) - 100, abs=0.1)


def test_a2c_anneals_its_learning_rate(build):
    model = small(build, "a2c.ir")
    state = model.run("update", repeat=2001).state
    assert state["opt.lr"] == pytest.approx(7e-4 * (1 - 2000 / 8000))


def test_ppo_starts_orthogonal(build):
    state = initial_state(small(build, "ppo_epoch.ir"))
    for name, gain in {"actor.2": np.sqrt(2), "actor.4": 0.01, "critic.4": 1}.items():
        weight = state[f"{name}.weight"] / gain
        np.testing.assert_allclose(weight @ weight.T, np.eye(len(weight)), atol=1e-5)
        assert not state[f"{name}.bias"].any()


def test_a_ppo_epoch_takes_a_step_for_each_minibatch(build):
    result = small(build, "ppo_epoch.ir").run("update", repeat=3)
    assert result.state["opt.step"] == 3 * SMALL["ppo_epoch.ir"]["MINIBATCHES"]


def test_the_team_starts_from_xavier(build):
    state = initial_state(small(build, "masac_team.ir"))
    weight = state["q.team.net.layers.0.weight"]
    bound = np.sqrt(6 / sum(weight.shape[1:]))
    assert 0.95 * bound < np.abs(weight).max() <= bound
    assert (weight[0] != weight[1]).all()


@pytest.mark.parametrize(
    ("name", "optimizer"), [("sac_replay.ir", "q_opt"), ("dqn_prioritized.ir", "opt")]
)
def test_replay_learns_k_times_once_it_has_rows(build, name, optimizer):
    model = small(build, name)
    assert model.run("replay").state[f"{optimizer}.step"] == 0
    state = model.run("replay", state=model.run("remember").state).state
    assert state[f"{optimizer}.step"] == SMALL[name]["K"]
