"""With --guard, a call that meets a non-finite loss leaves all state as it was."""

import pytest

SOURCE = """
module first = linear(40, 40)
module second = linear(40, 40)
optimizer first_opt = adam(first)
optimizer second_opt = adam(second)
buffer rows: f32[500, 40] = randn([500, 40])
buffer late_rows: f32[9, 40] = randn([9, 40])

fn remember(x) {
  assign(rows[randint(3, [4])], x)
}

fn update(x, place) {
  poison = 1 / f32(arange(4) != place)
  remember(x[0])
  fn step(total, item) {
    if total >= 1 {
      remember(item[0])
    }
    minimize(mean(first(item[0]) ** 2) * item[1], first_opt)
    return total + 1, total
  }
  _, _ = scan(step, zeros([]), [x, poison[:3]])
  if sum(first.bias) < 1000 {
    minimize(mean(second(first(x)) ** 2) * poison[3], second_opt)
  }
  assign(late_rows[randint(9, [4])], x[1])
}
"""
SOURCE += "".join(
    f"entry poison_{place}(x: f32[3, 4, 40]) {{\n update(x, {place})\n}}\n" for place in range(5)
)


@pytest.mark.parametrize("place", range(5))
def test_only_a_poisoned_update_is_refused(build, place):
    done = build(SOURCE, flags=["--guard"]).command("run", "cpu", f"poison_{place}", check=False)
    assert ("not finite" in done.stderr) == (place < 4), done.stderr


def test_state_is_restored_wherever_the_check_fails(build, compiled_device):
    """The reference restores a whole copy of the state, so it shares nothing with the pass."""
    build(SOURCE, flags=["--guard"]).check(compiled_device, "--steps", 2)


def test_large_weights_that_step_before_their_check_are_restored(build):
    build(SOURCE.replace("40", "184"), flags=["--guard"]).check("cpu", "--steps", 2)
