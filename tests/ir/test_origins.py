"""The reference names the operation where a NaN or an infinity arose, and no innocent one."""

import numpy as np
import pytest

import harness

SOURCE = """fn spread(x) {
  return sqrt(x)
}
entry forward(x: f32[3]) {
  masked = where(x > 0, log(x), 0.0)
  y = tanh(spread(x - 1) + masked)
  return y
}
entry backward(x: f32[3]) {
  loss = sum(sqrt(x * x))
  slope = grad(loss, x)
  return slope
}
entry overflow(x: f32[3]) {
  big = exp(x * 50)
  y = big / big
  return y
}
entry in_a_loop(x: f32[3]) {
  fn step(total, item) {
    return total + 1 / item, total
  }
  y, _ = scan(step, sum(x), x)
  return y
}
entry masked(x: f32[3]) {
  y = entropy(categorical(where(x > 0, log(x), 0.0), mask=x > 0))
  return y
}
"""


def trace(build, entry, x=(2, 0, 1)):
    model = build(SOURCE)
    inputs = harness.save_tensors(model.folder / "x.safetensors", {"x": np.float32(x)})
    return model.command("run", "reference", entry, "--inputs", inputs).stderr


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("forward", [":2:", "sqrt gives nan in the forward pass", ":6:", "holds -1", "output y"]),
        ("backward", [":10:", "div gives inf in the backward pass, at element 1"]),
        ("overflow", [":15:", "exp gives inf", "holds 100", "only in float32"]),
        ("in_a_loop", [":21:", "div gives inf"]),
    ],
)
def test_the_first_cause_is_named(build, entry, words):
    report = trace(build, entry)
    assert [word for word in words if word not in report] == [], report


def test_a_bad_input_is_named(build):
    assert "the input x holds nan" in trace(build, "forward", (2, np.nan, 1))


def test_what_a_mask_removes_is_not_reported(build):
    assert trace(build, "masked") == ""
