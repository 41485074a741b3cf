"""PyTorch's side of the networks in the parity tests. Their state has the names that polc's has."""

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torch import nn
from torchrl.modules import ProbabilisticActor, TanhNormal, ValueOperator

from parity import ACT, OBS, H


def mlp(n_in, hidden, n_out, activation=nn.ReLU):
    layers = []
    for width in hidden:
        layers += [nn.Linear(n_in, width), activation()]
        n_in = width
    return nn.Sequential(*layers, nn.Linear(n_in, n_out))


class NormalHead(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.split = NormalParamExtractor()

    def forward(self, obs):
        return self.split(self.net(obs))


class QFunction(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, obs, action):
        return self.net(torch.cat([obs, action], -1))


def stochastic_actor(module, parameters, distribution, **options):
    """`module` maps an observation to the named parameters of the distribution."""
    head = TensorDictModule(module, ["observation"], parameters)
    return ProbabilisticActor(head, parameters, distribution_class=distribution, **options)


def tanh_normal_policy(low=-1.0, high=1.0, net=None):
    head = NormalHead(net or mlp(OBS, [H, H], 2 * ACT))
    bounds = {"low": low, "high": high}
    return stochastic_actor(head, ["loc", "scale"], TanhNormal, distribution_kwargs=bounds)


def q_function(net=None):
    module = QFunction(net or mlp(OBS + ACT, [H, H], 1))
    return ValueOperator(module, in_keys=["observation", "action"])
