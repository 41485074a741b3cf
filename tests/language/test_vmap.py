"""`vmap`, against torch.func."""

import numpy as np
import pytest
import torch
from comparing import arrays, assert_all_close, assert_close, signature
from torch import func, nn, vmap

from harness import polc, refusal


def tensors():
    return {
        "x": torch.randn(5, 3),
        "y": torch.randn(3, 5),
        "w": torch.randn(3),
        "cube": torch.randn(2, 4, 3),
        "index": torch.tensor([2, 0, 1, 1, 2]),
    }


def running(row, w):
    carry = torch.zeros(())
    for item in row:
        carry = torch.tanh(carry * w[0] + item)
    return carry


def bent(row, w):
    return (row * w).sum().sqrt() if (row * w).sum() > 0 else (row * w).sin().sum()


def by_row(f, x):
    return torch.stack([f(row) for row in x])


def with_cell(row, i):
    return torch.where(torch.arange(3) == i, 7.0, row)


HELPERS = """
    fn running(row, w) { return scan(lambda c, item: [tanh(c * w[0] + item), none], 0.0, row)[0] }
    fn bent(row, w) {
      if sum(row * w) > 0 { return sqrt(sum(row * w)) }
      return sum(sin(row * w))
    }
    fn with_cell(row, i) { row[i] = 7.0; return row }
    fn scaled(row, by=1.0) { return row * by }
    fn slope_if_positive(row, w) {
      value = sum(exp(row * w))
      return grad(value, w) + grad(value, row) if row[0] > 0 else zeros(3)
    }
    fn slopes(row, w) {
      return scan(lambda c, t: [c + t, grad(sum(sin(c * row * t)), t)], 1.0, w)[1]
    }
"""

CASES = {
    "vmap(lambda a, b: sum(a * b))(x, y.T)": lambda x, y: vmap(torch.dot)(x, y.T),
    "vmap(lambda a, b: a * b, in_dims=(0, 1), out_dims=1)(x, y)": lambda x, y: vmap(
        torch.mul, (0, 1), 1
    )(x, y),
    "vmap(lambda a, b: a - b, [-1, none], -1)(y, w)": lambda y, w: vmap(torch.sub, (-1, None), -1)(
        y, w
    ),
    "vmap(vmap(lambda a, b: sum(a * b), [none, 0]), [0, none])(x, cube[0])": lambda x, cube: (
        x @ cube[0].T
    ),
    "vmap(vmap(softmax_of, 1), 0, 2)(cube)": lambda cube: vmap(
        vmap(lambda a: a.softmax(0), 1), 0, 2
    )(cube),
    "vmap(lambda r: record(s=r.a + r.b[0] * r.b[1]), [record(b=[1, none], a=0)])"
    "(record(a=x, b=[y, w])).s": lambda x, y, w: x + y.T * w,
    "vmap(lambda a: [a, 2 * w], out_dims=[1, none])(x)[1]": lambda w: 2 * w,
    "vmap(lambda a: record(t=1.5))(x).t": lambda: torch.full([5], 1.5),
    "vmap(lambda a: a * w)([1.0, 2.0])": lambda w: torch.stack([w, 2 * w]),
    "vmap(scaled)(x, by=w)": lambda x, w: x * w,
    "vmap(lambda a, i: a[i] + w[i])(x, index)": lambda x, w, index: x[range(5), index] + w[index],
    "vmap(with_cell)(x, index)": lambda x, index: vmap(with_cell)(x, index),
    "log_prob(vmap(lambda a: normal(a[0], exp(w)))(x), x)": lambda x, w: (
        torch.distributions.Normal(x[:, :1], w.exp()).log_prob(x).sum(1)
    ),
    "vmap(lambda a: running(a, w))(x)": lambda x, w: vmap(running, (0, None))(x, w),
    "vmap(lambda a: bent(a, w))(x)": lambda x, w: by_row(lambda a: bent(a, w), x),
    "grad(sum(vmap(lambda a: bent(a, w))(x)), w)": lambda x, w: func.grad(
        lambda w: by_row(lambda a: bent(a, w), x).sum()
    )(w),
    "vmap(lambda a: grad(bent(a, w), w))(x)": lambda x, w: by_row(
        lambda a: func.grad(bent, 1)(a, w), x
    ),
    "vmap(lambda a: grad(running(a, w), [a, w]), out_dims=1)(x)[1]": lambda x, w: vmap(
        func.grad(running, 1), (0, None), 1
    )(x, w),
    "vmap(vmap(lambda a: grad(sum(sin(a * w)), w)))(cube)": lambda cube, w: cube * (cube * w).cos(),
    "grad(sum(vmap(lambda a: grad(sum(sin(a * w)), w))(x) ** 2), w)": lambda x, w: func.grad(
        lambda w: (x * (x * w).cos()).square().sum()
    )(w),
    "vmap(lambda a: grad(sum(a * outside * w), w))(x)": lambda x, w: x * w.exp() * (1 + w),
    "vmap(lambda a: slope_if_positive(a, w))(x)": lambda x, w: (
        (x[:, :1] > 0) * (x * w).exp() * (x + w)
    ),
    "vmap(lambda a: slopes(a, w))(x)": lambda x, w: torch.stack(
        [(c * x * (c * x * t).cos()).sum(1) for c, t in zip(1 + w.cumsum(0) - w, w, strict=True)], 1
    ),
}


def test_cases(build, device):
    given = tensors()
    lines = "\n".join(f"r{k} = {case}" for k, case in enumerate(CASES))
    names = ", ".join(f"r{k}" for k in range(len(CASES)))
    source = f"""{HELPERS}
        fn softmax_of(a) {{ return softmax(a, 0) }}
        entry f({signature(given)}) {{\noutside = exp(w)\n{lines}\nreturn {names}\n}}"""
    outputs = build(source).run("f", arrays(given), device=device).outputs
    for k, (case, twin) in enumerate(CASES.items()):
        wanted = twin.__code__.co_varnames[: twin.__code__.co_argcount]
        assert_close(outputs[f"r{k}"], twin(*(given[name] for name in wanted)), case)


NETWORK = """
    module net = mlp(3, [4], 2, tanh)
    fn loss(x, y) { return sum((net(x) - y) ** 2) }

    entry f(x: f32[N <= ROWS, 3], y: f32[N, 2]) {
      w0, b0, w2, b2 = vmap(lambda a, b: grad(loss(a, b), net))(x, y)
      own = vmap(vmap(lambda _: rand(2)))(x)
      again = vmap(vmap(lambda _: rand(2)))(x)
      same = vmap(lambda _: rand(2), randomness="same")(x)
      stepwise = vmap(lambda _: scan(lambda c, _: [c, rand()], 0, length=3)[1])(x)
      return w0, b0, w2, b2, own, again, same, stepwise
    }
"""


def test_per_sample_gradients_and_draws(build, device):
    x, y = torch.randn(6, 3), torch.randn(6, 2)
    result = build("const ROWS = 8" + NETWORK).run("f", arrays({"x": x, "y": y}), device=device)
    net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    params = {name: torch.tensor(result.state[f"net.{name}"]) for name in net.state_dict()}

    def loss(params, x, y):
        return (func.functional_call(net, params, x) - y).square().sum()

    grads = vmap(func.grad(loss), (None, 0, 0))(params, x, y)
    out = result.outputs
    assert_all_close(out, dict(zip(["w0", "b0", "w2", "b2"], grads.values(), strict=True)))
    draws = np.concatenate([out[name].ravel() for name in ["own", "again", "stepwise"]])
    assert len(np.unique(draws)) == len(draws) == 6 * (6 + 6 + 3)
    assert (out["same"] == out["same"][0]).all()


def test_per_sample_gradients_take_one_backward_pass(build):
    def graph_lines(rows):
        model = build(
            f"const ROWS = {rows}" + NETWORK.replace("N <= ROWS", "ROWS").replace("[N", "[ROWS")
        )
        return polc(model.path, "--emit", "autodiff").stdout.count("\n")

    assert graph_lines(8) == graph_lines(512)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("vmap(x)", "vmap(f) takes a function or a module"),
        ("vmap(maximum)(x, x.T)", "this vmap has 5 rows, and f32[3, 5] has 3 along dim 0"),
        ("vmap(maximum)(x, sum(x))", "f32[] has no rows to map over"),
        ("vmap(maximum, [0])(x, x)", "in_dims has 1 items, and the call has 2 arguments"),
        ("vmap(exp, [[0, 0]])(x)", "the dims [0, 0] are not laid out like f32[5, 3]"),
        ("vmap(exp, none)(x)", "vmap needs a tensor or an ensemble to map over"),
        ("vmap(exp, 2)(x)", "dim 2 is out of range"),
        ("vmap(exp, 0, none)(x)", "this f32[3] differs between them"),
        ("vmap(lambda a: lambda: a)(x)", "the function of a vmap cannot return"),
        ("vmap(lambda a: assign(total, a))(x)", "would write something else to total"),
        ("vmap(exp, randomness='error')", "randomness is 'different' or 'same'"),
    ],
)
def test_misuse(build, expression, message):
    source = f"buffer total = zeros(3)\nentry f(x: f32[5, 3]) {{ y = {expression} }}"
    assert message in refusal(build(source).path, "--emit", "graph")
