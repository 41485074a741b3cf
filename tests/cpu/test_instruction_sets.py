"""Register tiles, masks and gathers differ with the instruction set. The results must not."""

import numpy as np
import pytest

import harness

# Sizes that leave a part of a vector, of a panel and of a row tile, on every set.
MIXED = """
module net = mlp(17, [53, 100], 7, activation=tanh)
module core = lstm(7, 19)
module picture = conv2d(3, 5, 3, stride=2)

entry f(x: f32[37, 5, 17], action: i64[37, 5], keep: bool[37, 5], pixels: u8[2, 3, 9, 9]) {
  logits = net(x)
  y, h, _ = core(logits, zeros([37, 1, 19]), zeros([37, 1, 19]), mask=keep)
  seen = picture(f32(pixels) / 255)
  logp = log_prob(categorical(logits), action)
  loss = mean(y ** 2) - mean(where(keep, logp, 0.0)) + mean(seen * randn(shape(seen)))
  by_weight = grad(loss, net[2].weight)
  by_recurrence = grad(loss, core.weight_hh_l0)
  by_kernel = grad(loss, picture.weight)
  best = argmax(logits, dim=-1)
  is_high = amax(logits, dim=-1) > 0.1
  counts = scatter_add(zeros([37, 7]), 1, action, f32(keep))
  return loss, h, by_weight, by_recurrence, by_kernel, best, is_high, counts
}
"""

# Strides that thrash L1, so that each tile packs its operands, and an epilogue as busy as Adam's.
STAGED = """
const ROWS = 0
const COLUMNS = 0
const DEPTH = 0

entry f(left: f32[DEPTH, 512], right: f32[DEPTH, 256], terms: f32[4, ROWS, COLUMNS]) {
  product = t(left[:, :ROWS]) @ right[:, :COLUMNS]
  y = (product * terms[0] + terms[1]) * terms[2] + terms[3]
  return y
}
"""

# Tall tiles with each number of rows left over, each tail of an unrolled depth, and few columns.
EDGES = """
fn product(x, w, rows, columns, depth) {
  return relu(x[:rows, :depth] @ t(w[:columns, :depth]) + w[:columns, 0])
}

entry f(x: f32[32, 160], w: f32[256, 160]) {
  a = product(x, w, 12, 40, 65)
  b = product(x, w, 28, 13, 66)
  c = product(x, w, 32, 256, 67)
  d = product(x, w, 5, 3, 157)
  e = t(x[:, :45]) @ w[:32, :3] + w[:45, :3]
  one_row = product(x, w, 1, 7, 150)
  return a, b, c, d, e, one_row
}
"""


def assert_close(outputs, expected):
    for name, value in expected.items():
        error = np.linalg.norm(np.float64(outputs[name]) - value)
        assert error <= 1e-5 * np.linalg.norm(np.float64(value)), name


def test_each_set_matches_the_reference(run_on_each_cpu):
    random = np.random.default_rng(0)
    inputs = {
        "x": np.float32(random.normal(size=(37, 5, 17))),
        "action": random.integers(0, 7, (37, 5)),
        "keep": random.random((37, 5)) < 0.8,
        "pixels": random.integers(0, 256, (2, 3, 9, 9), np.uint8),
    }
    assert_close(*run_on_each_cpu(MIXED, "f", inputs))


@pytest.mark.parametrize(("rows", "columns", "depth"), [(301, 203, 67), (512, 251, 41)])
def test_staged_operands_match_the_reference(run_on_each_cpu, rows, columns, depth):
    shapes = {"left": (depth, 512), "right": (depth, 256), "terms": (4, rows, columns)}
    random = np.random.default_rng(0)
    inputs = {name: np.float32(random.normal(size=shape)) for name, shape in shapes.items()}
    sizes = {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}
    assert_close(*run_on_each_cpu(STAGED, "f", inputs, sizes))


def test_the_edges_of_register_tiles_match_the_reference(run_on_each_cpu):
    random = np.random.default_rng(0)
    shapes = {"x": (32, 160), "w": (256, 160)}
    inputs = {name: np.float32(random.normal(size=shape)) for name, shape in shapes.items()}
    assert_close(*run_on_each_cpu(EDGES, "f", inputs))


@pytest.mark.parametrize("cpu", ["x86-64-v4", "znver3", "sapphirerapids", "neoverse-v2"])
def test_named_cpus_compile(build, cpu):
    artifact = build(harness.MODELS / "dqn.ir", flags=["--cpu", cpu]).artifact()
    assert artifact.read_bytes().startswith(b"\x7fELF")


def test_a_cpu_without_the_instructions_gets_an_error(build, caller):
    artifact = build(harness.MODELS / "dqn.ir", flags=["--cpu", "x86-64-v3"]).artifact()
    done = harness.execute(*caller("x86-64-v2", emulated=True), artifact, "act", check=False)
    assert done.returncode == 1
    assert "this CPU lacks avx2" in done.stderr


def test_an_unknown_cpu_is_refused(tmp_path):
    message = harness.refusal(harness.MODELS / "dqn.ir", "--cpu", "z80", "-o", tmp_path / "m.so")
    assert "unknown CPU 'z80'" in message


# The weights are packed between calls, and the row leaves out those that meet a zero.
ONE_ROW = """
const BAD = 0
const DEPTH = 0
const PLACES = reshape(arange(75 * DEPTH), [75, DEPTH])
buffer w: f32[75, DEPTH] = where(PLACES == BAD, inf, sin(f32(PLACES)))

entry f(x: f32[1, DEPTH]) {
  y = relu(x) @ t(w)
  nothing = relu(-abs(x)) @ t(w)
  return y, nothing
}
"""


@pytest.mark.parametrize(("depth", "bad"), [(131, -1), (131, 74 * 131 + 5), (3600, 74 * 3600 + 5)])
def test_one_row_skips_its_zeros_unless_a_weight_is_infinite(run_on_each_cpu, depth, bad):
    x = np.float32(np.random.default_rng(0).normal(size=(1, depth)))
    x[0, 5] = -1
    outputs, expected = run_on_each_cpu(ONE_ROW, "f", {"x": x}, {"BAD": bad, "DEPTH": depth})
    assert np.isnan(outputs["y"][0, 74]) == (bad >= 0)
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, atol=1e-4, err_msg=name)
