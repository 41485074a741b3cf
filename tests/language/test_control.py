"""Compile-time values, effects, `if` and `scan`."""

import numpy as np
import pytest
import torch
from comparing import arrays, assert_all_close, signature

# Each is also Python, which gives the expected value.
COMPILE_TIME = [
    "-7 // 2 + -7 % 3 + 7 % -3 + 2 ** 3 ** 2 - -2 ** 2",
    "7 / 2 + 7.5 // 2 + 2 ** -1 + 1_0 * .5e1 + 0x10",
    "(1 << 4 | 3) ^ 6 & ~2",
    "1 + 2 * 3 < 8 and not 2 > 3 or False",
    "0 or 5 if None is None else 6",
    "len([1, 2] * 3 + [4][1:]) + [1, 2, 3][-1] + list(range(9, 0, -2))[::-1][1]",
    "[a * b for a, b in zip([1, 2, 3], reversed([4, 5, 6])) if a != 2][1]",
    "[i * n for i, n in enumerate([5, 6, 7])][2]",
    "(2 in [1.0, 2.0]) + (3 not in [3]) + ([1, [2]] == [1, [2]]) + ('a' + str(1) == 'a1')",
    "(lambda a, b: a - b)(*[5, 3]) + max(1, 2) + min([4, 3, 5]) + abs(-2) + int(-2.7)",
    "2 ** 60 // 3",
    "0.1 + 0.2 == 0.3",
]


def test_compile_time_values_are_pythons(build):
    names = [f"r{n}" for n in range(len(COMPILE_TIME))]
    lines = "\n".join(f"{name} = {text}" for name, text in zip(names, COMPILE_TIME, strict=True))
    model = build(f"entry f() {{\n{lines}\nreturn {', '.join(names)}\n}}")
    expected = {name: eval(text) for name, text in zip(names, COMPILE_TIME, strict=True)}
    assert_all_close(model.run("f", device="reference").outputs, expected)


def test_names_scopes_and_arguments(build):
    model = build("""
        const SQUARES = cumsum(2.0 * arange(3) + 1.0, 0)
        fn sum(x) { return 100 }
        fn twice(f, x) { return f(f(x)) }
        fn scaled(x, *others, by=2, plus=by + 1) { return x * by + plus + len(others) }
        entry mean(x: f32[3]) {
          offset = 1
          fn shifted(y) { return y + offset }
          offset = 2
          layer, init = twice(lambda y: twice(shifted, y), 0), record(low=1, high=4)
          own, library = sum(x), mean(x * SQUARES)
          arguments = scaled(1, 0, 0, by=10) + getattr(init, "high") + hasattr(init, "low")
          return own, library, layer, arguments
        }""")
    outputs = model.run("mean", arrays({"x": [3.0, 0.0, 1.0]}), device="reference").outputs
    assert_all_close(outputs, {"own": 100, "library": 4.0, "layer": 8, "arguments": 28})


def test_effects_happen_in_order(build, device):
    model = build("""
        param w: f32[] = 3.0
        buffer table: i64[4, 2] = arange(4)[:, none]
        buffer seen = w
        init { assign(w, w + 1) }
        optimizer opt = sgd(w, lr=0.5)
        entry f(rows: i64[3]) {
          before, loss = w, w ** 2
          assign(w, 10.0)
          norm = minimize(loss, opt)
          old_rows = table[rows]
          assign(table[rows], [[10, 11], [20, 21], [30, 31]])
          assign(table[:, -1], table[:, -1] + 100)
          assign(table[1:3], -table[1:3])
          return before, norm, w, old_rows, table, seen
        }""")
    expected = {"before": 4.0, "norm": 8.0, "w": 6.0, "seen": 3.0}
    expected["old_rows"] = [[3, 3], [0, 0], [3, 3]]
    expected["table"] = [[20, 121], [-1, -101], [-2, -102], [30, 131]]
    outputs = model.run("f", arrays({"rows": [3, 0, 3]}), device=device).outputs
    assert_all_close(outputs, expected)


BRANCHES = """
    buffer taken: i64[] = 0
    fn piecewise(x) {
      if x < 0 { return -x }
      if x < 10 {
        if x < 1 { return 0 }
        x = x * x
      }
      return x + 1
    }
    entry f(x: f32[]) {
      kept = 3 * x
      if x > 5 {
        assign(taken, taken + 1)
        kept = sqrt(x - 5)
        d = normal(x, 1)
      }
      else if x > 0 { d = normal(2 * x, 2) } else { d = normal(0, 3) }
      y = piecewise(x)
      z = d.loc * d.scale if x != 2 else -1
      slope = grad(kept + y, x)
      return kept, y, z, slope, taken
    }"""


@pytest.mark.parametrize(
    ("x", "kept", "y", "z", "slope", "taken"),
    [
        (-2.0, -6.0, 2.0, 0.0, 2.0, 0),
        (0.5, 1.5, 0.0, 2.0, 3.0, 0),
        (2.0, 6.0, 5.0, -1.0, 7.0, 0),
        (21.0, 4.0, 22.0, 21.0, 1.125, 1),
    ],
)
def test_branches_are_decided_at_each_call(build, device, x, kept, y, z, slope, taken):
    outputs = build(BRANCHES).run("f", arrays({"x": x}), device=device).outputs
    assert_all_close(outputs, {"kept": kept, "y": y, "z": z, "slope": slope, "taken": taken})


def test_scan_matches_a_loop_in_pytorch(build, device):
    inputs = {"x": torch.randn(2, 5, 3), "gate": torch.rand(2, 5) < 0.7, "w": torch.randn(3, 3)}
    model = build(f"""
        entry f({signature(inputs)}) {{
          fn step(carry, xs) {{
            (h, count), (row, is_open) = carry, xs
            h = where(is_open[:, none], tanh((h + row) @ w), h)
            return [h, count + 1], [h, sum(h)]
          }}
          (h, count), (hs, sums) = scan(step, [0.0, 0], [x, gate], dim=1, reverse=true)
          by_x, by_w = grad(sum(h) + sum(hs ** 2), [x, w])
          return h, count, hs, sums, by_x, by_w
        }}""")
    outputs = model.run("f", arrays(inputs), device=device).outputs
    x, w = inputs["x"].requires_grad_(), inputs["w"].requires_grad_()
    h, steps = torch.zeros(2, 3), []
    for t in reversed(range(5)):
        h = torch.where(inputs["gate"][:, t, None], ((h + x[:, t]) @ w).tanh(), h)
        steps.insert(0, h)
    hs = torch.stack(steps, 1)
    (h.sum() + (hs**2).sum()).backward()
    expected = {"h": h, "count": 5, "hs": hs, "sums": hs.sum([0, 2])}
    assert_all_close(outputs, expected | {"by_x": x.grad, "by_w": w.grad})


def test_effects_in_a_scan_happen_once_a_step(build, device):
    model = build("""
        param w: f32[] = 8.0
        optimizer opt = sgd(w, lr=0.25)
        entry f(skip: bool[4]) {
          fn step(_, skipped) {
            if ~skipped { minimize(w ** 2, opt) }
            return none, w
          }
          _, history = scan(step, none, skip)
          return history
        }""")
    result = model.run("f", arrays({"skip": [False, True, False, False]}), device=device)
    assert_all_close(result.outputs, {"history": [4.0, 4.0, 2.0, 1.0]})
    assert result.state["opt.step"] == 3


BOUNDED = """
    module net = ensemble(2, linear(3, 2))
    entry f(x: f32[N <= 8, 3], pick: i64[N], other: f32[M <= 4]) {
      count, average, spread = 2 * N + M, mean(x, dim=0), standardize(x[:, 0])
      running, last, picked = cumsum(x, 0), x[-1], x[arange(N), pick]
      flat, head = reshape(flatten(x), [-1, 3]), arange(10, 20)[:N]
      pairs, members = x[:, :1] * other[none], net(x)
      best, order = argmax(x, dim=0), randperm(N)
      return count, average, spread, running, last, picked, flat, head, pairs, members, best, order
    }"""


@pytest.mark.parametrize("n", [1, 3, 8])
def test_a_bounded_dimension_acts_as_its_size(build, device, n):
    x, pick, other = torch.randn(n, 3), torch.randint(3, [n]), torch.randn(2)
    result = build(BOUNDED).run("f", arrays({"x": x, "pick": pick, "other": other}), device=device)
    weight, bias = (torch.tensor(result.state[f"net.{name}"]) for name in ["weight", "bias"])
    column = x[:, 0]
    expected = {
        "count": 2 * n + 2,
        "average": x.mean(0),
        "spread": column if n == 1 else (column - column.mean()) / column.std(),
        "running": x.cumsum(0),
        "last": x[-1],
        "picked": x[torch.arange(n), pick],
        "flat": x,
        "head": torch.arange(10, 10 + n),
        "pairs": x[:, :1] * other,
        "members": x @ weight.mT + bias[:, None],
        "best": x.argmax(0),
    }
    assert_all_close(result.outputs, expected)
    assert np.sort(result.outputs["order"]).tolist() == list(range(n))


@pytest.mark.parametrize("use", ["x[i, i * 0]", "x[i * 0, i]", "one_hot(i + 0, 3)"])
@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_is_an_error(build, host_device, use, index):
    model = build(f"entry f(x: f32[3, 3], i: i64[2]) {{\n y = {use}\n return y\n}}")
    inputs = arrays({"x": np.ones((3, 3)), "i": [1, index]})
    with pytest.raises(pytest.fail.Exception, match="index"):
        model.run("f", inputs, device=host_device)
