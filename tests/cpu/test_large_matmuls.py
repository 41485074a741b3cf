"""Operands too large for the cache go through it in blocks, whose edges are the risk."""

import platform

import numpy as np
import pytest

MODEL = """
const IN = 0
const OUT = 0
const B = 0
module first = linear(IN, OUT)
module pair = ensemble(2, linear(OUT, IN))
optimizer opt = sgd([first, pair], lr=0.1)

entry forward(x: f32[N <= B, IN]) {
  y = pair(tanh(first(x)))
  return y
}

entry update(x: f32[B, IN]) {
  loss = mean(pair(tanh(first(x))) ** 2)
  minimize(loss, opt)
  return loss
}

entry similarity(x: f32[N <= B, IN * 4]) {
  y = x @ transpose(x, 0, 1)
  return y
}
"""


@pytest.mark.parametrize(
    ("n_in", "n_out", "batch"), [(601, 443, 1), (2050, 130, 13), (515, 513, 261)]
)
def test_blocks_match_the_reference(build, n_in, n_out, batch):
    model = build(MODEL, {"IN": n_in, "OUT": n_out, "B": batch})
    assert "ok" in model.check("cpu", "--steps", 1).stdout


BLOCKS = """
const M = 0
const N = 0
const K = 0
const STRIDE = 0

entry f(rows: f32[M, K], columns: f32[K, STRIDE], right: f32[K, N], bias: f32[M, N]) {
  plain = rows @ right + bias
  crossed = t(columns[:, :M]) @ right - bias
  return plain, crossed
}
"""


@pytest.mark.parametrize(
    ("m", "n", "k", "stride"),
    [
        (260, 261, 197, 1024),
        (76, 70, 515, 76),
        (27, 330, 402, 1024),
        (8, 64, 1030, 8),
        (300, 520, 513, 1024),
        (141, 2100, 130, 150),
    ],
)
def test_blocks_of_small_integers_are_exact(run_on_each_cpu, m, n, k, stride):
    rng = np.random.default_rng(0)
    shapes = {"rows": (m, k), "columns": (k, stride), "right": (k, n), "bias": (m, n)}
    inputs = {name: rng.integers(-3, 4, shape).astype("f") for name, shape in shapes.items()}
    sizes = {"M": m, "N": n, "K": k, "STRIDE": stride}
    outputs, expected = run_on_each_cpu(BLOCKS, "f", inputs, sizes)
    for name, values in outputs.items():
        np.testing.assert_array_equal(values, expected[name])


RECTIFIED = """
const M = 0
const N = 0
const K = 0

entry f(x: f32[M, K], columns: f32[K, M], right: f32[K, N], weight: f32[N, K]) {
  plain = relu(x) @ right
  packed = relu(x) @ t(weight)
  crossed = t(relu(columns)) @ right
  return plain, packed, crossed
}
"""


@pytest.mark.parametrize(("m", "n", "k"), [(128, 128, 128), (131, 301, 203), (133, 530, 515)])
@pytest.mark.parametrize("least", [-3, 0], ids=["many_zeros", "few_zeros"])
def test_skipping_zeros_changes_no_sum_and_hides_no_infinity(run_on_each_cpu, m, n, k, least):
    rng = np.random.default_rng(0)
    shapes = {"x": (m, k), "columns": (k, m), "right": (k, n), "weight": (n, k)}
    inputs = {name: rng.integers(least, 4, shape).astype("f") for name, shape in shapes.items()}
    inputs["x"][3] = inputs["columns"][:, 3] = -1
    inputs["x"][:, k - 1] = inputs["columns"][k - 1] = -1
    inputs["x"][5, 70] = inputs["columns"][70, 5] = np.nan
    inputs["right"][k - 1, n - 1] = inputs["weight"][n - 1, k - 1] = np.inf
    outputs, expected = run_on_each_cpu(RECTIFIED, "f", inputs, {"M": m, "N": n, "K": k})
    for name, values in outputs.items():
        assert np.isnan(values[:, n - 1]).all() and np.isnan(values[5]).all()
        np.testing.assert_array_equal(values, expected[name])


# In each, a narrow product runs transposed, so the rows that threads share are its columns.
SHARED = """
module net = mlp(11, [192, 192], 3)
optimizer opt = adam(net)

entry update(x: f32[1024, 11]) {
  minimize(mean((net(x) - 1) ** 2), opt)
}

entry chain(x: f32[256, 64], w: f32[256, 4], v: f32[4, 512], u: f32[512, 512]) {
  y = tanh((t(x) @ w) @ v) @ u
  return y
}
"""


@pytest.mark.parametrize(
    "cpu", ["native", "x86-64-v3" if "x86" in platform.machine() else "aarch64"]
)
@pytest.mark.parametrize("threads", [2, 3, 8])
def test_a_tile_is_right_in_halves_and_quarters(build, cpu, threads):
    build(SHARED, flags=["--cpu", cpu]).check("cpu", "--steps", 1, "--threads", threads)
