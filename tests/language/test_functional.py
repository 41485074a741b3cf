"""`functional_call`, `named_parameters` and `member`, against torch.func."""

import numpy as np
import pytest
import torch
from comparing import arrays, assert_all_close, assert_close, prefixed, signature
from torch import func, nn

from harness import refusal


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


META = """
    module net = mlp(3, [4], 1, tanh)
    optimizer opt = sgd(net, lr=0.5)

    fn loss(params, x, y) { return mse_loss(functional_call(net, params, x), y) }

    fn adapted_loss(x, y) {
      params = parameters(net)
      for _ in range(2) {
        params = [w - 0.1 * g for w, g in zip(params, grad(loss(params, x[:2], y[:2]), params))]
      }
      return loss(params, x[2:], y[2:])
    }

    entry maml(x: f32[3, 4, 3], y: f32[3, 4, 1]) {
      losses = vmap(adapted_loss)(x, y)
      minimize(mean(losses), opt)
      return losses
    }
"""


def test_maml_has_second_order_gradients(build, device):
    net, x, y = network(), torch.randn(3, 4, 3), torch.randn(3, 4, 1)
    state = prefixed("net", net.state_dict())
    result = build(META).run("maml", arrays({"x": x, "y": y}), device=device, state=state)

    def loss(params, x, y):
        return nn.functional.mse_loss(func.functional_call(net, params, x), y)

    def adapted_loss(x, y):
        params = dict(net.named_parameters())
        for _ in range(2):
            grads = func.grad(loss)(params, x[:2], y[:2])
            params = {name: w - 0.1 * grads[name] for name, w in params.items()}
        return loss(params, x[2:], y[2:])

    losses = torch.vmap(adapted_loss)(x, y)
    losses.mean().backward()
    torch.optim.SGD(net.parameters(), lr=0.5).step()
    assert_close(result.outputs["losses"], losses)
    assert_all_close(result.state, prefixed("net", net.state_dict()))


FORMS = """
    layer agent() {
      module body = mlp(3, [4], 1, tanh)
      buffer shift = 0.0
      buffer calls = 0
      fn forward(x, gain=1.0) { assign(calls, calls + 1); return gain * body(x) + shift }
      fn slope(x) { return grad(sum(body(x)), body[2].weight) }
    }
    module a = agent()
    module other = mlp(3, [4], 1, tanh)
    module critics = ensemble(2, linear(3, 1))
    assert([name for name, _ in a.named_parameters()] ==
           ["body.0.weight", "body.0.bias", "body.2.weight", "body.2.bias"])

    entry f(SIGNATURE) {
      by_pairs = functional_call(a, [["body.2.bias", bias], ("shift", 2)], x, gain=3.0)
      by_record = functional_call(a.body[2], record(bias=bias), (tanh(a.body[0](x)),))
      by_module = functional_call(a.body, other, x)
      by_method = functional_call(a, [["body.0.weight", noise[0]]], x, method="slope")
      fn perturbed(eps) {
        return functional_call(a.body, [[name, w + eps if name == "0.weight" else w]
                                        for name, w in named_parameters(a.body)], x)
      }
      evolved = vmap(perturbed)(noise)
      stacked = functional_call(critics, record(weight=noise[:2, :1]), x)
      through_stack = grad(sum(stacked ** 2), noise)
      name, named_gradient = grad(sum(other(x)), named_parameters(other))[3]
      assert(name == "2.bias")
      return by_pairs, by_record, by_module, by_method, evolved, stacked, through_stack, \\
             named_gradient
    }
"""


def test_the_forms_of_params(build, device):
    given = {"x": torch.randn(5, 3), "bias": torch.randn(1), "noise": torch.randn(6, 4, 3)}
    x, bias, noise = given.values()
    body, other = network(), network()
    state = prefixed("a.body", body.state_dict()) | prefixed("other", other.state_dict())
    state["critics.bias"] = np.zeros([2, 1], np.float32)
    model = build(FORMS.replace("SIGNATURE", signature(given)))
    result = model.run("f", arrays(given), device=device, state=state)

    def stacked(noise):
        return x @ noise[:2, :1].mT

    with_bias = func.functional_call(body, {"2.bias": bias}, x)
    expected = {
        "by_pairs": 3 * with_bias + 2,
        "by_record": with_bias,
        "by_module": other(x),
        "by_method": (x @ noise[0].T + body[0].bias).tanh().sum(0, keepdim=True),
        "evolved": torch.vmap(
            lambda eps: func.functional_call(body, {"0.weight": body[0].weight + eps}, x)
        )(noise),
        "stacked": stacked(noise),
        "through_stack": func.grad(lambda noise: stacked(noise).square().sum())(noise),
        "named_gradient": [5.0],
    }
    assert_all_close(result.outputs, expected)
    assert_all_close(result.state, state | {"a.calls": 1, "a.shift": 0.0})


MEMBERS = """
    layer head() {
      module out = linear(3, 2)
      module twins = ensemble(2, linear(3, 1))
      buffer log = zeros(4, 2)
      fn forward(x) { return out(x) }
      fn note(t, y) { assign(log[t], y); assign(log[:, 1], log[:, 1] + 1) }
    }
    module heads = ensemble(3, head())
    module kept = copy(member(heads, -1))
    optimizer opt = sgd(member(heads, 0).out, lr=1.0)

    entry read(x: f32[4, 3], i: i64[], each: i64[4]) {
      all, all_twins = heads(x), heads.twins(x)
      fixed, picked, weight = member(heads, 1)(x), member(heads, i)(x), member(heads, i).out.weight
      twins, twin = member(heads, i).twins(x), member(member(heads, i).twins, 1)(x)
      by_row = vmap(lambda k, row: member(heads, k)(row))(each, x)
      paired = vmap(lambda one, row: one(row))(heads, x[:3])
      slope, of_copy = grad(sum(picked), member(heads, i).out)[0], kept(x)
      return all, all_twins, fixed, picked, weight, twins, twin, by_row, paired, slope, of_copy
    }
    entry write(x: f32[4, 3], i: i64[]) {
      member(heads, i).note(2, x[0, :2])
      assign(member(heads, i).out.bias, 5.0)
      minimize(sum(member(heads, 0)(x)), opt)
      assign(member(heads, 1), member(heads, i))
    }
    entry restart(i: i64[]) { reset(member(heads, i)) }
"""


def test_a_member_is_read_and_called(build, device):
    x, each = torch.randn(4, 3), [2, 0, 0, 1]
    result = build(MEMBERS).run("read", arrays({"x": x, "i": 2, "each": each}), device=device)
    everyone, twins = result.outputs["all"], result.outputs["all_twins"]
    expected = {
        "fixed": everyone[1],
        "picked": everyone[2],
        "weight": result.state["heads.out.weight"][2],
        "twins": twins[2],
        "twin": twins[2, 1],
        "by_row": everyone[each, range(4)],
        "paired": everyone[range(3), range(3)],
        "slope": x.sum(0).expand(2, 3),
        "of_copy": everyone[2],
    }
    assert_all_close(result.outputs, expected)


def test_a_member_is_written_and_reset(build, device):
    model, x = build(MEMBERS), torch.randn(4, 3).numpy()
    inputs = arrays({"x": x, "i": 2, "each": [0] * 4})
    before = model.run("read", inputs, device=device).state
    after = model.run("write", arrays({"x": x, "i": 2}), device=device).state
    expected = {name: value.copy() for name, value in before.items() if name.startswith("heads.")}
    expected["heads.log"][2, 2] = x[0, :2]
    expected["heads.log"][2, :, 1] += 1
    expected["heads.out.bias"][2] = 5
    expected["heads.out.bias"][0] -= 4
    expected["heads.out.weight"][0] -= x.sum(0)
    for value in expected.values():
        value[1] = value[2]
    assert_all_close(after, expected)

    fresh = model.run("restart", {"i": np.int64(1)}, device=device, state=after).state
    for name in expected:
        assert (fresh[name][[0, 2]] == after[name][[0, 2]]).all(), name
        assert (fresh[name][1] != before[name][1]).all() == (name != "heads.log"), name
        assert abs(fresh[name][1]).max() <= 3**-0.5, name


def test_a_member_out_of_range_is_an_error_of_the_call(build, device):
    with pytest.raises(pytest.fail.Exception, match="index"):
        build(MEMBERS).run("write", arrays({"x": torch.randn(4, 3), "i": 3}), device=device)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("functional_call(net)", "takes a module and its params"),
        ("functional_call(relu, [], x)", "needs a module, found the function relu"),
        ("functional_call(net, [x], x)", "net has 2 params, and functional_call is given 1"),
        (
            "functional_call(net, [x, x], x)",
            "net.weight is f32[2, 3], and functional_call is given",
        ),
        ("functional_call(net, record(wieght=x), x)", "no state named 'wieght'; did you mean"),
        ("functional_call(norm, record(count=0), x, method='update')", "this writes norm.count"),
        ("member(net, 0)", "needs an ensemble, found the module net"),
        ("member(nets.bias, 0)", "index it, as in x[i]"),
        ("member(nets, 4)", "index 4 is out of range for a size of 4"),
        ("member(nets, i64(x))", "member takes one index, found i64[5, 3]"),
        ("member(nets, x[0, 0])", "indices must be integers"),
        ("assign(member(nets, 0), 0)", "can be assigned only another like it"),
        ("assign(member(nets, 0), nets)", "weight is f32[2, 3] in the target and f32[4, 2, 3] in"),
    ],
)
def test_misuse(build, statement, message):
    source = f"""module net = linear(3, 2); module nets = ensemble(4, linear(3, 2))
        module norm = running_norm(3)
        entry f(x: f32[5, 3]) {{ {statement} }}"""
    assert message in refusal(build(source).path, "--emit", "graph")
