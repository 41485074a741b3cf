"""Records as inputs, outputs and state."""

import numpy as np
from comparing import arrays, assert_all_close

SOURCE = """
    const ROW = record(obs=f32[2], extra=record(t=i64[]))
    buffer memory = record(obs=zeros(4, 2), extra=record(t=arange(4)))
    buffer best: ROW = 9
    module snapshot = copy(memory)

    layer counter() {
      buffer seen = record(calls=0, total=0.0)
      fn forward(x) { assign(seen, record(total=seen.total + x, calls=seen.calls + 1)) }
    }
    module counters = ensemble(2, counter(), in_dim=0)

    fn remember(row: ROW) { assign(best, row) }

    entry step(env: record(obs=f32[N <= 3, 2], extra=record(t=i64[N])), done: bool[N]) {
      before = memory
      assign(memory[arange(N) + 1], env)
      assign(memory.extra.t[0], 50)
      remember(memory[2])
      counters(env.obs[0])
      env.extra.t += 1
      env = where(done, record(extra=0, obs=-env.obs), env)
      before[3] = env[0]
      picked = before[[0, 3]]
      if done[0] { picked.obs = 2 * picked.obs }
      return env, picked
    }
    entry keep() { soft_update(snapshot, memory, 1); reset(memory) }
"""
INPUTS = {"env.obs": [[1.0, 2.0], [3.0, 4.0]], "env.extra.t": [10, 20], "done": [False, True]}


def test_records(build, device):
    model = build(SOURCE)
    result = model.run("step", arrays(INPUTS), device=device)
    assert len(result.outputs) == 4
    assert_all_close(result.outputs, {"env.obs": [[1.0, 2], [-3, -4]], "env.extra.t": [11, 0]})
    assert_all_close(result.outputs, {"picked.obs": [[0.0, 0], [1, 2]], "picked.extra.t": [0, 11]})
    stored = {"obs": [[0.0, 0], [1, 2], [3, 4], [0, 0]], "extra.t": [50, 10, 20, 3]}
    assert_all_close(result.state, {f"memory.{name}": x for name, x in stored.items()})
    assert_all_close(result.state, {"best.obs": [3.0, 4], "best.extra.t": 20})
    assert_all_close(result.state, {"counters.seen.total": [1.0, 2], "counters.seen.calls": [1, 1]})

    state = model.run("keep", device=device, state=result.state).state
    assert_all_close(state, {f"snapshot.{name}": x for name, x in stored.items()})
    assert_all_close(state, {"memory.obs": np.zeros([4, 2]), "memory.extra.t": [0, 1, 2, 3]})


def test_the_header_joins_the_names(build):
    assert "const int64_t *env_extra_t;" in build(SOURCE).artifact().with_suffix(".h").read_text()


TREES = """
    buffer memory = record(obs=zeros(3, 2), extra=record(t=arange(3)))
    param p = record(a=1.0, b=zeros(2))
    optimizer opt = sgd(named_parameters(p), lr=1.0)
    assert(["bias" in name and name.startswith("0.") and not name.endswith("0.bias!")
            for name in ["0.bias", "0.weight", "2.bias"]] == [true, false, false])

    entry f(x: f32[3, 2], i: i64[]) {
      r = record(obs=x, extra=record(t=arange(len(memory))))
      swapped = record(extra=record(t=r.extra.t + 10), obs=-x)
      flat, joined, blank = flatten(stack([r, swapped]), 0, 1), cat([r, swapped]), zeros_like(r)
      total = tree_map(lambda a, b: a + b, [r, none], [swapped, none])[0]
      chosen = r if i < 0 else swapped
      carried = scan(lambda c, _: [record(extra=c.extra, obs=2 * c.obs), none], r, length=2)[0]
      assign(memory[i].extra.t, 7)
      assign(memory[i].obs[1], 5.0)
      apply_gradients(opt, grad(2 * p.a + sum(p.b), p))
      return flat, joined, blank, total, chosen, carried
    }
"""


def test_records_as_trees(build, device):
    x, t = np.float32([[1, 2], [3, 4], [5, 6]]), np.arange(3)
    result = build(TREES).run("f", arrays({"x": x, "i": 1}), device=device)
    both = np.concatenate([x, -x]), np.concatenate([t, t + 10])
    expected = {"flat": both, "joined": both, "blank": (0 * x, 0 * t), "total": (0 * x, 2 * t + 10)}
    for name, (obs, steps) in (expected | {"chosen": (-x, t + 10), "carried": (4 * x, t)}).items():
        assert_all_close(result.outputs, {f"{name}.obs": obs, f"{name}.extra.t": steps})
    stored = {"memory.obs": [[0.0, 0], [0, 5], [0, 0]], "memory.extra.t": [0, 7, 2]}
    assert_all_close(result.state, stored | {"p.a": -1.0, "p.b": [-1.0, -1]})
