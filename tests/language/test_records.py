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
