"""TD3 against TorchRL."""

import torch_networks as networks
from torchrl.modules import Actor
from torchrl.objectives import SoftUpdate, TD3Loss

import parity
from parity import ACT, BATCH, OBS, Comparison, H, RecordedNoise, loss_terms


def test_td3(build):
    actor = Actor(networks.mlp(OBS, [H], ACT))
    loss = TD3Loss(actor, networks.q_function(), bounds=(-0.4, 0.5), policy_noise=0.4)
    SoftUpdate(loss, tau=0.005)
    declarations = """
    module actor = mlp(OBS, [H], ACT)
    module actor_target = copy(actor)
    module q = ensemble(2, q_function(OBS, ACT, [H, H]))
    module q_target = copy(q)
    """
    body = f"""
    {BATCH}
    loss_qvalue, td_error = td3_critic_loss(actor_target, q, q_target, batch, policy_noise=0.4,
                                            low=-0.4, high=0.5, noise=noise)
    loss_actor = td3_actor_loss(actor, q, obs)
    """
    state = parity.named_state(
        actor=loss.actor_network_params,
        actor_target=loss.target_actor_network_params,
        q=loss.qvalue_network_params,
        q_target=loss.target_qvalue_network_params,
    )
    comparison = Comparison(declarations, state)
    inputs = parity.continuous_transitions()
    batch = parity.as_tensordict(inputs)
    with RecordedNoise() as noise:
        losses = loss(batch)
    (inputs["noise"],) = noise.draws
    comparison.check(build, body, inputs, loss_terms(losses), td_error=batch["td_error"].sqrt())
