"""The command and Model.export: what they take, and what they refuse."""

import ctypes
import sys

import numpy as np
import onnx
import pytest
from exported import onnx_session, run_onnx

import harness
import polc

SOURCE = """module net = linear(3, 2)
buffer seen: i64[] = 0
entry act(obs: f32[1, 3]) {
  unused = sample(normal(net(obs), 1.0))
  action = net(obs)
  return action
}
entry explore(obs: f32[1, 3]) {
  action, _ = sample(normal(net(obs), 1.0))
  return action
}
entry count(obs: f32[1, 3]) {
  if sum(obs) > 0 {
    assign(seen, seen + 1)
  }
  return obs
}
entry idle(obs: f32[1, 3]) {
  assert(obs > 0)
}
"""
STATE = {"net.weight": np.float32([[1, 2, 3], [4, 5, 6]]), "net.bias": np.float32([0.5, -1])}
OBS, ACTION = np.float32([[1, 0, 2]]), [[7.5, 15]]


def act(path, prefix="policy"):
    """Through the function that returns nothing, as a user calls it."""
    if path.suffix == ".onnx":
        return run_onnx(onnx_session(onnx.load(path)), {"obs": OBS})["action"].tolist()
    harness.execute("gcc", "-shared", "-fPIC", path, "-o", path.with_suffix(".so"))
    action = np.zeros((1, 2), np.float32)
    ctypes.CDLL(path.with_suffix(".so"))[f"{prefix}_act"](OBS.ctypes, action.ctypes)
    return action.tolist()


def package_command(*arguments, prelude="", **options):
    code = f"import sys; {prelude}\nfrom polc._command import main; main()"
    env = {"PYTHONPATH": str(harness.BUILD / "python")}
    return harness.execute(sys.executable, "-c", code, *arguments, env=env, **options)


@pytest.mark.parametrize("suffix", ["c", "onnx"])
@pytest.mark.parametrize("given", ["source", "cpu", "cuda"])
def test_the_command_takes_a_source_or_an_artifact(build, given, suffix, tmp_path):
    model = build(SOURCE).path if given == "source" else build(SOURCE).artifact(given)
    state, path = harness.save_tensors(tmp_path / "state", STATE), tmp_path / f"policy.{suffix}"
    package_command("export", model, "act", "--load", state, "--partial", "-o", path)
    assert act(path) == ACTION


def test_the_header_declares_the_inputs_and_then_the_outputs(build, tmp_path):
    harness.polc("export", build(SOURCE).path, "act", "-o", tmp_path / "2 * b.c")
    assert "void m2___b_act(const float *obs, float *action);" in (tmp_path / "2 * b.h").read_text()
    assert np.shape(act(tmp_path / "2 * b.c", "m2___b")) == (1, 2)


@pytest.mark.parametrize("suffix", ["c", "onnx"])
@pytest.mark.parametrize(
    ("entry", "place", "fix"),
    [
        ("explore", "model.ir:9:15: error: 'explore' draws", "mode(distribution)"),
        ("count", "model.ir:14:5: error: 'count' writes to 'seen'", "returns its next value"),
        ("idle", "model.ir:18:", "returns nothing"),
        ("absent", "no entry named 'absent'", "it has: act, explore"),
    ],
)
def test_a_refusal_names_the_line_and_the_fix(build, entry, place, fix, suffix, tmp_path):
    path = tmp_path / f"policy.{suffix}"
    path.write_text("old")
    done = package_command("export", build(SOURCE).artifact(), entry, "-o", path, check=False)
    assert done.returncode == 1
    assert place in done.stderr
    assert fix in done.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_onnx_says_what_it_needs(build, tmp_path):
    arguments = "export", build(SOURCE).path, "act", "-o", tmp_path / "policy.onnx"
    assert "pip install 'polc[onnx]'" in harness.refusal(*arguments)
    done = package_command(*arguments, prelude="sys.modules['onnx'] = None", check=False)
    assert (done.returncode, "pip install 'polc[onnx]'" in done.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["state.c", "state.onnx"])
def test_the_loaded_state_is_not_overwritten(build, name, tmp_path):
    state = harness.save_tensors(tmp_path / name, STATE)
    arguments = "export", build(SOURCE).path, "act", "--load", state, "--partial", "-o", state
    assert "would overwrite" in package_command(*arguments, check=False).stderr


@pytest.mark.parametrize("suffix", ["c", "onnx"])
def test_a_model_exports_the_state_of_that_moment(build, suffix, tmp_path):
    model, path = polc.load(build(SOURCE).artifact()), tmp_path / f"policy.{suffix}"
    model.load_state_dict(STATE, strict=False)
    model.export("act", path)
    assert act(path) == ACTION
    with pytest.raises(polc.CompileError, match=r"model\.ir:9:15: error: 'explore' draws"):
        model.export("explore", path)
    with pytest.raises(polc.InvalidArgument, match=r"policy\.c or policy\.onnx"):
        model.export("act", tmp_path / "policy.pt")
    with pytest.raises(polc.FileError, match="no folder"):
        model.export("act", tmp_path / "absent" / path.name)


def test_a_population_is_refused(build, tmp_path):
    model = polc.load(build(SOURCE, flags=("--population", "2")).artifact())
    with pytest.raises(polc.CompileError, match="copy one member into a single model"):
        model.export("act", tmp_path / "policy.c")


def test_only_an_exports_own_header_is_replaced(tmp_path):
    (tmp_path / "m.ir").write_text("entry f(x: f32[1, 4]) {\n y = flip(x, 0)\n return y\n}")
    arguments = "export", tmp_path / "m.ir", "f", "-o", tmp_path / "policy.c"
    harness.polc(*arguments)
    harness.polc(*arguments)
    harness.execute("cc", "-Wall", "-Werror", "-fsyntax-only", tmp_path / "policy.c")
    (tmp_path / "policy.h").write_text("mine")
    assert "a header that no export wrote" in harness.refusal(*arguments)
    assert (tmp_path / "policy.h").read_text() == "mine"
