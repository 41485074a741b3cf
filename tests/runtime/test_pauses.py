"""A long loop is cut so that the call can pause, and gives the results that it would have."""

import json

import numpy as np
import pytest

from harness import polc

SOURCE = """
const STEPS = 6
const WIDTH = 2
buffer total: i64[WIDTH] = 0
entry run() {
  fn step(carry, i) {
    assign(total, (3 * total + i + arange(WIDTH)) % 1000003)
    return carry + total[0], carry
  }
  last, each = scan(step, 0, arange(STEPS), reverse=true)
  return last, each
}
"""


def expected(steps):
    total, carry, each = 0, 0, np.zeros(steps, "i8")
    for i in reversed(range(steps)):
        total = (3 * total + i) % 1000003
        each[i], carry = carry, carry + total
    return total, carry, each


@pytest.mark.parametrize(
    ("device", "steps", "width", "loops"),
    [
        ("cpu", 600, 50000, 2),
        ("cpu", 601, 50000, 1),  # A prime number cannot be taken in runs.
        ("cuda", 30000, 2, 2),
    ],
)
def test_a_loop_in_runs_takes_the_same_steps(build, device, steps, width, loops):
    model = build(SOURCE, {"STEPS": steps, "WIDTH": width})
    plan = polc(model.path, *model.flags, "--emit", "plan-pauses", "--target", device).stdout
    assert (plan.count("pausing after"), plan.count(" reversed")) == (1, loops)
    result = model.run("run", device=device)
    total, last, each = expected(steps)
    assert (result.state["total"][0], result.outputs["last"]) == (total, last)
    np.testing.assert_array_equal(result.outputs["each"], each)


@pytest.mark.parametrize("flags", [(), ("--no-graph",)])
def test_cuda_replays_a_long_loop_as_graphs(build, tmp_path, flags):
    model, report = build(SOURCE, {"STEPS": 30000, "WIDTH": 2}), tmp_path / "report"
    done = model.command("run", "cuda", "run", *flags, env={"TEST_GPU_REPORT": str(report)})
    assert f"last: i64[] = {expected(30000)[1]}" in done.stdout
    launches = model.explain("cuda")["entries"]["run"]["cuda"]["launches"]
    runs = max(launch["repeats"] for launch in launches)
    graphs = json.loads(report.read_text())["graph_launches"]
    assert runs > 1
    assert graphs == 0 if flags else runs <= graphs <= runs + 2
