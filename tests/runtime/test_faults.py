"""A fault at run time names its source line, and says the same on every device."""

import numpy as np
import pytest

from harness import polc, save_tensors

SOURCE = """\
buffer table = zeros([5, 3])
buffer big = zeros([1000])
param w = 0.1 * ones([8, 8])
fn pick(i) {
  return table[i + 1]
}
entry read(i: i64[4]) {
  y = table[i + 1]
  return y
}
entry twins(i: i64[4], j: i64[4]) {
  a = table[i + 1]
  b = table[j + 1]
  return a, b
}
entry called(i: i64[4]) {
  y = pick(i)
  return y
}
entry write(i: i64[2]) {
  assign(table[i + 1], 1.0)
}
entry direct(i: i64[4]) {
  y = table[i]
  return y
}
entry bounded(x: f32[n <= 9], i: i64[n]) {
  y = x[i + 1]
  return y
}
entry many(i: i64[200000]) {
  y = sum(tanh(big[i + 1]))
  return y
}
entry positive(x: f32[n <= 40, 8]) {
  y = x @ w
  assert(y > 0, "y must be positive")
  if x[0, 0] > 100 { assert(x[0, 1] > 100, "both or neither") }
  return y
}
entry recurrent(x: f32[3, 20, 8]) {
  fn step(h, row) {
    assert(row > 0, "each row is positive")
    return tanh(h @ w + row), none
  }
  h, _ = scan(step, zeros([20, 8]), x)
  g = grad(sum(h), w)
  return g
}
"""
MANY = np.arange(200000) % 999
MANY[[7, 90000, 199999]] = [1500, 2999, -8]


def ones_but(shape, place, value):
    x = np.ones(shape, np.float32)
    x[place] = value
    return x


def call(build, device, tmp_path, entry, inputs, *flags):
    path = save_tensors(tmp_path / "inputs.safetensors", inputs)
    return build(SOURCE).command("run", device, entry, "--inputs", path, *flags, check=False)


@pytest.mark.parametrize(
    ("entry", "inputs", "line", "words"),
    [
        ("read", {"i": [0, 6, 1, 4]}, 8, "the index is 7 and the size is 5"),
        ("read", {"i": [0, -100, 1, 2]}, 8, "the index is -99 and the size is 5"),
        ("read", {"i": [0, 2**62, 1, 2]}, 8, "the index is 8796093022207 or more"),
        ("read", {"i": [0, -(2**62), 1, 2]}, 8, "the index is -8796093022207 or less"),
        ("twins", {"i": [0, 0, 0, 0], "j": [0, 8, 0, 0]}, 13, "the index is 9 and"),
        ("twins", {"i": [0, 0, 5, 0], "j": [0, 8, 0, 0]}, 12, "the index is 6 and"),
        ("called", {"i": [0, 0, 0, 4]}, 5, "(called from model.ir:17): the index is 5"),
        ("write", {"i": [0, 10]}, 21, "the index is 11 and the size is 5"),
        ("direct", {"i": [0, 77, 0, 0]}, 24, "77"),
        ("bounded", {"x": np.ones(3, np.float32), "i": [0, 3, 0]}, 28, "4 and the size is 3"),
        ("many", {"i": MANY}, 32, "the index is 3000 and the size is 1000"),
        ("positive", {"x": ones_but((37, 8), (36, 2), -50)}, 37, ": y must be positive"),
        ("positive", {"x": ones_but((2, 8), (0, 0), 500)}, 38, ": both or neither"),
        ("recurrent", {"x": ones_but((3, 20, 8), (1, 19, 7), 0)}, 43, ": each row is positive"),
    ],
)
def test_a_fault_names_its_line(build, device, tmp_path, entry, inputs, line, words):
    done = call(build, device, tmp_path, entry, inputs)
    assert done.returncode == 1
    assert f"model.ir:{line}:" in done.stderr
    assert words in done.stderr


def test_assertions_that_hold_are_silent(build, device):
    model = build(SOURCE)
    y = model.run("positive", {"x": np.ones((37, 8), np.float32)}, device=device).outputs["y"]
    np.testing.assert_allclose(y, 0.8, rtol=1e-6)
    x = np.ones((3, 20, 8), np.float32)
    assert (model.run("recurrent", {"x": x}, device=device).outputs["g"] > 0).all()


def test_the_message_is_the_same_on_any_number_of_threads(build, tmp_path):
    runs = [call(build, "cpu", tmp_path, "many", {"i": MANY}, "--threads", n) for n in (1, 2, 7)]
    assert len({done.stderr for done in runs}) == 1


def test_kernels_that_differ_only_in_their_line_share_a_function(build):
    body = "(i: i64[64]) {\n y = table[i + 1]\n return y\n}\n"
    one = f"buffer table = zeros([5, 3])\nentry a{body}"

    def maps(source):
        text = polc(build(source).path, "--target", "cpu", "--emit", "llvm").stdout
        return sum(line.startswith("define") and "polc_map" in line for line in text.splitlines())

    assert maps(one) == maps(f"{one}entry b{body}") > 0


def test_an_assertion_holds_for_each_member_of_an_ensemble(build, device, tmp_path):
    model = build("""\
layer scaled() {
  param w = ones([2])
  fn forward(x) {
    assert(w * x > 0, "a member is not positive")
    return w * x
  }
}
module members = ensemble(3, scaled())
entry f(x: f32[2]) {
  y = members(x)
  return y
}""")
    inputs = {"x": np.float32([1, 2])}
    assert model.run("f", inputs, device=device).outputs["y"].shape == (3, 2)
    state = save_tensors(tmp_path / "s.safetensors", {"members.w": ones_but((3, 2), (2, 1), -1)})
    path = save_tensors(tmp_path / "inputs.safetensors", inputs)
    done = model.command(
        "run", device, "f", "--inputs", path, "--load", state, "--partial", check=False
    )
    assert "model.ir:4:" in done.stderr
    assert "a member is not positive" in done.stderr
