"""An ensemble equals its members, run one by one. The reference shares the mapping with the
compiler, so `polc check` cannot show this."""

import random

import numpy as np
import pytest
from generate import generate_smooth
from programs import BOUND, joined, lines_of, listed

MEMBERS = 3
DRAWS = {"f32": "randn({})", "i64": "randint(9, {})", "bool": "rand({}) < 0.5"}

STATEFUL = """
layer member() {
  param w: f32[4] = randn([4])
  buffer calls: f32[] = 0.0
  buffer rows: f32[5, 4] = 0.0

  fn forward(x, taken) {
    y = w * x
    if taken {
      assign(calls, calls + 1)
      assign(rows[i64(abs(x[:2]) * 2) % 5], stack([x, y]))
      y = log(x) * w
    }
    return y + calls
  }
}
module team = ensemble(3, member(), in_dim=0)
module single = member()

entry together(x: f32[3, 4], taken: bool[3]) {
  y = team(x, taken)
  slope = grad(sum(y * y), team.w)
  return y, slope
}
entry alone(x: f32[4], taken: bool[]) {
  y = single(x, taken)
  slope = grad(sum(y * y), single.w)
  return y, slope
}
"""


def comparison(program):
    """A function that returns how far the ensemble is from its members. They share some inputs."""
    name, chooser = program.name, random.Random(program.name)
    own = [x for x in program.inputs if x is program.inputs[0] or chooser.random() < 0.6]
    shapes = {x: (MEMBERS, *x.shape) if x in own else x.shape for x in program.inputs}
    draws = "\n".join(f"{x} = {DRAWS[x.dtype].format(listed(shapes[x]))}" for x in program.inputs)
    slices = joined(f"{x}[m]" if x in own else x for x in program.inputs)
    body = "\n".join(lines_of(program.body))
    return f"""
        layer {name}_layer() {{
          fn forward({joined(program.inputs)}) {{
            {body}
            return {listed(program.outputs)}
          }}
        }}
        module {name}_one = {name}_layer()
        module {name}_all = ensemble({MEMBERS}, {name}_layer(),
            in_dim={listed("0" if x in own else "none" for x in program.inputs)})
        fn {name}() {{
          {draws}
          whole = {name}_all({joined(program.inputs)})
          gaps = []
          for m in range({MEMBERS}) {{
            gaps += [amax(abs(a[m] - b)) for a, b in zip(whole, {name}_one({slices}))]
          }}
          return amax(stack(gaps))
        }}
    """


def test_generated_members(build):
    programs = [generate_smooth(seed) for seed in range(1000, 1100)]
    programs = [each for each in programs if all(BOUND not in x.shape for x in each.inputs)]
    calls = listed(f"{program.name}()" for program in programs)
    source = "".join(map(comparison, programs))
    source += f"entry compare() {{\n gaps = stack({calls})\n return gaps\n}}"
    gaps = build(source).run("compare", device="reference").outputs["gaps"]
    assert [each.name for each, gap in zip(programs, gaps, strict=True) if not gap < 1e-9] == []


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_a_member_that_skips_a_branch_keeps_its_state_and_meets_no_nan(build, device):
    x = np.float32([[0.3, 1.2, 2, 0.1], [-1, 0, 2, 3], [0.6, 0.7, 1, 4]])
    taken = np.array([True, False, True])
    model = build(STATEFUL)
    team = model.run("together", {"x": x, "taken": taken}, device=device)
    for m in range(MEMBERS):
        state = {"single.w": team.state["team.w"][m]}
        alone = model.run("alone", {"x": x[m], "taken": taken[m]}, state=state, device=device)
        for name, value in alone.outputs.items():
            np.testing.assert_allclose(team.outputs[name][m], value, rtol=1e-5, equal_nan=False)
        for name in ("calls", "rows"):
            np.testing.assert_array_equal(
                team.state[f"team.{name}"][m], alone.state[f"single.{name}"]
            )
