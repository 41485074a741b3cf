"""`reset` gives fresh initial values at run time."""

import numpy as np

from harness import assert_same_bits

SOURCE = """
    module net = mlp(6, [6], 2)
    module target = copy(net)
    module members = ensemble(2, linear(6, 6))
    module norm = running_norm(6)
    init { assign(net[0].weight, orthogonal([6, 6], gain=2.0)) }
    optimizer opt = adam([net, members], lr=0.1)

    entry train(x: f32[4, 6]) {
      norm.update(x)
      minimize(mean(net(x) ** 2), opt)
      minimize(mean(members(x) ** 2), opt)
      assign(opt.lr, 0.5 * opt.lr)
    }
    entry restart(wanted: bool[]) {
      if wanted {
        reset([net, target, members, norm, opt])
      }
    }
    entry restart_head() { reset(net[2].bias) }
"""


def test_reset(build, device):
    model = build(SOURCE)

    def call(entry, state, **inputs):
        return model.run(entry, inputs or None, device=device, state=state).state

    def without_counts(state):
        return {name: x for name, x in state.items() if not name.startswith("polc.")}

    initial = without_counts(call("restart", None, wanted=False))
    trained = call("train", None)
    kept = call("restart", trained, wanted=False)
    assert_same_bits(without_counts(kept), without_counts(trained))

    first = call("restart", trained, wanted=True)
    second = call("restart", first, wanted=True)
    for name, x in initial.items():
        is_drawn = not name.startswith(("opt.", "norm."))
        assert (first[name] != x).all() if is_drawn else (first[name] == x).all(), name
        assert (first[name] != second[name]).all() == is_drawn, name
    weight = first["net.0.weight"]
    np.testing.assert_allclose(weight @ weight.T, 4 * np.eye(6), atol=1e-5)
    assert (first["target.2.weight"] == first["net.2.weight"]).all()
    assert (first["members.weight"][0] != first["members.weight"][1]).all()
    assert abs(first["members.weight"]).max() <= 6**-0.5

    head = without_counts(call("restart_head", trained))
    assert [name for name in head if (head[name] != trained[name]).any()] == ["net.2.bias"]
