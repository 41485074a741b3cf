"""DQN, double DQN, the bandit form and C51 against TorchRL."""

import pytest
import torch
import torch_networks as networks
from torch import nn
from torchrl.modules import DistributionalQValueActor, QValueActor
from torchrl.objectives import DistributionalDQNLoss, DQNLoss, SoftUpdate

import parity
from parity import ACTIONS, BATCH, OBS, B, Comparison, H, loss_terms

ATOMS = 11


def check(build, loss, body, inputs, priority=torch.sqrt, outputs="ACTIONS"):
    SoftUpdate(loss, tau=0.005)
    state = parity.named_state(
        q=loss.value_network_params, q_target=loss.target_value_network_params
    )
    declarations = f"module q = mlp(OBS, [H], {outputs})\nmodule q_target = copy(q)"
    comparison = Comparison(declarations, state)
    batch = parity.as_tensordict(inputs)
    terms = loss_terms(loss(batch))
    td_error = priority(batch["td_error"].squeeze(-1))
    comparison.check(build, f"{BATCH}\n{body}", inputs, terms, td_error=td_error)


def dqn_loss(**options):
    q = QValueActor(networks.mlp(OBS, [H], ACTIONS), action_space="categorical")
    return DQNLoss(q, action_space="categorical", **options)


@pytest.mark.parametrize("double", [False, True], ids=["plain", "double"])
def test_dqn(build, double):
    options = f"double_dqn={str(double).lower()}, weights=weights"
    inputs = parity.discrete_transitions() | {"weights": torch.rand(B)}
    body = f"loss, td_error = dqn_loss(q, q_target, batch, {options})"
    check(build, dqn_loss(double_dqn=double), body, inputs)


def test_bandit(build):
    inputs = parity.discrete_transitions() | {"terminated": torch.ones(B, dtype=torch.bool)}
    body = "loss, td_error = bandit_loss(q, obs, action, reward)"
    check(build, dqn_loss(loss_function="smooth_l1"), body, inputs)


class AtomsFirst(nn.Module):
    """TorchRL takes logits [atoms, actions], and polc [actions, atoms]."""

    def forward(self, logits):
        return logits.unflatten(-1, (ACTIONS, ATOMS)).transpose(-1, -2)


def test_c51(build):
    net = networks.mlp(OBS, [H], ACTIONS * ATOMS).append(AtomsFirst())
    q = DistributionalQValueActor(net, torch.linspace(-3, 2, ATOMS), action_space="categorical")
    body = f"""
    fn atoms_of(net) {{
      fn logits(x) {{
        return reshape(net(x), [B, ACTIONS, {ATOMS}])
      }}
      return logits
    }}
    loss, td_error = c51_loss(atoms_of(q), atoms_of(q_target), batch, -3.0, 2.0, gamma=0.9)
    """
    inputs = parity.discrete_transitions()
    inputs["reward"][:4] = torch.tensor([-3.0, 0.0, 0.5, 2.0])  # These land on atoms.
    inputs["terminated"][:4] = True
    loss = DistributionalDQNLoss(q, gamma=0.9)
    check(build, loss, body, inputs, priority=torch.clone, outputs=f"ACTIONS * {ATOMS}")
