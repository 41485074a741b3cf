"""Writing part of a tensor, as a local and as state, against PyTorch."""

import pytest
import torch
from comparing import arrays, assert_all_close, signature

from harness import polc

# Of x: f32[3, 4, 5]. Equal indices are left out, since PyTorch does not say which wins.
PLACES = [
    *["1", "-1, 2", "k", "k, :, k", "0, k, -1", ":, 1:3", "..., 0", "::2, :, 1::2", ":", "i"],
    *[":, i", "i, j", ":, i, j", "i, :, j", "i, 1, j", "i[:, None], j[None]", "1:, i, ::2"],
    *["i[:, None], 1:3, j[None]", "[0, -1], 2", "m"],
]


def test_writes_match_pytorch(build, device):
    inputs = {
        "x": torch.randn(3, 4, 5, requires_grad=True),
        "v": torch.randn(60, requires_grad=True),
        "i": torch.tensor([2, 0]),
        "j": torch.tensor([1, 3]),
        "k": torch.tensor(1),
        "m": torch.rand(3, 4) < 0.5,
    }
    x, v = inputs["x"], inputs["v"]
    declarations, lines, expected, state = [], [], {}, {}
    for n, place in enumerate(PLACES):
        shape = [5] if place == "m" else list(eval(f"x[{place}]", dict(inputs)).shape)
        value = f"v[:{torch.Size(shape).numel()}].reshape({shape})"
        y = x.clone()
        exec(f"y[{place}] = {value}", {**inputs, "y": y})
        by_x, by_v = torch.autograd.grad((y * y).sum(), [x, v])
        expected |= {f"y{n}": y, f"by_x{n}": by_x, f"by_v{n}": by_v}
        state[f"s{n}"] = y
        declarations.append(f"buffer s{n}: f32[3, 4, 5] = 0")
        lines += [
            f"y{n} = x; y{n}[{place}] = {value}",
            f"by_x{n}, by_v{n} = grad(sum(y{n} * y{n}), [x, v])",
            f"assign(s{n}, x); assign(s{n}[{place}], {value})",
        ]
    source = [*declarations, f"entry f({signature(inputs)}) {{", *lines]
    result = build("\n".join([*source, f"return {', '.join(expected)} }}"])).run(
        "f", arrays(inputs), device=device
    )
    assert_all_close(result.outputs, expected)
    assert_all_close(result.state, state)


MASKED = [
    *[
        "y[m] += v",
        "y[x > 0] *= 3",
        "y[:, m[0]] = v",
        "y[..., v > 0] = -1.0",
        "y[:, x[0] < 0] -= 1",
    ],
]


def test_masks_match_pytorch(build, device):
    inputs = {"x": torch.randn(3, 4, 5), "v": torch.randn(5), "m": torch.rand(3, 4) < 0.5}
    expected = {f"y{n}": inputs["x"].clone() for n in range(len(MASKED))}
    lines = [f"entry f({signature(inputs)}) {{"]
    for (name, y), statement in zip(expected.items(), MASKED, strict=True):
        exec(statement, {**inputs, "y": y})
        lines.append(f"y = x; {statement}; {name} = y")
    model = build("\n".join([*lines, f"return {', '.join(expected)} }}"]))
    assert_all_close(model.run("f", arrays(inputs), device=device).outputs, expected)


STATEMENTS = """
    entry f(x: f32[4], flags: bool[N <= 3, 2], i: i64[3]) {
      kept = x
      x[1:] = x[:-1]
      x[0], x[3] = x[3], x[0]
      x[i] += 10
      last = zeros(2)
      last[i % 2] = [1.0, 2.0, 3.0]
      once = zeros(1000)
      once[randint(1000, [])] += arange(1000)[0] + 1
      items = [zeros(2), 5]
      items[0][1] = 7
      items[-1] *= 2
      joined = items[0] + items[1]
      flags[-1, 0] = true
      if x[0] > 0 { x[2] = -1 }
      return x, kept, last, once, joined, flags
    }"""


def test_statements(build, host_device):
    inputs = {"x": [1.0, 2.0, 3.0, 4.0], "flags": [[False] * 2] * 2, "i": [1, 0, 1]}
    outputs = build(STATEMENTS).run("f", arrays(inputs), device=host_device).outputs
    expected = {"x": [13.0, 11.0, -1.0, 1.0], "kept": inputs["x"], "last": [2.0, 3.0]}
    assert_all_close(outputs, expected | {"joined": [10.0, 17.0]})
    assert outputs["flags"].tolist() == [[False, False], [True, False]]
    assert sorted(outputs["once"])[-2:] == [0, 1]


TABLE = """
    const ROWS = 5
    layer visits() {
      buffer counts: i64[ROWS, 3] = 0
      fn forward(s, a) {
        if a > 0 { assign(counts[s, a], counts[s, a] + 1) }
      }
    }
    module seen = ensemble(2, visits(), in_dim=0)

    entry learn(rewards: f32[8], states: i64[8], actions: i64[8]) {
      fn step(q, x) {
        r, s, a = x
        q[s, a] += 0.5 * (r + amax(q[(s + 1) % ROWS]) - q[s, a])
        q[0, 0] = q[s, a] * 0.25
        return q, q[1, 1]
      }
      q, trail = scan(step, zeros(ROWS, 3), [rewards, states, actions])
      value = sum(q[:5] ** 2) + sum(trail)
      return value
    }
    entry differentiate(rewards: f32[8], states: i64[8]) {
      fn step(q, x) {
        old = q
        q[x[1], 1] = x[0] * sum(q)
        return q, old[x[1], 1]
      }
      q, olds = scan(step, ones(5, 3), [rewards, states])
      by_rewards = grad(sum(q) + sum(olds), rewards)
      return by_rewards
    }
    entry visit(s: i64[2], a: i64[2]) { seen(s, a) }
"""


def test_a_table_in_a_scan(build, device):
    rewards = torch.randn(8, requires_grad=True)
    states, actions = torch.randint(5, [8]), torch.randint(3, [8])
    q, value, table, total = torch.zeros(5, 3), 0, torch.ones(5, 3), 0
    for r, s, a in zip(rewards, states, actions, strict=True):
        q[s, a] += 0.5 * (r.item() + q[(s + 1) % 5].max() - q[s, a])
        q[0, 0] = q[s, a] * 0.25
        value += q[1, 1].item()
        total = total + table[s, 1]
        table = table.index_put((s, torch.tensor(1)), r * table.sum())
    model, inputs = build(TABLE), arrays({"rewards": rewards, "states": states})
    outputs = model.run("learn", inputs | arrays({"actions": actions}), device=device).outputs
    assert_all_close(outputs, {"value": value + (q**2).sum()})
    outputs = model.run("differentiate", inputs, device=device).outputs
    assert_all_close(outputs, {"by_rewards": torch.autograd.grad(table.sum() + total, rewards)[0]})
    state = model.run("visit", arrays({"s": [4, 9], "a": [2, 0]}), device=device, repeat=2).state
    assert state["seen.counts"][0, 4, 2] == state["seen.counts"].sum() == 2


def test_a_step_of_the_scan_does_not_copy_the_table(build):
    plan = polc(build(TABLE).path, "--emit", "plan", "-DROWS=100000").stdout
    learn = plan.partition("entry learn")[2].partition("entry ")[0]
    before, _, loop = learn.partition("loop")
    assert "100000" in before or "300000" in before
    assert not [line for line in loop.splitlines() if "map [" in line and "00000" in line]


@pytest.mark.parametrize("place", ["x[0, i] = 1", "assign(table[i, 0], 1)"])
def test_an_index_out_of_range_is_an_error(build, host_device, tmp_path, place):
    model = build(f"""
        buffer table: f32[2, 3] = 0
        entry f(x: f32[2, 3]) {{
          i = 3 + i64(x[0, 0] * 0)
          {place}
          return x
        }}""")
    done = model.command("run", host_device, "f", check=False)
    assert "out of range at" in done.stderr
