"""A state's path survives arguments and lists, and reads still give values that never change."""

import numpy as np
import pytest
from comparing import assert_all_close

from harness import refusal

SOURCE = """
    module a = linear(2, 2)
    module b = linear(2, 2)
    module c = linear(2, 2)
    buffer rows = zeros(3, 2)
    buffer memory = record(obs=zeros(2), t=0)
    buffer left = 1.0
    buffer right = 2.0
    buffer count = 0
    buffer steps = 0
    buffer untouched = 5

    fn bump(n) { assign(n, n + 1) }
    fn twice(n) { bump(n); bump(n); return n }
    fn put(buf, i, v) { assign(buf[i], v) }
    fn store(into, v) { assign(into.obs[1], v); bump(into.t) }
    fn swap(x, y) { old = [x]; assign(x, y); assign(y, old[0]) }
    fn stale(n) { assign(untouched, 0); return n }
    fn in_loop(n) {
      fn step(_, x) { seen = n; if x > 0 { bump(n) }; return none, seen }
      return scan(step, none, [1, 0, 1, 1])[1]
    }

    layer counter() {
      buffer n = 0
      fn forward() { twice(n) }
    }
    module counters = ensemble(2, counter())

    entry f(i: i64[]) {
      for target, source in zip(parameters(a), parameters(b)) { assign(target, source) }
      for k, (_, w) in enumerate(named_parameters(c)) { assign(w, k) }
      put(rows, i, [3.0, 4.0])
      put(v=9.0, i=0, buf=rows)
      store(memory, 6.0)
      swap(left, right)
      for n in [count, steps] { bump(n) }
      counters()
      after, before, seen = twice(count), stale(untouched), in_loop(steps)
      return after, before, seen
    }
"""


def test_paths(build, device):
    result = build(SOURCE).run("f", {"i": np.int64(2)}, device=device)
    state = result.state
    assert_all_close(result.outputs, {"after": 3, "before": 5, "seen": [1, 2, 2, 3]})
    assert_all_close(state, {"a.weight": state["b.weight"], "a.bias": state["b.bias"]})
    assert_all_close(state, {"c.weight": np.zeros([2, 2]), "c.bias": np.ones(2)})
    assert_all_close(state, {"rows": [[9.0, 9], [0, 0], [3, 4]], "left": 2.0, "right": 1.0})
    assert_all_close(state, {"memory.obs": [0.0, 6], "memory.t": 1, "counters.n": [2, 2]})
    assert_all_close(state, {"count": 3, "steps": 4, "untouched": 0})


@pytest.mark.parametrize(
    "statements",
    ["clear(2 * w)", "v = w; clear(v)", "clear(w[0])", "clear(x)", "v = r; clear(v.a)", "clear(W)"],
)
def test_a_value_has_no_path(build, statements):
    source = f"""buffer w = ones(2); buffer r = record(a=w); const W = w
        fn clear(buf) {{ assign(buf, 0) }}
        entry f(x: f32[2]) {{ {statements} }}"""
    assert "this is just a value" in refusal(build(source).path, "--emit", "graph")
