"""copy, alias, detach and ensemble, on a layer that nests others, recurrent ones among them."""

import numpy as np
import pytest
import torch
from comparing import arrays, assert_all_close, assert_close

AGENT = """
    layer agent(encoder) {
      module norm = batch_renorm(2, momentum=0.5, eps=0.1)
      module core = gru(3, 3)
      module heads = [linear(3, 2), none, linear(2, 2)]
      param log_std: f32[2] = -0.5

      fn features(x) { return core(tanh(encoder(x)))[0][:, -1] }
      fn forward(x, training=false) {
        return normal(heads[2](norm(heads[0](features(x)), training)), exp(log_std))
      }
    }
    fn score(net, x) { return log_prob(net(x), [0.5, -1.0]) }
"""

SHARING = (
    AGENT
    + """
    module learner = agent(linear(4, 3))
    init { assign(learner.log_std, 0.25) }
    module target = copy(learner)
    module actor = alias(learner)
    module frozen = detach(learner)
    optimizer opt = sgd([learner, actor], lr=0.1)

    entry f(x: f32[5, 2, 4]) {
      before = score(learner, x)
      blocked = grad(sum(score(frozen, x)), learner) + grad(sum(detach(score)(learner, x)), learner)
      blocked = sum(cat([flatten(abs(g)) for g in blocked]))
      by_x, frozen_by_x = grad(sum(before), x), grad(sum(score(frozen, x)), x)
      minimize(-mean(before), opt)
      after = score(learner, x)
      of_actor, of_frozen, of_target = [score(m, x) for m in [actor, frozen, target]]
      return before, after, of_actor, of_frozen, of_target, blocked, by_x, frozen_by_x
    }"""
)


def under(state, module):
    prefix = f"{module}."
    return {name.removeprefix(prefix): x for name, x in state.items() if name.startswith(prefix)}


def test_copy_alias_and_detach(build, device):
    result = build(SHARING).run("f", arrays({"x": torch.randn(5, 2, 4)}), device=device)
    out = result.outputs
    assert (out["after"] > out["before"]).all()
    same = {"of_actor": out["after"], "of_frozen": out["after"], "of_target": out["before"]}
    assert_all_close(out, same | {"blocked": 0.0, "frozen_by_x": out["by_x"]})
    assert np.abs(out["by_x"]).min() > 0
    assert {name.split(".")[0] for name in result.state} == {"polc", "learner", "target", "opt"}
    target = under(result.state, "target")
    assert target.keys() == under(result.state, "learner").keys()
    assert {"encoder.bias", "core.weight_hh_l0", "heads.2.weight", "norm.running_var"} < {*target}
    assert target["log_std"].tolist() == [0.25, 0.25]


def test_explain_shows_who_shares_what(build):
    bindings = build(SHARING).explain()["bindings"]
    kinds = {name: bindings[name]["kind"] for name in ["learner", "target", "actor", "frozen"]}
    assert kinds == {"learner": "own", "target": "copy", "actor": "alias", "frozen": "detach"}
    assert {bindings[name]["source"] for name in ["target", "actor", "frozen"]} == {"learner"}


def learning(module, result):
    return f"""{AGENT}
        module net = {module}
        module target = copy(net)
        optimizer opt = sgd(net, lr=0.01)
        entry f(x: f32[5, 2, 4]) {{
          logp = log_prob(net(x, training=true), [0.5, -1.0])
          minimize(sum(logp) + sum(score(detach(net), x)), opt)
          soft_update(target, net, tau=0.5)
          features, later = net.features(x), score(target, x)
          weight = net.heads[2].weight
          assert(shape(logp) == {result})
          return logp, features, later, weight
        }}"""


@pytest.mark.parametrize("members", [(3,), (2, 2)])
def test_an_ensemble_is_its_members_side_by_side(build, host_device, members):
    module = "agent(linear(4, 3))"
    single = build(learning(module, [5]))
    for count in reversed(members):
        module = f"ensemble({count}, {module})"
    model, inputs = build(learning(module, [*members, 5])), arrays({"x": torch.randn(5, 2, 4)})
    start = model.run("f", inputs, device=host_device).state
    together = model.run("f", inputs, device=host_device, state=start)
    owned = [name for name in start if name.startswith(("net.", "target."))]
    for member in np.ndindex(members):
        state = {name: start[name][member] for name in owned}
        alone = single.run("f", inputs, device="reference", state=state)
        for name, value in alone.outputs.items():
            assert_close(together.outputs[name][member], value, name, 1e-4)
        for name in owned:
            assert_close(together.state[name][member], alone.state[name], name, 1e-4)
    first_weights = start["net.encoder.weight"].reshape(-1, 12)[:, 0]
    assert len(set(first_weights)) == len(first_weights)


def test_members_take_their_own_slices(build, device):
    model = build("""
        layer head() {
          module net = linear(4, 2)
          fn forward(x, shift) { return net(x) + shift }
        }
        module team = ensemble(3, head(), in_dim=[-2, none], out_dim=1)
        entry f(x: f32[5, 3, 4], shift: f32[2]) {
          y = team(x, shift)
          return y
        }""")
    inputs = arrays({"x": torch.randn(5, 3, 4), "shift": torch.randn(2)})
    result = model.run("f", inputs, device=device)
    weight, bias = result.state["team.net.weight"], result.state["team.net.bias"]
    expected = np.einsum("bai,aoi->bao", inputs["x"], weight) + bias + inputs["shift"]
    assert_all_close(result.outputs, {"y": expected})


def test_tied_state_stays_tied_in_a_copy(build, host_device):
    model = build("""
        param outside: f32[] = 2.0
        layer scale() {
          param weight: f32[] = 3.0
          fn forward(x) { return weight * x }
        }
        layer tied(shared) {
          module first = scale()
          module "0" = alias(first)
          fn forward(x) { return self[0](first(x)) * shared }
        }
        module a = tied(outside)
        module b = copy(a)
        entry f() {
          assign(a.first.weight, 5.0)
          assign(outside, 10.0)
          soft_update(b, a, tau=0.5)
          y = b(1.0)
          return y
        }""")
    result = model.run("f", device=host_device)
    assert result.outputs["y"] == 160
    assert set(result.state) == {"polc.seed", "outside", "a.first.weight", "b.first.weight"}


def test_a_layers_constants_serve_in_init_and_in_entries(build):
    model = build("""
        layer ramp() {
          steps = cumsum(ones([3]), 0)
          fn forward(x) { return x * steps }
        }
        module pair = ensemble(2, ramp(), in_dim=0)
        buffer early = pair(tensor([1.0, 2.0]))
        entry f() {
          total = early + pair(tensor([10.0, 20.0]))
          return total
        }""")
    total = model.run("f", device="reference").outputs["total"]
    assert total.tolist() == [[11, 22, 33], [22, 44, 66]]
