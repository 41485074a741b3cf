"""Stable-Baselines3 and rsl_rl, through polc.jit and eagerly."""

import gymnasium
import pytest
import torch
from beside import beside_eager
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel, RNNModel
from rsl_rl.storage import RolloutStorage
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import update_learning_rate
from tensordict import TensorDict
from torch.nn import functional


@pytest.mark.parametrize(
    "actions", [gymnasium.spaces.Box(-1, 1, (2,)), gymnasium.spaces.Discrete(3)]
)
def test_a_stable_baselines_ppo_step(actions):
    def make():
        policy = ActorCriticPolicy(gymnasium.spaces.Box(-1, 1, (4,)), actions, lambda _: 1e-3)

        def update(obs, action, old_logp, advantage, returns, clip_range):
            policy.set_training_mode(True)
            values, logp, entropy = policy.evaluate_actions(obs, action)
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            ratio = torch.exp(logp - old_logp)
            clipped = torch.clamp(ratio, 1 - clip_range, 1 + clip_range)
            policy_loss = -torch.min(advantage * ratio, advantage * clipped).mean()
            value_loss = functional.mse_loss(returns, values.flatten())
            policy.optimizer.zero_grad()
            (policy_loss + 0.5 * value_loss - 0.01 * entropy.mean()).backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 0.5)
            policy.optimizer.step()
            return policy_loss.item(), (torch.abs(ratio - 1) > clip_range).float().mean().item()

        def arguments(number):
            update_learning_rate(policy.optimizer, 1e-3 * (1 - number / 10))
            obs = torch.randn(16, 4)
            with torch.no_grad():
                action, _, logp = policy(obs)
            noise = torch.randn(3, 16)
            return obs, action, logp + 0.3 * noise[0], *noise[1:], 0.2 - 0.01 * number

        return update, arguments, [policy, policy.optimizer]

    beside_eager(make, programs=2)


GROUPS = {"actor": ["policy"], "critic": ["policy"]}
ENVS, STEPS = 4, 6


def observations():
    return TensorDict({"policy": torch.randn(ENVS, 5)}, [ENVS])


def gaussian():
    return {"class_name": "GaussianDistribution", "init_std": 1.0}


def test_the_whole_ppo_update_of_rsl_rl():
    def make():
        obs, options = observations(), {"hidden_dims": [16], "obs_normalization": True}
        actor = MLPModel(obs, GROUPS, "actor", 2, distribution_cfg=gaussian(), **options)
        critic = MLPModel(obs, GROUPS, "critic", 1, **options)
        storage = RolloutStorage("rl", ENVS, STEPS, obs, [2], "cpu")
        ppo = PPO(
            actor, critic, storage, num_learning_epochs=1, num_mini_batches=2, schedule="fixed"
        )

        def collect(_):
            with torch.inference_mode():
                for _ in range(STEPS):
                    ppo.act(observations())
                    ppo.process_env_step(obs, torch.randn(ENVS), torch.rand(ENVS) < 0.2, {})
                ppo.compute_returns(observations())
            storage.clear()
            return ()

        return ppo.update, collect, [actor, critic, ppo.optimizer]

    beside_eager(make, draws=True, programs=3)


def test_a_recurrent_model_of_rsl_rl_keeps_its_memory():
    def make():
        model = RNNModel(observations(), GROUPS, "actor", 2, hidden_dims=[8], rnn_hidden_dim=8)

        def arguments(_):
            model.reset(torch.rand(ENVS) < 0.3)
            return (observations(),)

        return model, arguments, []

    with torch.no_grad():
        beside_eager(make, programs=2)
