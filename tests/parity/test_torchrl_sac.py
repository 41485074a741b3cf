"""SAC, discrete SAC, multi-agent SAC and CrossQ against TorchRL."""

import pytest
import torch
import torch_networks as networks
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torch import nn
from torchrl.modules import BatchRenorm1d, MultiAgentMLP
from torchrl.objectives import CrossQLoss, DiscreteSACLoss, SACLoss, SoftUpdate

import parity
from parity import ACT, ACTIONS, BATCH, OBS, B, Comparison, H, RecordedNoise, loss_terms

SAC_TERMS = f"""
{BATCH}
alpha = exp(log_alpha)
loss_qvalue, td_error = sac_critic_loss(policy, q, q_target, batch, alpha, noise=next_noise OPTIONS)
loss_actor, logp = sac_actor_loss(policy, q, obs, alpha, noise=noise WEIGHTS)
loss_alpha = temperature_loss(log_alpha, logp, -ACT WEIGHTS)
"""


def sac_state(loss):
    SoftUpdate(loss, tau=0.005)
    return parity.named_state(
        policy=loss.actor_network_params,
        q=loss.qvalue_network_params,
        q_target=loss.target_qvalue_network_params,
        log_alpha=loss.log_alpha,
    )


def check_with_noise(build, comparison, loss, body, inputs):
    batch = parity.as_tensordict(inputs)
    with RecordedNoise() as noise:
        losses = loss(batch)
    inputs["next_noise"], inputs["noise"] = noise.draws
    comparison.check(build, body, inputs, loss_terms(losses), td_error=batch["td_error"])


@pytest.mark.parametrize(
    ("critics", "low", "high", "distance", "weighted"),
    [(2, -1.0, 1.0, "smooth_l1", False), (3, -2.0, 3.0, "l2", True), (1, -1.0, 1.0, "l1", False)],
)
def test_sac(build, critics, low, high, distance, weighted):
    loss = SACLoss(
        networks.tanh_normal_policy(low, high),
        networks.q_function(),
        num_qvalue_nets=critics,
        loss_function=distance,
        target_entropy=-ACT,
        alpha_init=0.4,
    )
    declarations = f"""
    module policy = tanh_normal_policy(OBS, [H, H], ACT, {low}, {high})
    module q = ensemble({critics}, q_function(OBS, ACT, [H, H]))
    module q_target = copy(q)
    param log_alpha: f32[] = 0.0
    """
    inputs = parity.continuous_transitions(low, high)
    weights = ", weights=weights" if weighted else ""
    if weighted:
        inputs["weights"] = torch.rand(B)
    body = SAC_TERMS.replace(" OPTIONS", f", distance={distance}_distance{weights}")
    comparison = Comparison(declarations, sac_state(loss))
    check_with_noise(build, comparison, loss, body.replace(" WEIGHTS", weights), inputs)


@pytest.mark.parametrize("shared", [True, False], ids=["shared", "separate"])
@pytest.mark.parametrize("centralized", [True, False], ids=["centralized", "local"])
def test_multi_agent_sac(build, shared, centralized):
    agents = 3

    def team(n_in, n_out, centralized):
        sizes = {"depth": 1, "num_cells": H, "activation_class": nn.ReLU}
        return MultiAgentMLP(
            n_in, n_out, agents, centralized=centralized, share_params=shared, **sizes
        )

    loss = SACLoss(
        networks.tanh_normal_policy(net=team(OBS, 2 * ACT, False)),
        networks.q_function(team(OBS + ACT, 1, centralized)),
        target_entropy=-ACT,
    )
    options = f"share_params={str(shared).lower()}"
    declarations = f"""
    layer network(n_in, n_out) {{
      module layers = mlp(n_in, [H], n_out)
      fn forward(x) {{
        return layers(x)
      }}
    }}
    layer team_policy() {{
      module team = multi_agent(network, OBS, 2 * ACT, {agents}, {options})
      fn forward(obs) {{
        loc, scale = normal_params(team(obs))
        return tanh_normal(loc, scale)
      }}
    }}
    layer team_critic() {{
      module team = multi_agent(network, OBS + ACT, 1, {agents}, {options},
                                centralized={str(centralized).lower()})
      fn forward(obs, action) {{
        return squeeze(team(cat([obs, action], dim=-1)), -1)
      }}
    }}
    module policy = team_policy()
    module q = ensemble(2, team_critic())
    module q_target = copy(q)
    param log_alpha: f32[] = 0.0
    """
    state = {
        name.replace("net.params", "team.net.layers"): tensor
        for name, tensor in sac_state(loss).items()
    }
    inputs = parity.transitions(2 * torch.rand(B, agents, ACT) - 1, (B, agents, OBS))
    body = SAC_TERMS.replace(" OPTIONS", "").replace(" WEIGHTS", "")
    check_with_noise(build, Comparison(declarations, state), loss, body, inputs)


def test_discrete_sac(build):
    loss = DiscreteSACLoss(
        networks.stochastic_actor(
            networks.mlp(OBS, [H], ACTIONS), ["logits"], torch.distributions.Categorical
        ),
        TensorDictModule(networks.mlp(OBS, [H], ACTIONS), ["observation"], ["action_value"]),
        action_space="categorical",
        num_actions=ACTIONS,
        target_entropy=0.5,
    )
    declarations = """
    module policy = mlp(OBS, [H], ACTIONS)
    module q = ensemble(2, mlp(OBS, [H], ACTIONS))
    module q_target = copy(q)
    param log_alpha: f32[] = 0.0
    """
    body = f"""
    {BATCH}
    loss_qvalue, td_error = discrete_sac_critic_loss(policy, q, q_target, batch, exp(log_alpha))
    loss_actor, logp = discrete_sac_actor_loss(policy, q, obs, exp(log_alpha))
    loss_alpha = temperature_loss(log_alpha, logp, 0.5)
    """
    comparison = Comparison(declarations, sac_state(loss))
    inputs = parity.discrete_transitions()
    batch = parity.as_tensordict(inputs)
    comparison.check(build, body, inputs, loss_terms(loss(batch)), td_error=batch["td_error"])


class RenormalizedCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList(BatchRenorm1d(n, warmup_steps=5) for n in (OBS + ACT, H))
        self.layers = nn.ModuleList([nn.Linear(OBS + ACT, H), nn.Linear(H, 1)])

    def forward(self, x):
        return self.layers[1](self.norms[1](torch.relu(self.layers[0](self.norms[0](x)))))


@pytest.mark.parametrize("batches_seen", [0, 5], ids=["warming_up", "warm"])
def test_crossq(build, batches_seen):
    critic = networks.q_function(RenormalizedCritic())
    loss = CrossQLoss(networks.tanh_normal_policy(), critic, target_entropy=-ACT)
    declarations = """
    layer critic() {
      module norms = [batch_renorm(OBS + ACT, warmup_steps=5), batch_renorm(H, warmup_steps=5)]
      module layers = [linear(OBS + ACT, H), linear(H, 1)]
      fn forward(obs, action, training) {
        x = relu(layers[0](norms[0](cat([obs, action], dim=-1), training=training)))
        return squeeze(layers[1](norms[1](x, training=training)), -1)
      }
    }
    module policy = tanh_normal_policy(OBS, [H, H], ACT)
    module q = ensemble(2, critic())
    param log_alpha: f32[] = 0.0
    """
    body = f"""
    {BATCH}
    loss_qvalue, td_error = crossq_critic_loss(policy, q, batch, exp(log_alpha), noise=next_noise)
    loss_actor, logp = crossq_actor_loss(policy, q, obs, exp(log_alpha), noise=noise)
    loss_alpha = temperature_loss(log_alpha, logp, -ACT)
    """
    state = parity.named_state(
        policy=loss.actor_network_params, q=loss.qvalue_network_params, log_alpha=loss.log_alpha
    )
    state = {name.replace("q.net.", "q."): tensor for name, tensor in state.items()}
    counts = [name for name in state if name.endswith("num_batches_tracked")]
    for name in counts:
        state[name].fill_(batches_seen)
    comparison = Comparison(declarations, state)
    if batches_seen:  # TorchRL's count runs on past the warm-up, and polc's stops.
        comparison.state = {name: state[name] for name in state if name not in counts}
    check_with_noise(build, comparison, loss, body, parity.continuous_transitions())


@pytest.mark.parametrize(("bias", "bound"), [(1.0, 1e-4), (0.3, 0.2)])
def test_normal_params(build, bias, bound):
    x = nn.Parameter(torch.linspace(-30, 30, 24).reshape(3, 8))
    comparison = Comparison("param x: f32[3, 8] = 0.0", {"x": x})
    loc, scale = NormalParamExtractor(f"biased_softplus_{bias}", bound)(x)
    body = f"loc, scale = normal_params(x, {bias}, {bound})\nloss = sum(loc * log(scale))"
    comparison.check(build, body, {}, {"loss": (loc * scale.log()).sum()}, scale=scale)
