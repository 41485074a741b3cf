"""A scan is a real loop: its graph does not grow with its steps, and its costs grow linearly."""

import pytest

import harness

STATE_BYTES = 4 * 16 * 4
SAVED_PER_STEP = 20  # Values of the size of h: gates, their gradients, and what lies between.
SOURCE = """const T = 32
module core = lstm(6, 16)
optimizer opt = adam(core)

entry update(x: f32[4, T, 6], h: f32[4, 1, 16], c: f32[4, 1, 16], is_init: bool[4, T]) {
  y, _, _ = core(x, h, c, is_init=is_init)
  minimize(mean(y ** 2), opt)
}
"""


def costs(build, steps):
    model = build(SOURCE, {"T": steps})
    graph = harness.polc(model.path, *model.flags, "--emit", "optimised").stdout
    return graph.count(" = matmul"), len(graph.splitlines()), model.explain()["entries"]["update"]


@pytest.mark.parametrize("factor", [10, 100])
def test_costs_follow_the_steps(build, factor):
    matmuls, lines, short = costs(build, 32)
    long_matmuls, long_lines, long = costs(build, 32 * factor)
    assert (long_matmuls, long_lines) == (matmuls, lines)
    assert long["matmul_flops"] == factor * short["matmul_flops"]
    assert long["scratch_bytes"] <= 32 * factor * SAVED_PER_STEP * STATE_BYTES
