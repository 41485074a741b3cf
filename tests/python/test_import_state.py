"""from_torch keeps what a call writes, or refuses it with its line; and what it can be given."""

import copy
import functools
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from importing import assert_close, assert_refused, assert_same_outputs, extended
from torch import nn

import polc

X = torch.ones(2, 3)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.h, self.total = torch.zeros(2, 3), torch.zeros(3)
        self.cell, self.state = nn.LSTMCell(3, 2), (torch.zeros(2, 2), torch.zeros(2, 2))
        self.inner = nn.Module()
        self.inner.register_buffer("mean", torch.zeros(3))
        self.register_buffer("steps", torch.tensor(0))
        self.plain = SimpleNamespace(last={"x": torch.zeros(2, 3)})

    def forward(self, x):
        before, self.h = self.h, self.h + x
        self.total += x[0]
        self.state = self.cell(x, self.state)
        self.inner.mean = 0.5 * self.inner.mean + x.mean(0)
        self.steps = self.steps + 1
        change, self.plain.last["x"] = x - self.plain.last["x"], x
        return before, self.h, self.total, self.state[0], self.inner.mean * self.steps, change


def test_tensors_carry_over_from_call_to_call():
    module = Remembering()
    twin, h = copy.deepcopy(module), module.h
    imported = polc.from_torch(module, X)
    assert module.h is h
    assert not module.total.any()
    for scale in (1, 1, 3):
        assert_same_outputs(imported.forward, twin, X * scale)
    torch.testing.assert_close(imported.state_dict(), twin.state_dict())


def test_spectral_norm_goes_on_iterating():
    module = nn.Sequential(
        nn.utils.spectral_norm(nn.Linear(3, 3)),
        nn.utils.parametrizations.spectral_norm(nn.Linear(3, 3)),
    )
    with pytest.warns(UserWarning, match="weight was assigned"):
        imported = polc.from_torch(module, X)
    for _ in range(2):
        assert_same_outputs(imported.forward, module, X)
    torch.testing.assert_close(imported.state_dict(), module.state_dict())


class Changing(nn.Module):
    calls = 0

    def __init__(self, step):
        super().__init__()
        self.step, self.count, self.h, self.seen = step, 0, None, []
        self.array, self.rng = np.zeros(1), np.random.default_rng(0)

    def forward(self, x):
        return self.step(self, x)


def counts(self, x):
    self.count += 1
    return x * (self.count > 1000)


def counts_in_its_class(self, x):
    Changing.calls += 1
    return x


def starts_empty(self, x):
    self.h = x if self.h is None else self.h + x
    return self.h


def appends(self, x):
    self.seen.append(x)
    return sum(self.seen)


def flags(self, x):
    y = x if self.count else -x
    self.count = 1
    return y


def fills_an_array(self, x):
    self.array += 1
    return x


@pytest.mark.parametrize(
    ("step", "name", "line"),
    [
        (counts, "self.count", "self.count += 1"),
        (counts_in_its_class, "Changing.calls", "Changing.calls += 1"),
        (starts_empty, "self.h", "self.h = x if"),
        (appends, "self.seen", "self.seen.append(x)"),
        (flags, "self.count", "self.count = 1"),
        (fills_an_array, "self.array", "self.array += 1"),
        (lambda self, x: x * random.random(), "Python's random", "random.random()"),
        (lambda self, x: x * self.rng.random(), "self.rng", "self.rng.random()"),
    ],
)
def test_other_python_state_is_refused(step, name, line):
    module = Changing(step)
    assert_refused(module, X, f"a change to .*{name}", line)
    assert (module.count, module.h, module.seen, Changing.calls) == (0, None, [], 0)


def test_what_no_call_reads_gets_the_warning_of_export():
    def logs(self, x):
        self.h, self.count = x * 2, 7
        return x + 1

    with pytest.warns(UserWarning, match=r"\.h was assigned during export"):
        imported = polc.from_torch(Changing(logs), X)
    assert_close(imported.forward(X).output, X + 1)


def test_a_write_to_an_input_is_refused():
    assert_refused(lambda x: x[0].div_(255), X, "write to the input 'x'", "div_(255)")


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.actor, self.value = nn.Linear(3, 4), nn.Linear(4, 2), nn.Linear(4, 1)

    def act(self, obs):
        return {"action": self.actor(self.body(obs).tanh())}

    def judge(self, obs, scale):
        return self.value(self.body(obs).tanh()) * scale


def test_functions_and_methods():
    policy, extra, gain = Policy(), nn.Linear(2, 2), nn.Parameter(torch.rand(2))
    for function in (policy.act, functools.partial(policy.judge, scale=2), lambda x: policy.act(x)):
        imported = polc.from_torch(function, X)
        assert_same_outputs(imported.forward, function, X)
        assert list(imported.state_dict()) == list(policy.state_dict())

    def combined(obs):
        return extra(policy.act(obs)["action"]) * gain

    imported = polc.from_torch(combined, X)
    assert_same_outputs(imported.forward, combined, X)
    assert {"gain", "extra.bias", "policy.body.weight"} < imported.state_dict().keys()
    assert "param gain" in imported.source
    assert_close(polc.from_torch(torch.tanh, X).forward(X).output, X.tanh())


def test_the_constants_of_several_functions_stay_apart():
    class Holding(nn.Module):
        def forward(self, x):
            return x * torch.tensor([0.5] * 20).sum()

        def other(self, x):
            return x * torch.tensor([2.0] * 20).sum() + torch.tensor([1.0, 2.0, 3.0])

    module = Holding()
    imported = polc.from_torch({"one": module, "two": module.other}, {"one": X, "two": X})
    assert_same_outputs(imported.one, module, X)
    assert_same_outputs(imported.two, module.other, X)


def test_several_functions_share_one_set_of_weights():
    policy, scale = Policy(), torch.rand(2, 1)
    imported = polc.from_torch(
        {"act": policy.act, "value": policy.judge}, {"act": X, "value": (X, scale)}
    )
    assert imported.source.count("linear(3, 4)") == 1
    policy.load_state_dict(Policy().state_dict())
    imported.load_state_dict(policy.state_dict())
    assert_same_outputs(imported.act, policy.act, X)
    assert_same_outputs(imported.value, policy.judge, X, scale)
    entry = "entry both(x: f32[5, 3]) {\n y = net.act(x)\n return y\n}"
    assert_same_outputs(extended(imported, entry).both, policy.act, torch.randn(5, 3))
    with pytest.raises(polc.InvalidArgument, match="same keys"):
        polc.from_torch({"act": policy.act}, X)
