"""ppo_rsl.ir beside rsl_rl's PPO: a rollout's advantages, and one whole update.

POLC_RSL_ENVS=4096 makes it the full size.
"""

import copy
import os

import numpy as np
import pytest
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

from harness import MODELS
from parity import arrays, assert_close

ENVS, T, OBS, ACT = int(os.environ.get("POLC_RSL_ENVS", "16")), 24, 48, 12
GIVEN_ORDER = f"buffer order: i64[{T * ENVS}] = 0\nfn randperm(n) {{ return order }}\n"


def observations():
    return TensorDict({"state": torch.randn(ENVS, OBS)}, [ENVS])


def make_ppo(rate):
    settings = observations(), {"actor": ["state"], "critic": ["state"]}
    gaussian = {"class_name": "GaussianDistribution"}
    actor = MLPModel(*settings, "actor", ACT, [512, 256, 128], distribution_cfg=gaussian)
    critic = MLPModel(*settings, "critic", 1, [512, 256, 128])
    return PPO(actor, critic, RolloutStorage("rl", ENVS, T, settings[0], [ACT]), learning_rate=rate)


def weights_of(ppo):
    networks = {"actor": ppo.actor, "critic": ppo.critic}
    return {
        f"{name}.{key}": x.clone()
        for name, m in networks.items()
        for key, x in m.state_dict().items()
    }


@torch.no_grad()
def collect(ppo):
    """Gives the inputs of `advantages`."""
    rewards, (terminated, timed_out) = [], torch.rand(2, T, ENVS) < 0.05
    timed_out &= ~terminated
    done, obs = terminated | timed_out, observations()
    for step in range(T):
        rewards.append(-(ppo.act(obs) - obs["state"][:, :ACT]).square().mean(-1))
        obs = observations()
        ppo.process_env_step(obs, rewards[-1], done[step], {"time_outs": timed_out[step]})
    ppo.compute_returns(obs)
    values = torch.cat([ppo.storage.values, ppo.critic(obs)[None]])[..., 0]
    estimates = {"reward": torch.stack(rewards), "value": values[:-1], "next_value": values[1:]}
    return estimates | {"terminated": terminated, "done": done}


def rollout_of(storage):
    columns = {
        "obs": storage.observations["state"],
        "action": storage.actions,
        "old_logp": storage.actions_log_prob,
        "old_value": storage.values,
        "old_loc": storage.distribution_params[0],
        "old_scale": storage.distribution_params[1],
        "advantage": storage.advantages,
        "value_target": storage.returns,
    }
    return {name: x.flatten(0, 1).squeeze(-1) for name, x in columns.items()}


def nudged_update(ppo):
    """The weights after an update whose old log-probabilities are off in their last bit."""
    twin = copy.deepcopy(ppo)
    logp = twin.storage.actions_log_prob
    logp.copy_(torch.nextafter(logp, logp + torch.randn_like(logp)))
    twin.update()
    return weights_of(twin)


@pytest.mark.parametrize("rate", [1e-3, 1e-5], ids=["falling", "rising"])
def test_one_whole_update(build, monkeypatch, rate):
    ppo, order = make_ppo(rate), torch.randperm(T * ENVS)
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: order)
    model = build(GIVEN_ORDER + (MODELS / "ppo_rsl.ir").read_text(), {"ENVS": ENVS})
    steps, before = collect(ppo), weights_of(ppo)
    rollout = rollout_of(ppo.storage)
    estimates = model.run("advantages", arrays(steps)).outputs
    for name, value in estimates.items():
        assert_close(name, value.ravel(), rollout[name])

    rates = dict.fromkeys(["actor_opt.lr", "critic_opt.lr"], np.float32(rate))
    result = model.run("update", arrays(rollout), state=arrays(before | {"order": order}) | rates)
    # Among so many rows, some lie within a rounding of the clip, and rsl_rl differs from itself.
    nudged = nudged_update(ppo) if ENVS > 1000 else None
    losses, _ = ppo.update()
    assert result.outputs["lr"] == pytest.approx(ppo.learning_rate, rel=1e-5)
    assert ppo.learning_rate != rate
    assert result.outputs["surrogate_loss"] == pytest.approx(losses["surrogate"], rel=1e-3)
    assert result.outputs["value_loss"] == pytest.approx(losses["value"], rel=1e-4)
    for name, after in weights_of(ppo).items():
        change = result.state[name] - before[name].numpy()
        spread = (nudged[name] - after).norm() / (after - before[name]).norm() if nudged else 0
        assert_close(name, change, after - before[name], tolerance=max(1e-3, float(spread)))
