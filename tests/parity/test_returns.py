"""Returns over several steps, their encodings and their scaling, against TorchRL and SB3."""

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from tensordict import TensorDict
from torchrl.data.postprocs import MultiStep
from torchrl.modules.functional import symexp
from torchrl.modules.models import model_based
from torchrl.objectives.value.functional import td_lambda_return_estimate

from parity import DEVICES, Comparison

ROWS, STEPS = 4, 9


def n_step_return(steps, reward, next_value, terminated, done):
    """MultiStep moves the later step's fields, other than its flags, to the first."""
    bootstrap = torch.where(terminated, 0, next_value)
    later = {"reward": reward, "done": done, "terminated": terminated, "bootstrap": bootstrap}
    moved = MultiStep(0.9, steps)(TensorDict({"next": later}, reward.shape))
    return moved["next", "reward"] + moved["gamma"] * moved["next", "bootstrap"]


@pytest.mark.parametrize("dim", [0, 1], ids=["time_first", "time_last"])
def test_lambda_and_n_step_returns(build, dim):
    reward, next_value = (torch.randn(ROWS, STEPS, requires_grad=True) for _ in range(2))
    terminated = torch.rand(ROWS, STEPS) < 0.15
    done = terminated | (torch.rand(ROWS, STEPS) < 0.15)
    assert terminated.any() and (done & ~terminated).any()
    inputs = {"reward": reward, "next_value": next_value, "terminated": terminated, "done": done}
    columns = [x[..., None] for x in (next_value, reward, done, terminated)]
    expected = {"mixed": td_lambda_return_estimate(0.9, 0.8, *columns)[..., 0]}
    expected |= {f"over_{n}": n_step_return(n, **inputs) for n in (1, 3, 20)}
    for name in "mixed", "over_3":
        gradients = torch.autograd.grad(expected[name].sin().sum(), [reward, next_value])
        expected |= {f"{name}_by_reward": gradients[0], f"{name}_by_value": gradients[1]}
    inputs["next_value"] = next_value.where(~terminated, torch.nan)
    if dim == 0:
        inputs, expected = ({name: x.T for name, x in side.items()} for side in (inputs, expected))
    body = f"""
    steps = [reward, next_value, terminated, done, 0.9]
    mixed = lambda_return(*steps, 0.8, {dim}, differentiable=true)
    over_3 = n_step_return(*steps, 3, {dim}, differentiable=true)
    over_1, over_20 = [n_step_return(*steps, n, {dim}) for n in [1, 20]]
    mixed_by_reward, mixed_by_value = grad(sum(sin(mixed) + over_1), [reward, next_value])
    constant = lambda_return(*steps, 0.8, {dim})
    over_3_by_reward, over_3_by_value = grad(sum(sin(over_3) + constant), [reward, next_value])
    """
    Comparison("", {}).check(build, body, inputs, {}, **expected)


@pytest.mark.parametrize("device", DEVICES)
def test_equal_logits_decode_to_zero_on_wide_bins(build, device):
    bins, logits = model_based._default_bins(255), torch.zeros(2, 255)
    logits[1] = model_based.two_hot_encode(torch.tensor(12345.0), bins).log()
    assert bins[-1] == symexp(torch.tensor(20.0))
    source = "entry f(x: f32[2, 255], bins: f32[255]) { y = two_hot_decode(x, bins); return y }"
    result = build(source).run("f", {"x": logits.numpy(), "bins": bins.numpy()}, device=device)
    assert result.outputs["y"].tolist() == [0, pytest.approx(12345, rel=1e-5)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("envs", [1, 3])
def test_rewards_are_scaled_as_in_stable_baselines3(build, device, envs):
    def make():
        pendulum = gymnasium.make("Pendulum-v1", max_episode_steps=7)
        return gymnasium.wrappers.TransformReward(pendulum, lambda reward: 0.01 * reward)

    twin = VecNormalize(DummyVecEnv([make] * envs), norm_obs=False, gamma=0.9, clip_reward=2.0)
    twin.seed(0)
    twin.reset()
    steps = [(*twin.step(np.ones((envs, 1)))[1:3], twin.get_original_reward()) for _ in range(20)]
    scaled, done, reward = map(np.stack, zip(*steps, strict=True))
    model = build(f"""
        module scale = reward_norm({envs}, gamma=0.9, clip=2.0)
        entry f(reward: f32[20, {envs}], done: bool[20, {envs}]) {{
          scaled = cat([scale(reward[0], done[0])[none], scale(reward[1:], done[1:])])
          frozen = scale(reward, training=false)
          return scaled, frozen
        }}""")
    result = model.run("f", {"reward": reward, "done": done}, device=device)
    np.testing.assert_allclose(result.outputs["scaled"], scaled, rtol=1e-4)
    np.testing.assert_allclose(result.outputs["frozen"], twin.normalize_reward(reward), rtol=1e-4)
    np.testing.assert_allclose(result.state["scale.returns"], twin.returns, rtol=1e-5)
