"""`print` at run time, as `polc run` shows it."""

import numpy as np

from harness import save_tensors

SOURCE = """
param w: f32[2] = [1.0, 2.0]
layer noisy() {
  param scale: f32[] = 2.0
  fn forward(x) {
    print("in", scale * x)
    return scale * x
  }
}
module team = ensemble(2, noisy())

init {
  print("created", w)
}

entry kinds(x: f32[B <= 300, 2]) {
  print("sizes", shape(x)[0], 3, none, 0.5)
  print(x, x[:, 0] > 1)
  print(record(large=arange(1000), bytes=[u8(w)], odd=log(w - 2)))
  print()
}

entry ordered() {
  fn step(total, i) {
    print("step", i, total)
    if i % 2 == 1 {
      print("odd")
    }
    return total * w[1], none
  }
  total, _ = scan(step, 1.0, arange(3))
  slope = grad(total, w)
  print("slope", slope)
  y = team(w[0])
}

entry flood() {
  fn step(_, i) {
    print(i, zeros(200))
    return none, none
  }
  scan(step, none, arange(400))
}
"""


def lines(model, device, entry, *arguments):
    return model.command("run", device, entry, "--no-trace", *arguments).stdout.splitlines()


def test_values_of_each_kind(build, device, tmp_path):
    def of_rows(count):
        inputs = save_tensors(tmp_path / "in", {"x": np.arange(2.0 * count).reshape(count, 2)})
        return lines(build(SOURCE), device, "kinds", "--inputs", inputs)

    assert of_rows(2) == [
        "created [1, 2]",
        "sizes 2 3 none 0.5",
        "[[0, 1], [2, 3]] [false, true]",
        "record(large=[0, 1, 2, ..., 997, 998, 999], bytes=[[1, 2]], odd=[nan, -inf])",
        "",
    ]
    assert of_rows(9)[2].startswith("[[0, 1], [2, 3], [4, 5], ..., [12, 13], [14, 15], [16, 17]] ")


def test_lines_come_once_and_in_order(build, device):
    call = ["step 0 1", "step 1 2", "odd", "step 2 4", "slope [0, 12]", "in [2, 2]"]
    assert lines(build(SOURCE), device, "ordered", "--repeat", 70)[1:] == 70 * call


def test_lines_that_are_lost_are_counted(build, device):
    notice, *kept = lines(build(SOURCE), device, "flood")[1:]
    assert notice == f"({400 - len(kept)} lines came too fast to be kept)"
    assert [int(line.split()[0]) for line in kept] == list(range(400 - len(kept), 400))


def test_the_log_is_no_part_of_the_state(build, compiled_device):
    model = build(SOURCE)
    state = model.run("ordered", device=compiled_device).state
    assert state.keys() == {"polc.seed", "w", "team.scale"}
    assert "step 0" not in model.check(compiled_device).stdout


def test_each_member_prints_even_in_a_call_that_the_guard_skips(build, device, tmp_path):
    source = """
    param w: f32[] = 1.0
    optimizer opt = sgd(w, lr=0.5)
    entry update(x: f32[]) {
      print("before", w)
      minimize(w * x, opt)
      print("loss", x)
    }"""
    inputs = save_tensors(tmp_path / "in", {"x": np.float32([1, np.nan])})
    done = build(source, flags=("--guard", "--population", "2")).command(
        "run", device, "update", "--inputs", inputs, check=False
    )
    assert done.stdout == "[0] before 1\n[0] loss 1\n[1] before 1\n[1] loss nan\n"
    assert "member 1: " in done.stderr
