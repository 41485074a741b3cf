"""CQL, discrete CQL and IQL against TorchRL."""

import pytest
import torch
import torch_networks as networks
from torchrl.modules import QValueActor, ValueOperator
from torchrl.objectives import CQLLoss, DiscreteCQLLoss, IQLLoss, SoftUpdate

import parity
from parity import ACT, ACTIONS, BATCH, OBS, B, Comparison, H, RecordedNoise, loss_terms

NETWORKS = """
module policy = tanh_normal_policy(OBS, [H, H], ACT)
module q = ensemble(2, q_function(OBS, ACT, [H, H]))
module q_target = copy(q)
"""
SAMPLES = 4


def state_of(loss, **others):
    SoftUpdate(loss, tau=0.005)
    return parity.named_state(
        policy=loss.actor_network_params,
        q=loss.qvalue_network_params,
        q_target=loss.target_qvalue_network_params,
        **others,
    )


@pytest.mark.parametrize(
    ("options", "backup"),
    [
        ({"with_lagrange": True, "lagrange_thresh": 0.7}, "alpha=0.0"),
        ({"deterministic_backup": False}, "alpha=exp(log_alpha)"),
        ({"max_q_backup": True}, f"max_q_backup={SAMPLES}"),
    ],
    ids=["lagrange", "entropy_backup", "max_q_backup"],
)
def test_cql(build, options, backup):
    loss = CQLLoss(
        networks.tanh_normal_policy(),
        networks.q_function(),
        target_entropy=-ACT,
        num_random=SAMPLES,
        temperature=0.8,
        min_q_weight=1.5,
        **options,
    )
    scalars = {"log_alpha": loss.log_alpha}
    penalty = "loss_cql = sum(gap)"
    if loss.with_lagrange:
        scalars["log_alpha_prime"] = loss.log_alpha_prime
        penalty = "loss_cql, loss_alpha_prime = cql_lagrange_penalty(gap, log_alpha_prime, 0.7)"
    declarations = NETWORKS + "\n".join(f"param {name}: f32[] = 0.0" for name in scalars)
    body = f"""
    {BATCH}
    loss_qvalue, td_error = cql_critic_loss(policy, q, q_target, batch, {backup}, weights=weights,
                                            noise=next_noise)
    gap = cql_gap(policy, q, batch, {SAMPLES}, temperature=0.8, min_q_weight=1.5, weights=weights,
                  noise=[uniform, current, following])
    {penalty}
    loss_actor_bc, _ = cql_cloning_loss(policy, obs, action, exp(log_alpha), weights, cloning_noise)
    loss_actor, logp = sac_actor_loss(policy, q, obs, exp(log_alpha), weights, noise)
    loss_alpha = temperature_loss(log_alpha, logp, -ACT, weights)
    """
    comparison = Comparison(declarations, state_of(loss, **scalars))
    inputs = parity.continuous_transitions() | {"weights": torch.rand(B)}
    batch = parity.as_tensordict(inputs)
    with RecordedNoise() as noise:
        losses = loss(batch)
    draws = [x if len(x) == B else x.reshape(B, SAMPLES, ACT) for x in noise.draws]
    names = ["next_noise", "uniform", "current", "following", "cloning_noise", "noise"]
    inputs |= zip(names, draws[-len(names) :], strict=True)
    comparison.check(build, body, inputs, loss_terms(losses), td_error=batch["td_error"].sqrt())


def test_discrete_cql(build):
    q = QValueActor(networks.mlp(OBS, [H], ACTIONS), action_space="categorical")
    loss = DiscreteCQLLoss(q, action_space="categorical")
    SoftUpdate(loss, tau=0.005)
    state = parity.named_state(
        q=loss.value_network_params, q_target=loss.target_value_network_params
    )
    comparison = Comparison("module q = mlp(OBS, [H], ACTIONS)\nmodule q_target = copy(q)", state)
    # TorchRL has a target network, but bootstraps from the online one.
    body = f"{BATCH}\nloss_qvalue, loss_cql, td_error = discrete_cql_loss(q, q, batch)"
    inputs = parity.discrete_transitions()
    batch = parity.as_tensordict(inputs)
    terms = loss_terms(loss(batch))
    comparison.check(build, body, inputs, terms, td_error=batch["td_error"].squeeze(-1).sqrt())


def test_iql(build):
    loss = IQLLoss(
        networks.tanh_normal_policy(),
        networks.q_function(),
        ValueOperator(networks.mlp(OBS, [H], 1)),
        temperature=20.0,  # So that some weights reach their cap.
        expectile=0.7,
    )
    body = f"""
    {BATCH}
    loss_qvalue, td_error = iql_critic_loss(q, value, batch)
    loss_value = iql_value_loss(q_target, value, obs, action, expectile=0.7)
    loss_actor = iql_actor_loss(policy, q_target, value, obs, action, temperature=20.0)
    """
    state = state_of(loss, value=loss.value_network_params)
    comparison = Comparison(NETWORKS + "module value = mlp(OBS, [H], 1)", state)
    inputs = parity.continuous_transitions()
    batch = parity.as_tensordict(inputs)
    terms = loss_terms(loss(batch))
    comparison.check(build, body, inputs, terms, td_error=batch["td_error"].sqrt())
