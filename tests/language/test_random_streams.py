"""The distributions of draws, and the independence of their streams. The seeds are fixed, and each
bound is one that true randomness breaks about once in a million tries."""

import math

import numpy as np
import pytest
import torch
from comparing import assert_all_close

COUNT = 40000
DRAWS = f"""
    const N = {COUNT}
    entry f(limit: i64[]) {{
      flat, bell = rand([N]), randn([N // 4, 4])
      die, wide, open_ended = randint(1, 7, [N]), randint(3 * 2 ** 40, [N]), randint(limit, [N])
      choice, _ = sample(categorical(expand(log([1, 2, 9, 5]), [N, 4]), mask=arange(4) != 2))
      action, _ = rsample(normal(full([N, 1], 3.0), 2.0))
      coin, dropped = bernoulli(full([N], 0.25)), dropout(ones([N]), 0.75)
      between, like = uniform([N], -2, 6), rand_like(flat)
      return flat, bell, die, wide, open_ended, choice, action, coin, dropped, between, like
    }}"""


def assert_uniform(fractions):
    """Kolmogorov's test."""
    ordered = np.sort(np.ravel(fractions).astype(np.float64))
    ranks = (np.arange(len(ordered)) + 0.5) / len(ordered)
    assert np.abs(ordered - ranks).max() < 2.7 / math.sqrt(len(ordered))


def assert_frequencies(draws, weights):
    expected = len(draws) * np.array(weights) / sum(weights)
    counts = np.bincount(np.int64(draws), minlength=len(weights))
    assert (np.abs(counts - expected) <= 5.5 * np.sqrt(expected)).all()


def normal_cdf(x):
    return torch.special.ndtr(torch.tensor(x)).numpy()


def test_draws_have_their_distributions(build, host_device):
    out = build(DRAWS).run("f", {"limit": np.int64(5)}, device=host_device).outputs
    assert out["flat"].min() >= 0 and out["flat"].max() < 1
    for fractions in [out["flat"], out["like"], out["wide"] / 3 / 2**40, (out["between"] + 2) / 8]:
        assert_uniform(fractions)
    assert_uniform(normal_cdf(out["bell"]))
    assert_uniform(normal_cdf((out["action"] - 3) / 2))
    assert (out["bell"].astype(np.float64) ** 4).mean() == pytest.approx(3, abs=0.25)
    assert_frequencies(out["die"], [0] + [1] * 6)
    assert_frequencies(out["open_ended"], [1] * 5)
    assert_frequencies(out["choice"], [1, 2, 0, 5])
    assert_frequencies(out["coin"], [3, 1])
    assert_frequencies(out["dropped"], [3, 0, 0, 0, 1])


def test_randperm_gives_every_order_equally(build, host_device):
    model = build("""entry f() {
        _, short = scan(lambda c, _: [c, randperm(3)], none, length=3000)
        long = randperm(1000)
        return short, long
    }""")
    out = model.run("f", device=host_device).outputs
    orders, which = np.unique(out["short"], axis=0, return_inverse=True)
    assert (np.sort(orders) == np.arange(3)).all()
    assert_frequencies(which.ravel(), [1] * 6)
    assert np.sort(out["long"]).tolist() == list(range(1000))
    assert abs(np.corrcoef(out["long"], np.arange(1000))[0, 1]) < 5 / math.sqrt(1000)


STREAMS = """
    const N = 1000
    layer noisy() {
      buffer start = rand([N])
      fn forward() { return scan(lambda c, _: [c, rand([N])], none, length=2)[1] }
    }
    module team = ensemble(2, ensemble(2, noisy()))
    fn draw() { return rand([N]) }
    fn streams() {
      sites = stack([draw(), draw()] + [draw() for _ in range(2)])
      _, steps = scan(lambda c, _: [c, team()], none, length=2)
      return cat([sites, reshape(steps, [-1, N])])
    }
    entry f() {
      rows = streams()
      return rows
    }
    entry g() {
      rows = streams()
      return rows
    }"""


def test_streams_are_independent(build, host_device):
    """Of sites, loop steps, members, calls, entries and seeds, and of initial values."""
    model = build(STREAMS)
    runs = [
        model.run(entry, device=host_device, seed=seed, repeat=repeat)
        for entry, seed, repeat in [("f", 0, 1), ("f", 0, 2), ("g", 0, 1), ("f", 1, 1)]
    ]
    rows = [run.outputs["rows"] for run in runs] + [runs[0].state["team.start"].reshape(4, -1)]
    rows = np.concatenate(rows)
    shifted = np.concatenate([rows, np.roll(rows, 1, axis=1)])
    correlations = np.corrcoef(shifted) - np.eye(len(shifted))
    assert np.abs(correlations).max() < 6.5 / math.sqrt(rows.shape[1])


def test_every_device_draws_the_same(build, compiled_device):
    model = build(STREAMS)
    expected, found = (model.run("f", device=d, seed=7) for d in ["reference", compiled_device])
    assert_all_close(found.outputs, expected.outputs, tolerance=0)
    assert_all_close(found.state, expected.state, tolerance=0)


def test_initial_values_depend_on_the_seed_and_the_name_alone(build):
    declarations = ["module a = linear(3, 3)", "module b = linear(3, 3)"]
    blocks = ["init { assign(a.bias, randn([3])) }", "init { assign(b.bias, randn([3])) }"]
    first = build("\n".join([*declarations, *blocks, "entry f() {}"]))
    second = build("\n".join([*declarations[::-1], *blocks[::-1], "entry f() {}"]))
    state = first.run("f", device="reference").state
    assert_all_close(second.run("f", device="reference").state, state, tolerance=0)
    assert (state["a.weight"] != state["b.weight"]).all()
    assert (first.run("f", device="reference", seed=1).state["a.weight"] != state["a.weight"]).all()


def test_a_row_draws_the_same_whatever_the_bound(build, host_device):
    model = build("""entry f(x: f32[N <= 8]) {
        rows, columns = randn([N, 3]), rand([3, N])
        return rows, columns
    }""")
    few, many = (
        model.run("f", {"x": np.zeros(n, np.float32)}, device=host_device).outputs for n in [2, 8]
    )
    assert_all_close(few, {"rows": many["rows"][:2], "columns": many["columns"][:, :2]}, 0)
    assert len(np.unique(many["columns"])) == 24
