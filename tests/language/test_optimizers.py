"""Optimizers against torch.optim: params, state and its names, after several steps."""

import pytest
import torch
from comparing import arrays, assert_all_close

SETTINGS = [
    ("adam", torch.optim.Adam, {}),
    ("adam", torch.optim.Adam, {"lr": 0.1, "betas": (0.0, 0.9), "eps": 0.1, "weight_decay": 0.1}),
    ("adam", torch.optim.Adam, {"lr": 0.3, "betas": (0.8, 0.5), "amsgrad": True}),
    ("adamw", torch.optim.AdamW, {"lr": 0.1}),
    ("sgd", torch.optim.SGD, {}),
    ("sgd", torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1}),
    ("sgd", torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("rmsprop", torch.optim.RMSprop, {}),
    ("rmsprop", torch.optim.RMSprop, {"alpha": 0.9, "momentum": 0.5, "centered": True}),
]
STEPS = 4


def state_of(name, optimizer, weights):
    state = dict(weights) | {f"{name}.lr": optimizer.param_groups[0]["lr"]}
    for key, weight in weights.items():
        own = optimizer.state[weight].items()
        state |= {f"{name}.{key}.{part}": value for part, value in own if part != "step"}
    return state


def test_optimizers_match_pytorch(build, host_device):
    x = torch.randn(5)
    declarations, updates, expected = [], [], {}
    for n, (name, kind, settings) in enumerate(SETTINGS):
        keywords = "".join(f", {key}={value}" for key, value in settings.items())
        declarations.append(f"param w{n}: f32[5] = 1\noptimizer o{n} = {name}(w{n}{keywords})")
        updates.append(f"minimize(sum(sin(w{n} * x)), o{n})")
        weight = torch.ones(5, requires_grad=True)
        optimizer = kind([weight], **settings)
        for _ in range(STEPS):
            optimizer.zero_grad()
            (weight * x).sin().sum().backward()
            optimizer.step()
        expected |= state_of(f"o{n}", optimizer, {f"w{n}": weight}) | {f"o{n}.step": STEPS}
    source = "\n".join([*declarations, "entry f(x: f32[5]) {", *updates, "}"])
    state = build(source).run("f", arrays({"x": x}), device=host_device, repeat=STEPS).state
    assert set(state) == {*expected, "polc.seed", "o8.w8._variance"}
    assert_all_close(state, expected)


RADAM = [
    {"lr": 0.1},
    {"lr": 0.1, "betas": (0.5, 0.99999), "weight_decay": 0.1},
    {"lr": 0.1, "betas": (0.9, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True},
    {"lr": 0.1, "betas": (0.0, 0.0)},
]
MUON = [
    {"lr": 0.1},
    {"lr": 0.1, "nesterov": False, "ns_steps": 3, "adjust_lr_fn": "match_rms_adamw"},
    {"lr": 0.1, "momentum": 0.5, "weight_decay": 0.0, "adjust_lr_fn": "spectral_unclamped"},
]


def trained_beside(build, device, name, kind, cases, steps):
    """polc's state and PyTorch's, for pairs of settings and a param's shape."""
    declarations, updates, start, expected = [], [], {}, {}
    for n, (settings, shape) in enumerate(cases):
        keywords = "".join(f", {key}={value!r}" for key, value in settings.items())
        declarations.append(f"param w{n}: f32{shape} = 0\noptimizer o{n} = {name}(w{n}{keywords})")
        updates.append(f"minimize(sum(sin(w{n})), o{n})")
        start[f"w{n}"] = torch.randn(shape)
        weight = start[f"w{n}"].clone().requires_grad_()
        optimizer = kind([weight], **settings)
        for _ in range(steps):
            weight.grad = weight.detach().cos()
            optimizer.step()
        expected |= state_of(f"o{n}", optimizer, {f"w{n}": weight})
    model = build("\n".join([*declarations, "entry f() {", *updates, "}"]))
    return model.run("f", device=device, state=arrays(start), repeat=steps).state, expected


def test_radam_matches_pytorch_through_its_rectification(build, host_device):
    cases = [(settings, [5]) for settings in RADAM]
    assert_all_close(*trained_beside(build, host_device, "radam", torch.optim.RAdam, cases, 30))


@pytest.mark.parametrize(("iterated_in", "tolerance"), [("float32", 1e-4), ("bfloat16", 3e-2)])
def test_muon_matches_pytorch(build, host_device, monkeypatch, iterated_in, tolerance):
    monkeypatch.setattr(torch, "bfloat16", getattr(torch, iterated_in))
    cases = list(zip(MUON, [[6, 3], [4, 4], [3, 7]], strict=True))
    states = trained_beside(build, host_device, "muon", torch.optim.Muon, cases, STEPS)
    assert_all_close(*states, tolerance)


def test_muon_takes_each_member_of_an_ensemble_alone(build):
    model = build("""
        param both = randn(2, 3, 4)
        param second = both[1]
        optimizer opt = muon([both, second], lr=0.1)
        entry f() { minimize(sum(sin(both)) + sum(sin(second)), opt) }""")
    state = model.run("f", device="reference", repeat=2).state
    assert_all_close({"second": state["both"][1]}, {"second": state["second"]})


@pytest.mark.parametrize("limit", [0.5, 100.0])
def test_clipping_and_params_that_a_loss_skips(build, host_device, limit):
    """PyTorch counts steps for each param, so one that a loss skips keeps its bias correction."""
    model = build("""
        param a: f32[3] = 1
        param b: f32[2] = 2
        param idle: f32[] = 3
        optimizer opt = adamw([a, b, idle, a], lr=0.1)
        entry f(limit: f32[]) {
          first = minimize(sum(a ** 2) + detach(idle), opt, max_grad_norm=limit)
          second = minimize(sum(a) * sum(b ** 3), opt, max_grad_norm=limit)
          return first, second
        }""")
    a, b = torch.ones(3, requires_grad=True), torch.full([2], 2.0, requires_grad=True)
    optimizer = torch.optim.AdamW([a, b], lr=0.1)

    def minimize(loss):
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_([a, b], limit)
        optimizer.step()
        return norm

    for _ in range(STEPS):
        norms = {"first": minimize((a**2).sum()), "second": minimize(a.sum() * (b**3).sum())}
    result = model.run("f", arrays({"limit": limit}), device=host_device, repeat=STEPS)
    assert_all_close(result.outputs, norms)
    counts = {"opt.step": 2 * STEPS, "opt.b.step": STEPS, "idle": 3.0, "opt.idle.exp_avg": 0.0}
    assert_all_close(result.state, state_of("opt", optimizer, {"a": a, "b": b}) | counts)


def test_an_optimizers_state_has_paths(build):
    model = build("""
        module net = mlp(1, [1], 1)
        optimizer opt = adam(net, betas=[0.75, 0.5])
        entry f() {
          assign(opt.net[2].bias.exp_avg, 4.0)
          minimize(8 * sum(net[2].bias), opt)
          moment = opt.net[2].bias.exp_avg
          return moment
        }""")
    assert model.run("f", device="reference").outputs["moment"].tolist() == [5]


BRANCHING = """
    fn loss(k, a, b, c, d) {
      early = sum(b ** 2)
      if k % 2 == 0 {
        total = sum(a ** 3) + (early if k == 0 else sum(c * detach(d)))
      } else {
        total = early * sum(d) if k == 1 else sum(sin(a))
      }
      return scan(lambda carry, _: [carry * 0.5, none], total, length=2)[0]
    }
    param a: f32[2] = 1
    param b: f32[2] = 2
    param c: f32[2] = 3
    param d: f32[2] = 4
    optimizer opt = adamw([a, b, c, d], lr=0.1, weight_decay=0.5)
    entry f(ks: i64[6]) {
      fn step(_, k) {
        value = loss(k, a, b, c, d)
        if k >= 0 {
          minimize(value, opt, max_grad_norm=1.0)
        }
        return none, none
      }
      scan(step, none, ks)
    }
"""


def test_a_param_that_the_branch_taken_does_not_reach_is_not_stepped(build, device):
    weights = {name: torch.full([2], n + 1.0, requires_grad=True) for n, name in enumerate("abcd")}
    a, b, c, d = weights.values()
    optimizer = torch.optim.AdamW(weights.values(), lr=0.1, weight_decay=0.5)
    losses = [
        lambda: (a**3).sum() + (b**2).sum(),
        lambda: (b**2).sum() * d.sum(),
        lambda: (a**3).sum() + (c * d.detach()).sum(),
        lambda: a.sin().sum(),
    ]
    ks = [3, 0, 1, 3, 2, 0]
    for k in ks:
        optimizer.zero_grad()
        (losses[k]() / 4).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
    state = build(BRANCHING).run("f", arrays({"ks": ks}), device=device).state
    assert_all_close(state, state_of("opt", optimizer, weights))


def test_centered_rmsprop_on_a_steady_gradient(build, device):
    """The variance falls to a billionth of the two averages whose difference it is."""
    model = build("""
        param w: f32[] = 0
        optimizer opt = rmsprop(w, lr=2.5e-4, alpha=0.95, eps=0.01, centered=true)
        entry f(g: f32[]) { minimize(g * w, opt) }""")
    state = model.run("f", arrays({"g": 3.0}), device=device, repeat=400).state
    assert state["w"] == pytest.approx(-13.386, abs=2e-3)


def test_given_gradients_and_a_rule_of_ones_own(build, host_device):
    model = build("""
        layer adagrad(weight) {
          buffer sum = zeros_like(weight)
          fn forward(g, lr, step) {
            assign(sum, sum + g * g)
            return weight - lr / (1 + 0.5 * (step - 1)) * g / (sqrt(sum) + 1e-10)
          }
        }
        param a: f32[3] = 1
        param b: f32[2] = 2
        optimizer opt = custom_optimizer([a, b], adagrad, lr=0.1)
        entry f(g: f32[3]) {
          norm = apply_gradients(opt, grad(sum(a ** 2) * sum(b), [a, [b]]), max_grad_norm=2.0)
          apply_gradients(opt, [g, none])
          return norm
        }""")
    g = torch.randn(3)
    a, b = torch.ones(3, requires_grad=True), torch.full([2], 2.0, requires_grad=True)
    optimizer = torch.optim.Adagrad([a, b], lr=0.1, lr_decay=0.5)
    for _ in range(STEPS):
        optimizer.zero_grad()
        ((a**2).sum() * b.sum()).backward()
        norm = torch.nn.utils.clip_grad_norm_([a, b], 2.0)
        optimizer.step()
        a.grad, b.grad = g.clone(), None
        optimizer.step()
    result = model.run("f", arrays({"g": g}), device=host_device, repeat=STEPS)
    assert_all_close(result.outputs, {"norm": norm})
    assert_all_close(result.state, state_of("opt", optimizer, {"a": a, "b": b}))


def test_groups_of_params(build, host_device):
    model = build("""
        param a: f32[2] = 1
        param b: f32[2] = 2
        param c: f32[2] = 3
        optimizer opt = adamw([a, record(params=b, lr=0.3, amsgrad=true),
                               record(params=[c], weight_decay=0.0)], lr=0.1, weight_decay=0.5)
        entry f() {
          minimize(sum(sin(a * b * c)), opt, max_grad_norm=1.0)
          assign(opt.lr, opt.lr * 0.5)
          assign(opt.group[1].lr, opt.group[1].lr + 0.1)
        }""")
    weights = {name: torch.full([2], n + 1.0, requires_grad=True) for n, name in enumerate("abc")}
    a, b, c = weights.values()
    groups = [{"params": a}, {"params": b, "lr": 0.3, "amsgrad": True}, {"params": c}]
    optimizer = torch.optim.AdamW(groups, lr=0.1, weight_decay=0.5)
    groups[2]["weight_decay"] = 0
    for _ in range(STEPS):
        optimizer.zero_grad()
        (a * b * c).sin().sum().backward()
        torch.nn.utils.clip_grad_norm_([a, b, c], 1.0)
        optimizer.step()
        groups[0]["lr"] = groups[2]["lr"] = groups[0]["lr"] * 0.5
        groups[1]["lr"] += 0.1
    state = model.run("f", device=host_device, repeat=STEPS).state
    assert_all_close(state, state_of("opt", optimizer, weights) | {"opt.group.1.lr": 0.7})
