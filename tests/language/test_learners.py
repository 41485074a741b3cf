"""Optimizers as modules: in a layer, a list, a copy and an ensemble, against torch.optim."""

import numpy as np
import pytest
import torch
from comparing import arrays, assert_all_close, assert_close, prefixed
from torch import nn

from harness import refusal

RATES, LIMITS, PERIODS = [0.1, 0.02, 0.3], [0.05, 100.0, 0.5], [1, 2, 3]

LEARNERS = f"""
    layer learner() {{
      module net = mlp(3, [4], 1, tanh)
      optimizer opt = adam(net, lr=0.5)
      buffer limit = 1.0
      buffer period = 1
      buffer calls = 0

      fn loss(x) {{ return mean(net(x) ** 2) }}
      fn update(x) {{
        assign(calls, calls + 1)
        norm = 0.0
        if calls % period == 0 {{ norm = minimize(loss(x), opt, max_grad_norm=limit) }}
        return norm
      }}
      fn restart(wanted) {{ if wanted {{ reset([net, opt]) }} }}
    }}
    module all = ensemble(3, learner())
    init {{
      assign(all.opt.lr, {RATES})
      assign(all.limit, {LIMITS})
      assign(all.period, {PERIODS})
    }}

    entry inside(x: f32[5, 3]) {{
      norms = all.update(x)
      return norms
    }}
    entry outside(x: f32[5, 3]) {{
      norms = minimize(sum(all.loss(x)), all.opt, max_grad_norm=all.limit)
      return norms
    }}
    entry given(x: f32[5, 3]) {{
      norms = apply_gradients(all.opt, grad(sum(all.loss(x)), all.net), all.limit)
      return norms
    }}
    entry in_turn(x: f32[5, 3]) {{
      norms = scan(lambda _, i: [none, member(all, i).update(x)], none, arange(3))[1]
      return norms
    }}
    entry restart(wanted: bool[3]) {{
      all.restart(wanted, in_dim=0)
      moment = all.opt.net[2].bias.exp_avg
      return moment
    }}
"""
CALLS = 6


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def stacked_state(nets):
    return prefixed("all.net", torch.func.stack_module_state(nets)[0])


@pytest.mark.parametrize("entry", ["inside", "outside", "given", "in_turn"])
def test_each_member_has_its_rate_and_its_clip(build, device, entry):
    nets, x = [network() for _ in RATES], torch.randn(5, 3)
    result = build(LEARNERS).run(
        entry, arrays({"x": x}), device=device, state=stacked_state(nets), repeat=CALLS
    )
    periods = PERIODS if entry in ("inside", "in_turn") else [1, 1, 1]
    for k, net in enumerate(nets):
        opt = torch.optim.Adam(net.parameters(), lr=RATES[k])
        for _ in range(CALLS // periods[k]):
            opt.zero_grad()
            net(x).square().mean().backward()
            norm = nn.utils.clip_grad_norm_(net.parameters(), LIMITS[k])
            opt.step()
        assert_close(result.outputs["norms"][k, ...], norm, tolerance=1e-4)
        moment = result.state["all.opt.net.0.weight.exp_avg"][k]
        assert_close(moment, opt.state[net[0].weight]["exp_avg"], tolerance=1e-4)
    assert_all_close(result.state, stacked_state(nets), tolerance=1e-4)
    assert result.state["all.opt.step"].tolist() == [CALLS // period for period in periods]


def test_members_reset_themselves(build, device):
    model = build(LEARNERS)
    trained = model.run("inside", device=device, repeat=CALLS).state
    trained["all.opt.lr"] = np.float32([7, 8, 9])
    wanted = np.array([True, False, True])
    result = model.run("restart", {"wanted": wanted}, device=device, state=trained)
    state = result.state
    assert_all_close(state, {"all.opt.lr": [RATES[0], 8, RATES[2]], "all.opt.step": [0, 3, 0]})
    assert ((result.outputs["moment"][:, 0] == 0) == wanted).all()
    weight = state["all.net.0.weight"]
    assert ((weight != trained["all.net.0.weight"]).all((1, 2)) == wanted).all()
    assert (weight[0] != weight[2]).all()


def test_the_guard_skips_the_call_only_for_a_member_that_steps(build, device):
    model = build(LEARNERS, flags=["--guard"])
    before = model.run("inside", device=device, repeat=2).state
    before["all.net.2.bias"][1] = np.inf
    state = model.run("inside", device=device, state=before).state
    assert state["all.opt.step"].tolist() == [3, 1, 1]
    with pytest.raises(pytest.fail.Exception, match="not finite, so the state was left as it was"):
        model.run("inside", device=device, state=state)


NESTED = """
    layer learner(shared) {
      module net = linear(2, 1)
      module spare = linear(2, 1)
      optimizer opt = adam([net, spare, shared], lr=0.1)
      fn forward(x, both=false) { minimize(sum(net(x) + (spare(x) if both else 0)), opt) }
    }
    param gain = 1.0
    module a = learner(gain)
    module b = copy(a)
    module nets = [linear(2, 1), linear(2, 1)]
    optimizer opts = [sgd(nets[0], lr=0.5, momentum=0.9), none, adam(nets[1], lr=0.25)]

    entry f(x: f32[2]) {
      b(x)
      b(x, both=true)
      for net, opt in zip(nets, opts[::2]) { minimize(sum(net(x)), opt) }
      assign(opts[2].lr, 2 * opts[0].lr)
      reset(opts[2].nets[1].bias)
    }
"""


def test_names_in_a_layer_a_copy_and_a_list(build, host_device):
    state = build(NESTED).run("f", {"x": np.float32([1, -2])}, device=host_device).state
    for owner in "ab":
        names = {
            name for name in state if name.startswith(f"{owner}.opt.") and "exp_avg_sq" in name
        }
        slots = ["net.weight", "net.bias", "spare.weight", "spare.bias", "gain"]
        assert names == {f"{owner}.opt.{slot}.exp_avg_sq" for slot in slots}
    assert_all_close(state, {"a.opt.step": 0, "b.opt.step": 2, "b.opt.spare.bias.step": 1})
    assert_all_close(state, {"b.net.bias": state["a.net.bias"] - np.float32(0.2)})
    assert_all_close(state, {"b.spare.bias": state["a.spare.bias"] - np.float32(0.1)})
    assert_all_close(state, {"opts.0.nets.0.weight.momentum_buffer": [[1.0, -2]], "opts.2.lr": 1.0})
    assert_all_close(state, {"opts.2.nets.1.weight.exp_avg": [[0.1, -0.2]]})
    assert_all_close(state, {"opts.2.nets.1.bias.exp_avg": [0.0]})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("entry f() { optimizer o = adam(net) }", "belongs at the top level or in a layer"),
        ("optimizer o = [adam(net), net]", "an optimizer is made by adam"),
        ("optimizer o = [adam(net)]; entry f() { minimize(sum(net.bias), o) }", "each of a list"),
        (
            """layer tied() { optimizer o = adam(net); fn forward() { minimize(sum(net.bias), o) } }
            module all = ensemble(2, tied()); entry f() { all() }""",
            "would write something else to net.bias, which they share",
        ),
    ],
)
def test_misuse(build, source, message):
    model = build(f"module net = linear(2, 2)\n{source}")
    assert message in refusal(model.path, "--emit", "graph")
