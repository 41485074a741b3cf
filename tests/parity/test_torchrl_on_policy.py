"""A2C and PPO against TorchRL."""

import torch
import torch_networks as networks
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.modules import IndependentNormal, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import A2CLoss, ClipPPOLoss

import harness
import parity
from parity import ACT, ACTIONS, OBS, B, Comparison, H, loss_terms

TERMS = "loss_objective, loss_critic, loss_entropy"
CRITIC = "module critic = mlp(OBS, [H], 1)"
NORMAL_AGENT = f"""
layer normal_policy() {{
  module net = mlp(OBS, [H], 2 * ACT)
  fn forward(obs) {{
    loc, scale = normal_params(net(obs))
    return normal(loc, scale)
  }}
}}
module policy = normal_policy()
{CRITIC}
"""
COLUMNS = {"advantage": "advantage", "value_target": "value_target", "old_value": "state_value"}
KEYS = {"obs": "observation", "action": "action", "old_logp": "action_log_prob", "mask": "allowed"}


def rollout(obs, action):
    rows = len(obs)
    return {
        "obs": obs,
        "action": action,
        "advantage": torch.randn(rows),
        "value_target": 2 * torch.randn(rows),
    }


def as_tensordict(inputs):
    batch = {KEYS[name]: x for name, x in inputs.items() if name in KEYS}
    batch |= {COLUMNS[name]: x.unsqueeze(-1) for name, x in inputs.items() if name in COLUMNS}
    return TensorDict(batch, [len(inputs["obs"])])


def normal_agent():
    head = networks.NormalHead(networks.mlp(OBS, [H], 2 * ACT))
    actor = networks.stochastic_actor(
        head, ["loc", "scale"], IndependentNormal, return_log_prob=True
    )
    return actor, ValueOperator(networks.mlp(OBS, [H], 1))


def state_of(loss):
    return parity.named_state(policy=loss.actor_network_params, critic=loss.critic_network_params)


def add_older_policy(loss, inputs):
    """Far enough from today's that some ratios and some values are clipped, and some are not."""
    batch = as_tensordict(inputs)
    with torch.no_grad(), loss.actor_network_params.to_module(loss.actor_network):
        logp = loss.actor_network.get_dist(batch).log_prob(inputs["action"])
    inputs["old_logp"] = logp + 0.3 * torch.randn(B)
    inputs["old_value"] = 0.4 * torch.randn(B)


def test_a2c(build):
    loss = A2CLoss(*normal_agent())
    body = f"""
    {TERMS} = a2c_loss(policy(obs), squeeze(critic(obs), -1), action, advantage, value_target)
    """
    comparison = Comparison(NORMAL_AGENT, state_of(loss))
    inputs = rollout(torch.randn(B, OBS), torch.randn(B, ACT))
    comparison.check(build, body, inputs, loss_terms(loss(as_tensordict(inputs))))


class AtariAgent(nn.Module):
    def __init__(self):
        super().__init__()
        shapes = [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]
        self.convs = nn.ModuleList(nn.Conv2d(*shape) for shape in shapes)
        self.trunk = nn.Linear(64 * 7 * 7, H)
        self.logits = nn.Linear(H, ACTIONS)
        self.value = nn.Linear(H, 1)

    def forward(self, frames):
        x = frames / 255.0
        for conv in self.convs:
            x = torch.relu(conv(x))
        x = torch.relu(self.trunk(x.flatten(1)))
        return self.logits(x), self.value(x)


def test_a2c_from_pixels(build):
    agent = AtariAgent()
    both = TensorDictModule(agent, ["observation"], ["logits", "state_value"])
    distribution = torch.distributions.Categorical
    actor = ProbabilisticActor(both, ["logits"], distribution_class=distribution)
    loss = A2CLoss(actor, both, functional=False, critic_coeff=0.25, loss_critic_type="l2")

    example = (harness.MODELS / "a2c_pixels.ir").read_text()
    layer = example[example.index("layer atari_agent") : example.index("optimizer")]
    state = {f"agent.{name}": param for name, param in agent.named_parameters()}
    comparison = Comparison(f"const SIDE = 7\n{layer}", state)
    body = f"""
    dist, value = agent(obs)
    {TERMS} = a2c_loss(dist, value, action, advantage, value_target, critic_coeff=0.25,
                       distance=l2_distance)
    """
    frames = torch.randint(256, (2, 4, 84, 84), dtype=torch.uint8)
    inputs = rollout(frames, torch.tensor([2, 0]))
    comparison.check(build, body, inputs, loss_terms(loss(as_tensordict(inputs))))


def test_ppo(build):
    loss = ClipPPOLoss(*normal_agent(), normalize_advantage=True)
    body = f"""
    {TERMS} = ppo_loss(policy(obs), squeeze(critic(obs), -1), action, old_logp,
                       standardize(advantage), value_target)
    """
    comparison = Comparison(NORMAL_AGENT, state_of(loss))
    inputs = rollout(torch.randn(B, OBS), torch.randn(B, ACT))
    add_older_policy(loss, inputs)
    losses = loss(as_tensordict(inputs))
    assert 0 < losses["clip_fraction"] < 1
    comparison.check(build, body, inputs, loss_terms(losses))


def test_ppo_with_masks_and_a_clipped_value(build):
    logits = TensorDictModule(networks.mlp(OBS, [H], ACTIONS), ["observation"], ["logits"])
    actor = ProbabilisticActor(
        logits,
        {"logits": "logits", "mask": "allowed"},
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = ValueOperator(networks.mlp(OBS, [H], 1))
    loss = ClipPPOLoss(actor, critic, clip_value=0.3, critic_coeff=0.5, loss_critic_type="l2")
    body = f"""
    {TERMS} = ppo_loss(categorical(policy(obs), mask=mask), squeeze(critic(obs), -1), action,
                       old_logp, advantage, value_target, old_value, clip_value=0.3,
                       critic_coeff=0.5, distance=l2_distance)
    """
    comparison = Comparison(f"module policy = mlp(OBS, [H], ACTIONS)\n{CRITIC}", state_of(loss))
    inputs = rollout(torch.randn(B, OBS), torch.randint(ACTIONS, (B,)))
    inputs["mask"] = (torch.rand(B, ACTIONS) < 0.5).scatter(1, inputs["action"][:, None], True)
    add_older_policy(loss, inputs)
    losses = loss(as_tensordict(inputs))
    assert 0 < losses["value_clip_fraction"] < 1
    comparison.check(build, body, inputs, loss_terms(losses))
