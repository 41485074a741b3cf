"""The guard, and the tracing of NaN and infinity to a line."""

import re

import numpy as np
import pytest

from harness import POLC, ROOT, assert_same_bits, execute, polc, save_tensors

FAULTY = """
param w: f32[2] = 1.0
optimizer opt = adam(w)

fn spread(x) {
  return sqrt(x * w)
}

entry update(x: f32[2], scale: f32[]) {
  loss = sum(spread(x)) * exp(scale)
  minimize(loss, opt)
  return loss
}
"""


def trace(build, tmp_path, x, scale):
    inputs = save_tensors(tmp_path / "in", {"x": np.float32(x), "scale": np.float32(scale)})
    return polc("run", build(FAULTY).path, "update", "--inputs", inputs).stderr


def test_a_finite_run_reports_nothing(build, tmp_path):
    assert trace(build, tmp_path, [1, 4], 0) == ""


def test_a_forward_nan_has_its_line_callers_and_operands(build, tmp_path):
    report = trace(build, tmp_path, [1, -4], 0)
    assert re.match(r".*model.ir:6:\d+: error: sqrt gives nan in the forward pass", report)
    assert re.search(r"model.ir:10:\d+: note: called from here", report)
    assert "holds -4 there" in report


def test_a_backward_infinity_has_the_forward_line(build, tmp_path):
    assert re.match(r".*model.ir:6:.* in the backward pass", trace(build, tmp_path, [1, 0], 0))


def test_a_bad_input_is_named(build, tmp_path):
    assert "the input x holds nan" in trace(build, tmp_path, [1, np.nan], 0)


def test_an_overflow_in_float32_alone_is_found(build, tmp_path):
    report = trace(build, tmp_path, [0.001, 0.001], 89)
    assert re.match(r".*model.ir:10:\d+: error: exp gives inf", report)


@pytest.mark.parametrize("x", [[1, -4], [1, 0]], ids=["loss", "gradient"])
def test_the_guard_gives_an_error(build, device, tmp_path, x):
    model = build(FAULTY, flags=["--guard"])
    inputs = save_tensors(tmp_path / "in", {"x": np.float32(x), "scale": np.float32(0)})
    done = model.command("run", device, "update", "--inputs", inputs, check=False)
    assert done.returncode == 1
    assert "not finite, so the state was left as it was" in done.stderr


def test_the_guard_changes_no_finite_update(build, device):
    inputs = {"x": np.float32([1, 4]), "scale": np.float32(0)}
    plain = build(FAULTY).run("update", inputs, device=device, repeat=3)
    guarded = build(FAULTY, flags=["--guard"]).run("update", inputs, device=device, repeat=3)
    assert_same_bits(guarded.state, plain.state)


def test_the_divergence_in_the_manual(tmp_path):
    manual = (ROOT / "docs" / "debugging-nans.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL))
    (tmp_path / "policy.ir").write_text(blocks["polc"])
    (tmp_path / "train.c").write_text(blocks["c"])
    _, *steps = blocks["console"].split("$ ")
    for step in steps:
        command, _, expected = step.partition("\n")
        words = [POLC if word == "polc" else word for word in command.split()]
        done = execute(*words, cwd=tmp_path)
        assert without_fractions(done.stderr + done.stdout) == without_fractions(expected)


def without_fractions(text):
    """Their last digits depend on the CPU's vector width."""
    return re.sub(r"\d+\.\d\d+", "", text)
